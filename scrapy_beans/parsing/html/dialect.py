"""jsoup's dialect, translated into standard CSS and the marks that it refers to."""

import re
from typing import NamedTuple

from scrapy_beans.errors import DeclarationError
from scrapy_beans.parsing.html import conditions
from scrapy_beans.parsing.html import conditions as siblings
from scrapy_beans.parsing.html.conditions import Condition, attribute_matching, where
from scrapy_beans.parsing.html.selector import IDENTIFIER_PART, HtmlNames, escaped, is_local, unescaped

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


_NAME = rf"{IDENTIFIER_PART}+"
_TAG = re.compile(rf"(?:(\*|{_NAME})\|)?(\*|{_NAME})", re.S)
_ID_OR_CLASS = re.compile(rf"([#.])({_NAME})", re.S)
_PSEUDO = re.compile(r"(::?[\w-]+)(\(?)")
_BETWEEN = re.compile(r"(?:[\s>+~,]|/\*.*?\*/)*", re.S | re.A)
_COMMENTS = re.compile(r"(?:/\*.*?\*/)*", re.S)
_NTH_OF = re.compile(r"[\w\s+-]+?\sof\s", re.I)
_QUOTED = re.compile(r"""(?:[^=\]]*=)?\s*(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')\s*[iIsS]?\s*(?=[\])])""", re.S)
_TEXT_TOKEN = re.compile(r"\\.|.", re.S)
_REGEX_TOKEN = re.compile(r"\\Q.*?\\E|\[(?:\\.|[^\\\[\]])+\]|\\.|.", re.S)
_PARSEL = {"::text": "Use Text({css!r}).", "::attr": 'Use Attr({css!r}, "name"), or Link or Image for a URL.'}
_MAX_NESTING = 32


class Mark(NamedTuple):
    """An attribute to put on those of the `candidates` that meet the condition."""

    attribute: str
    candidates: str
    condition: Condition
    # Its candidates may refer to earlier marks, and its condition walks their siblings.
    is_positional: bool = False


