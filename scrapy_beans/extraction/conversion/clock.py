"""The time of day in a text, with its zone."""

import re
from datetime import UTC, time, timedelta, timezone

_TIME = re.compile(
    r"""(?:(?P<period>上午|下午)\ ?)?(?<![\d:])(?P<hour>\d\d?)
    (?:[:时時](?P<minute>\d\d)分?(?::?(?P<second>\d\d)秒?(?:[.,](?P<fraction>\d+))?)?|(?=\ ?[ap]\.?m\b))(?![\d:])
    (?:\ ?(?P<half>[ap])\.?m\b\.?)?
    (?:\ ?(?P<utc>Z|UTC|GMT)\b)?
    (?:(?:\ (?=\+|-\d{4})|(?<!\ ))(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?![\d:]))?""",
    re.X | re.I | re.A,
)
# Abbreviations such as CST mean different zones in different countries.
_UNREAD = re.compile(
    r"\b(?:[A-Z]{1,4}T|UTC|MSK|ME[S]?Z|(?i:[ap]\.?m|night|evening|afternoon))\b|[上下中]午|午[前後]|晚|夜|凌晨|오[전후]|时间"
)


def split_time(text: str, *, needs_zone: bool) -> tuple[time | None, str]:
    """The time in a text, if any, and the text without it. Raises `ValueError` if it cannot be read for certain."""
    found = _TIME.search(text)
    if found is None:
        return None, text
    rest = f"{text[: found.start()]} {text[found.end() :]}"
    if _TIME.search(rest):
        raise ValueError("it has more than one time")
    if needs_zone and (unread := _UNREAD.search(rest)):
        raise ValueError(f"{unread[0]!r} changes the time in a way that is not understood")
    if found["sign"] == "-" and not found["second"] and not found["utc"] and ":" in found[0][-3:]:
        raise ValueError("it could be a range of times")
    hour = int(found["hour"])
    if half := found["half"] or found["period"]:
        is_late = half in ("p", "P", "下午")
        if hour > 12 and not is_late:
            raise ValueError(f"there is no hour {hour} in the morning")
        hour = hour % 12 + 12 * is_late if hour < 24 else hour
    zone = UTC if found["utc"] else None
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        zone = timezone(-offset if found["sign"] == "-" else offset)
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0), microsecond, zone), rest
