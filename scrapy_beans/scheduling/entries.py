"""What a new request is to the one that caused it, and so where it goes in the frontier."""

from hashlib import sha1
from urllib.parse import unquote

from scrapy import Request
from scrapy.crawler import Crawler
from w3lib.url import canonicalize_url

from scrapy_beans import meta
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.memory import KeySet
from scrapy_beans.frontier.store import Entry, Lease
from scrapy_beans.routing import view_of, without_session_id
from scrapy_beans.routing.same_site import origin_of
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.registry import registry_for
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.scheduling.in_flight import InFlightRequest
from scrapy_beans.scheduling.serializer import RequestSerializer

_NOT_INHERITED = meta.keys_cleared_by("scheduler")


class EntryFactory:
    """Gives each new request its lane and its duplicate key, as a start, a link, or a page's successor."""

    def __init__(self, crawler: Crawler, engine: EngineAdapter, serializer: RequestSerializer) -> None:
        self._crawler = crawler
        self._fingerprinter = crawler.request_fingerprinter
        self._engine = engine
        self._serializer = serializer
        self._has_beans = has_beans(crawler.spider)
        self._has_login = bool(getattr(crawler.spider, "login", None))
        self._sends_cookies = crawler.settings.getbool("COOKIES_ENABLED")
        self._starts = KeySet()
        self.keeps_starts_apart = not self._has_beans
        """Whether starts with `dont_filter` have keys of their own. A stored crawl keeps to the way that it began."""

    def start(self, request: Request) -> Entry:
        if request.meta.get("is_start_request"):
            if request.dont_filter and self.keeps_starts_apart:
                request.meta[meta.OWN_START] = True
            self._mark_variant(request)
            self._keep_cookies_apart(request)
        return self.entry(request, None, unique=_is_filtered(request))

    def link(self, request: Request, parent: InFlightRequest) -> Entry:
        """A request from the parent's callback, errback or items."""
        for name in _NOT_INHERITED:
            request.meta.pop(name, None)
        old = parent.request.meta
        if meta.COOKIES in old and request.meta.get("cookiejar") in (None, old.get("cookiejar")):
            request.meta.update({name: old[name] for name in (meta.COOKIES, "cookiejar") if name in old})
        if (
            self._has_beans
            and meta.VARIANT in old
            and ("cookiejar" in old or meta.COOKIES in old or pages_before(request))
        ):
            request.meta[meta.VARIANT] = old[meta.VARIANT]
        if request.dont_filter and old.get(meta.FOLLOWED):
            # The earlier reading made this request too, and no filter will stop it from giving its items again.
            request.meta.update({meta.LINKS_ONLY: old[meta.LINKS_ONLY] + 1, meta.FOLLOWED: old[meta.FOLLOWED] - 1})
        lease = None if request.meta.pop(meta.START, False) else parent.lease
        try:
            return self.entry(request, lease, unique=not request.dont_filter)
        except FrontierError:
            if request.url != parent.request.url or request.meta.get("retry_times", 0) <= old.get("retry_times", 0):
                raise
        # A retry is a copy of its page's request, into which scrapy-poet has put page objects. It will do so again.
        stored = self._serializer.unpack(parent.lease.payload)
        injected = parent.request.cb_kwargs.keys() - stored.cb_kwargs.keys()
        given = {name: value for name, value in request.cb_kwargs.items() if name not in injected}
        return self.entry(request.replace(cb_kwargs=given), lease, unique=not request.dont_filter)

    def successor(self, request: Request, parent: InFlightRequest) -> Entry | None:
        """A request that a downloader middleware returned; `None` if it simply stands in for the parent's."""
        try:
            return self._successor(request, parent)
        except FrontierError:
            # A middleware has put an object in its meta. Under the parent's lease it needs no storing.
            return None

    def _successor(self, request: Request, parent: InFlightRequest) -> Entry | None:
        old = parent.request
        self._inherit(request, old)
        if request.meta.get("redirect_times", 0) > old.meta.get("redirect_times", 0):
            self._engine.rehome(request)
            request.meta.setdefault(meta.FIRST, [parent.lease.payload, parent.lease.host])
            request.meta[meta.CHAIN] = [key.hex() for key in self.chain(parent)]
            unique = _is_filtered(request) and meta.OWN_START not in request.meta and not _circles_back(request)
            # A site may answer each post of a pager with a redirect to one URL, which then shows the new page.
            is_posted = pages_before(request) > 0 and request.meta[meta.PAGING]["request"]["method"] != "GET"
            return self.entry(request, parent.lease, unique=unique and not is_posted)
        # Once only, or a middleware that always returns an equal request would never be stopped.
        same = old is parent.leased and self._fingerprint(request) == self._fingerprint(old)
        if not (request.dont_filter or same):
            return self.entry(request, parent.lease, unique=True)
        # The flag has done its work. Left on, it would let a later redirect past the filters.
        request.dont_filter = old.dont_filter
        retried = request.meta.get("retry_times", 0) > old.meta.get("retry_times", 0)
        if retried or request.priority < old.priority:
            return self.entry(request, parent.lease, unique=False)
        return None

    def identity(self, page: InFlightRequest) -> bytes:
        """A key that is the same each time the page is read, even if it is redirected elsewhere."""
        return self.first_key(page.leased)

    def first_key(self, request: Request) -> bytes:
        """The key of the request that the page began as."""
        return bytes.fromhex(request.meta.get(meta.STANDS_FOR, "")) or self.key(request)

    def chain(self, page: InFlightRequest) -> list[bytes]:
        """The keys of the redirects that led to the page's request, and last its own."""
        return [*map(bytes.fromhex, page.leased.meta.get(meta.CHAIN, ())), self.key(page.leased)]

    def _mark_variant(self, request: Request) -> None:
        """Give a start a key of its own if it differs from an earlier start for its URL.

        The first start keeps the URL's plain key, so a token that changes between runs does not make it a new start.
        """
        cookies = sorted(request.cookies.items()) if isinstance(request.cookies, dict) else request.cookies
        callback = getattr(request.callback, "__name__", None)
        values = request.meta.get("cookiejar") if self._has_beans else request.meta
        traits = (cookies, sorted(request.headers.items()), callback, request.cb_kwargs, values)
        key = self.key(request)
        variant = sha1(key + repr(traits).encode()).digest()
        if key not in self._starts:
            self._starts.add(key)
            self._starts.add(variant)
        elif variant not in self._starts:
            request.meta[meta.VARIANT] = sha1(repr(traits).encode()).hexdigest()

    def _keep_cookies_apart(self, request: Request) -> None:
        """Keep one start's cookies from replacing another's in the jar, unless it names a jar itself."""
        if not (request.cookies and self._has_beans and self._sends_cookies) or "cookiejar" in request.meta:
            return
        given: list[object]
        if isinstance(request.cookies, dict):
            cookies = {_text(name): _text(value) for name, value in request.cookies.items() if value is not None}
            request.meta[meta.COOKIES] = given = [origin_of(request.url), cookies]
            request.cookies = {}
        else:
            # Cookies with a domain or path of their own go through the jar.
            given = [request.cookies]
            request.meta[meta.COOKIES] = ["", {}]
        # What the site sets may depend on them. But only the default jar has a login's session.
        if not self._has_login:
            request.meta["cookiejar"] = sha1(repr(given).encode()).hexdigest()

    def _fingerprint(self, request: Request) -> bytes:
        """A session id in the path does not count. The request itself keeps it, as the site may need it."""
        url = without_session_id(request.url)
        key = self._fingerprinter.fingerprint(request if url == request.url else request.replace(url=url))
        if "#" in url and (view := view_of(url)) and self._reads_view(request):
            return sha1(key + unquote(view).removesuffix("/").encode()).digest()
        return key

    def _reads_view(self, request: Request) -> bool:
        """Whether the URL's fragment, which Scrapy's fingerprint leaves out, makes this another page."""
        if self._has_beans:
            return registry_for(self._crawler, request).reads_view(request)
        return meta.OWN_START in request.meta

    def key(self, request: Request) -> bytes:
        key = self._fingerprint(request)
        if meta.APART in request.meta:
            key = sha1(key + request.meta[meta.BEAN].encode()).digest()
        # Scrapy's fingerprint leaves out the headers, which may be all that a pager changes.
        if by_headers := request.meta.get(meta.PAGING, {}).get("key"):
            key = sha1(key + by_headers.encode()).digest()
        for name in (meta.OWN_START, meta.VARIANT, meta.LINKS_ONLY):
            if name in request.meta:
                key = sha1(key + f"{name}={request.meta[name]}".encode()).digest()
        return key

    def _inherit(self, request: Request, old: Request) -> None:
        for name, value in old.meta.items():
            if str(name).startswith(meta.PREFIX) or name == "is_start_request":
                request.meta.setdefault(name, value)
        if self._fingerprint(request) == self._fingerprint(old):
            return
        request.meta.setdefault(meta.STANDS_FOR, self.key(old).hex())
        if meta.REVISIT in old.meta:
            request.meta[meta.ALIASES] = [*old.meta.get(meta.ALIASES, ()), self.key(old).hex(), self.key(request).hex()]

    def entry(self, request: Request, parent: Lease | None, *, unique: bool = False) -> Entry:
        share, weight = request.meta.get(meta.SHARE, ("", 1))
        key = self.key(request) if unique else None
        payload, host, revisit = (
            self._serializer.pack(request),
            self._engine.host(request),
            request.meta.get(meta.REVISIT, 0),
        )
        return Entry(request.url, payload, host, key, parent, request.priority, share, weight, revisit, request)


def pages_before(request: Request) -> int:
    """How many pages of its list come before the request's. 0 if it is in no list."""
    return int(request.meta.get(meta.PAGING, {}).get("progress", {}).get("pages", 0))


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_filtered(request: Request) -> bool:
    # Scrapy sets `dont_filter` on starts by itself, and their redirects inherit it, so there it says nothing.
    return not request.dont_filter or bool(request.meta.get("is_start_request"))


def _circles_back(request: Request) -> bool:
    """Whether a redirect goes to a URL of its own chain, as sites do once they have set a cookie or a session id."""
    *earlier, last = (
        canonicalize_url(without_session_id(url)) for url in (*request.meta.get("redirect_urls", ()), request.url)
    )
    return last in earlier
