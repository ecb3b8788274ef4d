"""Where a request comes from, and which hosts may be shown what was meant for that place."""

from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

HOME = "beans_home"
"""The origin of the start that led to this request."""

ASKER = "beans_asker"
"""On a field's request, which is never stored: the `Page` that asks for it."""

PRIVATE = "beans_private"
"""On a field's request: the names of its headers that a redirect must not take to another host."""

AGENT = "beans_agent"
"""The User-Agent that the request was given for want of its own."""

ACCEPTED = "beans_accepted"
"""True once `accept_status` has exempted the response from Scrapy's retries and filters."""

# Any other header may be a credential: sites call theirs X-Api-Key, X-Token, Sign, and much else.
_PUBLIC = {"cache-control", "content-type", "dnt", "origin", "pragma", "referer", "user-agent", "x-requested-with"}


def is_private(header: str) -> bool:
    name = header.lower()
    return name not in _PUBLIC and not name.startswith(("accept", "sec-ch-", "sec-fetch-"))


def host_of(request: Request) -> str:
    return _host_in(urlparse_cached(request).netloc)


@lru_cache(maxsize=1024)
def _host_in(authority: str) -> str:
    return SplitResult("", authority, "", "", "").hostname or ""


def first_url(request: Request) -> str:
    """The URL that was asked for, before any redirect."""
    return str(next(iter(request.meta.get("redirect_urls", ())), request.url))


def asker_of(request: Request) -> Request | None:
    """The request for the page whose field makes this one."""
    asker = getattr(request.meta.get(ASKER), "request", None)
    return asker if isinstance(asker, Request) else None


def home_of(request: Request) -> str:
    if asker := asker_of(request):
        return home_of(asker)
    if HOME in request.meta:
        return str(request.meta[HOME])
    parts = urlsplit(first_url(request))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def same_site(home: str, url: str) -> bool:
    """Whether `url` has the host and port of `home`. It may add or drop `www.`, and move from http to https."""
    try:
        (old_scheme, *old), (new_scheme, *new) = _origin(home), _origin(url)
    except ValueError:
        return False
    return old == new and new_scheme in (old_scheme, "https")


def _origin(url: str) -> tuple[str, str, int | None]:
    parts = urlsplit(url)
    port = None if parts.port == {"http": 80, "https": 443}.get(parts.scheme) else parts.port
    return parts.scheme, (parts.hostname or "").removeprefix("www."), port
