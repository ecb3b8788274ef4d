"""Telling a decimal separator from a thousands separator."""

import re

_is_grouped = re.compile(
    r"[0-9]*|[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
).fullmatch
_is_ambiguous = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_NO_GROUPS = str.maketrans("", "", ".,' ")

# From Unicode CLDR. A language or region that is not listed decides nothing.
_POINT = "en zh ja ko th he hi ms fil ta te gu kn ml sw ga cy mt"
_POINT += " de-ch de-li it-ch es-mx es-us es-419 es-pe es-pr es-do es-gt es-hn es-ni es-pa es-sv es-cu es-bz"
_COMMA = "de fr es it pt nl ru uk pl cs sk sl hr sr bs bg ro hu el tr sv da nb nn no fi is et lv lt ca eu gl id vi"
_COMMA += " be kk az sq mk ka hy af ms-bn ms-id"
_SEPARATORS = dict.fromkeys(_POINT.split(), ".") | dict.fromkeys(_COMMA.split(), ",")
_ENGLISH_WITH_POINT = frozenset({"", "us", "gb", "uk", "au", "ca", "nz", "ie", "in", "sg", "hk", "ph", "my", "ng"})


class AmbiguousError(Exception):
    """The digits have two readings, which the message gives."""


def separator_of(lang: str | None) -> str | None:
    """The decimal separator of a language tag, if it is certain."""
    language, region, *_ = f"{lang or ''}-".lower().replace("_", "-").split("-")
    if language == "en" and region not in _ENGLISH_WITH_POINT:
        return None
    return _SEPARATORS.get(f"{language}-{region}") or _SEPARATORS.get(language)


def ungrouped(digits: str, decimal: str | None) -> str | None:
    """The digits with a decimal point and no groups, or None if they are no number."""
    if decimal is None:
        if _is_ambiguous(digits):
            raise AmbiguousError(f"{digits.translate(_NO_GROUPS)} or {digits.replace(',', '.')}")
        if _is_grouped(digits):
            return digits.translate(_NO_GROUPS)
        decimal = "." if digits.rfind(".") > digits.rfind(",") else ","
    whole, point, fraction = digits.partition(decimal)
    if not _is_grouped(whole) or (point and not fraction.isdigit()):
        return None
    return f"{whole.translate(_NO_GROUPS) or 0}.{fraction}".rstrip(".")
