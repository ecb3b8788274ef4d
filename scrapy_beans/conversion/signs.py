"""Whether the text around a number makes it negative."""

import re
from functools import lru_cache

# Chinese, Japanese and Korean put no space before a number, so their characters do not make a dash a hyphen.
_LETTER = r"[^\W\d_\u3040-\u9fff\uac00-\ud7af]"
_SYMBOL = r"[$¢-¥֏৳฿៛\u20a0-\u20c0￥]"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|RUB|UAH|TRY|ZAR|AED|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,3}}{_SYMBOL}|(?<![A-Za-z])(?:{_CODES}|(?:R[spM]|[kK]r|Fr)\.?|S/\.?|zł|Kč))"
_MINUS = re.compile(rf"(?<!{_LETTER})(?<!-)-(?:{CURRENCY} ?)?$")
_DOUBT_BEFORE = re.compile(
    rf"""(?:^|[:：(]|{CURRENCY})\ ?[-‐‑‒—]+\ ?(?:{CURRENCY}\ ?)?$
    |(?:^|[\ :(])-(?:[A-Z]{{1,3}}|[^\W\d][^\d\ ]{{0,3}}\.?)\ ?$(?<![a-z]{{4}}\ )
    |(?:[▼▽△↓负負]|零下|氷点下|マイナス|영하|마이너스
        |(?i:\b(?:minus|negative|neg\.|down|(?<!au\ )moins|м[иі]нус|eksi)|^menos?)
    )\ ?(?:{CURRENCY}\ ?)?$""",
    re.X,
)
_DOUBT_AFTER = re.compile(rf" ?(?:(?:%|{CURRENCY}) ?)?-|- ?(?:%|{CURRENCY})")
_OPENS = re.compile(rf"(?:{CURRENCY} ?)?\( ?(?:{CURRENCY} ?)?")
_CLOSES = re.compile(rf"[kKM]? ?(?:{CURRENCY} ?)?\)(?: ?{CURRENCY})?")
_HAS_LETTER = re.compile(r"[^\W\d]")
CURRENCY_REGEX = re.compile(CURRENCY)
_CENTS = re.compile(r"[.,][0-9]{2}$")
_REACH = 24

