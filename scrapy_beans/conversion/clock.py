"""The time of day in a text, with its zone."""

import re
from datetime import UTC, time, timedelta, timezone

from scrapy_beans.conversion.vocabulary import Vocabulary

_HALF = r"[ap]\.?\ ?m\b"
_TIME = re.compile(
    rf"""(?:(?P<period>上午|下午|中午|午前|午後|오전|오후)\ ?)?
    (?P<dotted>\b(?:klo|kl\.?|pukul)\ )?(?<![\d:])(?P<hour>\d\d?)
    (?:(?::|h|\ h\ |\.(?(dotted)|(?=\d\d\ ?(?:{_HALF}|Uhr|uur))))(?P<minute>\d\d)
        (?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
      |[时時点點시](?:\ ?(?P<minute_>\d\d?)(?!刻)[分분]?(?:\ ?(?P<second_>\d\d?)[秒초])?
        |\ ?(?P<part>半(?![价價额額])|반(?![가-힣])|반(?=[경에쯤])|[一三13]刻))?
      |(?=\ ?{_HALF})|(?<!\.\d)(?<!\.\d\d)(?=\ Uhr\b))(?!:?\d)
    (?:\ ?(?P<half>[ap])\.?\ ?m\b\.?)?
    (?:\ ?\(?(?P<utc>Z|UTC|GMT)(?![a-z]))?
    (?:(?(utc)\ ?|(?(second)\ ?|(?:\ (?=\+|-\d{{4}}))?))
       (?P<sign>[-+])(?P<hours>(?(utc)\d\d?|\d\d))(?::?(?P<minutes>[0-5]\d))?(?![\d:]))?""",
    re.X | re.I | re.A,
)
_LATE = ("p", "P", "下午", "午後", "오후")
_PARTS = {"半": 30, "반": 30, "一刻": 15, "1刻": 15, "三刻": 45, "3刻": 45}
_MINUTES_AFTER = re.compile(
    r"^ ?(?:[半반差过過零〇一二两三四五六七八九十]"
    r"|[일이삼사오십]+ ?분|and a half)|刻(?<!时刻)(?<!時刻)"
)
_MINUTES_BEFORE = re.compile(
    r"(?i:\b(?:half|quarter|five|ten|twenty|minutes)(?: (?:past|to|after|before))?"
    r"|[差刻]\w?分) ?$"
)
_OFFSET = re.compile(
    r"(?:(?P<utc>UTC|GMT) ?|(?<=\d{4}-\d\d-\d\d)(?P<joined>)|(?<= )|(?=\+))"
    r"(?P<sign>[-+])(?P<hours>0\d|1[0-4])(?P<colon>:?)(?P<minutes>00|30|45)(?![\d:]| ?[ap]\.?m\b)",
    re.A | re.I,
)
_LAST_ZONE = re.compile(
    r"""(?<![^ (])(?=[UGZ+]|-\d{4})(?P<utc>UTC?|GMT|Z)?
    (?:(?P<sign>[-+])(?P<hours>(?(utc)\d\d?|\d\d))(?::?(?P<minutes>[0-5]\d))?)?(?(utc)|(?(minutes)|(?!)))\)?\.?$""",
    re.X,
)
_DAY_PART = re.compile(
    r"""(?i:\b(?:[ap]\.\ ?m|pm|(?:to|mid)?night|evening|(?:after)?noon|abends|nachmittags|nachts|soir|après-midi|tarde
    |noche|noite|sera|pomeriggio|вечера|дня|ночи|chiều|tối|μ\.μ|مساء\w?|م)\b)
    |\b(?:CH|ÖS|PTG)\b|^\ ?[pP]\b|[上下中]午|午[前後]|[晚夜半刻]|凌晨|오[전후]""",
    re.X,
)
# These change only the hour after midnight.
_MORNING = re.compile(r"\b(?:AM$|SA|PG|ÖÖ|π\.μ|ص|morning|madrugada)\b")
# Abbreviations such as CST mean different zones in different countries.
_ZONE = re.compile(
    r"""\b(?!(?:AT|SAT|OCT|SEPT|AUGUST|LAST|POST|EDIT|START|NEXT)\b)(?:[A-Z]{1,4}T|UTC|MSK|MES?Z|WI[BT]A?)\b
    |(?i:\b(?:[ecmp][sd]t|ces?t|[bij]st|utc|gmt|мск|eastern|central|mountain|pacific|hora\ de|heure\ de)\b
    |\w\ time\b(?!:)|\b(?:Africa|America|Asia|Australia|Europe)/\w+)
    |(?:北京|东|當地|当地|日本|香港|台北)[时時][间間]""",
    re.X,
)


