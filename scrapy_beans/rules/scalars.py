"""Reading a node as what its place asks for. Where text is meant, `no`, `007` and `1.10` are text."""

import math
import re
from typing import Any

from scrapy_beans.rules.nodes import Fault, MappingNode, Node, ScalarNode, SequenceNode, describe, is_null

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMBER_LIKE = re.compile(r"[-+]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|0[xo][0-9a-fA-F]+")
REFUSED_CHARACTERS = re.compile("[\0\a\b\ud800-\udfff]")


def text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        advice = "Put a value that begins with [ or { in quotes."
        raise Fault(node.line, f"expected text, and found {describe(node)}. {advice}")
    if node.cut:
        advice = "Put the whole value in quotes, or if it is a comment, put a space after the #."
        raise Fault(node.line, f"YAML reads the rest of the line, from #, as a comment. {advice}")
    if is_null(node):
        raise Fault(node.line, "expected text, and found nothing. Give a value, in quotes if it is the word null.")
    if found := REFUSED_CHARACTERS.search(node.text):
        advice = "Double the backslash, or in YAML use single quotes."
        raise Fault(node.line, f"an escape such as \\b gave the character U+{ord(found[0]):04X}. {advice}")
    return node.text


def _unquoted(node: Node) -> str:
    """A variable has to be quoted in JSON and inside {...}, so its quotes do not count."""
    return node.text if isinstance(node, ScalarNode) and (node.bare or node.filled) else ""


def is_boolean(node: Node) -> bool:
    return _unquoted(node).lower() in _BOOLEANS


def boolean(node: Node) -> bool:
    if not is_boolean(node):
        raise Fault(node.line, f"expected true or false, without quotes, and found {_shown(node)}.")
    return _BOOLEANS[_unquoted(node).lower()]


def number(node: Node) -> int | float:
    found = _NUMBER.fullmatch(_unquoted(node))
    if not found or not math.isfinite(float(found[0])):
        raise Fault(node.line, f"expected a number such as 30 or 0.5, without quotes, and found {_shown(node)}.")
    return float(found[0]) if found[1] or found[2] else int(found[0])


def integer(node: Node) -> int:
    found = _NUMBER.fullmatch(_unquoted(node))
    if not found or found[2] or found[1] not in (None, ".0"):
        raise Fault(node.line, f"expected a whole number, without quotes, and found {_shown(node)}.")
    return int(found[0].removesuffix(".0"))


def data(node: Node) -> Any:
    """JSON's values, for a place that takes any. A number must survive as it was written."""
    if isinstance(node, MappingNode):
        return {key: data(value) for key, value in node.entries.items()}
    if isinstance(node, SequenceNode):
        return [data(each) for each in node.items]
    if is_null(node):
        return None
    if node.bare and node.text.lower() in ("true", "false"):
        return boolean(node)
    if not node.bare or not _NUMBER_LIKE.fullmatch(node.text):
        return text(node)
    if node.in_json or (_NUMBER.fullmatch(node.text) and str(number(node)) == node.text):
        return number(node)
    raise Fault(node.line, f"{node.text:.40} could be text or a number. Put it in quotes, or write the number plainly.")


def _shown(node: Node) -> str:
    return repr(node.text[:40]) if isinstance(node, ScalarNode) and not is_null(node) else describe(node)
