"""The syntax of a CSS selector: its comma-separated parts, and how its names are spelled for Lexbor."""

import re
from collections.abc import Iterator
from itertools import takewhile

from selectolax.lexbor import LexborHTMLParser

IDENTIFIER_PART = r"(?:[\w-]|[^\x00-\x7f]|\\[0-9a-fA-F]{1,6}\s?|\\.)"
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{1,6})\s?|\\(.)", re.S)
_UNSAFE = re.compile(r"^[\d-]|[^\w-]", re.A)


class LeadingSiblingError(ValueError):
    """A selector starts with the combinator `+` or `~`, which is the error's argument."""


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[2] or chr(min(int(found[1], 16), 0x10FFFF) or 0xFFFD), text)


def escaped(text: str) -> str:
    """Any text as an identifier, or as the inside of a string."""
    return _UNSAFE.sub(lambda found: f"\\{ord(found[0]):06x} " if found[0].isascii() else found[0], text)


def shadow_name(name: str) -> str:
    """An XML name in a form that HTML gives no meaning to, and whose case survives."""
    return f"x-{name.encode().hex()}"


class HtmlNames:
    is_xml = False
    # What every compound selector must also match.
    element = ""
    root = ":root"

    def tag(self, name: str) -> str:
        return escaped(name)

    def attribute(self, name: str) -> str:
        return escaped(name)

    def id_or_class(self, sign: str, name: str) -> str:
        return sign + escaped(name)


class XmlNames(HtmlNames):
    is_xml = True
    element = "[element]"
    root = "[root]"

    def tag(self, name: str) -> str:
        return shadow_name(name)

    def attribute(self, name: str) -> str:
        return shadow_name(name)

    def id_or_class(self, sign: str, name: str) -> str:
        test = f"{shadow_name('id')}=" if sign == "#" else f"{shadow_name('class')}~="
        return f'[{test}"{escaped(name)}"]'


_TOKEN = re.compile(r"""\\[0-9a-fA-F]{1,6}\s?|\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|/\*.*?\*/|::?[\w-]+\(?|.""", re.S)
_CLOSERS = {"(": ")", "[": "]"}
_TAKE_SELECTORS = (":is(", ":where(", ":has(", ":not(")


def anchored(alternative: str, anchor: str) -> str:
    """The alternative with each chain of combinators, in `:is()` and `:not()` too, starting below `anchor`."""
    pieces = list(_pieces(alternative))
    for index, piece in enumerate(pieces):
        if piece.lower().startswith((":is(", ":where(", ":not(")):
            name, _, arguments = piece[:-1].partition("(")
            pieces[index] = f"{name}({','.join(anchored(part, anchor) for part in _split(arguments))})"
    is_chain = any(piece.isspace() or piece in (">", "+", "~") for piece in pieces)
    return f"{anchor} " * is_chain + "".join(pieces)


def is_local(css: str) -> bool:
    """Whether this is one compound selector, whose matches do not depend on the row."""
    return len(_split(css)) == 1 and "\0" not in anchored(css.strip(), "\0")


def chain_head(alternative: str) -> str | None:
    """The leftmost part of a chain of descendants and children; None for any other selector."""
    pieces = list(_pieces(alternative))
    if "+" in pieces or "~" in pieces or any(piece.lower().startswith(_TAKE_SELECTORS) for piece in pieces):
        return None
    return "".join(takewhile(lambda piece: not piece.isspace() and piece != ">", pieces)) or None


def alternatives(css: str, leading: tuple[str, ...] = (">",)) -> list[str]:
    """The comma-separated parts of standard CSS. Raises ValueError or SelectolaxError if it is not valid."""
    parts = _split(css)
    for part in parts:
        if not part:
            raise ValueError("a selector is missing, or a comma is spare")
        if part[0] in "+~" and leading == (">",):
            raise LeadingSiblingError(part[0])
        if (last := list(_pieces(part))[-1]) in (">", "+", "~"):
            raise ValueError(f"nothing follows {last!r}")
        for piece in _pieces(part):
            # Lexbor forgives a bad selector inside these, and matches nothing.
            if piece.lower().startswith(_TAKE_SELECTORS):
                alternatives(piece[:-1].partition("(")[2], (">", "+", "~") if piece.lower().startswith(":has") else ())
        LexborHTMLParser("").css(f"* {part}" if part.startswith(leading) else part)
    return parts


def _split(css: str) -> list[str]:
    parts = [""]
    for piece in _pieces(css):
        if piece == ",":
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def _pieces(css: str) -> Iterator[str]:
    """Top-level tokens, where anything in brackets is one token."""
    closers: list[str] = []
    piece = ""
    for token in _TOKEN.findall(css):
        if token.startswith("/*"):
            continue
        piece += token
        if token[-1] in _CLOSERS and not token.startswith("\\"):
            closers.append(_CLOSERS[token[-1]])
        elif token in ("'", '"', "\\") or (token in (")", "]") and (not closers or closers.pop() != token)):
            raise ValueError
        if not closers:
            yield piece
            piece = ""
    if closers:
        raise ValueError
