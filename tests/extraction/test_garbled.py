"""Text that was decoded with the wrong encoding is refused, and no other text is."""

import json
from decimal import Decimal
from typing import Any

import pytest

from scrapy_beans import Attr, Bean, ExtractionError, Html, Json, JsVar, Page, Regex, Text
from tests.support.beans import read


def page(text, codec, label):
    body = text if isinstance(text, bytes) else text.encode(codec)
    return Page(body, "https://shop.example/p/1", headers={"Content-Type": f"text/html; charset={label}"})


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        *[(text, "utf-8", "iso-8859-1") for text in ("Café", "voilà", "£5", "It’s", "茶", "Öl", "KÖLN", "Чай", "😀")],
        *[(text, "utf-8", "windows-1251") for text in ("Да", "Зелёный чай", "It’s", "Café")],
        ("Física", "utf-8", "windows-1250"),
        ("Kraków", "utf-8", "windows-1250"),
        ("Příliš", "utf-8", "iso-8859-2"),
        ("Τσάι", "utf-8", "windows-1253"),
        ("Çay şekeri", "utf-8", "windows-1254"),
        ("שלום", "utf-8", "windows-1255"),
        ("Чай", "utf-8", "koi8-r"),
        ("云雾绿茶", "utf-8", "gbk"),
        ("A long text. " * 40 + "Café", "utf-8", "iso-8859-1"),
        ("云雾绿茶", "gbk", "utf-8"),
        ("Чай", "cp1251", "utf-8"),
        ("Café crème", "cp1252", "utf-8"),
        ("A long text. " * 40 + "Зелёный чай", "cp1251", "utf-8"),
    ],
)
def test_a_false_label_is_an_error_that_encoding_mends(text, codec, label):
    with pytest.raises(ExtractionError, match="encoding="):
        read(str, Text("p"), page(f"<p>{text}</p>", codec, label))
    assert read(str, Text("p"), page(f"<p>{text}</p>", codec, label), encoding=codec) == text


DATA = json.dumps({"a": "Café 5", "b": ["Café"], "c": {"Café": 1}, "d": "<b>Café</b>", "n": "Tea"}, ensure_ascii=False)
SHOP = f'<p title="Café">Café 5</p><i>Tea</i><script id="d">{DATA}</script><script>var v = {DATA}</script>'


@pytest.mark.parametrize(
    ("annotation", "field"),
    [
        (int, Text("p")),
        (list[str], Text("p", required=True)),
        (str, Text("p", re=r"\w+")),
        (str, Text("p", parse=str.upper)),
        (str, Attr("p", "title")),
        (str, Html("p")),
        (str, Regex('title="(.*?)"')),
        (str, Json("$.a", css="#d")),
        (list[str], Json("$.b", css="#d", required=True)),
        (dict[str, int], Json("$.c", css="#d")),
        (Any, Json("$", css="#d")),
        (str, Json("$.d", Text("b"), css="#d")),
        (str, JsVar("v.a")),
    ],
)
def test_every_kind_of_field_refuses_it(annotation, field):
    with pytest.raises(ExtractionError, match='encoding="utf-8"'):
        read(annotation, field, page(SHOP, "utf-8", "iso-8859-1"))


def test_values_that_are_whole_are_read_from_a_garbled_page():
    class Name(Bean):
        name: str = Json("$.n")

    shop = page(f"{SHOP}<u>&pound;5 th&eacute;</u>", "utf-8", "iso-8859-1")
    assert read(str, Text("i"), shop) == "Tea"
    assert read(str, Text("u"), shop) == "£5 thé"
    assert read(Name, Json("$", css="#d"), shop).name == "Tea"


@pytest.mark.parametrize(
    ("codec", "texts"),
    [
        ("cp1252", "ÅÄÖ|PÅ…|SÃO PAULO|IRMÃ…|MAÇÃ®|NESCAFÉ®|Spaß“|café…”|CAFÉ’S|2×£5|Ø½|À côté|Ångström|ÂGE|Å²|ÍŠ"),
        ("cp1251", "Ні|Ці|дії|тієї|Её|ВІ|Її|Я…|Д№5|Ні, Ці|Зелёный чай|ПІДСУМКИ ДНІВ|Сім’ї|ЦІЛІ|ТІНІ"),
        ("cp1250", "DĹŽKA|PÄŤ|MŮŽE|CZĘŚĆ|PÓŁ|TĚŽKÝ|ÚŽAS|RĂŞINĂ|ORĂŞEL"),
        ("cp1253", "ΤΣΑΪ|ΚΑΦΕΣ|ΜΆ|Σ’ ΑΓΑΠΩ|Β’|ΟΧΙ…"),
        ("gbk", "茅台|联通|小说"),
        ("utf-8", "ĐÃ BÁN|Trà xanh đặc biệt|ÂM NHẠC|ĐÃ…|绿茶|😀"),
    ],
)
def test_real_words_are_never_taken_for_garbled(codec, texts):
    for text in texts.split("|"):
        assert read(str, Text("p"), page(f"<p>{text}</p>", codec, codec)) == text
        assert read(str, Text("p"), f"<p>{text}</p>") == text


@pytest.mark.parametrize(
    ("text", "expected"), [("云雾绿茶", "云雾绿\ufffd"), ("绿茶", "绿\ufffd"), ("Café", "Caf\ufffd")]
)
def test_one_cut_character_is_no_error(text, expected):
    assert read(str, Text("p"), page(b"<p>" + text.encode()[:-1] + b"</p>", None, "utf-8")) == expected


def test_a_letter_lost_inside_a_word_is_an_error_on_a_page_that_lost_them_all():
    with pytest.raises(ExtractionError, match="encoding="):
        read(str, Text("p"), page("<p>München</p><i>Köln, Düsseldorf, Zürich</i>", "cp1252", "utf-8"))


@pytest.mark.parametrize("stray", ["itâ€™s", "caf\ufffd cr\ufffdme"])
def test_a_stray_bit_that_the_site_itself_shows_is_kept(stray):
    text = f"We made this on Sunday for the whole family, and {stray} all that they talk about."
    assert read(str, Text("p"), page(f"<p>{text}</p>", "utf-8", "utf-8")) == text


def test_a_value_that_the_site_itself_garbled_is_kept_once_the_encoding_is_given():
    shop = page("<p>Â£5.20</p>", "utf-8", "utf-8")
    with pytest.raises(ExtractionError, match="encoding="):
        read(Decimal, Text("p"), shop)
    assert read(Decimal, Text("p"), shop, encoding="utf-8") == Decimal("5.20")


@pytest.mark.parametrize("text", ["García", "中文"])
def test_text_that_the_site_garbled_is_refused_though_it_loses_a_soft_hyphen(text):
    with pytest.raises(ExtractionError, match="encoding="):
        read(str, Text("p"), page(f"<p>{text.encode().decode('cp1252')}", "utf-8", "utf-8"))
