"""A script cut into top-level statements, so that one can throw and the next still run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_PARSER = Parser(Language(tree_sitter_javascript.language()))
_DECLARATIONS = {"variable_declaration", "lexical_declaration"}
_HOISTED = {"function_declaration", "generator_function_declaration"}
_INERT = {"comment", "html_comment", "empty_statement", "hash_bang_line"}
_STRICT = re.compile(r"""(["'])use strict\1;?""")


@dataclass(frozen=True, slots=True)
class Statement:
    node: Node
    keyword: str = ""

    @property
    def source(self) -> str:
        """The code to run, in which each `catch` reports what it caught."""
        code = self.node.text or b""
        if b"catch" in code:
            clauses = [node for node in descendants(self.node) if node.type == "catch_clause"]
            for clause in sorted(clauses, key=lambda node: -node.children[-1].start_byte):
                at = clause.children[-1].start_byte - self.node.start_byte
                error = clause.child_by_field_name("parameter")
                name = error.text if error and error.type == "identifier" else b""
                code = b"%b{__beans.caught(%b);%b" % (code[:at], name, code[at + 1 :])
        return f"{self.keyword} {code.decode()}" if self.keyword else code.decode()


class Script:
    def __init__(self, source: str) -> None:
        nodes = parts(parse(source))
        self.strict = bool(nodes and _STRICT.fullmatch(text(nodes[0])))
        nodes.sort(key=lambda node: node.type not in _HOISTED)
        self.statements = [statement for node in nodes for statement in _split(node)]

    def declared(self, *keywords: str) -> list[str]:
        found = (each.node for each in self.statements if each.keyword in keywords)
        return [name for node in found for name in bound_names(node.child_by_field_name("name"))]


def parse(source: str) -> Node:
    return _PARSER.parse(source.encode(errors="replace")).root_node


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


def _split(node: Node) -> list[Statement]:
    """Minifiers join statements with commas."""
    if node.has_error:
        return [Statement(node)]
    if node.type in _DECLARATIONS:
        return [Statement(child, text(node.children[0])) for child in parts(node)]
    if node.type == "expression_statement" and parts(node)[0].type == "sequence_expression":
        return [Statement(child, "0,") for child in parts(parts(node)[0])]
    return [Statement(node)]


def is_constant(node: Node) -> bool:
    if node.type in ("object", "array", "pair", "unary_expression"):
        return all(map(is_constant, parts(node)))
    return node.type in ("string", "number", "true", "false", "null", "property_identifier", "function_expression")


def is_json_container(node: Node) -> bool:
    """Far quicker than a walk through large state."""
    try:
        return node.type in ("object", "array") and json.loads(text(node)) is not None
    except ValueError:
        return False
