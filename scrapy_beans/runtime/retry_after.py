"""Reading the Retry-After header."""

import time
from email.utils import mktime_tz, parsedate_tz

from scrapy.http import Response

LONGEST_HOLD = 300.0


def seconds_asked(response: Response) -> float:
    """The `Retry-After` of a 429 or 503, up to `LONGEST_HOLD`; 0 if it has none that can be read."""
    if response.status not in (429, 503):
        return 0
    value = _header(response, "Retry-After")
    if value.replace(".", "", 1).isdecimal():
        return min(float(value), LONGEST_HOLD)
    if (until := _timestamp(value)) is None:
        return 0
    # A date is compared with the server's clock, which may differ from ours.
    now = _timestamp(_header(response, "Date")) or time.time()
    return min(max(until - now, 0), LONGEST_HOLD)


def _header(response: Response, name: str) -> str:
    return (response.headers.get(name) or b"").decode("latin-1").strip()


def _timestamp(text: str) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None
