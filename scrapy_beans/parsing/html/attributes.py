"""What stands between `[` and `]` in a selector. Whatever is valid CSS keeps its CSS meaning."""

import re

from scrapy_beans.parsing.html.conditions import Condition, attribute_matching, where
from scrapy_beans.parsing.html.names import HtmlNames, escaped, unescaped

_PARTS = re.compile(r"""\s*((?:\\.|\|(?!=)|[^\s\\=~|^$*!"'\[\]])+)\s*(?:([~|^$*!]?=)(.*))?""", re.S)
_PREFIX = re.compile(r"\s*(?:\*|\^\s*([^\s=]*))\s*")
_LETTER = r"(?:[a-zA-Z_]|[^\x00-\x7f]|\\[0-9a-fA-F]{1,6}\s?|\\.)"
_CSS_VALUE = re.compile(
    rf"""(?>"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:--|-?{_LETTER})(?:{_LETTER}|[0-9-])*))\s*([iIsS]?)""", re.S
)


def attribute_test(source: str, names: HtmlNames) -> str | Condition:
    if found := _PREFIX.fullmatch(source):
        prefix = (found[1] or "") if names.is_xml else (found[1] or "").lower()
        return where(lambda document, node: any(name.startswith(prefix) for name in document.attribute_names(node)))
    if not (found := _PARTS.fullmatch(source)):
        raise ValueError(f"[{source}] is not an attribute test")
    name, operator, written = unescaped(found[1].replace("|", ":")), found[2], (found[3] or "").strip(" \t\n\f\r")
    name = name if names.is_xml else name.lower()
    if name.startswith("abs:"):
        raise ValueError("abs: is not supported, so test the attribute as it is written")
    if not operator:
        return f"[{names.attribute(name)}]"
    value, flag = _value(written)
    if operator == "~=" and value is None:
        return attribute_matching(name, written)
    if operator == "!=":
        folded = (written if value is None else value).lower()
        return where(lambda document, node: (document.attribute(node, name) or "").lower() != folded)
    if value is None:
        value, flag = written, "i"
    return f'[{names.attribute(name)}{operator}"{escaped(value)}"{flag and " "}{flag}]'


def _value(written: str) -> tuple[str | None, str]:
    """The value and its case flag as CSS reads them; None if only jsoup can read it."""
    if found := _CSS_VALUE.fullmatch(written):
        value = unescaped(found[1] or found[2] or found[3] or "")
        # To CSS `\d` is a carriage return, which nobody means.
        return (None if found[3] and re.search(r"[\x00-\x1f]", value) else value), found[4].lower()
    if not written or written[0] in "\"'":
        raise ValueError("an attribute's value is missing, or its quote is not closed")
    return None, ""
