"""JSON to nodes. The standard decoder checks the syntax, but keeps no lines and lets a repeated key win."""

import json
import re
from collections.abc import Iterator

from scrapy_beans.rules.faults import Fault, at, place_of
from scrapy_beans.rules.nodes import MAX_DEPTH, TOO_DEEP, MappingNode, Node, ScalarNode, SequenceNode

_TOKEN = re.compile(r'"(?:[^"\\]|\\.|(?!))*+"|[\[\]{}\n]|[^\s\[\]{}:,"]+')
Token = tuple[int, str]


def json_tree(text: str) -> Node:
    try:
        json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        advice = "JSON takes double quotes, `\\\\` for a backslash, no comments, and no comma after a last entry."
        raise Fault(error.lineno, f"this is not JSON ({error.msg}, column {error.colno}). {advice}") from None
    except RecursionError:
        raise Fault(1, TOO_DEEP) from None
    tokens = _tokens(text)
    return _node(next(tokens), tokens, [], 0)


def _tokens(text: str) -> Iterator[Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield line, match[0]


def _node(token: Token, rest: Iterator[Token], keys: list[str], depth: int) -> Node:
    line, text = token
    if depth > MAX_DEPTH:
        raise Fault(line, TOO_DEEP)
    if text == "[":
        return SequenceNode(line, [_node(each, rest, keys, depth + 1) for each in _until("]", rest)])
    if text == "{":
        table = MappingNode(line)
        for key_line, quoted in _until("}", rest):
            key = json.loads(quoted)
            value = _node(next(rest), rest, [*keys, key], depth + 1)
            with at(key_line, place_of([*keys, key])):
                table.add(key, key_line, value)
        return table
    if text.startswith('"'):
        return ScalarNode(line, json.loads(text))
    if text in ("NaN", "Infinity", "-Infinity"):
        raise Fault(line, f"JSON has no {text}. Write a number.", place_of(keys))
    return ScalarNode(line, text, bare=True, in_json=True)


def _until(end: str, tokens: Iterator[Token]) -> Iterator[Token]:
    while (token := next(tokens))[1] != end:
        yield token
