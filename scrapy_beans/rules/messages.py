"""Rewriting the Python in a `DeclarationError` as a rule file would spell it."""

import ast
import re

from scrapy_beans.rules.fields import CALLS, PAGERS
from scrapy_beans.rules.options import ACTIONS, LOGIN, OPTIONS

_CALLS = {call.kind.__name__: call for call in (CALLS | PAGERS | ACTIONS).values()}
_KEYS = {*OPTIONS, *LOGIN.schema["properties"], *(key for call in _CALLS.values() for key in call.forms)}
_WORDS = {"True": "true", "False": "false", "None": "null"}
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PLAIN = rf"""{_STRING}|[^()'"]"""
_CALL = rf"(?:{'|'.join(_CALLS)})\((?:{_PLAIN}|\((?:{_PLAIN})*\))*\)"
# A quoted string is matched only so that it is passed over: it is the user's own text, or an example of some.
_PYTHON = re.compile(
    rf"(?<![^\s(\[])(?:{_STRING}|(?P<call>{_CALL})|"
    rf"(?P<key>{'|'.join(sorted(_KEYS))})="
    rf"(?:(?P<value>{_CALL}|{_STRING}|(?:True|False|None|-?\d+(?:\.\d+)?)\b)|(?=[\s.,:;)]|$)))"
)


def in_rule_syntax(message: str) -> str:
    """`follow=True` becomes `follow: true`, and `Json("$.a")` becomes `{json: "$.a"}`."""
    return _PYTHON.sub(_rewrite, message).replace("Annotate the field as", "Make the field's `type`")


def _rewrite(found: re.Match[str]) -> str:
    if found["key"]:
        return f"`{found['key']}: {_value(found['value'])}`" if found["value"] else f"`{found['key']}`"
    return _value(found["call"]) if found["call"] else found[0]


def _value(source: str) -> str:
    if not source.endswith(")"):
        return _WORDS.get(source, source)
    try:
        node = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError):
        return source
    if not isinstance(node, ast.Call) or (call := _CALLS.get(ast.unparse(node.func))) is None:
        return source
    if len(node.args) > len(call.positional):
        return source
    given = [*zip(call.positional, node.args, strict=False), *((each.arg, each.value) for each in node.keywords)]
    pairs = {call.key: "null"} | {key: _value(ast.get_source_segment(source, each) or "") for key, each in given}
    return "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
