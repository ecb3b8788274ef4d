import asyncio

import pytest
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.http import HtmlResponse

from scrapy_beans import (
    Ajax,
    Bean,
    Custom,
    ExtractionError,
    First,
    Json,
    Page,
    Param,
    Text,
    Url,
    extract,
    extract_all,
    extract_async,
)
from scrapy_beans.extraction import read_page
from tests.support.beans import bean, read

URL = "https://shop.example/p/1"


def test_a_page_is_text_bytes_or_a_response():
    class Title(Bean):
        text: str = Text("b")
        url: str = Url()

    expected, body = Title(text="é", url=URL), "<b>é</b>"
    assert extract(Title, body, url=URL) == extract(Title, body.encode(), url=URL) == expected
    assert extract(Title, HtmlResponse(URL, body=body, encoding="cp1252")) == expected


def test_the_error_says_where_and_what_was_seen():
    with pytest.raises(ExtractionError, match=r"^Case\.value") as caught:
        read(int, Text("b"), "<b>many</b>")
    error = caught.value
    assert (error.bean, error.field, error.selector, error.url, error.text) == ("Case", "value", "b", URL, "many")


def test_the_error_is_the_top_beans_own_when_it_nests_itself():
    class Comment(Bean):
        replies: "list[Comment]" = Json("$.replies")
        votes: int = Json("$.votes")

    with pytest.raises(ExtractionError) as caught:
        extract(Comment, '{"votes": "top", "replies": [{"votes": "inner"}]}')
    assert caught.value.text == "top"


def test_extract_all_leaves_out_bad_and_discarded_rows(caplog):
    class Row(Bean, each="li"):
        n: int = Text(None)

        def clean(self):
            if self.n == 2:
                raise DropItem("two")
            self.n *= 10

    assert [row.n for row in extract_all(Row, "<li>1<li>2<li>x<li>3")] == [10, 30]
    assert [message[:6] for message in caplog.messages] == ["Row.n:"]
    assert extract_all(Row, "<p>") == []


def test_each_may_be_a_path_and_then_needs_json():
    row = bean(int, Json("$.n"), each="$.rows")
    assert [each.value for each in extract_all(row, '{"rows": [{"n": 0}, null, {"n": 2}]}')] == [0, 2]
    with pytest.raises(ExtractionError, match=r"^Case\.each"):
        extract_all(row, "<p>")


def test_require_any_needs_one_value_and_a_default_is_none():
    class Contact(Bean, require_any=("a", "b")):
        a: int | None = Text("a")
        b: int = Text("b", default=1)

    assert extract(Contact, "<a>0</a>") == Contact(a=0, b=1)
    with pytest.raises(ExtractionError, match="require_any"):
        extract(Contact, "<p>")


@pytest.mark.parametrize("label", ["gbk", "gb2312"])
def test_the_beans_encoding_decodes_the_url_too(label):
    class Search(Bean, url="/s/{word}", encoding=label):
        word: str = Param()
        q: list[str] = Param()
        title: str = Text("b")

    page = extract(Search, "<b>书</b>".encode("gbk"), url="https://shop.example/s/%D6%D0%CE%C4?q=%CA%E9&q=%D6%D0")
    assert page == Search(word="中文", q=["书", "中"], title="书")


def close(*_):
    raise CloseSpider("enough")


async def close_later(*_):
    close()


class Closing(Bean):
    clean = close


@pytest.mark.parametrize(
    "case",
    [
        Closing,
        bean(list[Closing], Json("$")),
        bean(int | None, Custom(close)),
        bean(int | None, Custom(close_later)),
        bean(int, First(Custom(close), Json("$[0]"))),
        bean(list[int], Json("$", parse=close)),
        bean(int | None, Ajax("/a", Json("$"))),
    ],
)
def test_close_spider_is_not_taken_for_a_bad_field(case):
    with pytest.raises(CloseSpider):
        asyncio.run(extract_async(case, "[1]", url=URL, fetch=close_later))
    outcome = asyncio.run(read_page(case, Page("[1]", URL), fetch=close_later, params={}))
    assert isinstance(outcome.stop, CloseSpider)


def test_extract_works_while_a_loop_is_running():
    async def callback():
        return read(int, Ajax("/n", Json("$")), "", responses={"https://shop.example/n": b"4"})

    assert asyncio.run(callback()) == 4
