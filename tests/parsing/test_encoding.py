import asyncio
import gzip
from codecs import BOM_UTF8

import pytest

from scrapy_beans import (
    Ajax,
    Bean,
    DeclarationError,
    ExtractionError,
    Json,
    Link,
    Page,
    Param,
    Text,
    extract,
    extract_all,
    extract_async,
)

SITE = "https://shop.example"


class Title(Bean):
    title: str = Text("h1")


class Reply(Bean):
    name: str = Ajax("/a", Json("$.name"))


def labelled(body, label):
    return Page(body, SITE, headers={"Content-Type": f"text/html; charset={label}"})


@pytest.mark.parametrize(
    ("head", "text", "codec", "label"),
    [
        ("", "Ord A-Z, ÅÄÖ", "latin-1", "iso-8859-1"),
        ("", "CAFÉ”", "cp1252", "latin1"),
        ("", "茅台", "gbk", "gb2312"),
        ("", "镕€", "gb18030", "gb2312"),
        ("<meta charset=big5>", "價格", "utf-8-sig", "gbk"),
        ("", "價格", "utf-16", ""),
        ("<meta charset=big5>", "“é”", "cp1252", '"ISO-8859-1"'),
        ("<!-- <meta charset=gbk> --><meta charset='big5'/>", "價格", "big5", "none"),
        ("<META content='text/html; charset=sjis' HTTP-EQUIV=Content-Type>", "①", "cp932", ""),
        ("<meta name=description content='charset=gbk'>", "价格", "utf-8", ""),
        ("<meta charset=utf-16>", "价格", "utf-8", ""),
        ("<script>'<meta charset=gbk>'</script><meta charset=iso-8859-7>", "ά", "iso-8859-7", ""),
        ("<?xml version='1.0' encoding='koi8-r'?><html>", "чай", "koi8-r", ""),
    ],
)
def test_the_most_trusted_label_is_believed(head, text, codec, label):
    assert extract(Title, labelled(f"{head}<h1>{text}</h1>".encode(codec), label)).title == text


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("这是一家卖茶叶的商店，我们的价格很便宜。", "gbk"),
        ("Зелёный чай из Китая, цена за сто граммов", "cp1251"),
        ("Žalioji arbata su jazminų žiedais, ąžuolų gėlės", "cp1257"),
        ("Größe", "utf-8"),
    ],
)
def test_a_page_with_no_label_is_read(text, codec):
    assert extract(Title, f"<h1>{text}</h1>".encode(codec)).title == text


def test_the_domain_helps_to_read_a_page_with_no_label():
    assert extract(Title, "<h1>茶</h1>".encode("big5"), url="https://shop.example.tw/").title == "茶"


@pytest.mark.parametrize("start", [b"", BOM_UTF8, b"<meta charset=big5>"])
def test_the_beans_encoding_comes_first(start):
    class Chinese(Title, encoding="GB2312"):
        pass

    assert extract(Chinese, labelled(start + "<h1>云雾绿茶</h1>".encode("gbk"), "utf-8")).title == "云雾绿茶"


@pytest.mark.parametrize("label", ["klingon", "base64", "iso-2022-kr", "茶"])
def test_an_unknown_encoding_is_refused(label):
    with pytest.raises(DeclarationError, match="unknown encoding"):

        class Odd(Title, encoding=label):
            pass

        extract(Odd, b"<h1>x</h1>")


def test_a_cut_character_costs_only_itself():
    assert extract(Title, "<h1>云雾绿茶的价格".encode()[:-1]).title == "云雾绿茶的价\ufffd"


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "茶"}'.encode("gbk"),
        '{"name": "茶"}'.encode(),
        '{"name": "茶"}'.encode("utf-16"),
        labelled('{"name": "茶"}'.encode("big5"), "big5"),
        Page('{"name": "茶", "html": "<meta charset=big5>"}'.encode(), headers={"Content-Type": "application/json"}),
        gzip.compress('{"name": "茶"}'.encode("gbk"), mtime=0),
    ],
)
def test_a_reply_takes_its_pages_encoding_only_if_it_has_none(reply):
    assert extract(Reply, labelled(b"<p>", "gbk"), responses={f"{SITE}/a": reply}).name == "茶"


SITEMAP = f"<urlset><url><loc>{SITE}/p/7</loc></url></urlset>".encode()
PACKED = gzip.compress(SITEMAP, mtime=0)


class Sitemap(Bean):
    urls: list[str] = Link("loc")


@pytest.mark.parametrize(
    "body",
    [PACKED, PACKED + b"\n<!-- cached -->", gzip.compress(SITEMAP[:20]) + gzip.compress(SITEMAP[20:])],
    ids=["plain", "trailing bytes", "two members"],
)
def test_a_gzip_file_is_read_as_what_it_holds(body):
    assert extract(Sitemap, body, url=f"{SITE}/sitemap.xml.gz").urls == [f"{SITE}/p/7"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (PACKED[:5], "cut short after 5 bytes"),
        (PACKED[:-20], "cut short"),
        (PACKED[:-3], "cut short"),
        (PACKED[:-8] + bytes(8), "damaged"),
        (PACKED[:10] + b"\xff" * 30, "damaged"),
        # This unpacks to 10 GiB.
        (gzip.compress(bytes(1 << 20)) * 10_240, "unpacks to more than the limit of 64 MiB"),
    ],
    ids=["header", "data", "checksum", "wrong checksum", "noise", "huge"],
)
def test_a_gzip_file_that_cannot_be_unpacked_is_refused(body, message):
    with pytest.raises(ExtractionError, match=f"Title.title: the gzip file (is )?{message}"):
        extract(Title, body, url=f"{SITE}/s.gz?q=%E8%8C%B6")
    with pytest.raises(ExtractionError, match=message):
        extract(Reply, "<p>", url=SITE, responses={f"{SITE}/a": body})


def test_a_cut_gzip_file_fails_only_the_fields_that_read_it():
    class Search(Bean, url="/s?q={q}"):
        q: str = Param()
        title: str | None = Text("h1")

    assert extract(Search, PACKED[:-20], url=f"{SITE}/s?q=%E8%8C%B6") == Search(q="茶", title=None)


@pytest.mark.parametrize("url", [f"{SITE}/p/7", " HTTP://shop.example\n", "www.shop.example/p", "file:///p.html"])
def test_a_url_in_place_of_a_page_is_refused(url):
    for read in (extract, extract_all, lambda *given: asyncio.run(extract_async(*given, fetch=None))):
        with pytest.raises(ExtractionError, match=r"is a URL, and extract does not download.*url="):
            read(Sitemap, url)


def test_a_page_whose_whole_text_is_a_url_can_still_be_read():
    class Body(Bean):
        text: str = Text("body")

    assert extract(Body, Page(SITE)).text == SITE
    assert extract(Body, f"{SITE} is closed").text == f"{SITE} is closed"
