"""The syntax of a CSS selector: its alternatives, each checked before any page is read."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from scrapy_beans.errors import DeclarationError

_TOKEN = re.compile(r"""\\[0-9a-fA-F]{1,6}\s?|\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|/\*.*?\*/|::?[\w-]+\(?|.""", re.S)
_CLOSERS = {"(": ")", "[": "]"}
_TAKE_SELECTORS = (":is(", ":where(", ":has(", ":not(")
_PARSEL = {"::text": "Use Text({css!r}).", "::attr(": 'Use Attr({css!r}, "name"), or Link or Image for a URL.'}


def alternatives(css: str) -> list[str]:
    """The comma-separated parts of a valid selector."""
    if not isinstance(css, str):
        raise DeclarationError(f"a selector is a string, not {css!r}.")
    for token in _TOKEN.finditer(css):
        if advice := _PARSEL.get(token[0].lower()):
            advice = advice.format(css=css[: token.start()].strip() or None)
            raise DeclarationError(f"{css!r} uses parsel's {token[0].rstrip('(')}, which is not CSS. {advice}")
    try:
        return _checked(css)
    except (ValueError, SelectolaxError):
        raise DeclarationError(
            f"{css!r} is not a CSS selector that can be used here. Check its brackets, quotes and pseudo-classes."
        ) from None


def is_compound(alternative: str) -> bool:
    """Whether it tests one element only, with no combinator."""
    return not any(piece.isspace() or piece in (">", "+", "~") for piece in _pieces(alternative))


def _checked(css: str, leading: tuple[str, ...] = (">",)) -> list[str]:
    parts = [""]
    for piece in _pieces(css):
        if piece == ",":
            parts.append("")
            continue
        parts[-1] += piece
        # Lexbor forgives a bad selector inside these, and matches nothing.
        if piece.lower().startswith(_TAKE_SELECTORS):
            _checked(piece[piece.index("(") + 1 : -1], (">", "+", "~") if piece.lower().startswith(":has") else ())
    parts = [part.strip() for part in parts]
    for part in parts:
        if not part:
            raise ValueError
        LexborHTMLParser("").css(f"* {part}" if part.startswith(leading) else part)
    return parts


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
