import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from scrapy_beans import Cursor, Link, NextLink, Offset, PageNumber, Submit, extract
from scrapy_beans.beans import options_of
from scrapy_beans.rules.schema import schema
from tests.rules.reading import read, refusal, with_field


def with_option(line):
    """The option is on line 7."""
    return with_field("it: {text: a}") + f"    each: li\n    {line}\n"


@pytest.mark.parametrize(
    "rule, kind",
    [
        ("{link: a.next}", Link),
        ("next_link", NextLink),
        ("{page_number: page, start: 0}", PageNumber),
        ("{offset: skip}", Offset),
        ("{cursor: null, value: {json: $.continue}}", Cursor),
        ('{submit: form, values: {go: next}, more: {exists: "#next"}}', Submit),
        ("mine", Offset),
    ],
)
def test_next_takes_a_pager_or_a_field(rule, kind):
    text = with_option(f"next: {rule}")
    assert type(options_of(read(text, registry={"mine": Offset("at")}).beans[0]).next) is kind
    assert Draft7Validator(schema()).is_valid(YAML(typ="safe").load(text))


def test_an_ajax_field_takes_a_pager():
    field = "it: {ajax: /r, read: {json: $.v}, next: {cursor: after, value: {json: $.at}}, type: 'list[int]'}"
    replies = {"https://shop.example/r": '{"v": [1], "at": "c2"}', "https://shop.example/r?after=c2": '{"v": [2]}'}
    assert extract(read(with_field(field)).beans[0], "", url="https://shop.example/p", responses=replies).it == [1, 2]


@pytest.mark.parametrize(
    "line, words",
    [
        ("next: a.next", "expected a field such as {link: a.next}"),
        ("next: {page_numbr: page}", "Did you mean 'page_number'?"),
        ("next: {cursor: after}", "`cursor` needs the key 'value'"),
        ("next: {offset: ''}", "'' is not the name of a parameter"),
        ("next: upper", "'upper' in BEANS_REGISTRY is no pager"),
        ("when: cheap", "or a name in BEANS_REGISTRY, and found 'cheap'"),
    ],
)
def test_a_bad_pager_or_condition_is_refused_at_its_line(line, words):
    message = refusal(with_option(line), registry={"upper": str.upper})
    assert message.startswith("shop.yaml, line 7: Page")
    assert words in message
