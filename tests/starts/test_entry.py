import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.starts import entry_requests

URL = "https://shop.example/s?p=1"


def one(**options):
    (request,) = entry_requests({"url": URL, **options})
    return request


def test_a_form_is_posted_or_added_to_the_query():
    assert (one(form={"q": ["a b", 2]}).method, one(form={"q": ["a b", 2]}).body) == ("POST", b"q=a+b&q=2")
    assert one(form="q=%B2%E8", method="put").body == b"q=%B2%E8"
    assert one(form={"q": "茶"}, method="get", charset="GBK").url == URL + "&q=%B2%E8"


def test_options_may_be_text():
    request = one(json='{"b": 1, "a": []}', headers="X-A: b:c", cookies="a=1; b=2=3", priority=" 5.0", encoding="gbk")
    assert request.body == b'{"b": 1, "a": []}'
    assert request.headers.to_unicode_dict() == {"X-A": "b:c", "Content-Type": "application/json"}
    assert (request.cookies, request.priority, request.meta) == ({"a": "1", "b": "2=3"}, 5, {"beans_encoding": "gbk"})


def test_a_priority_may_be_spelled_by_a_spreadsheet():
    assert [one(priority=text).priority for text in ("1.2E+03", "−1", "5,00", 7.0)] == [1200, -1, 5, 7]


def test_the_requests_of_a_range_share_nothing():
    first, second = entry_requests({"url": URL + "{1..2}", "cookies": {"a": 1}, "headers": {"X": "1"}})
    first.cookies.clear()
    first.headers.appendlist("X", "2")
    assert (second.url, second.cookies, second.headers.getlist("X")) == (URL + "2", {"a": "1"}, [b"1"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"body": "x"}, "unknown key 'body'"),
        ({"method": "PSOT"}, "bad method"),
        ({"priority": "1.000"}, "bad priority"),
        ({"priority": True}, "bad priority"),
        ({"form": {"a": 1.10}}, "put the value of 'a' in quotes"),
        ({"form": "tea"}, "bad form"),
        ({"form": {}, "json": {}}, "either form or json"),
        ({"json": "{a}"}, "bad json"),
        ({"headers": {"A": "b\r\nC: d"}}, "bad headers"),
        ({"cookies": "a"}, "bad cookies"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"encoding": "gbk", "charset": "utf-8"}, "given twice"),
        ({"url": "https:///p"}, "names no host"),
        ({"url": "https://shop.example:x/"}, "cannot be requested"),
        ({"url": f"{URL} {URL}"}, "more than a URL"),
        ({"url": 7}, "not an absolute URL"),
    ],
)
def test_a_doubtful_entry_is_refused(options, message):
    with pytest.raises(DeclarationError, match=message):
        one(**options)
