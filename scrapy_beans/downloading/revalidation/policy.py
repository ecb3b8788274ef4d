"""When a site's word that a page has not changed can be relied on."""

import datetime as dt
import re

from scrapy.extensions.httpcache import rfc1123_to_epoch
from scrapy.http import Response

VALIDATORS = ("If-None-Match", "If-Modified-Since")
# These describe the body, and a 304 has none. Many servers send their defaults with it.
_OF_THE_BODY = (b"Content-Type", b"Content-Length", b"Content-Encoding", b"Content-Range", b"Transfer-Encoding")
_PASSING = (b"Age", b"Date", b"Expires", b"Set-Cookie")
_W3C_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-\d\d(?:[T ]\d\d:\d\d(:\d\d(?:[.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?)?)?)?")
_LAST_ZONE = dt.timezone(dt.timedelta(hours=-12))


def confirmed_at(response: Response, asked_at: float) -> float:
    """The earliest moment that the reply may show. The site's clock may be behind ours, and a CDN's copy is older."""
    age = response.headers.get("Age") or b""
    sent = rfc1123_to_epoch(response.headers.get("Date")) or asked_at
    return min(asked_at, sent) - (int(age) if age.isdigit() and len(age) < 12 else 0)


def validator_of(response: Response, asked_at: float) -> list[str] | None:
    """The header and value that ask whether a page has changed, if the answer can be relied on.

    A time is in whole seconds, so it cannot show a second change within the second in which the page was sent.
    """
    tag, date = ((response.headers.get(name) or b"").decode("latin-1") for name in ("ETag", "Last-Modified"))
    modified = rfc1123_to_epoch(date)
    is_settled = modified is not None and modified + 1 <= confirmed_at(response, asked_at)
    # nginx makes its tag of that time and the size.
    if tag and (is_settled or modified is None or f"{modified:x}" not in tag):
        return ["If-None-Match", tag]
    return ["If-Modified-Since", date] if is_settled and b"*" not in (response.headers.get("Vary") or b"") else None


def is_about(kept: Response, not_modified: Response) -> bool:
    """False if the 304 has another date, as when the site has put back an older file."""
    new = rfc1123_to_epoch(not_modified.headers.get("Last-Modified"))
    return "ETag" in kept.headers or new in (None, rfc1123_to_epoch(kept.headers.get("Last-Modified")))


def refreshed(kept: Response, not_modified: Response) -> Response:
    """The kept reply, with the headers and cookies of the 304."""
    headers = kept.headers.copy()
    headers.pop("Age", None)
    headers.update({name: lines for name, lines in not_modified.headers.items() if name not in _OF_THE_BODY})
    connection = {name: getattr(not_modified, name) for name in ("certificate", "ip_address", "protocol")}
    response: Response = kept.replace(headers=headers, **connection)
    return response


def has_other_headers(kept: Response, confirmed: Response) -> bool:
    """Those that every reply has anew do not count."""
    return any(kept.headers.getlist(name) != lines for name, lines in confirmed.headers.items() if name not in _PASSING)


def is_surely_before(lastmod: str | None, moment: float) -> bool:
    """Whether the last instant that a sitemap's date can mean is before the moment.

    A date stands for its whole year, month, day, minute or second. With no zone, it may be in the last one on Earth.
    """
    if not (found := _W3C_DATE.fullmatch((lastmod or "").strip())):
        return False
    text, (year, month, seconds, _) = found[0], found.groups()
    try:
        if len(text) < len("2000-01-01"):
            first = dt.datetime(int(year), int(month or 12), 1)
            end = (first + dt.timedelta(days=31)).replace(day=1)
        else:
            start = dt.datetime.fromisoformat(text)
            # Many sites know only the day, and write it as midnight.
            end = start + dt.timedelta(seconds=86400 if start.time() == dt.time() else 1 if seconds else 60)
        return end.replace(tzinfo=end.tzinfo or _LAST_ZONE).timestamp() <= moment
    except (ValueError, OverflowError):
        return False
