import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import expand_ranges


@pytest.mark.parametrize(
    ("url", "urls"),
    [
        ("/{0..50..20}", ["/0", "/20", "/40"]),
        ("/{098..100}", ["/098", "/099", "/100"]),
        ("/{10..08}", ["/10", "/09", "/08"]),
        ("/{2..-2..2}", ["/2", "/0", "/-2"]),
        ("/{3..1..-2}", ["/3", "/1"]),
        ("/{1..2}/{7..8}.html", ["/1/7.html", "/1/8.html", "/2/7.html", "/2/8.html"]),
        ('/{x}?q={"a":"1..2","n":{5..5}}', ['/{x}?q={"a":"1..2","n":5}']),
    ],
)
def test_expansion(url, urls):
    assert list(expand_ranges(url)) == urls


def test_huge_ranges_are_lazy():
    assert next(expand_ranges("/{1..99999999999999999999}/{5..99999999999}")) == "/1/5"


@pytest.mark.parametrize("bad", ["{1..}", "{a..z}", "{1...5}", "{1..5..0}", "{1..5..-1}", "{1 .. 5}", "{1.5..3}"])
def test_a_bad_range_raises_at_the_call(bad):
    with pytest.raises(DeclarationError) as caught:
        expand_ranges(f"/{{1..2}}/{bad}")
    assert f"Bad range {bad}" in str(caught.value)
