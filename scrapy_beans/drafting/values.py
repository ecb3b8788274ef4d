"""The values that a user gives as examples: their types, and when a page's value is the same."""

import html
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import Any

from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.conversion.signs import CURRENCY
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.page import Page

SCALARS = (str, bool, int, float, Decimal, datetime, date, time, timedelta)
NUMBERS = (int, float, Decimal)

# What a keyboard gives for the marks that a page sets in type.
_AS_TYPED = str.maketrans("‘’‚“”„–—−‐⁄", "'''\"\"\"----/", "\xad\u200b\u200e\u200f\u2060\ufeff")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_DIGITS = r"(?:0|[1-9]\d{0,2}(?:[,. \xa0\u202f']\d{3})+|[1-9]\d*)(?:[.,]\d+)?"
_NUMBER = re.compile(rf"-?{_DIGITS}")
_MONEY = re.compile(rf"-?(?:{CURRENCY})\s?{_DIGITS}|-?{_DIGITS}\s?(?:{CURRENCY})")
_ADDRESS = re.compile(r"\d+(?:\.\d+){2,}")
_YEAR = re.compile(r"(?<!\d)(?:1[5-9]|2[01])\d\d(?!\d)")
_CLOCK = re.compile(r"\d:\d\d")
_URL = re.compile(r"(?:https?:/)?/\S+", re.I)
_LONGEST_COUNT = 7
_LONGEST_SPELLING = 80
_converter = cache(converter)
# Properties of schema.org, and the like. Their digits are no quantity, and the next page's may be letters.
_CODES = frozenset(
    """code ean gtin id identifier isbn issn key mpn phone postal postcode ref reference serial sku telephone upc
    version zip""".split()  # noqa: SIM905
)
_TEXTS = frozenset({"name", "title", "headline", "description", "text", "label", "model", "tag", "tags"})
# A whole number here is so by chance.
_MEASURES = frozenset("amount cost depth height length price rate rating score value weight width".split())  # noqa: SIM905


def comparable(text: str) -> str:
    """The text without the differences that a reader does not type: case, spacing and the style of marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_AS_TYPED)
    return "".join(text.casefold().split())


def words_of(name: str) -> list[str]:
    """The words of a name in any style, such as `dateCreated` or `post__title`, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def converted(value: Any, type_: Any, lang: str | None = None) -> Any:
    """An example as a value of this type, or None if it is not one."""
    if type(value) is type_:
        return value
    # A user writes 18.50 whatever the page's language, and only copies 18,50 or 1.850 from the page.
    is_plain = not isinstance(value, str) or re.fullmatch(r"-?\d+\.(?:\d\d?|\d{4,})", value)
    for language in ("en",) if is_plain else (lang, "en"):
        with suppress(ReadError):
            return _converter(type_)(str(value), ValueContext.TEXT, language)
    return None


def type_of(value: Any, name: str = "", lang: str | None = None) -> type:
    """The type for a field with this value, or for the elements of a list with these. Codes stay text."""
    if is_list(value):
        types = {type_of(each, name, lang) for each in value}
        return types.pop() if len(types) == 1 else Decimal if types and types <= {*NUMBERS} else str
    if not isinstance(value, str):
        return next((each for each in SCALARS if isinstance(value, each)), str)
    text, words = value.strip(), words_of(name)
    if len(text) > 40 or _CODES.intersection(words[-1:]) or _TEXTS.intersection(words[-1:]):
        return str
    if text.isdigit() and len(text) > _LONGEST_COUNT:
        return str
    if (_MONEY.fullmatch(text) or _NUMBER.fullmatch(text)) and not _ADDRESS.fullmatch(re.sub(r"\.\d{3}\b", "", text)):
        if (number := converted(text, Decimal, lang)) is None:
            return str
        is_whole = number.as_tuple().exponent == 0 and _NUMBER.fullmatch(text)
        return int if is_whole and not _MEASURES.intersection(words[-1:]) else Decimal
    if _YEAR.search(text) and len(re.findall(r"\d+", text)) > 1 and len(re.findall(r"[^\W\d_]{3,}", text)) < 4:
        type_ = datetime if _CLOCK.search(text) else date
        return type_ if converted(text, type_, lang) is not None and _is_only_date(text, type_, lang) else str
    return str


