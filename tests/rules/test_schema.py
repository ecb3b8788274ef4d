import dataclasses
import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML
from scrapy.utils.misc import load_object

import scrapy_beans
from scrapy_beans.beans import Field, Options
from scrapy_beans.rules import fields, options, reading, sinks
from scrapy_beans.rules.schema import schema
from scrapy_beans.sinks.specs import COMMON, SINKS
from scrapy_beans.starts.entry import READERS
from tests.rules.reading import SAMPLE, read, refusal, with_field

SHIPPED = json.loads(files("scrapy_beans.rules").joinpath("schema.json").read_text())
DOC = (Path(__file__).parents[2] / "docs" / "rules.md").read_text("utf-8")
EXAMPLES = [SAMPLE.read_text("utf-8"), *re.findall(r"```yaml\n(.*?)```", DOC, re.S)]
EXAMPLES += [
    with_field(f"it: {rule}") + "  Review: {url: /r, fields: {a: {text: a}}}"
    for rule in re.findall(r"\)` \| `(\{.*\})` \|", DOC)
]


def is_valid(text):
    return Draft7Validator(SHIPPED).is_valid(YAML(typ="safe").load(text))


def test_shipped_schema_is_the_one_that_the_code_gives():
    Draft7Validator.check_schema(SHIPPED)
    assert schema() == SHIPPED, "Run: python -m scrapy_beans.rules.schema > scrapy_beans/rules/schema.json"


@pytest.mark.parametrize("text", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_are_valid_and_build(text):
    assert is_valid(text)
    assert read(text, password="x").beans


@pytest.mark.parametrize(
    "field",
    ["h1", "{txt: a}", "{text: a, link: a}", "{text: a, own: 3}", "{text: [a]}", "{first: [{text: a, type: int}]}"],
)
def test_schema_refuses_what_the_reader_does(field):
    assert "Page.it" in refusal(with_field(f"it: {field}"))
    assert not is_valid(with_field(f"it: {field}"))


def test_rules_have_every_kind_and_option_that_python_has():
    public = [getattr(scrapy_beans, name) for name in scrapy_beans.__all__]
    kinds = {each for each in public if isinstance(each, type) and issubclass(each, Field)}
    assert {call.kind for call in fields.CALLS.values()} == kinds
    assert set(options.OPTIONS) == {each.name for each in dataclasses.fields(Options)}
    assert set(reading.START_KEYS) == set(READERS)
    own = {name for path, *_ in SINKS for name in load_object(f"scrapy_beans.sinks.{path}").options}
    assert set(sinks.OPTIONS) == {*COMMON, *own}
    assert {each.partition("+")[0] for each in sinks.SCHEMES} == {each for *_, schemes in SINKS for each in schemes}