class Translation:
    """Raises ValueError on bad syntax. What is standard CSS is left for Lexbor to judge.

    `tags` gets the tags that the selector names outside `:not()`. With `mark_siblings`, `~` and `:nth-` become
    marks too, and `walkers` gets the tags that they were asked of.
    """

    def __init__(self, selector: str, names: HtmlNames, *, mark_siblings: bool = False) -> None:
        self._selector, self._names = selector, names
        self._at = 0
        self._mark_siblings = mark_siblings
        self.walkers: set[str] = set()
        self.tags: set[str] = set()
        self.marks: list[Mark] = []
        self.css = self._list(0)
        if self._at < len(selector):
            raise ValueError("a ')' closes nothing")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._selector, self._at):
            self._at = found.end()
        return found

    def _list(self, depth: int) -> str:
        if depth > _MAX_NESTING:
            raise ValueError(f"it nests more than {_MAX_NESTING} deep")
        css = ""
        # Where the latest run of siblings starts in `css`; None if it depends on the row or on a :has() around it.
        run: int | None = None
        while True:
            end = len(css)
            between = self._take(_BETWEEN)
            css += between[0] if between else ""
            if self._selector[self._at : self._at + 1] in ("", ")"):
                return css
            if css and not (between and between[0]):
                raise ValueError(f"{self._selector[self._at :]!r} was not expected")
            combinator = _COMMENTS.sub("", css[end:]).strip()
            tag, compound = self._compound(depth)
            if combinator not in ("+", "~"):
                run = len(css)
            elif combinator == "~" and run is not None and self._mark_siblings:
                css = css[:run] + compound + self._positional(tag, css[run:end], siblings.beyond(backwards=False))
                run = run if is_local(compound) else None
                continue
            css += compound
            run = run if self._mark_siblings and is_local(compound) else None

    def _positional(self, tag: str, candidates: str, condition: Condition) -> str:
        self.walkers.add(tag.lower())
        self.marks.append(Mark(f"scrapy-beans-{len(self.marks)}", candidates, condition, is_positional=True))
        return f"[{self.marks[-1].attribute}]"

    def _without_walks(self, tag: str, pseudo_class: str) -> str:
        name, _, argument = pseudo_class[:-1].partition("(")
        argument = argument.strip()
        if name == ":has" and argument.startswith("~") and is_local(argument[1:]):
            return self._positional(tag, argument[1:], siblings.beyond(backwards=True))
        if name in siblings.NTH:
            series, *among = re.split(r"(?i)\sof\s", argument, maxsplit=1)
            if all(map(is_local, among)):
                condition = siblings.at_position(name, series, among_themselves=bool(among))
                return self._positional(tag, among[0] if among else tag, condition)
        return pseudo_class

    def _compound(self, depth: int) -> tuple[str, str]:
        """Its tag or `*`, and its CSS."""
        start = self._at
        tests: list[str | Condition] = [self._tag(*tag.groups()) if (tag := self._take(_TAG)) else ""]
        subject = tests[0] if isinstance(tests[0], str) and tests[0].isalnum() else "*"
        self.tags.add(subject.lower())
        # Kept apart from `tests`, which choose the candidates and so must hold no marks and no combinators.
        pseudo_classes = ""
        while self._take(_COMMENTS):
            if found := self._take(_ID_OR_CLASS):
                tests.append(self._names.id_or_class(found[1], unescaped(found[2])))
            elif self._selector.startswith("[", self._at):
                self._at += 1
                tests.append(attribute_test(self._argument("[]", _TEXT_TOKEN), self._names))
            elif not (found := self._take(_PSEUDO)):
                break
            elif found[2] and (name := found[1][1:].lower()) in conditions.PSEUDO_CLASSES:
                argument = self._argument("()", _REGEX_TOKEN if name.startswith("matches") else _TEXT_TOKEN)
                tests.append(conditions.pseudo_class(name, argument))
            else:
                standard = self._standard(found, depth)
                pseudo_classes += self._without_walks(subject, standard) if self._mark_siblings else standard
        if self._at == start:
            raise ValueError(f"{self._selector[start:]!r} was not expected")
        css = candidates = "".join(test for test in tests if isinstance(test, str)) + self._names.element
        for test in tests:
            if not isinstance(test, str):
                self.marks.append(Mark(f"scrapy-beans-{len(self.marks)}", candidates or "*", test))
                css += f"[{self.marks[-1].attribute}]"
        return subject, css + pseudo_classes

    def _tag(self, prefix: str | None, local: str) -> str | Condition:
        if prefix in (None, "*") and local == "*":
            return "*"
        if "*" not in (prefix, local):
            return self._names.tag(unescaped(f"{prefix}\\:{local}" if prefix else local))
        side, name = (2, unescaped(local)) if prefix == "*" else (0, unescaped(prefix or ""))
        name = name if self._names.is_xml else name.lower()
        return conditions.where(lambda document, node: document.name(node).rpartition(":")[side] == name)

    def _standard(self, found: re.Match[str], depth: int) -> str:
        name = found[1].lower()
        if advice := _PARSEL.get(name):
            advice = advice.format(css=self._selector[: found.start()].strip() or None)
            raise DeclarationError(f"{self._selector!r} uses parsel's {name}, which is not CSS. {advice}")
        if not found[2]:
            return self._names.root if name == ":root" else name
        nth = self._take(_NTH_OF) if name.startswith(":nth-") else None
        if not nth and name not in (":is", ":where", ":not", ":has"):
            return f"{name}({self._argument('()', _TEXT_TOKEN)})"
        tags = set(self.tags)
        inner = self._list(depth + 1)
        if name == ":not":
            self.tags = tags
        if self._at == len(self._selector):
            raise ValueError(f"{name}( is not closed")
        self._at += 1
        return f"{name}({nth[0] if nth else ''}{inner})"

    def _argument(self, brackets: str, tokens: re.Pattern[str]) -> str:
        """The text up to the closing bracket. Quotes count only around a whole value, so `Cook's` needs no escape."""
        start, depth = self._at, 1
        if tokens is _TEXT_TOKEN and (brackets == "[]" or self._selector[start:].lstrip().startswith(("'", '"'))):
            self._take(_QUOTED)
        while token := self._take(tokens):
            depth += (token[0] == brackets[0]) - (token[0] == brackets[1])
            if not depth:
                return self._selector[start : token.start()]
        raise ValueError(f"a {brackets[0]!r} is not closed")
