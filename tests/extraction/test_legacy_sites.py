import pytest

from scrapy_beans import Ajax, Bean, Json, Link, Param, Text, extract
from scrapy_beans.routing import Router

SITE = "https://shop.example"


@pytest.mark.parametrize(
    ("codec", "href", "url"),
    [
        ("gbk", "/s?q=茶叶", "/s?q=%B2%E8%D2%B6"),
        ("gbk", "/茶?q=茶&r=%20#茶", "/%E8%8C%B6?q=%B2%E8&r=%20#%E8%8C%B6"),
        ("latin1", "/s?q=é茶", "/s?q=%E9%26%2333590%3B"),
        ("utf-8", "/s?q=茶", "/s?q=%E8%8C%B6"),
        ("utf-16", "/s?q=茶", "/s?q=%E8%8C%B6"),
    ],
)
def test_a_links_query_is_in_the_pages_encoding(codec, href, url):
    class Menu(Bean):
        link: str = Link("a")

    page = f'<meta charset={codec}><a href="{href}">x</a>'
    assert extract(Menu, page.encode(codec, "xmlcharrefreplace"), url=SITE).link == SITE + url
    assert extract(Menu, page, url=SITE).link == SITE + url


@pytest.mark.parametrize(
    ("query", "value"), [("%B2%E8%D2%B6", "茶叶"), ("%C3%A9%CC%A8", "茅台"), ("%E9F", "镕"), ("%E8%8C%B6", "茶")]
)
def test_param_reads_the_beans_encoding(query, value):
    class Search(Bean, url="/s?q={q}", encoding="gb2312"):
        q: str = Param()

    assert extract(Search, b"", url=f"{SITE}/s?q={query}").q == value


def test_a_templates_own_words_fit_a_query_in_a_legacy_encoding():
    router = Router([("/s?类=茶&page={n}", "tea")])
    assert [match.params for match in router.match(f"{SITE}/s?%C0%E0=%B2%E8&page=2")] == [{"n": "2"}]
    assert router.match(f"{SITE}/s?%C0%E0=%D2%B6&page=2") == []


@pytest.mark.parametrize("codec", ["koi8-r", "utf-8"])
def test_a_reply_with_no_label_has_its_pages_encoding_unless_it_is_utf8(codec):
    class Product(Bean, encoding="koi8-r"):
        unit: str = Ajax("/unit", Json("$.unit"))

    assert extract(Product, b"", url=SITE, responses={f"{SITE}/unit": '{"unit": "кг"}'.encode(codec)}).unit == "кг"


@pytest.mark.parametrize("dots", [".", ".."])
def test_a_value_never_becomes_a_dot_segment(dots, caplog):
    class Product(Bean):
        sku: str = Text("b")
        stock: int | None = Ajax("/api/{sku}/n", Json("$"))
        price: int = Ajax("../api/v{sku}?sku={sku}", Json("$"))

    replies = {f"{SITE}/n": "1", f"{SITE}/api/n": "1", f"{SITE}/api/v{dots}?sku={dots}": "5"}
    assert extract(Product, f"<b>{dots}</b>", url=SITE, responses=replies) == Product(sku=dots, stock=None, price=5)
    assert "would change the path" in caplog.text


def test_param_reads_the_pages_own_encoding():
    class Search(Bean, url="/s?q={q}"):
        q: str = Param()

    assert extract(Search, b"<meta charset=gbk>", url=f"{SITE}/s?q=%B2%E8%D2%B6").q == "茶叶"


@pytest.mark.parametrize("codec", ["gbk", "utf-8"])
def test_a_reply_that_is_valid_utf8_by_accident_takes_the_encoding_of_its_page(codec):
    class Product(Bean, encoding="gbk"):
        brand: str = Ajax("/brand", Json("$.brand"))

    replies = {f"{SITE}/brand": '{"brand": "茅台"}'.encode(codec)}
    assert extract(Product, b"", url=SITE, responses=replies).brand == "茅台"
