"""Short ways to read rules in a test."""

from pathlib import Path

import pytest

from scrapy_beans.rules import RuleError, read_rules

SAMPLE = Path(__file__).with_name("samples") / "version-1.yaml"
HEAD = "beans:\n  Page:\n    url: /p\n    fields:\n"


def read(text, filename="shop.yaml", registry=None, **variables):
    source = text.encode() if isinstance(text, str) else text
    return read_rules(source, filename, variables=variables, registry=registry or {})


def with_field(field):
    """The field begins on line 5."""
    return f"{HEAD}      {field}\n"


def refusal(text, *args, **kwargs):
    with pytest.raises(RuleError) as raised:
        read(text, *args, **kwargs)
    assert f", line {raised.value.line}: " in str(raised.value)
    return str(raised.value)
