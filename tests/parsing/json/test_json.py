from decimal import Decimal

import pytest

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.json import compile_path, parse_json, plain

DATA = parse_json(
    """{"价格": 5, "list-price": null, "@type": "T", "a'b": 1, "s": "text",
    "rows": [{"k": "a", "v": 1.5, "名": 1}, {"k": "b]", "v": 7.25, "where": 1}, {"k": "c", "v": 5}]}"""
)


@pytest.mark.parametrize(
    "text",
    ["%s", "\ufeff %s\n", "cb(%s)", "/**/ a.b_1 ( %s );", "try{cb(%s);}catch(e){}", "cb && cb(%s)", "(%s)"],
)
def test_json_and_jsonp_keep_every_digit(text):
    data = parse_json(text % '[0.10000000000000000001, 12345678901234567890, "f(x)", NaN]')
    assert data == [Decimal("0.10000000000000000001"), 12345678901234567890, "f(x)", None]


@pytest.mark.parametrize(
    "text", ["", "<html>", "{'a': 1}", "cb(1, 2)", "cb(1); cb(2)", "cb(1", "{} {}", "1e" + "9" * 30]
)
def test_other_text_is_an_error(text):
    with pytest.raises(ReadError, match="not JSON"):
        parse_json(text)


def test_plain_has_floats_at_any_depth():
    assert repr(plain(parse_json('{"a": [1.5, 2]}'))) == "{'a': [1.5, 2]}"


@pytest.mark.parametrize(
    ("path", "found", "singular"),
    [
        ("$", [DATA], True),
        ("$.价格", [5], True),
        ("$.list-price", [None], True),
        ("$.@type", ["T"], True),
        (r"$['a\'b']", [1], True),
        ("$.rows[-1].k", ["c"], True),
        ("$.rows[3]", [], True),
        ("$.s[0]", [], True),
        ("$.rows.k", [], True),
        ("$.rows[*].k", ["a", "b]", "c"], False),
        ("$.rows[2,0].k", ["c", "a"], False),
        ("$.rows[1:].k", ["b]", "c"], False),
        ("$..where", [1], False),
        ("$.rows[?(@.v < 2)].v", [Decimal("1.5")], False),
        ("$.rows[?@.v > 1.5 && @.k != 'b]'].k", ["c"], False),
        ("$.rows[?@.v == $.价格].k", ["c"], False),
        ("$.rows[?@.名 || @.where].k", ["a", "b]"], False),
    ],
)
def test_paths(path, found, singular):
    compiled = compile_path(path)
    assert (repr(compiled.find(DATA)), compiled.singular) == (repr(found), singular)


@pytest.mark.parametrize("path", ["", "price", "$.", "$.[[", "$[a]", "$[?@.a ==]", "$.a b", r"$['\q']", None])
def test_bad_paths_are_refused(path):
    with pytest.raises(DeclarationError, match="JSONPath"):
        compile_path(path)
