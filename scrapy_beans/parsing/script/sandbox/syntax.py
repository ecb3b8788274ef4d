"""A script cut into top-level statements, so that one can throw and the next still run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from .caching import SourceCache

_PARSER = Parser(Language(tree_sitter_javascript.language()))
_DECLARATIONS = {"variable_declaration", "lexical_declaration"}
_HOISTED = {"function_declaration", "generator_function_declaration"}
_INERT = {"comment", "html_comment", "empty_statement", "hash_bang_line"}
_DATA = re.compile(
    rb"""(?: [\s,:\[\]{}]++ | "(?:[^"\\]++|\\.|(?!))*+" | '(?:[^'\\]++|\\.|(?!))*+'
    | [\w$]++(?=\s*:) | -?\d[\d.]*+ | true | false | null | ![01] |(?!))*+""",
    re.X,
)
_JSON_START = re.compile(r'=\s*(?=[\[\s]*+\{\s*")')
_CATCH = re.compile(b"catch")
_STRICT = re.compile(r"""(["'])use strict\1;?""")


@dataclass(frozen=True, slots=True)
class Statement:
    node: Node
    keyword: str
    script: bytes

    def code(self, node: Node) -> bytes:
        """A node's real source. Its `text` may lack the JSON that was removed before parsing."""
        return self.script[node.start_byte : node.end_byte]

    @property
    def source(self) -> str:
        """The code to run, in which each `catch` reports what it caught."""
        code = self.code(self.node)
        words = _CATCH.finditer(self.script, *self.node.byte_range)
        nodes = (self.node.descendant_for_byte_range(*word.span()) for word in words)
        clauses = [node.parent for node in nodes if node and node.type == "catch" and node.parent]
        for clause in sorted(clauses, key=lambda node: -node.children[-1].start_byte):
            at = clause.children[-1].start_byte - self.node.start_byte
            error = clause.child_by_field_name("parameter")
            name = self.code(error) if error and error.type == "identifier" else b""
            code = b"%b{__beans.caught(%b);%b" % (code[:at], name, code[at + 1 :])
        return f"{self.keyword} {code.decode()}" if self.keyword else code.decode()


class ParsedScript:
    def __init__(self, source: str) -> None:
        code = source.encode(errors="replace")
        nodes = parts(_parse_without_json(code))
        self.strict = bool(nodes and _STRICT.fullmatch(text(nodes[0])))
        nodes.sort(key=lambda node: node.type not in _HOISTED)
        self.statements = [Statement(part, keyword, code) for node in nodes for part, keyword in _split(node)]

    def declared(self, *keywords: str) -> list[str]:
        found = (each.node for each in self.statements if each.keyword in keywords)
        return [name for node in found for name in bound_names(node.child_by_field_name("name"))]


# A syntax tree takes about 100 bytes for each character.
parse_script = SourceCache(ParsedScript, characters=600_000)


def parse(source: str) -> Node:
    return _PARSER.parse(source.encode(errors="replace")).root_node


def _parse_without_json(code: bytes) -> Node:
    """The tree with assigned JSON emptied out, since large state is slow to parse and does nothing."""
    source, hollow, spans = code.decode("latin-1"), bytearray(code), [(0, 0)]
    for found in _JSON_START.finditer(source):
        if (start := found.end()) >= spans[-1][1]:
            try:
                _, end = json.JSONDecoder().raw_decode(source, start)
            except ValueError:
                break  # Each failure costs a count of the lines before it.
            hollow[start + 1 : end - 1] = b" " * (end - start - 2)
            spans.append((start, end))
    root = _PARSER.parse(bytes(hollow)).root_node
    for start, end in spans[1:]:
        node = root.named_descendant_for_byte_range(start, end)
        if node is None or node.type not in ("object", "array") or node.byte_range != (start, end):
            return _PARSER.parse(code).root_node  # It was inside a string or comment.
    return root


def text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type not in _INERT] if node else []


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += node.named_children


def bound_names(pattern: Node | None) -> list[str]:
    """The variables that a declaration or parameter introduces."""
    if pattern is None:
        return []
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
        return [text(pattern)]
    inner = pattern.child_by_field_name("left") or pattern.child_by_field_name("value")
    return [name for child in ([inner] if inner else parts(pattern)) for name in bound_names(child)]


def _split(node: Node) -> list[tuple[Node, str]]:
    """Minifiers join statements with commas."""
    if node.has_error:
        return [(node, "")]
    if node.type in _DECLARATIONS:
        return [(child, text(node.children[0])) for child in parts(node)]
    if node.type == "expression_statement" and parts(node)[0].type == "sequence_expression":
        return [(child, "0,") for child in parts(parts(node)[0])]
    return [(node, "")]


def code_in(node: Node) -> str:
    """The code in a string, or in a sum of strings, with a blank for each part that is not written out."""
    if node.type == "binary_expression":
        return "".join(map(code_in, parts(node)))
    if node.type not in ("string", "template_string"):
        return "0"
    pieces = ((part.type, text(part)) for part in node.named_children)
    return "".join("0" if kind == "template_substitution" else _unescaped(piece) for kind, piece in pieces)


def _unescaped(piece: str) -> str:
    return {"\\n": "\n", "\\r": "\r", "\\t": "\t"}.get(piece, piece.removeprefix("\\"))


def is_constant(node: Node) -> bool:
    if node.type in ("object", "array", "pair", "unary_expression"):
        return all(map(is_constant, parts(node)))
    return node.type in ("string", "number", "true", "false", "null", "property_identifier", "function_expression")


def is_data(node: Node) -> bool:
    """Whether this is an object or array of plain values. Far quicker than a walk through large state."""
    return node.type in ("object", "array") and _DATA.fullmatch(node.text or b"") is not None
