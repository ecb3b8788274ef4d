"""`when=`, `only_if=`, `until=` and row tests, on one page and with no crawl."""

import asyncio
import datetime as dt
import enum
from decimal import Decimal

import pytest

from scrapy_beans import (
    Ajax,
    Attr,
    Bean,
    DeclarationError,
    ExtractionError,
    Json,
    Link,
    Nested,
    Text,
    extract,
    extract_all,
)
from scrapy_beans.extraction import Page, read_page
from scrapy_beans.extraction.conditions import HEADER_ROW, RowTests
from tests.support.beans import bean

SITE = "https://shop.example"


def outcome_of(kind, body, asked=None):
    async def fetch(request):
        asked.append(request.url.removeprefix(SITE))
        return Page('{"n": 5}', request.url)

    return asyncio.run(read_page(kind, Page(body, SITE + "/"), fetch=fetch, params={}))


def paths(links):
    return [link.url.removeprefix(SITE) for link in links]


class State(enum.Enum):
    NEW = "new"
    SOLD = "sold"


class Seller(Bean):
    name: str = Text("b")


@pytest.mark.parametrize(
    ("annotation", "when", "kept", "left"),
    [
        (int, "@.value >= 2020", "2020", "2019"),
        (int, "2020 <= @['value'] && !(@.value == 3)", "2020", "999"),
        (Decimal, "@.value < 10", "9.99", "10.00"),
        (Decimal, "@.value == 0.1", "0.10", "0.100000000000000000001"),
        (str, "@.value != 'sold'", "new", "sold"),
        (str, "search(@.value, '[Tt]ea')", "Green tea", "Mug"),
        (bool, "@.value == true", "yes", "no"),
        (State, "@.value == 'new'", "new", "sold"),
        (dt.date, "@.value >= '2024-03'", "1 March 2024", "29 February 2024"),
        (dt.datetime, "@.value < '2024-03-01T12:00'", "2024-03-01 09:00", "2024-03-01 13:00"),
        (dt.timedelta, "@.value <= 1800", "5 minutes", "2 hours"),
        (int | None, "@.value != null", "0", ""),
        (int | None, "@.value == null || @.value > 3", "", "3"),
        (list[str], "@.value[?@ == 'tea']", "tea", "mug"),
        (list[str], "length(@.value) > 0", "tea", ""),
        (int, "@[?@ == 1]", "1", "2"),
        (int, lambda item: item.value % 2, "1", "2"),
    ],
)
def test_when_sees_typed_values(annotation, when, kept, left):
    kind = bean(annotation, Text("p", export=False), when=when)
    for text, count in ((kept, 1), (left, 0)):
        outcome = outcome_of(kind, f"<p>{text}</p>")
        assert (len(outcome.beans), sum(outcome.left_out.values()), outcome.problems) == (count, 1 - count, [])


