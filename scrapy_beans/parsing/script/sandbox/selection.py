"""Which of a page's scripts have to run: those that name a variable, and all that share a global with them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from .caching import SourceCache
from .scopes import FUNCTIONS, REFERENCES, Names, declare, path_of, unwrap
from .syntax import bound_names, is_data, parse_script, parts, text

_WORD = re.compile(r"[\w$]+")
_KEY = re.compile(r"""(?<=[."'`])[\w$]+|(?<![\w$])[\w$]++(?=\s*:)""")
_COPIES_TO_WINDOW = re.compile(
    r"(?:window|self|globalThis|top|this)\[[\w$.]+\]\s*=(?!=)|(?:assign|extend)\(\s*(?:window|self|globalThis|top)\s*,"
)
_NAMES_WINDOW = re.compile(r"(?<![\w$])([\w$]++)\s*=\s*(?:window|self|globalThis|top|this)[ \t]*(?:[;,\r\n]|\Z)")
_BUILT_INS = "Object|Array|String|Number|Boolean|Function|Date|RegExp|JSON|Math|Promise|Symbol|Error|Map|Set"
_CHANGES_BUILT_IN = re.compile(
    rf"\b(?:{_BUILT_INS}|console)(?:\.[\w$]+|\[[^\[\]]*\])*\s*(?:[-+*/|&?]{{0,2}}=(?![=>])|\+\+|--)"
    rf"|[=(,]\s*(?:{_BUILT_INS})\.prototype\s*(?:[;,)]|$)|(?:definePropert\w+|assign)\(\s*(?:{_BUILT_INS})\b",
    re.M,
)
# Nearly every script names these, and no script changes what another sees in them.
_EVERYWHERE = {*_BUILT_INS.split("|"), "document", "navigator", "console", "undefined", "arguments", "*"}
_RUNS_TEXT = re.compile(r"""\beval\s*\(|\bFunction\s*\((?!.return this.\))|\bset(?:Timeout|Interval)\s*\(\s*["'`]""")
_ALIASES = ("top", "parent", "frames")
_TARGETS = {
    **dict.fromkeys(("assignment_expression", "augmented_assignment_expression", "for_in_statement"), "left"),
    **dict.fromkeys(("variable_declarator", "function_declaration", "generator_function_declaration"), "name"),
    "class_declaration": "name",
    "update_expression": "argument",
}


class Globals:
    """The global names in one script, whether or not the code that holds them is ever called."""

    def __init__(self, source: str) -> None:
        self.used: set[str] = set()
        self.assigned: set[str] = set()
        # Keys and strings, which may be globals if the script hands `window` on or indexes it with a variable.
        self.keys = set(_KEY.findall(source))
        self.exposes_window = False
        statements = parse_script(source).statements
        self._pending = [(each.node, Names({"this": ()})) for each in statements]
        while self._pending:
            self._visit(*self._pending.pop())
        if _RUNS_TEXT.search(source) or any(each.node.has_error for each in statements):
            self.keys, self.exposes_window = set(_WORD.findall(source)), True
        self.used = (self.used | self.assigned) - _EVERYWHERE
        self.assigned -= _EVERYWHERE

    def shares_with(self, other: "Globals", any_key: bool) -> bool:
        """With `any_key`, the keys of a script count even if that script itself leaves `window` alone."""
        return any(
            one.assigned & two.used or ((any_key or two.exposes_window) and one.used & two.keys)
            for one, two in ((self, other), (other, self))
        )

    def _visit(self, node: Node, names: Names) -> None:
        kind, field = node.type, node.child_by_field_name
        if kind in _TARGETS and (target := field(_TARGETS[kind])):
            if kind.endswith("_declaration"):
                self.assigned.update([] if _in_function(node) else [text(target)])
            elif target.type in ("member_expression", "subscript_expression"):
                self.assigned.update((path_of(target, names) or ())[:1])
            else:
                self.assigned.update(name for name in bound_names(target) if name not in names)
        if kind == "shorthand_property_identifier_pattern":
            self.keys.add(text(node))
        elif kind in REFERENCES:
            self._reference(node, names)
        elif kind == "call_expression" and (callee := unwrap(node.children[0])).type in FUNCTIONS:
            inner = declare(callee, names, [path_of(each, names) for each in parts(field("arguments"))])
            self._pending += [(child, inner) for child in callee.named_children]
            self._pending += [(child, names) for child in node.named_children[1:]]
        elif node.named_child_count and not is_data(node):
            names = declare(node, names) if kind in FUNCTIONS or kind == "statement_block" else names
            self._pending += [(child, names) for child in node.named_children]

    def _reference(self, node: Node, names: Names) -> None:
        if (path := path_of(node, names)) is not None:
            self.used.update(path[:2] if path and path[0] in _ALIASES else path[:1])
            self.exposes_window |= not path or path[0] in ("*", *_ALIASES)
        while holder := node.child_by_field_name("object"):
            self._pending += [(index, names)] if (index := node.child_by_field_name("index")) else []
            node = holder
        if node.type not in REFERENCES:
            self._pending.append((node, names))


def _in_function(node: Node) -> bool:
    return node.parent is not None and (node.parent.type in FUNCTIONS or _in_function(node.parent))


class Outline(NamedTuple):
    """What a script's text shows without a syntax tree."""

    words: set[str]
    changes_built_in: bool
    copies_to_window: bool
    window_aliases: list[str]


def _outline(source: str) -> Outline:
    words = set(_WORD.findall(source))
    return Outline(
        words,
        bool(_CHANGES_BUILT_IN.search(source)),
        bool(_COPIES_TO_WINDOW.search(source)),
        [] if words.isdisjoint(("window", "self", "globalThis", "top", "this")) else _NAMES_WINDOW.findall(source),
    )


_outline_of = SourceCache(_outline, characters=3_000_000)
_globals_in = SourceCache(Globals, characters=3_000_000)


def needed_scripts(scripts: Sequence[str], naming: Iterable[int]) -> list[int]:
    """The positions of the scripts to run, given the positions of those that name the wanted variables."""
    outlines = list(map(_outline_of, scripts))
    pending = list({*naming, *(at for at, outline in enumerate(outlines) if outline.changes_built_in)})
    words = {at: outlines[at].words for at in set(range(len(scripts))).difference(pending)}
    any_key = any(outline.copies_to_window for outline in outlines)
    found: dict[int, Globals] = {}

    def globals_at(at: int) -> Globals:
        if at not in found:
            found[at] = _globals_in(scripts[at])
        return found[at]

    try:
        # A global that stands for `window` lets any script reach any other global as a key.
        any_key = any_key or any(
            name in globals_at(at).assigned for at, outline in enumerate(outlines) for name in outline.window_aliases
        )
        while pending and words:
            chosen = globals_at(pending.pop())
            # Most scripts share no word with it, and are never parsed.
            for at in [at for at, each in words.items() if each & chosen.used or each & chosen.keys]:
                if chosen.shares_with(globals_at(at), any_key):
                    del words[at]
                    pending.append(at)
    except RecursionError:
        return list(range(len(scripts)))
    return [at for at in range(len(scripts)) if at not in words]
