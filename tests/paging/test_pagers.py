"""Each pager's next request, and the rules of a list, through `Ajax`."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest

from scrapy_beans import (
    Ajax,
    Bean,
    Const,
    Cursor,
    DeclarationError,
    Exists,
    ExtractionError,
    Json,
    Link,
    NextLink,
    Offset,
    Page,
    PageNumber,
    Pager,
    Submit,
    Text,
    extract_async,
)

SITE = "https://shop.example"
V = Json("$.v")


def paged(field, *replies):
    """The field's values and its requests. A reply is a `Page`, a status, text or JSON data."""
    requests, left = [], list(replies)

    async def fetch(request):
        requests.append(request)
        reply = left.pop(0) if left else 404
        if isinstance(reply, int):
            return Page("", status=reply)
        return reply if isinstance(reply, Page) else Page(reply if isinstance(reply, str) else json.dumps(reply))

    class Item(Bean):
        first: int = Const(1)
        values: list[int] = field

    return asyncio.run(extract_async(Item, "<p>", fetch=fetch, url=f"{SITE}/")).values, requests


@pytest.mark.parametrize(
    ("url", "given", "pager", "target", "body"),
    [
        ("/r?q=caf%E9&a=1&a=2", {}, PageNumber("page"), "/r?q=caf%E9&a=1&a=2&page=2", b""),
        ("/r?p=09&z=", {}, PageNumber("p"), "/r?p=10&z=", b""),
        ("/r?p=01", {}, PageNumber("p"), "/r?p=02", b""),
        ("/r", {}, PageNumber("p", start=0), "/r?p=1", b""),
        ("/r?page%5Bnumber%5D=3", {}, PageNumber("page[number]"), "/r?page%5Bnumber%5D=4", b""),
        ("/r/1/{first}", {}, PageNumber("first"), "/r/1/2", b""),
        ("/r", {}, Offset("$skip"), "/r?$skip=2", b""),
        ("/r", {"form": {"q": "a b"}}, Offset("from"), "/r", b"q=a+b&from=2"),
        ("/r?from=4", {"form": {"q": "a"}}, Offset("from"), "/r?from=6", b"q=a"),
        ("/r", {"json": {"page": "1"}}, PageNumber("page"), "/r", b'{"page": "2"}'),
        ("/r", {"json": {"a": None}}, Offset("$.a.from"), "/r", b'{"a": {"from": 2}}'),
        ("/r", {"json": [{}]}, Cursor("$[0].at", V), "/r", b'[{"at": [1, 2]}]'),
        ("/r", {}, Cursor("at", Json("$.at")), "/r?at=a%2Bb%3D", b""),
    ],
)
def test_the_parameter_changes_and_nothing_else(url, given, pager, target, body):
    _, requests = paged(Ajax(url, V, next=pager, **given), {"v": [1, 2], "at": "a+b="}, {"v": []})
    assert (requests[1].url, requests[1].body) == (SITE + target, body)


@pytest.mark.parametrize("end", [404, "", {"v": []}, {}, {"v": [2]}, {"v": [1]}])
def test_a_counted_list_ends_with_no_failure(end, caplog):
    values, requests = paged(Ajax("/r", V, next=PageNumber("p")), {"v": [1]}, {"v": [2]}, end)
    assert (values, len(requests), caplog.messages) == ([1, 2], 3, [])


def test_a_list_of_exactly_max_pages_is_whole(caplog):
    field = Ajax("/r", V, next=PageNumber("p"), max_pages=2)
    assert (paged(field, {"v": [1]}, {"v": [2]})[0], caplog.messages) == ([1, 2], [])
    assert paged(field, {"v": [1]}, {"v": [2]}, {"v": [3]})[0] == [1, 2]
    assert "goes on after 2 pages" in caplog.text


def test_an_offset_counts_the_rows_that_were_dropped():
    values, requests = paged(Ajax("/r", V, next=Offset("o")), {"v": [1, "x", None]})
    assert (values, requests[1].url) == ([1], f"{SITE}/r?o=3")


def test_pages_with_equal_values_in_different_rows_are_no_repeat():
    pages = [{"v": [{"id": n, "stars": 5}, {"id": -n}]} for n in (1, 2)]
    values, requests = paged(Ajax("/r", Json("$.v[*].stars"), next=Offset("o")), *pages)
    assert (values, requests[2].url) == ([5, 5], f"{SITE}/r?o=4")


def test_markup_inside_json_has_its_elements_for_rows():
    _, requests = paged(Ajax("/r", Json("$.html", Text("li")), next=Offset("o")), {"html": "<li>1<li>2"})
    assert requests[1].url == f"{SITE}/r?o=2"


def test_page_numbers_step_past_three_failures_and_no_more(caplog):
    field = Ajax("/r", V, next=PageNumber("p"))
    assert paged(field, {"v": [1]}, 500, "<p>Busy", 500, {"v": [5]})[0] == [1, 5]
    assert "p=2 answered with status 500" in caplog.text
    values, requests = paged(field, {"v": [1]}, 500, 500, 500, 500, {"v": [6]})
    assert (values, len(requests)) == ([], 5)


def test_a_required_list_has_no_gap():
    with pytest.raises(ExtractionError, match="500"):
        paged(Ajax("/r", V, next=PageNumber("p"), required=True), {"v": [1]}, 500, {"v": [3]})


