"""Telling a decimal separator from a thousands separator."""

import re
from functools import lru_cache

from scrapy_beans.beans.options import is_locale

_is_grouped = re.compile(
    r"[0-9]*|[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
).fullmatch
_is_ambiguous = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
_NO_GROUPS = str.maketrans("", "", ".,' ")

# The languages in which a page's own label is believed. CLDR gives a point to every language that it has no data
# for, and sites often put a country's code where the language belongs: "si" for Slovenia is Sinhala.
_LANGUAGES = """
    af az be bg bn bs ca cs cy da de el en es et eu fi fil fr ga gl gu he hi hr hu hy id is it ja ka kk kn ko lt lv mk
    ml mr ms mt nb nl nn no pl pt ro ru sk sl sq sr sv sw ta te th tr uk ur vi zh
"""
_BELIEVED = frozenset(_LANGUAGES.split())
_TAG = re.compile(r"([a-z]+)(?:-[a-z]{4})?(?:-([a-z]{2}|[0-9]{3}))?(?![a-z0-9])")


class AmbiguousError(Exception):
    """The digits have two readings, which the message gives."""


def separator_of_locale(locale: str) -> str:
    """The decimal separator that Unicode CLDR gives a locale that it knows."""
    from babel.numbers import get_decimal_symbol

    return get_decimal_symbol(locale.replace("-", "_"))


@lru_cache(maxsize=256)
def separator_of(lang: str | None) -> str | None:
    """The decimal separator of the language that a page names, if it is certain."""
    tag = _TAG.match((lang or "").lower().replace("_", "-"))
    if tag is None or tag[1] not in _BELIEVED:
        return None
    language, region = tag.groups()
    is_known = region is not None and is_locale(f"{language}-{region}")
    separator = separator_of_locale(f"{language}-{region}" if is_known else language)
    # English sites of a country that writes a comma use either.
    if language == "en" and region and (separator == "," or not is_known or region in ("150", "001")):
        return None
    return separator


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
