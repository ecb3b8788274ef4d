"""The JSON Schema for editors. `python -m scrapy_beans.rules.schema > scrapy_beans/rules/schema.json` renews it."""

import json
import sys

from scrapy_beans.rules import descriptions
from scrapy_beans.rules.classes import BEAN
from scrapy_beans.rules.fields import CALLS, PAGERS
from scrapy_beans.rules.forms import TEXT, Schema, by_name, optional, ref
from scrapy_beans.rules.options import ACTIONS
from scrapy_beans.rules.reading import SECTIONS, VERSION

_TYPE = {
    "type": "string",
    "examples": ["int", "decimal", "date", "datetime", "bool", "list[str]", "Literal['new', 'used']"],
}


def _described(record: Schema, texts: dict[str, str]) -> Schema:
    properties = {
        key: each | {"description": texts[key]} if key in texts else each for key, each in record["properties"].items()
    }
    return record | {"properties": properties}


def schema() -> Schema:
    kinds = {
        key: _described(
            call.schema | {"properties": call.schema["properties"] | {"type": ref("type")}}, descriptions.FIELD
        )
        for key, call in CALLS.items()
    }
    root = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "scrapy-beans rule file",
        "type": "object",
        "required": ["beans"],
        "additionalProperties": False,
        "properties": {
            "$schema": {"type": "string"},
            "version": {"const": VERSION},
            "variables": optional(by_name(optional(TEXT))).schema,
            "beans": {"type": "object", "additionalProperties": _described(BEAN.schema, descriptions.BEAN)},
            **{key: form.schema for key, form in SECTIONS.items()},
        },
        "definitions": {
            "variable": {"type": "string", "pattern": r"\$\{"},
            "registered": {"type": "string", "description": "A name in the setting BEANS_REGISTRY."},
            "type": _TYPE,
            "action": {"anyOf": [{"const": "scroll"}, *(call.schema for call in ACTIONS.values())]},
            "field": {"anyOf": list(kinds.values())},
            "inner_field": {"allOf": [ref("field"), {"not": {"required": ["type"]}}]},
            "next": {"anyOf": [ref("registered"), *(call.schema for call in PAGERS.values()), ref("inner_field")]},
        },
    }
    return _described(root, descriptions.SECTIONS)


if __name__ == "__main__":
    sys.stdout.write(json.dumps(schema(), indent=1) + "\n")
