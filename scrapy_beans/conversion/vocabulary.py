"""The words of dates and durations in a page's language, from Unicode CLDR. English ones are known on every page."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

# A letter of the scripts that put spaces between words, and have no prefixes such as Hebrew's.
LETTER = "[a-zA-Z\u00c0-\u024f\u0370-\u052f\u1e00-\u1eff]"

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_UNITS = {
    "year": "y yr yrs year years",
    "month": "mo mos mth mths month months",
    "week": "w wk wks week weeks",
    "day": "d day days",
    "hour": "h hr hrs hour hours",
    "minute": "m mn min mins minute minutes",
    "second": "s sec secs second seconds",
    "millisecond": "ms msec millisecond milliseconds",
}
# Pages that name only their language also use the words of these regions and scripts.
_VARIANTS = {"de": ["de_AT"], "sr": ["sr_Latn"], "ar": ["ar_SY", "ar_MA", "ar_DZ"], "uz": ["uz_Cyrl"], "es": ["es_PE"]}
# Common spellings that CLDR lacks.
_MORE_MONTHS = {"de": {"mrz": 3, "maerz": 3}}
_MORE_UNITS = {
    "de": {"hour": "st stdn"},
    "es": {"hour": "hs"},
    "ja": {"minute": "分間", "day": "日間"},
    "zh": {"hour": "个小时 個小時 小时 小時", "minute": "分 分钟 分鐘"},
}
_JOINING_WORDS = ("of", "the", "AD", "A.D", "del", "eko", "năm", "года")
_ACCENTS = dict.fromkeys(range(0x300, 0x370)) | {ord("ı"): "i", ord("’"): "'"}


def folded(word: str) -> str:
    """Equal for spellings that differ in case, accents, dots or spaces."""
    bare = unicodedata.normalize("NFKD", word.casefold()).translate(_ACCENTS)
    return unicodedata.normalize("NFC", re.sub(r"[.\s]", "", bare))


def any_of(words: Iterable[str]) -> str:
    """A pattern for these words, longest first, with or without their accents and dots. Use it with `re.I`."""
    spellings = set()
    for word in words:
        word = unicodedata.normalize("NFKC", word).lower().strip(". ")
        spellings |= {word, unicodedata.normalize("NFC", unicodedata.normalize("NFD", word).translate(_ACCENTS))}
    patterns = (
        r"\.? ?".join(map(re.escape, re.split(r"[. ]+", word))) + (r"(?!\d)" if word[-1].isdigit() else "")
        for word in sorted(spellings - {""}, key=lambda word: (-len(word), word))
    )
    return f"(?:{'|'.join(patterns) or '(?!)'})"


class Names:
    """Words with their meanings. A word may have several, as one of English and one of the page's language."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        pairs = list(pairs)
        self.pattern = any_of(word for word, _ in pairs)
        self._meanings = defaultdict(set)
        for word, meaning in pairs:
            self._meanings[folded(word)].add(meaning)

    def meanings(self, word: str) -> set[Any]:
        return self._meanings.get(word.lower()) or self._meanings.get(folded(word), set())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`locales` are Babel's, and English has none. Each kind of word is gathered when it is first needed."""

    language: str
    locales: tuple[Any, ...] = ()

    @cached_property
    def months(self) -> Names:
        english = [(name[:end], n) for n, name in enumerate(_MONTHS.split(), 1) for end in (3, None)] + [("sept", 9)]
        # The 3月 of Chinese and its like are read as numbers.
        local = [(name, n) for n, name in self._calendar_names("months") if not name[0].isdigit()]
        local += [(re.sub(r"\b(?=\d$)", "0", name), n) for name, n in local]
        local += _MORE_MONTHS.get(self.language, {}).items()
        # Sites shorten names in more ways than CLDR lists.
        known = {folded(name) for name, _ in english + local}
        starts = [(name[:end], n) for name, n in local if name.isalpha() for end in range(3, len(name))]
        return Names(english + local + [(start, n) for start, n in starts if folded(start) not in known])

    @cached_property
    def weekdays(self) -> Names:
        english = [(name[:end], n) for n, name in enumerate(_WEEKDAYS.split()) for end in (3, None)]
        return Names(english + [(name, n) for n, name in self._calendar_names("days")])

    @cached_property
    def joining_words(self) -> str:
        """A pattern for what stands between the parts of a date, such as the "de" of "14 de marzo"."""
        words = list(_JOINING_WORDS)
        for locale in self.locales:
            words.append(locale.eras["abbreviated"][1])
            for style in ("full", "long", "medium"):
                literals = re.sub(
                    r"'([^']*)'|[a-zA-Z]", lambda part: part[1] or " ", locale.date_formats[style].pattern
                )
                words += re.findall(r"[^\s.,/()\u200f-]+", literals)
        return any_of(words)

    @cached_property
    def earlier_era(self) -> str:
        """A pattern for the language's "BC"."""
        return any_of(locale.eras[width][0] for locale in self.locales for width in ("wide", "abbreviated"))

    @cached_property
    def late_words(self) -> re.Pattern[str]:
        """The language's "PM", "in the evening" and their like."""
        return self._day_periods("pm", "afternoon", "evening", "night")

    @cached_property
    def early_words(self) -> re.Pattern[str]:
        return self._day_periods("am", "morning")

    @cached_property
    def puts_day_first(self) -> bool:
        return any(locale.date_formats["short"].pattern.startswith("d") for locale in self.locales)

    @cached_property
    def units(self) -> Names:
        tables = (_UNITS, _MORE_UNITS.get(self.language, {}))
        pairs = [(word, unit) for table in tables for unit, words in table.items() for word in words.split()]
        for locale in self.locales:
            for unit in _UNITS:
                # Babel has no public way to list the forms of a unit.
                for forms in locale._data["unit_patterns"].get(f"duration-{unit}", {}).values():
                    patterns = (pattern for count, pattern in forms.items() if count != "per")
                    pairs += [(pattern.removeprefix("{0}").strip(), unit) for pattern in patterns]
        return Names((word, unit) for word, unit in pairs if "{0}" not in word)

    @cached_property
    def conjunction(self) -> str:
        """A pattern for the language's "and"."""
        pairs = (locale.list_patterns["standard"]["end"] for locale in self.locales)
        return any_of(["and", "&", *(re.sub(r"\{\d\}", "", pair) for pair in pairs)])

    def _calendar_names(self, kind: str) -> Iterator[tuple[int, str]]:
        for locale in self.locales:
            for context in ("format", "stand-alone"):
                for width in ("wide", "abbreviated"):
                    names: Mapping[int, str] = getattr(locale, kind)[context][width]
                    yield from names.items()

    def _day_periods(self, *periods: str) -> re.Pattern[str]:
        words = (
            word
            for locale in self.locales
            for width in ("wide", "abbreviated")
            for period, word in locale.day_periods["format"][width].items()
            if period.rstrip("12") in periods and folded(word) not in ("am", "pm")
        )
        # With their dots, since Hungarian's "du." and "de." are other words without them.
        pattern = "|".join(re.escape(plain_text(word)) for word in words) or "(?!)"
        return re.compile(rf"(?<!\w)(?:{pattern})(?!\w)", re.I)