# The patterns below read the text around a number, in which a null character stands for the number.
_DEGREES = r"(?:[°º˚]|(?i:deg(?:rees?|\.)?|grad(?:os|i)?|degrés|graus))"
_SOUTH_OR_WEST = r"""(?i:south|west|s[uü]d|sur|sul|ouest|oeste|ovest|zuid|syd|(?:süd|west)l(?:ich\w*)?)"""
# A letter after degrees is south or west in some language. In Czech, S is north, so none of them is read.
_COMPASS = rf"""
    \0\ ?{_DEGREES}\ ?(?:de\ )?(?:(?i:lat|long?)\w*\.?\ )?\(?(?:[SWOVZJGBDswЮЗ]|LS|BB|[ZW][BL]|{_SOUTH_OR_WEST})\b
    |\0\ ?(?:S|{_SOUTH_OR_WEST})(?:$|[,.;)]|\ \(|\ (?i:lat|lon|of\ the\ equator))
    |\b(?:[SW]|{_SOUTH_OR_WEST}(?:\ (?i:lat|lon)\w*)?)\)?:?\ ?\0\ ?{_DEGREES}(?!\ ?[CF]\b)
    |\b(?i:lat|lon|lng)\w*\.?:?\ ?(?:[SW]\ ?\0|\0\ ?[SW]\b)
    |\b(?:ю\.\ ?ш|з\.\ ?д|пд\.\ ?ш|зх\.\ ?д|южной\ широты|западной\ долготы)\b|(?:南[纬緯]|西[经經経]|남위|서경)\ ?\0
"""
_BEFORE_CHRIST = r"""(?:
    B\.?\ ?C\.?(?:\ ?E)?|bce?|b\.c|(?i:before\ (?:christ|present|the\ common)|v(?:\.|or|oor)\ ?(?:Chr\w*|u\.\ ?Z))
    |(?i:av(?:\.|ant)?\ ?J(?:\.?-?\ ?C|ésus)|a(?:ntes\ de|vanti)\ Cristo)|a\.?\ ?(?:de\ )?C|a\.\ ?e\.\ ?c
    |f\.?\ ?Kr|f\.v\.t|eKr|eaa|p\.\ ?n\.\ ?e|p[řr](?:ed)?\.?\ ?(?:n\.\ ?[le]|Kr)|Kr\.\ ?e|î\.\ ?(?:Hr|e\.n)
    |до\ н(?:\.|ашей)\ ?[эе]\w*|пр\.\ ?(?:н\.\ ?е|Хр)|π\.\ ?Χ|M\.?Ö|TCN|ق\.\ ?م
)"""
_ERA = rf"""
    \0(?:[a-zº°]{{0,3}}\.?[\ -](?:[a-zа-яè]+|Jh|Jahr\w+|Century)\.?)?\ ?\(?{_BEFORE_CHRIST}\b
    |\b{_BEFORE_CHRIST}\.?\ \0|(?:[公西紀纪]元前|기원전)\ ?\0|前\0(?:年|世[纪紀])
"""
_BELOW_ZERO = r"""(?i:
    \0.*\b(?:(?:below|under)\ (?:zero|freezing|sea\ level|par)|unter\ (?:null|dem\ (?:gefrier|meeres)\w+)|minusgrad\w*
        |(?:sous|dessous\ de)\ zéro|bajo\ cero|sotto\ ?(?:lo\ )?zero|abaixo\ de\ zero|onder\ nul|poniżej\ zera
        |ниже\ нуля|мороза)\b
    |\0\ ?(?:[°º%]\ ?[CF]?|degrees?|grad|graus|grados|m|ft)?\ ?(?:below|minus|negativ(?:e|os?)?)\.?$
)"""
# Whether a credit or a debit is the negative one depends on whose account it is.
_ACCOUNT = rf"""
    \0[kKM]?\ ?(?:{CURRENCY}\ ?)?\(?(?:[CD][Rr]|OD|(?i:debit|overdrawn|in\ the\ red))\.?\)?$
    |\b[CD][Rr]\.?(?:\ |\ ?{CURRENCY}\ ?)\0
"""
_NEGATING_WORD = "|".join((_COMPASS, _ERA, _BELOW_ZERO, _ACCOUNT))
# These are watts or a size, unless the number is as exact as a coordinate.
_COMPASS_LETTER = re.compile(r"\0 ?[SW]\b(?![/$])|\b[SW] ?\0$")
_is_coordinate = re.compile(r"(?:1[0-7][0-9]|[0-9]{1,2})[.,][0-9]{2,}").fullmatch


@lru_cache(maxsize=1024)
def _has_negating_word(text: str) -> bool:
    """Cached, since a field has the same words around its number on every page."""
    return bool(_HAS_LETTER.search(text) and re.search(_NEGATING_WORD, text, re.X))


def is_negative(before: str, digits: str, after: str) -> bool:
    """Takes text with single spaces. Raises `ValueError` for a mark or word that may stand for a minus sign."""
    text = f"{before[-2 * _REACH :]}\0{after[: 2 * _REACH]}"
    if _has_negating_word(text) or (_COMPASS_LETTER.search(text) and _is_coordinate(digits)):
        raise ValueError("a word that may stand for a minus sign")
    if _MINUS.search(before, max(0, len(before) - _REACH)):
        if before.endswith("-") and _CENTS.match(digits):
            raise ValueError("a dash that may be a minus sign or a zero")
        return True
    if _DOUBT_BEFORE.search(before, max(0, len(before) - _REACH)) or _DOUBT_AFTER.fullmatch(after):
        raise ValueError("a mark that may be a minus sign")
    # Accounts write a negative amount in brackets; shops write a count or a rating so.
    is_bracketed = _OPENS.fullmatch(before) and _CLOSES.fullmatch(after)
    if is_bracketed and (_CENTS.search(digits) or CURRENCY_REGEX.search(before + after)):
        raise ValueError("brackets that may be a minus sign")
    return False
