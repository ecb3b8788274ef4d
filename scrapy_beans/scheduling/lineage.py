"""What a new request is to the one that caused it, and so where it goes in the frontier."""

from hashlib import sha1

from scrapy import Request
from scrapy.crawler import Crawler
from w3lib.url import canonicalize_url

from scrapy_beans import meta
from scrapy_beans.engine.view import EngineView
from scrapy_beans.errors import FrontierError
from scrapy_beans.routing import without_session_id
from scrapy_beans.scheduling.flights import Flight
from scrapy_beans.scheduling.packing import Packer
from scrapy_beans.scheduling.store import Entry, Lease

# The key of the request that this one, by redirects or other replacements, stands for.
_STANDS_FOR = f"{meta.PREFIX}stands_for"


class Lineage:
    def __init__(self, crawler: Crawler, view: EngineView, packer: Packer) -> None:
        self._fingerprinter = crawler.request_fingerprinter
        self._view = view
        self._packer = packer

    def start(self, request: Request) -> Entry:
        return self._entry(request, None, unique=_is_filtered(request))

    def link(self, request: Request, parent: Flight) -> Entry:
        """A request from the parent's callback, errback or items."""
        request.meta.pop(_STANDS_FOR, None)
        lease = None if request.meta.pop(meta.START, False) else parent.lease
        return self._entry(request, lease, unique=not request.dont_filter)

    def successor(self, request: Request, parent: Flight) -> Entry | None:
        """A request that a downloader middleware returned; `None` if it simply stands in for the parent's."""
        try:
            return self._successor(request, parent)
        except FrontierError:
            # A middleware has put an object in its meta. Under the parent's lease it needs no storing.
            return None

    def _successor(self, request: Request, parent: Flight) -> Entry | None:
        old = parent.request
        self._inherit(request, old)
        if request.meta.get("redirect_times", 0) > old.meta.get("redirect_times", 0):
            self._view.rehome(request)
            return self._entry(request, parent.lease, unique=_is_filtered(request) and not _circles_back(request))
        # Once only, or a middleware that always returns an equal request would never be stopped.
        same = old is parent.leased and self._fingerprint(request) == self._fingerprint(old)
        if not (request.dont_filter or same):
            return self._entry(request, parent.lease, unique=True)
        # The flag has done its work. Left on, it would let a later redirect past the filters.
        request.dont_filter = old.dont_filter
        retried = request.meta.get("retry_times", 0) > old.meta.get("retry_times", 0)
        if retried or request.priority < old.priority:
            return self._entry(request, parent.lease, unique=False)
        return None

    def identity(self, flight: Flight) -> bytes:
        """The same each time that the page is done, even if it is redirected elsewhere."""
        return bytes.fromhex(flight.leased.meta.get(_STANDS_FOR, "")) or self.key(flight.leased)

    def _fingerprint(self, request: Request) -> bytes:
        """A session id in the path does not count. The request itself keeps it, as the site may need it."""
        url = without_session_id(request.url)
        return self._fingerprinter.fingerprint(request if url == request.url else request.replace(url=url))

    def key(self, request: Request) -> bytes:
        key = self._fingerprint(request)
        return sha1(key + request.meta[meta.BEAN].encode()).digest() if meta.APART in request.meta else key

    def _inherit(self, request: Request, old: Request) -> None:
        for name, value in old.meta.items():
            if str(name).startswith(meta.PREFIX) or name == "is_start_request":
                request.meta.setdefault(name, value)
        if self._fingerprint(request) == self._fingerprint(old):
            return
        request.meta.setdefault(_STANDS_FOR, self.key(old).hex())
        if meta.REVISIT in old.meta:
            request.meta[meta.ALIASES] = [*old.meta.get(meta.ALIASES, ()), self.key(old).hex()]

    def _entry(self, request: Request, parent: Lease | None, *, unique: bool) -> Entry:
        share, weight = request.meta.get(meta.SHARE, ("", 1))
        key = self.key(request) if unique else None
        payload, host, revisit = self._packer.pack(request), self._view.host(request), request.meta.get(meta.REVISIT, 0)
        return Entry(request.url, payload, host, key, parent, request.priority, share, weight, revisit, request)


def _is_filtered(request: Request) -> bool:
    # Scrapy sets `dont_filter` on starts by itself, and their redirects inherit it, so there it says nothing.
    return not request.dont_filter or bool(request.meta.get("is_start_request"))


def _circles_back(request: Request) -> bool:
    """Whether a redirect goes to a URL of its own chain, as sites do once they have set a cookie or a session id."""
    *earlier, last = (
        canonicalize_url(without_session_id(url)) for url in (*request.meta.get("redirect_urls", ()), request.url)
    )
    return last in earlier
