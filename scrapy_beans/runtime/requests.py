"""What several components need to know of a request: its host, where it comes from, and if it holds a password."""

from functools import lru_cache
from urllib.parse import SplitResult

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from scrapy_beans import meta
from scrapy_beans.routing.same_site import origin_of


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
    asker = getattr(request.meta.get(meta.ASKER), "request", None)
    return asker if isinstance(asker, Request) else None


def home_of(request: Request) -> str:
    """The origin of the start that led to the request."""
    if asker := asker_of(request):
        return home_of(asker)
    if meta.HOME in request.meta:
        return str(request.meta[meta.HOME])
    return origin_of(first_url(request))


def sends_password(request: Request) -> bool:
    """Whether it submits a login. A redirect that turns the post into a GET has dropped the password."""
    return meta.LOGIN_SUBMITS in request.meta and (request.method == "POST" or meta.BROWSER in request.meta)