def test_a_cursor_goes_through_empty_pages_until_more_is_false():
    pages = [{"v": [1], "at": 0}, {"v": [], "at": 5, "more": True}, {"v": [2], "at": 6, "more": False}]
    values, requests = paged(Ajax("/r", V, next=Cursor("at", Json("$.at"), Json("$.more"))), *pages)
    assert (values, [urlsplit(each.url).query for each in requests]) == ([1, 2], ["", "at=0", "at=5"])


def test_more_without_a_cursor_is_reported(caplog):
    assert paged(Ajax("/r", V, next=Cursor("at", Json("$.at"), Json("$.more"))), {"v": [1], "more": True})[0] == [1]
    assert "gives no new cursor" in caplog.text


def test_the_members_of_a_cursor_are_set_on_the_first_request():
    pages = [{"v": [1], "go": {"a": 1}}, {"v": [2], "go": {"b": "x"}}, {"v": [3]}]
    _, requests = paged(Ajax("/r?q=1", V, next=Cursor(None, Json("$.go"))), *pages)
    assert [urlsplit(each.url).query for each in requests] == ["q=1", "q=1&a=1", "q=1&b=x"]


@pytest.mark.parametrize(
    ("header", "markup"),
    [
        ('</a,b>; title="x, rel=next"; rel=prev, </2>; REL="last Next"', '<a rel=next href="/other">'),
        ("</2>;rel=next", ""),
        ("", '<a rel="next" href="#"></a><a rel="nofollow NEXT" href="2">'),
        ('</1>; rel="next-archive"', '<link rel=next href="/2">'),
    ],
)
def test_next_link(header, markup):
    first = Page(f"<li>1</li>{markup}", headers={"link": header})
    values, requests = paged(Ajax("/1", Text("li"), next=NextLink()), first, "<li>2")
    assert (values, requests[1].url) == ([1, 2], f"{SITE}/2")


FORM = """<li>1</li><a id=more></a><input form=f name=outside value=o>
<form id=f method=%s action="/find?old=1">
<input type=hidden name=state value="/w+="><input name=go value=old>
<input name=off disabled><input type=checkbox name=no>
<select name=size><option>10<option selected>20</select><input type=submit name=search value=Search></form>"""
SENT = [("outside", "o"), ("state", "/w+="), ("size", "20"), ("go", "next")]


def test_a_form_is_sent_as_a_browser_would_with_no_button_pressed():
    field = Ajax("/r", Text("li"), headers={"X-Key": "k"}, next=Submit("form", {"go": "next"}, Exists("#more")))
    values, (_, posted) = paged(field, FORM % "post", "<li>2</li><form></form>")
    assert (values, posted.url, parse_qsl(posted.body.decode())) == ([1, 2], f"{SITE}/find?old=1", SENT)
    assert posted.headers == {"X-Key": "k", "Content-Type": "application/x-www-form-urlencoded"}
    _, (_, got) = paged(field, FORM % "get", "<li>2")
    assert (got.method, parse_qsl(urlsplit(got.url).query)) == ("GET", SENT)


def test_a_form_with_a_new_token_each_time_ends_when_its_rows_repeat():
    pages = [f"<li>{row}</li><form method=post><input name=t value={n}></form>" for n, row in enumerate([1, 2, 2, 2])]
    values, requests = paged(Ajax("/r", Text("li"), next=Submit("form")), *pages)
    assert (values, len(requests)) == ([1, 2], 3)


def test_a_form_on_another_origin_gets_no_private_header():
    page = '<li>1</li><form method=post action="https://other.example/"><input name=a value=1></form>'
    _, requests = paged(Ajax("/r", Text("li"), headers={"X-Key": "k"}, next=Submit("form")), page, "<li>2")
    assert (requests[1].body, list(requests[1].headers)) == (b"a=1", ["Content-Type"])


def test_a_pager_of_ones_own_may_change_only_a_header():
    class ByHeader(Pager):
        fields = {"at": Json("$.at")}

        def next_request(self, page):
            return page.values["at"] and replace(page.request, headers={"Range": page.values["at"]})

    pages = [{"v": [1], "at": "a"}, {"v": [2], "at": "b"}, {"v": [3]}]
    assert paged(Ajax("/r", V, next=ByHeader()), *pages)[0] == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"next": PageNumber("")}, "Row.next: '' is not the name of a parameter"),
        ({"next": PageNumber("p", start="1")}, "Row.next: the start '1' should be a whole number"),
        ({"next": Offset("$.a[*]")}, "does not name one place"),
        ({"next": Cursor("at", "$.at")}, "Row.next: '.*' is not a field"),
        ({"next": Submit("form[")}, "Row.next: "),
        ({"next": Submit("form", {"a": 1})}, "each with a string"),
        ({"next": Pager()}, "needs a next_request method"),
        ({"next": Link("a"), "total": Json("count")}, "Row.total: 'count' is not a JSONPath"),
        ({"next": PageNumber("p"), "each": None}, "Row.next: it counts rows, and the bean has none"),
    ],
)
def test_a_bad_declaration_is_refused(options, message):
    with pytest.raises(DeclarationError, match=message):

        class Row(Bean, url="/r", **{"each": "li", **options}):
            name: str = Text("b")
