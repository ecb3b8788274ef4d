"""The data and scripts that a page asked its own site for, and did not get."""

from urllib.parse import urlsplit

from playwright.async_api import Page, Request, Response
from tldextract import TLDExtract

# With no URLs, it uses the list of public suffixes that it was installed with.
_split_host = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def site_of(url: str) -> str:
    """The registered domain, which a site's API shares on whatever subdomain or port."""
    host = _split_host(url)
    if host.suffix or host.ipv4 or host.ipv6:
        return f"{host.domain}.{host.suffix}"
    # An ending that is not public, such as .internal, is taken for a suffix of one label.
    return f"{host.subdomain.rpartition('.')[2]}.{host.domain}"


def network_fault(request: Request) -> str | None:
    """Why a failed request failed, unless it was blocked or the page cancelled it."""
    failure = request.failure or ""
    if failure.startswith("net::") and not failure.startswith(("net::ERR_ABORTED", "net::ERR_BLOCKED")):
        return f"{request.url} failed with {failure}"
    return None


class FailedSubrequests:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._faults: dict[tuple[str, str, bytes | None], str] = {}
        page.on("response", self._answered)
        page.on("requestfailed", self._failed)

    def first(self) -> str | None:
        site = site_of(self._page.url)
        return next((fault for (url, *_), fault in self._faults.items() if site_of(url) == site), None)

    def _answered(self, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame == self._page.main_frame:
            self._faults.clear()
        elif (response.status >= 500 or response.status in (408, 429)) and self._is_readable(response):
            self._note(request, f"{request.url} gave HTTP {response.status}")
        elif self._faults and (response.ok or response.status == 304):
            self._faults.pop(_asked(request), None)

    def _is_readable(self, response: Response) -> bool:
        """A page cannot read another origin's reply without CORS. If it tries, the request is reported as failed."""
        return (
            response.request.resource_type == "script"
            or urlsplit(response.url)[:2] == urlsplit(self._page.url)[:2]
            or "access-control-allow-origin" in response.headers
        )

    def _failed(self, request: Request) -> None:
        if fault := network_fault(request):
            self._note(request, fault)
        elif request.resource_type == "script" and request.failure == "net::ERR_BLOCKED_BY_ORB":
            # Chromium hides the error page that another origin sends in place of a script.
            self._note(request, f"{request.url} gave no script")

    def _note(self, request: Request, fault: str) -> None:
        if request.resource_type in ("script", "xhr", "fetch"):
            self._faults[_asked(request)] = fault


def _asked(request: Request) -> tuple[str, str, bytes | None]:
    """What the page asked for, before any redirect."""
    while request.redirected_from:
        request = request.redirected_from
    return request.url, request.method, request.post_data_buffer
