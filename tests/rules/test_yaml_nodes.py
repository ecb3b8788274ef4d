import pytest

from scrapy_beans.beans import fields_of
from scrapy_beans.rules.source import yaml_tree
from tests.rules.reading import read, refusal, with_field


@pytest.mark.parametrize("body", ["{ids: 1,2,3, q: tea}", "{q: tea, green}", "{q: tea, 'green'}", "{q:green}"])
def test_a_key_with_no_colon_is_refused(body):
    said = refusal(with_field(f"it: {{ajax: /a, json: {body}, read: {{text: p}}}}"))
    assert "line 5" in said
    assert "a comma in quotes" in said
    assert "green" not in said


def test_a_key_with_a_colon_needs_no_value():
    assert list(yaml_tree('{a: , "b":1, c : }').entries) == ["a", "b", "c"]


@pytest.mark.parametrize("value", ["", " div"])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n\n", "  # why\n"])
def test_a_selector_lost_on_the_next_line_is_refused_as_on_one_line(value, gap):
    field = f"it:\n        text:{value}"
    assert refusal(with_field(f"{field}{gap}          #x")) == refusal(with_field(f"{field} #x"))


def test_a_list_item_that_goes_on_with_an_id_is_cut():
    assert [item.cut for item in yaml_tree("- div\n  #x\n- p\n#y\n").items] == [True, False]


@pytest.mark.parametrize("comment", ["#x", "  # x", "  #own: true", "  #- x"])
def test_other_comments_below_a_value_are_comments(comment):
    rules = read(with_field(f"it:\n        text: div\n        {comment}"))
    assert list(fields_of(rules.beans[0])) == ["it"]


@pytest.mark.parametrize(
    ("header", "text"),
    [(">", "a+ b"), ("|", "a+\nb"), ("|-", "a+\nb"), ("> # +", "a+ b"), (">+", "a+ b\n"), ("|2+", "a+\nb\n")],
)
def test_a_block_scalar_keeps_its_last_newline_only_with_a_plus(header, text):
    assert yaml_tree(f"regex: {header}\n  a+\n  b\n").entries["regex"].text == text
    assert yaml_tree(f"one: &it {header}\n  a+\n  b\ntwo: *it\n").entries["two"].text == text
