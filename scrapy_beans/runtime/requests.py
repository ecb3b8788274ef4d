"""Where a request comes from."""

from functools import lru_cache
from urllib.parse import SplitResult

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans.routing.same_site import origin_of

HOME = "beans_home"
"""The origin of the start that led to this request."""

ASKER = "beans_asker"
"""On a field's request, which is never stored: the `Page` that asks for it."""

AGENT = "beans_agent"
"""The User-Agent that the request was given for want of its own."""

ACCEPTED = "beans_accepted"
"""True once `accept_status` has exempted the response from Scrapy's retries and filters."""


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
    return origin_of(first_url(request))
