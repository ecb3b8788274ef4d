"""A field that a page seems to have, and how it gets its name and its type."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from scrapy_beans.beans import Bean, Field
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.values import comparable, type_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.extract import read_offline

MAX_FIELDS = 25

_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])\d*|[A-Z]?[^\W_A-Z]+|[A-Z]")
# A field of one of these names would hide a type from the annotations below it.
_TYPE_NAMES = {"bool", "date", "datetime", "dict", "float", "int", "list", "str", "timedelta"}
# Text that is all digits on one page only by chance.
_TEXTS = re.compile(r"(?:\A|_)(?:name|title|description|summary|yield|model|number|no)_?\Z")
_DURATION = re.compile(r"P(?=.*\d)[\d.YMWDTHS]+|(?:\d+ ?(?:hours?|hrs?|minutes?|mins?|seconds?|secs?) ?)+")


@dataclass(frozen=True)
class Guess:
    """A field that has not been tried yet. Of those with one name or one value, the highest `rank` is kept."""

    name: str
    field: Field
    rank: float
    evidence: str
    many: bool = False
    element: Any = None
    """The type of one value, if the source tells it."""
    second_name: str = ""
    """The name to take if a better guess with another value has `name`."""


def field_name(text: str) -> str:
    """A name for a field from a key, a class or a label. It is empty if the text has no letters."""
    plain = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text))
    name = "_".join(_WORD.findall(unicodedata.normalize("NFKC", plain))[:4]).lower()
    if name[:1].isdigit():
        name = f"column_{name}"
    if keyword.iskeyword(name) or name in _TYPE_NAMES or hasattr(Bean, name):
        name += "_"
    return name if name.isidentifier() else ""


def plural(name: str) -> str:
    if name.endswith(("s", "_")) or not name.isascii():
        return name
    return name[:-1] + "ies" if re.search(r"[^aeiou]y\Z", name) else name + "s"


def narrowest_type(name: str, values: Sequence[Any], lang: str | None = None) -> type:
    """The type that these values, and others like them, have."""
    if _TEXTS.search(name):
        return str
    if not any(isinstance(value, str) for value in values):
        kind = type_of(list(values))
        # A price of 5 is whole only by chance, which the name tells.
        return type_of("1", name) if kind is int and type_of("1", name) is Decimal else kind
    if all(_DURATION.fullmatch(str(value)) for value in values):
        return timedelta
    # A name in another language may say that these digits are a code, whose leading zeros matter.
    if not (lang or "en").startswith("en") and len(values) < 3 and re.fullmatch(r"\d{3,}", str(values[0])):
        return str
    return type_of(list(values[:50]), name, lang)


def _annotation(element: Any, many: bool) -> Any:
    return list[element] if many else element | None


class Trial:
    """Tries guesses on pages, or on the rows of pages that `each` selects."""

    def __init__(self, pages: Sequence[Page], each: str | None = None) -> None:
        self._pages = pages
        self._options = {"each": each} if each else {}

    def best(self, guesses: Iterable[Guess]) -> dict[str, Proposal]:
        """The guesses that hold, best first, with their types. Only the first can be required."""
        fields: dict[str, Proposal] = {}
        seen: set[tuple[str, ...]] = set()
        for guess in sorted(guesses, key=lambda guess: -guess.rank):
            if len(fields) == MAX_FIELDS:
                break
            name = guess.second_name if guess.name in fields else guess.name
            if not name or name in fields or not (read := self._typed(guess)):
                continue
            element, values = read
            key = tuple(comparable(str(value)) for value in values)
            if key in seen:
                continue
            # Two counts or flags are often equal by chance.
            if element not in (bool, int) and any(len(each) > 2 for each in key):
                seen.add(key)
            is_required = not fields and name in ("title", "name") and None not in values
            annotation = element if is_required and not guess.many else _annotation(element, guess.many)
            fields[name] = Proposal(annotation, guess.field, guess.evidence)
        return fields

    def _typed(self, guess: Guess) -> tuple[Any, list[Any]] | None:
        element = guess.element or str
        if not (values := self._values(guess, element)):
            return None
        if guess.element is None:
            flat = [each for value in values if value for each in (value if guess.many else [value])]
            narrow = narrowest_type(guess.name, flat, self._pages[0]._lang)
            if narrow is not str and (converted := self._values(guess, narrow)):
                return narrow, converted
        return element, values

    def _values(self, guess: Guess, element: Any) -> list[Any]:
        """The value in each item. There are none if the field ever fails, or is always empty."""
        proposal = Proposal(_annotation(element, guess.many), guess.field)
        values: list[Any] = []
        try:
            bean = make_bean("Item", {"value": proposal}, **self._options)
            for page in self._pages:
                outcome = read_offline(bean, page, None)
                if any(problem.cause not in ("missing", "require_any") for problem in outcome.problems):
                    return []
                values += [getattr(item, "value", None) for item in outcome.beans] or [None]
        except DeclarationError:
            return []
        return values if any(value not in (None, []) for value in values) else []
