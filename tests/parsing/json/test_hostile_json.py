from contextlib import suppress
from decimal import Decimal
from random import Random
from typing import Any

import pytest

from scrapy_beans import Json
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.json import compile_path, parse_json
from tests.support.beans import read

WRAPPERS = [
    ")]}'\n%s", ")]}',\n%s", "while(1);%s", "for (;;);%s", "{}&&%s", "throw 1; < don't be evil' >%s", "%s;",
    "/*-secure-\n%s\n*/", "<!-- %s -->", "<![CDATA[%s]]>", "//<![CDATA[\n%s\n//]]>", "/*<![CDATA[*/%s/*]]>*/",
    "// note\ncb(%s) // end", "if (window.cb) cb(%s);", "if(typeof cb !== 'undefined'){cb(%s)}", "cb?.(%s)",
    "/**/ typeof cb === 'function' && cb(%s);", "a['b-c'][0].d(%s)", "<!--//--><![CDATA[//><!--\n%s\n//--><!]]>",
]  # fmt: skip


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_are_removed_and_strings_are_not_touched(wrapper):
    assert parse_json(wrapper % '{"a": "*/ ) --> //"}') == {"a": "*/ ) --> //"}


def test_odd_but_readable_json():
    assert parse_json('{"a": 1, "a": 2, "b": -Infinity}') == {"a": 2, "b": None}
    assert parse_json(r'["\ud83d\ude00", "cut \ud83d", "\\ud83d"]') == ["😀", "cut \ufffd", r"\ud83d"]
    assert read(Any, Json("$[0]"), "[1e999]") == Decimal("1e999")
    with pytest.raises(ReadError, match="too large"):
        parse_json("9" * 5000)


def test_depth_is_limited_and_brackets_in_strings_do_not_count():
    assert read(list[str], Json("$..b"), '{"a":' * 199 + r'{"b": "\"[[{\\"}' + "}" * 199) == ['"[[{\\']
    assert len(parse_json("[" + "[[]]," * 999 + '"' + "[" * 999 + '"]')) == 1000
    for depth in (201, 10**5):
        with pytest.raises(ReadError, match="more than 200 levels"):
            parse_json("[" * depth + "]" * depth)


def test_json_inside_xml_elements():
    page = '<?xml version="1.0"?><feed><data><![CDATA[{"a": "x  <y>"}]]></data></feed>'
    assert read(str, Json("$.a", css="data"), page) == "x  <y>"


@pytest.mark.parametrize(
    ("test", "found"),
    [
        ("@.a == 1", [1]),
        ("@.a == 1e0", [1]),
        ("@.a == 0.1", []),
        ("@.a > 0.1 && @.a < 1", [3]),
        ("@.a == null", [4]),
        ("!@.a", [5]),
        ("!(@.a != true)", [2]),
        (r"@.a == 'it\'s'", [6]),
        ("length(@.a) == 4 || count(@.*) == 1", [5, 6]),
        ("@.n == value($[-1]..n)", [6]),
    ],
)
def test_filters_compare_exactly(test, found):
    page = """[{"n":0,"a":"1"}, {"n":1,"a":1}, {"n":2,"a":true}, {"n":3,"a":0.10000000000000000001},
        {"n":4,"a":null}, {"n":5}, {"n":6,"a":"it's"}]"""
    assert read(list[int], Json(f"$[?{test}].n"), page) == found


@pytest.mark.parametrize("test", ["@.a == True", "@.a = 1", "@.* == 1", "true", "@.a =~ /x/", "test(@.a, 'x')"])
def test_filters_with_no_certain_meaning_are_refused(test):
    with pytest.raises(DeclarationError, match="JSONPath"):
        compile_path(f"$[?{test}]")


def test_noise_is_data_or_a_clear_error():
    random = Random(3)
    pieces = [
        *'[]{}(),:;"\\ \n1.e-a',
        "/*",
        "*/",
        "//",
        "<!--",
        "try{",
        "if(",
        "&&",
        "typeof ",
        "throw ",
        "\\ud83d",
        "a[0]",
    ]
    texts = ["".join(random.choices(pieces, k=random.randint(1, 8))) for _ in range(5000)]
    for text in texts + [start + piece * 50_000 for piece in pieces for start in ("", "cb(1)", "1 ", "if(a)", "a")]:
        with suppress(ReadError):
            assert isinstance(parse_json(text), dict | list | str | int | Decimal)


def test_noisy_paths_find_a_list_or_are_refused():
    random, data = Random(3), parse_json('{"a": [1, "x", null, {"a": 1.5}, [[]]]}')
    pieces = [*"[]().*,:?@$'\"\\!<- 01", ".a", "..", "[?", "==", "&&", "@.a", "length(", "[0]", "[?@", "[*]"]
    paths = ["$" + "".join(random.choices(pieces, k=random.randint(1, 6))) for _ in range(10_000)]
    for path in [*paths, "$[?" + "(" * 2000 + "@" + ")" * 2000 + "]"]:
        with suppress(DeclarationError):
            assert isinstance(compile_path(path).find(data), list)