def split_offset(text: str) -> tuple[timezone | None, str]:
    """The zone of a date that has no time, as in `2024-03-05+02:00`, and the text without it."""
    found = _OFFSET.search(text)
    if found is None or _TIME.search(rest := f"{text[: found.start()]} {text[found.end() :]}"):
        return None, text
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"]))
    if found["sign"] == "-" and found["colon"] and not found["utc"]:
        # No zone is at -10:30 or -13:00, so there the dash only joins a date to its time.
        if offset > timedelta(hours=12) or (found["minutes"] != "00" and found["hours"] not in ("02", "03", "09")):
            return None, text
        if found["joined"] is None:
            raise ValueError(f"{found[0]} could be a time or a zone")
    return timezone(-offset if found["sign"] == "-" else offset), rest


def split_time(text: str) -> tuple[time | None, str]:
    """The time in a text, if any, and the text without it. Raises `ValueError` if it cannot be read for certain."""
    found = _TIME.search(text)
    if found is None:
        return None, text
    rest = " ".join(f"{text[: found.start()]} {text[found.end() :]}".split())
    if _TIME.search(rest):
        raise ValueError("it has more than one time")
    minute, second = (int(found[name] or found[f"{name}_"] or 0) for name in ("minute", "second"))
    minute = _PARTS.get(found["part"], minute)
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(_hour(found), minute, second, microsecond, _zone(found)), rest


def split_zone(text: str) -> tuple[timezone | None, str]:
    """The zone that ends a text whose time came earlier, as in `13:00, 5 May 2024 (UTC)`, and the text without it."""
    found = _LAST_ZONE.search(text)
    if found is None or int(found["hours"] or 0) > 14:
        return None, text
    return _offset(found) if found["sign"] else UTC, text[: found.start()]


def check_words(text: str, clock: time | None, words: Vocabulary) -> None:
    """Raises `ValueError` if a word beside the time would change it."""
    found = _TIME.search(text)
    if found and (more := _MINUTES_AFTER.search(text[found.end() :]) or _MINUTES_BEFORE.search(text[: found.start()])):
        raise ValueError(f"{more[0].strip()!r} changes the time in a way that is not understood")
    for part in (text[: found.start()], text[found.end() :]) if found else (text,):
        unread = _DAY_PART.search(part) if clock is None or clock.hour <= 12 else None
        unread = unread or (_MORNING.search(part) if clock is None or clock.hour == 12 else None)
        if clock is not None and clock.hour <= 12 and words.locales:
            unread = unread or words.late_words.search(part)
            unread = unread or (words.early_words.search(part) if clock.hour == 12 else None)
        if unread := unread or (_ZONE.search(part) if clock and clock.tzinfo is None else None):
            raise ValueError(f"{unread[0].strip()!r} changes the time in a way that is not understood")


def _hour(found: re.Match[str]) -> int:
    hour, half = int(found["hour"]), found["half"] or found["period"]
    if not half or hour > 23:
        return hour
    if half == "中午":
        if hour not in (1, 2, 11, 12, 13, 14):
            raise ValueError(f"hour {hour} is not around noon")
        return hour + 12 * (hour < 3)
    if hour > 12 and half not in _LATE:
        raise ValueError(f"there is no hour {hour} in the morning")
    if hour == 12 and half in ("上午", "午前"):
        raise ValueError(f"{half}12 could be noon or midnight")
    return hour % 12 + 12 * (half in _LATE)


def _zone(found: re.Match[str]) -> timezone | None:
    if not found["sign"]:
        return UTC if found["utc"] else None
    is_certain = found["sign"] == "+" or found["second"] or found["utc"] or found[0][-4:].isdigit()
    if not is_certain or int(found["hours"]) > 14:
        raise ValueError("it could be a range of times")
    return _offset(found)


def _offset(found: re.Match[str]) -> timezone:
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)
