"""Whether the text around a number makes it negative."""

import re

# Chinese, Japanese and Korean put no space before a number, so their characters do not make a dash a hyphen.
_LETTER = r"[^\W\d_\u3040-\u9fff\uac00-\ud7af]"
_SYMBOL = r"[$¢-¥֏৳฿៛\u20a0-\u20c0￥]"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|RUB|UAH|TRY|ZAR|AED|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,3}}{_SYMBOL}|(?<![A-Za-z])(?:{_CODES}|(?:R[spM]|[kK]r|Fr)\.?|S/\.?|zł|Kč))"
_MINUS = re.compile(rf"(?<!{_LETTER})(?<!-)-(?:{CURRENCY} ?)?$")
_DOUBT_BEFORE = re.compile(
    rf"""(?:^|[:：(]|{CURRENCY})\ ?[-‐‑‒—]+\ ?(?:{CURRENCY}\ ?)?$
    |(?:^|[\ :(])-(?:[A-Z]{{1,3}}|[^\W\d][^\d\ ]{{0,3}}\.?)\ ?$(?<![a-z]{{4}}\ )
    |(?:[▼▽△负負]|零下|マイナス|(?i:\b(?:minus|negative|moins|минус)))\ ?(?:{CURRENCY}\ ?)?$""",
    re.X,
)
_DOUBT_AFTER = re.compile(rf" ?(?:(?:%|{CURRENCY}) ?)?-|- ?(?:%|{CURRENCY})")
_OPENS = re.compile(rf"(?:{CURRENCY} ?)?\( ?(?:{CURRENCY} ?)?")
_CLOSES = re.compile(rf"[kKM]? ?(?:{CURRENCY} ?)?\)(?: ?{CURRENCY})?")
_HAS_CURRENCY = re.compile(CURRENCY)
_CENTS = re.compile(r"[.,][0-9]{2}$")
_REACH = 24


def is_negative(before: str, digits: str, after: str) -> bool:
    """Takes text with single spaces. Raises `ValueError` for a mark that only some sites use as a minus sign."""
    if _MINUS.search(before, max(0, len(before) - _REACH)):
        if before.endswith("-") and _CENTS.match(digits):
            raise ValueError("a dash that may be a minus sign or a zero")
        return True
    if _DOUBT_BEFORE.search(before, max(0, len(before) - _REACH)) or _DOUBT_AFTER.fullmatch(after):
        raise ValueError("a mark that may be a minus sign")
    # Accounts write a negative amount in brackets; shops write a count or a rating so.
    is_bracketed = _OPENS.fullmatch(before) and _CLOSES.fullmatch(after)
    if is_bracketed and (_CENTS.search(digits) or _HAS_CURRENCY.search(before + after)):
        raise ValueError("brackets that may be a minus sign")
    return False
