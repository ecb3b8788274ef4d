import json

import pytest

from scrapy_beans import Bean, DeclarationError, ExtractionError, Json, extract
from scrapy_beans.parsing import limits


def read(path, data):
    class Found(Bean):
        values: list[str] = Json(path, required=True)

    return extract(Found, json.dumps(data)).values


@pytest.mark.parametrize(
    ("test", "texts", "kept"),
    [
        ("match(@, 'k[0-9]')", ["k1", "xk2", "k34", "k5\n", 7], ["k1"]),
        ("search(@, 'k[0-9]')", ["k1", "xk2", "k", 7], ["k1", "xk2"]),
        ("!match(@, 'a|bc')", ["a", "ac", "bc"], ["ac"]),
        ("search(@, 'a') && ! search(@ , 'b')", ["a", "ab"], ["a"]),
        ("match(@, 'a.b')", ["a\nb", "a\rb", "a\u2028b", "a🍵b"], ["a\u2028b", "a🍵b"]),
        ("search(@, '^a.$')", ["ab", "ab\n", "cab"], ["ab"]),
        (r"match(@, '\\p{Lu}\\P{Lu}{1,2}')", ["Жук", "ЖУК", "Жуки"], ["Жук"]),
        (r"match(@, '[$.^a&&b~-]+\\.(x|y){2}')", ["$&^-.xy", "c.xy"], ["$&^-.xy"]),
        ("match(@, 'a #b')", ["a #b", "a"], ["a #b"]),
    ],
)
def test_match_takes_the_whole_string_and_search_any_part(test, texts, kept):
    assert read(f"$[?{test}]", texts) == kept


def test_a_pattern_from_the_page_that_is_not_iregexp_matches_nothing():
    rows = [{"text": "12", "pattern": pattern} for pattern in ("[0-9]+", r"\d+", "(1", "[2-1]", 12, None)]
    assert read("$[?match(@.text, @.pattern)].pattern", rows) == ["[0-9]+"]


@pytest.mark.parametrize(
    "pattern", [r"\d", "(?i)a", "a*?", "a**", "(a", "a)", "[]", "[^]", "[b-a]", "a{2,1}", "{", "*"]
)
def test_a_written_pattern_that_is_not_iregexp_is_refused(pattern):
    with pytest.raises(DeclarationError, match=r"is not I-Regexp.*\[0-9\]"):
        read(f"$[?search(@, {json.dumps(pattern)})]", [])


@pytest.mark.parametrize("test", ["match(@)", "match(@, 'a', 'b')", "match(@, 'a') == true", "match(@.*, 'a')"])
def test_a_misused_function_is_refused(test):
    with pytest.raises(DeclarationError, match="is not a JSONPath"):
        read(f"$[?{test}]", [])


def test_a_slow_pattern_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    with pytest.raises(ExtractionError, match=r"stopped at the limit of 0\.05 s"):
        read("$[?match(@, '(a|aa)+')]", ["a" * 80 + "!"])


@pytest.mark.parametrize("pattern", ["((a{999}){999}){999}", "(" * 2000 + ")" * 2000], ids=["counts", "depth"])
def test_a_huge_pattern_is_refused(pattern):
    with pytest.raises(ExtractionError, match="over the limit of 10,000"):
        read("$[?match(@, @)]", [pattern])
    with pytest.raises(DeclarationError, match="over the limit of 10,000"):
        read(f"$[?match(@, '{pattern}')]", [])