def has_fractions(text: str) -> bool:
    """Whether a whole number that is written so may have a fraction on another page, as "$18" and "18.00" may."""
    return re.search(rf"\d[.,]\d\d?(?!\d)|{_MONEY.pattern}", text) is not None


def _is_only_date(text: str, type_: type, lang: str | None) -> bool:
    """False for a title such as "Notes of 3 May 2024", in which a date can be found all the same."""
    whole, words = converted(text, type_, lang), text.split()
    return len(words) == 1 or not any(
        not re.search(r"[\d,]", word) and converted(" ".join(rest), type_, lang) == whole
        for word, rest in ((words[0], words[1:]), (words[-1], words[:-1]))
    )


def same(got: Any, wanted: Any) -> bool:
    """Whether a value that was read is the one that is wanted."""
    if got is None or wanted is None:
        return got is wanted
    if is_list(got) or is_list(wanted):
        return is_list(got) and is_list(wanted) and len(got) == len(wanted) and all(map(same, got, wanted))
    if isinstance(got, str) and isinstance(wanted, str):
        return _bare(got) == _bare(wanted)
    if isinstance(got, str) or isinstance(wanted, str):
        text, other = (got, wanted) if isinstance(got, str) else (wanted, got)
        # A field reads a number from among words, but "Town 7" is not the value 7.
        if type(other) in NUMBERS and _WORD.search(re.sub(rf"{CURRENCY}|(?<=\d)[eE](?=[-+]?\d)", "", text)):
            return False
        return type(other) in SCALARS and same(converted(text, type(other)), other)
    if isinstance(got, datetime) and isinstance(wanted, datetime) and None in (got.tzinfo, wanted.tzinfo):
        return got.replace(tzinfo=None) == wanted.replace(tzinfo=None)
    if type(got) in NUMBERS and type(wanted) in NUMBERS:
        return Decimal(str(got)) == Decimal(str(wanted))
    return type(got) is type(wanted) and bool(got == wanted)


@lru_cache(maxsize=256)
def _bare(text: str) -> str:
    """The comparable text without the tags and character references that a site left in its data."""
    return comparable(_TAG.sub("", html.unescape(text))) or comparable(text)


@dataclass(frozen=True)
class Example:
    """One value, and not a list, as it is looked for on one page."""

    page: Page
    given: Any
    type: Any
    name: str = ""

    @cached_property
    def value(self) -> Any:
        """What the field should read, or None if the example is not of the type."""
        return converted(self.given, self.type, self.page._lang)

    @cached_property
    def text(self) -> str:
        return comparable(str(self.given))

    @cached_property
    def url(self) -> str | None:
        """The absolute URL, if the example is a URL."""
        is_url = self.type is str and _URL.fullmatch(str(self.given).strip())
        return self.page._link(str(self.given).strip()) if is_url else None

    @cached_property
    def clue(self) -> re.Pattern[str]:
        """A quick test that the comparable text of any spelling of a number or a date passes."""
        if self.type in NUMBERS:
            return re.compile("[.,']?".join(str(abs(int(self.value)) or "0")[:30]))
        if self.type in (date, datetime):
            return re.compile(f"{self.value.year % 100:02}")
        return re.compile(r"\w" if self.type is bool else r"\d")

    def is_in(self, text: Any, origin: ValueContext = ValueContext.TEXT) -> bool:
        """Whether a field would read the example from this text, or from this value of some JSON."""
        if self.type is str:
            return comparable(str(text)) == self.text or (origin is ValueContext.JSON and self.is_read(str(text)))
        if len(str(text)) > _LONGEST_SPELLING or not self.clue.search(comparable(str(text))):
            return False
        try:
            return same(_converter(self.type)(text, origin, self.page._lang), self.value)
        except ReadError:
            return False

    def is_read(self, got: Any) -> bool:
        """Whether a field that gave this has read the example."""
        return same(got, self.value) or (isinstance(got, str) and self.is_url(got))

    def is_url(self, url: str | None) -> bool:
        """Whether this absolute URL is the example. A browser shows https where a page may still say http."""
        return bool(url and self.url and url.partition("://")[2] == self.url.partition("://")[2])
