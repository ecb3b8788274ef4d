import pytest

from scrapy_beans import Ajax, ExtractionError, Json, Regex, Text
from scrapy_beans.parsing import limits
from tests.support.beans import read


def test_a_huge_page_is_refused():
    with pytest.raises(ExtractionError, match="over the limit of 64 MiB"):
        read(str, Text("p"), b" " * (64 * 1024 * 1024 + 1))


@pytest.mark.parametrize("opening", ["<div>", "<DIV class='a'>text", "<div></span>", "<ul><li>", "<div/>", "<b>"])
def test_deep_nesting_is_refused_though_regex_still_reads_the_page(opening):
    page = opening * 12_000 + "<h1>tea</h1>" + "</div>" * 12_000
    with pytest.raises(ExtractionError, match="more than 10,000 deep"):
        read(str, Text("h1"), page)
    assert read(str, Regex("<h1>(.*?)<"), page) == "tea"


@pytest.mark.parametrize(
    "row", ["<p>a", "<li><span>a", "<tr><td><font>a<td>b", "<dt>a<dd>b", "<br><img src=a>", "<!-- <div> -->", "<g/>"]
)
def test_tags_that_need_no_closing_are_not_nesting(row):
    limits.check_depth(row.encode() * 12_000)
    with pytest.raises(Exception, match="deep"):
        limits.check_depth(row.encode() * 12_000 + b"<div>" * 12_000)


def test_a_runaway_regex_costs_its_field(monkeypatch, caplog):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    page = f"<p>{'a' * 80}!</p>"
    assert read(str | None, Text("p", re="^(a|aa)+$"), page) is None
    assert read(str | None, Regex(r">(a|aa)+\d"), page) is None
    assert caplog.text.count("was stopped at the limit of 0.05 s") == 2


def test_a_list_cut_at_max_pages_says_so(caplog):
    pages = {"https://shop.example/1": '{"v": [1], "next": "/2"}', "https://shop.example/2": '{"v": [2]}'}
    for most, values in ((2, [1, 2]), (1, [1])):
        field = Ajax("https://shop.example/1", Json("$.v"), next=Json("$.next"), max_pages=most)
        assert read(list[int], field, "", responses=pages) == values
        assert ("the list goes on after" in caplog.text) == (most == 1)
