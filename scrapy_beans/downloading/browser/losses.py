"""The data and scripts that a page asked its own origin for, and did not get."""

from urllib.parse import urlsplit

from playwright.async_api import Page, Request, Response


def network_fault(request: Request) -> str | None:
    """Why a failed request failed, unless it was blocked or the page cancelled it."""
    failure = request.failure or ""
    if failure.startswith("net::") and not failure.startswith(("net::ERR_ABORTED", "net::ERR_BLOCKED")):
        return f"{request.url} failed with {failure}"
    return None


class Losses:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._faults: dict[tuple[str, str, bytes | None], str] = {}
        page.on("response", self._answered)
        page.on("requestfailed", self._failed)

    def first(self) -> str | None:
        origin = urlsplit(self._page.url)[:2]
        return next((fault for (url, *_), fault in self._faults.items() if urlsplit(url)[:2] == origin), None)

    def _answered(self, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame == self._page.main_frame:
            self._faults.clear()
        elif response.status >= 500 or response.status == 429:
            self._note(request, f"{request.url} gave HTTP {response.status}")
        elif self._faults and (response.ok or response.status == 304):
            self._faults.pop(_asked(request), None)

    def _failed(self, request: Request) -> None:
        if fault := network_fault(request):
            self._note(request, fault)

    def _note(self, request: Request, fault: str) -> None:
        if request.resource_type in ("script", "xhr", "fetch"):
            self._faults[_asked(request)] = fault


def _asked(request: Request) -> tuple[str, str, bytes | None]:
    """What the page asked for, before any redirect."""
    while request.redirected_from:
        request = request.redirected_from
    return request.url, request.method, request.post_data_buffer
