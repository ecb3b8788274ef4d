"""Rewriting the Python in an error or a piece of advice as a rule file would spell it."""

import ast
import re
from functools import lru_cache

from scrapy_beans.rules.fields import CALLS, PAGERS
from scrapy_beans.rules.options import ACTIONS, LOGIN, OPTIONS

_CALLS = {call.kind.__name__: call for call in (CALLS | PAGERS | ACTIONS).values()}
_KEYS = {*OPTIONS, *LOGIN.schema["properties"], *(key for call in _CALLS.values() for key in call.forms), "css"}
_WORDS = {"True": "true", "False": "false", "None": "null"}
_PHRASES = {
    "add `| None` to its type or pass default=": "add `required: false` or a `default`",
    "Annotate the field as": "Make the field's `type`",
    "annotate the field as": "make the field's `type`",
    "annotate a duration as": "give a duration the `type`",
    "change the annotation": "change the `type`",
    "Pass a str": "Give text",
    "should be a str": "should be text",
    "an Enum or a Literal": "or a Literal",
    "a bean class or the name of one": "or the name of a bean",
    "Pass": "Give",
    "pass": "give",
    "dicts": "mappings",
    "a dict,": "a mapping,",
    "Browser(...)": "a mapping with `actions`",
    **_WORDS,
}
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PLAIN = rf"""{_STRING}|[^()'"]"""
_KIND = rf"(?:{'|'.join(_CALLS)})"
_CALL = rf"{_KIND}\((?:{_PLAIN}|\((?:{_PLAIN})*\))*\)"
# A bean may be called Link or Image too, so a bare name counts only where the sentence makes it a kind of field.
_BEFORE_KIND = "|".join(f"(?<={words} )" for words in ("with", "[Uu]se", " or", "in a", "add a", "Give", "and", "give"))
_AFTER_KIND = r"gives|has no (?:alternatives|option)|names no|reads (?:beans|one page)"
# A quoted string is matched only so that it is passed over: it is the user's own text, or an example of some.
_PYTHON = re.compile(
    rf"(?<![^\s(\[])(?:{_STRING}|(?P<call>{_CALL})|"
    rf"(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})(?![\w/=-]|\.\w)|"
    rf"(?P<kind>(?:{_BEFORE_KIND}){_KIND}(?![\w(]|\.\w)|{_KIND}(?= (?:{_AFTER_KIND})))|"
    rf"(?P<key>{'|'.join(sorted(_KEYS))})="
    rf"(?:(?P<value>{_CALL}|{_STRING}|\{{[^{{}}]*\}}|(?:True|False|None|N|-?\d+(?:\.\d+)?)\b)|(?=[\s.,:;)]|$)))"
)


@lru_cache(maxsize=256)
def in_rule_syntax(message: str) -> str:
    """`follow=True` becomes `follow: true`, and `Json("$.a")` becomes `{json: "$.a"}`."""
    return _PYTHON.sub(_rewrite, message)


def _rewrite(found: re.Match[str]) -> str:
    if found["phrase"]:
        return _PHRASES[found["phrase"]]
    if found["kind"]:
        return f"`{_CALLS[found['kind']].key}`"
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

    def spell(part: ast.expr) -> str:
        return _value(ast.get_source_segment(source, part) or "")

    pairs = {call.key: "null"} | dict(zip(call.positional, map(spell, node.args), strict=False))
    if rest := node.args[len(call.positional) :]:
        if call.variadic is None:
            return source
        pairs[call.variadic] = f"[{', '.join(map(spell, rest))}]"
    pairs |= {str(each.arg): spell(each.value) for each in node.keywords}
    return "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