ENGLISH = Vocabulary("en")


@lru_cache(maxsize=256)
def vocabulary_of(lang: str | None) -> Vocabulary:
    """For a tag such as "pt-BR". One that CLDR does not know gives English."""
    tag = re.match(r"([a-z]{2,3})(?![a-z])(?:[-_][a-z]{4}\b)?(?:[-_](?:[a-z]{2}|\d{3})\b)?", lang or "", re.I | re.A)
    if tag is None or (language := tag[1].lower()) in ("en", "und"):
        return ENGLISH
    from babel import Locale, UnknownLocaleError

    locales = []
    for name in dict.fromkeys([tag[0].replace("-", "_"), language, *_VARIANTS.get(language, ())]):
        with suppress(ValueError, UnknownLocaleError):
            locales.append(Locale.parse(name))
    return Vocabulary(language, tuple(locales)) if locales else ENGLISH


_PLAIN = str.maketrans("−–‐‑’", "----'", "\u061c\u200b\u200e\u200f\u202a\u202c\xad")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
MAX_LENGTH = 1000


def plain_text(text: str) -> str:
    """The text with ASCII digits, dashes and single spaces. Raises `ValueError` if it is too long to be one value."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has more than {MAX_LENGTH} characters")
    if not text.isascii():
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text).translate(_PLAIN))
    return " ".join(text.split())


A_LOCALE = 'a known language tag, such as "de" or "pt-BR"'


def is_locale(value: object) -> bool:
    """Whether this is a language tag that Unicode CLDR has data for."""
    from babel import Locale, UnknownLocaleError

    if not isinstance(value, str) or not re.fullmatch(r"(?i)(?!und)[a-z]{2,3}(?:[-_][a-z0-9]+)*", value):
        return False
    try:
        Locale.parse(value.replace("-", "_"))
    except (ValueError, UnknownLocaleError):
        return False
    return True
