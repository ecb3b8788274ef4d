import datetime as dt
from http import HTTPStatus

import pytest
from scrapy.http import Response

from scrapy_beans import Ajax, Bean, DeclarationError, ExtractionError, Header, Json, Page, Status, extract, extract_all

URL = "https://shop.example/p"


def read(annotation, field, headers=None, status=200, body=b"<p>"):
    bean = type("Item", (Bean,), {"__annotations__": {"value": annotation}, "value": field})
    return extract(bean, Response(URL, body=body, headers=headers, status=status)).value


@pytest.mark.parametrize(
    ("annotation", "lines", "value"),
    [
        (int, "57", 57),
        (int, ["57", "57"], 57),
        (str, ["a", "b"], "a, b"),
        (list[str], ["a, b", "c"], ["a, b", "c"]),
        (str | None, "", None),
        (dt.datetime, "Wed, 21 Oct 2015 07:28:00 GMT", dt.datetime(2015, 10, 21, 7, 28, tzinfo=dt.UTC)),
    ],
)
def test_header_is_converted(annotation, lines, value):
    assert read(annotation, Header("x-VALUE"), {"X-Value": lines}) == value


def test_header_whose_lines_disagree_is_no_number():
    with pytest.raises(ExtractionError, match="more than one number"):
        read(int, Header("X-Total"), {"X-Total": ["57", "58"]})


def test_missing_header_is_named():
    with pytest.raises(ExtractionError, match=r'Item.value: no value was found \("ETag" at'):
        read(str, Header("ETag"))


@pytest.mark.parametrize("body", [b"", b"\x89PNG\r\n\x1a\n\x00\xff", b"<div>" * 100_000], ids=["empty", "png", "deep"])
def test_header_and_status_need_no_readable_body(body):
    assert read(int, Header("Content-Length"), {"Content-Length": "12"}, body=body) == 12
    assert read(int, Status(), body=body) == 200


@pytest.mark.parametrize(
    ("name", "message"), [("ETag:", "not the name of a header"), (None, "not the name"), ("set-cookie", "credential")]
)
def test_bad_header_name_is_refused(name, message):
    with pytest.raises(DeclarationError, match=message):
        read(str, Header(name))


@pytest.mark.parametrize(("annotation", "value"), [(int, 410), (str, "410"), (HTTPStatus, HTTPStatus.GONE)])
def test_status(annotation, value):
    assert read(annotation, Status(), status=410) == value


def test_rows_and_replies_have_their_own_responses_headers():
    class Row(Bean, each="$[*]"):
        name: str = Json("$")
        total: int = Header("X-Total")
        status: int = Status()
        reviews: int = Ajax("/reviews", Header("X-Total"))

    page = Page('["<b>a</b>"]', URL, status=206, headers={"X-Total": "9"})
    replies = {"https://shop.example/reviews": Page("[]", headers={"X-Total": "3"})}
    assert extract_all(Row, page, responses=replies) == [Row(name="<b>a</b>", total=9, status=206, reviews=3)]