@pytest.mark.parametrize(
    ("annotation", "when", "message"),
    [
        (int, "@.valeu > 1", "'valeu', which is not a field of Case. Did you mean 'value'"),
        (int, "@.value > 1 || $.other > 1", "'other', which is not a field"),
        (int, "value > 1", "is not a JSONPath filter"),
        (int, "@.value = 1", "is not a JSONPath filter"),
        (int, "@.value > 1 and @.value < 3", "expected &&"),
        (int, "@.value > 1], [0", "is not a JSONPath filter"),
        (int, "__import__('os')", "is not a JSONPath filter"),
        (str, "@.value >= 2020", "which is text, with 2020, which is a number"),
        (int, "'2020' == @.value", "which is a number, with '2020'"),
        (bool, "@.value", "Write @.value == true"),
        (int | None, "!@.value", "Write @.value != null"),
        (list[str], "@.value == 'tea'", "To test its members"),
        (list[str], "@.value.length > 0", "use length()"),
        (list[str], "search(@.value, 'tea')", "a list and not text"),
        (dt.date, "@.value > '1/2/2024'", "Write ISO text"),
        (dt.timedelta, "@.value > 'PT5M'", "in seconds"),
        (int, lambda: True, "one argument"),
        (int, asyncio.sleep, "a plain function"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(annotation, when, message):
    with pytest.raises(DeclarationError) as raised:
        bean(annotation, Text("p"), when=when)
    assert str(raised.value).startswith("Case.when: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Link("a", when="@.value != null"), {}, "Case.value: when= does nothing"),
        (Link("a", follow=True, when="@.year > 1"), {}, "Case.value: when= names 'year'"),
        (Link("a", follow=True, when=True), {}, "Case.value: when=True should be"),
        (Text("p"), {"only_if": "p["}, "Case.only_if: "),
        (Text("p"), {"exclude": "/p/{"}, "Case.exclude: "),
        (Text("p"), {"until": "h2"}, "Case.until: .* each="),
        (Text("p"), {"each": "$[*]", "until": "h2"}, "Case.until: .* each="),
    ],
)
def test_other_bad_declarations(source, options, message):
    with pytest.raises(DeclarationError, match=message):
        bean(str, source, **options)


def test_nested_beans_are_filtered_and_can_be_asked_about():
    class Offer(Bean, when="@.seller.name != 'Bo'"):
        seller: Seller = Nested(None)

    offers = extract(bean(list[Offer], Nested("li")), "<li><b>Ann</b><li><b>Bo</b>").value
    assert offers == [Offer(seller=Seller(name="Ann"))]
    with pytest.raises(DeclarationError, match="'nme', which is not a field of Seller"):
        bean(Seller, Nested("li"), when="@.value.nme == 'Bo'")


def test_when_is_inherited_and_sees_what_clean_did():
    class Recent(Bean, when="@.year >= 2020"):
        pass

    class Book(Recent, each="p"):
        year: int = Text(None)

        def clean(self):
            self.year += 2000

    assert extract_all(Book, "<p>19<p>21") == [Book(year=2021)]


def test_a_bean_that_is_left_out_needs_no_other_field_and_still_gives_its_links():
    class Row(Bean, each="li", when="@.state != 'sold'"):
        price: int = Text("b")
        stock: int = Ajax("/stock/{state}", Json("$.n"))
        link: str = Link("a", follow=True)
        state: str = Text("i")

    asked = []
    outcome = outcome_of(Row, "<li><i>sold</i><a href=/1></a><li><i>new</i><b>3</b><a href=/2></a>", asked)
    assert ([row.price for row in outcome.beans], outcome.problems, asked) == ([3], [], ["/stock/new"])
    assert (outcome.rows, outcome.left_out, paths(outcome.links)) == (2, {"Row": 1}, ["/1", "/2"])


def test_when_can_wait_for_an_ajax_field():
    for when, count in (("@.value == 5", 1), ("@.value == 6", 0)):
        assert len(outcome_of(bean(int, Ajax("/n", Json("$.n")), when=when), "<p>", []).beans) == count


@pytest.mark.parametrize("when", ["@.value > 3", lambda item: (item.value or 0) > 3])
def test_a_value_that_could_not_be_read_is_a_failure_and_no_skip(when):
    outcome = outcome_of(bean(int | None, Text("p"), when=when), "<p>many")
    assert (outcome.beans, outcome.left_out) == ([], {})
    assert "cannot be decided, as value could not be read" in outcome.fatal.message


def test_a_function_that_raises_is_a_failure():
    outcome = outcome_of(bean(int | None, Text("p"), when=lambda item: item.value > 3), "<p>")
    assert (outcome.fatal.cause, outcome.left_out) == ("code", {})
    assert "Case.when: when= raised TypeError" in outcome.fatal.message


@pytest.mark.parametrize("when", ["@.year >= 2020", lambda hit: (hit.year or 0) >= 2020])
def test_when_on_a_link_keeps_its_value(when):
    class Hit(Bean, each="li"):
        link: str = Link("a", follow=True, carry="year", when=when)
        year: int | None = Text("a")

    outcome = outcome_of(Hit, "<li><a href=/1>2001</a><li><a href=/2>2024</a><li><a href=/3>soon</a>")
    assert [hit.link for hit in outcome.beans] == [f"{SITE}/{n}" for n in (1, 2, 3)]
    assert [(link.url, link.carried) for link in outcome.links] == [(SITE + "/2", {"year": 2024})]
    assert [link.left_by for link in outcome.unfollowed] == ["when", "undecided"]
    assert [(each.field, each.dropped) for each in outcome.problems] == [("year", False), ("link", True)]


def test_a_link_condition_is_asked_once_for_all_its_links():
    calls = []
    outcome = outcome_of(bean(list[str], Link("a", follow=True, when=calls.append)), "<a href=/1></a>" * 50)
    assert (len(calls), len(outcome.unfollowed)) == (1, 50)


def test_a_dropped_bean_follows_the_link_if_its_filter_holds():
    class Hit(Bean, each="li"):
        title: str = Text("h2")
        year: int = Text("a")
        link: str = Link("a", follow=True, when="@.year >= 2020")

    assert paths(outcome_of(Hit, "<li><a href=/1>2001</a><li><a href=/2>2024</a>").links) == ["/2"]


@pytest.mark.parametrize(
    ("source", "only_if", "own", "others"),
    [
        (Text("b"), ".stars", "<b class=stars>4</b>", ["<b>4</b>", '{"a": 1}', ""]),
        (Json("$.n"), "$.repo", '{"repo": 1, "n": 4}', ['{"n": 4}', "<b>4</b>"]),
    ],
)
def test_only_if_declines_pages_of_another_kind(source, only_if, own, others):
    kind = bean(int, source, only_if=only_if)
    assert extract(kind, own).value == 4
    for page in others:
        outcome = outcome_of(kind, page)
        assert (outcome.beans, outcome.problems, outcome.reads, outcome.declined_by) == ([], [], {}, "only_if")


def test_until_beside_each_makes_rows_of_flat_html():
    class Section(Bean, each="h2", until="h2, footer"):
        anchor: str = Attr("h2", "id")
        lines: list[str] = Text("p")

    page = "<p>intro</p><h2 id=a>A</h2><p>one</p><div><p>two</p></div><h2 id=b>B</h2><footer><p>end</p></footer>"
    assert [(row.anchor, row.lines) for row in extract_all(Section, page)] == [("a", ["one", "two"]), ("b", [])]


def test_a_header_row_is_counted_nowhere():
    class Row(Bean, each="tr"):
        size: int = Text("td")

    RowTests.of(Row).append(lambda scope: None if scope.node.css_first("td") else HEADER_ROW)
    page = "<table><tr><th>Size<tr><td>5</table>"
    outcome = outcome_of(Row, page)
    assert (outcome.beans, outcome.rows, outcome.reads) == ([Row(size=5)], 1, {"Row": 1})
    assert (outcome.problems, outcome.gaps, outcome.left_out, outcome.skipped_rows) == ([], [], {}, [])
    assert extract(bean(Row, Nested("tr")), page).value == Row(size=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"when": "@.value > 9"}, "when: it left out the bean"),
        ({"when": "@.value > 9", "each": "p"}, "when: it left out every row"),
        ({"only_if": "h1"}, 'only_if: "h1" matched nothing'),
    ],
)
def test_extract_names_the_condition_that_left_it_no_bean(options, message):
    with pytest.raises(ExtractionError, match=message):
        extract(bean(int, Text("b"), **options), "<p><b>5</b>")
