"""Opening a request's URL in a page.

Chromium's own interception is used, because Playwright's carries added headers along a redirect to any host.
"""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from playwright.async_api import CDPSession, Error, Page
from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from scrapy_beans.routing.origins import may_receive

_BROWSERS_OWN = {"cookie", "user-agent", "proxy-authorization", "accept-encoding", "host", "content-length", "referer"}
_FIRST_ONLY = {"accept", "content-type", "origin"}
# They describe bytes that the browser has decoded, or cookies that it has taken.
_SPENT = {"content-encoding", "content-length", "transfer-encoding", "set-cookie"}
_REDIRECTS = (301, 302, 303, 307, 308)


def headers_of(pairs: Any) -> Headers:
    headers = Headers()
    for pair in pairs:
        if pair["name"].lower() not in _SPENT:
            headers.appendlist(pair["name"], pair["value"])
    return headers


class Navigation:
    def __init__(self, page: Page, request: Request) -> None:
        self._page = page
        self._request = request
        given = request.headers.to_unicode_dict()
        self._referer = given.get("Referer")
        self._headers = {name.lower(): value for name, value in given.items() if name.lower() not in _BROWSERS_OWN}
        self._first: str | None = None
        self._unrendered: Response | None = None
        self._session: CDPSession

    async def open(self) -> Response | None:
        """The reply itself if there is nothing to render: a redirect, which is Scrapy's to follow, or a file."""
        self._session = await self._page.context.new_cdp_session(self._page)
        self._session.on("Fetch.requestPaused", self._paused)
        await self._session.send("Fetch.enable", {"patterns": [{"urlPattern": "*"}]})
        try:
            await self._page.goto(self._request.url, referer=self._referer, timeout=0)
        except Error:
            if self._unrendered is None:
                raise
        return self._unrendered

    async def _paused(self, event: dict[str, Any]) -> None:
        with suppress(Error):  # The page may close with requests under way.
            if "responseStatusCode" in event:
                await self._answered(event)
            elif "responseErrorReason" in event:
                await self._send("continueRequest", event)
            else:
                await self._send("continueRequest", event, **self._changes(event))

    def _changes(self, event: dict[str, Any]) -> dict[str, Any]:
        request, changes = self._request, dict[str, Any]()
        headers = {name.lower(): value for name, value in event["request"]["headers"].items()}
        if self._first is None:
            self._first = event["request"]["url"]
            headers |= self._headers
            changes = {"method": request.method, "interceptResponse": True}
            if request.body:
                changes["postData"] = b64encode(request.body).decode()
        elif may_receive(self._first, event["request"]["url"]):
            headers = {name: value for name, value in self._headers.items() if name not in _FIRST_ONLY} | headers
        else:
            return {}
        return {**changes, "headers": [{"name": name, "value": value} for name, value in headers.items()]}

    async def _answered(self, event: dict[str, Any]) -> None:
        status, headers = event["responseStatusCode"], headers_of(event.get("responseHeaders", ()))
        body = b""
        if not (status in _REDIRECTS and "Location" in headers):
            is_page = b"html" in (headers.get("Content-Type") or b"html").lower()
            if is_page and 200 <= status < 300 and status not in (204, 205):
                await self._send("continueRequest", event)
                return
            with suppress(Error):
                reply = await self._send("getResponseBody", event)
                body = b64decode(reply["body"]) if reply["base64Encoded"] else reply["body"].encode()
            # An error page may hold a script that leads on. A file that broke off is the browser's to report.
            if (is_page and body) or (status == 200 and not body):
                await self._send("continueRequest", event)
                return
        url = self._request.url
        kind = responsetypes.from_args(headers=headers, url=url, body=body)
        self._unrendered = kind(url, status=status, headers=headers, body=body)
        await self._send("failRequest", event, errorReason="Aborted")

    async def _send(self, command: str, event: dict[str, Any], **arguments: Any) -> Any:
        return await self._session.send(f"Fetch.{command}", {"requestId": event["requestId"], **arguments})
