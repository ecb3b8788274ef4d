"""Giving a page's navigation the request's method, body and headers, and catching a reply that is no page.

Chromium's own interception replaces scrapy-playwright's route, whose added headers follow a redirect to any host.
"""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from playwright.async_api import CDPSession, Error, Page
from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from scrapy_beans.downloading.browser.cookies import CookieSync
from scrapy_beans.routing.same_site import may_receive

_BROWSERS_OWN = {"cookie", "user-agent", "proxy-authorization", "accept-encoding", "host", "content-length", "referer"}
_FIRST_ONLY = {"accept", "content-type", "origin"}
# They describe bytes that the browser has decoded, or cookies that it has taken.
_ALREADY_APPLIED = {"content-encoding", "content-length", "transfer-encoding", "set-cookie"}
_REDIRECTS = (301, 302, 303, 307, 308)
_EMPTY_PAGE = [
    {"name": "Content-Type", "value": "text/html"},
    {"name": "Content-Security-Policy", "value": "default-src 'none'"},  # It is to ask for no favicon.
]


def headers_of(pairs: Any) -> Headers:
    headers = Headers()
    for pair in pairs:
        if pair["name"].lower() not in _ALREADY_APPLIED:
            headers.appendlist(pair["name"], pair["value"])
    return headers


def _declared_length(event: dict[str, Any]) -> int:
    """Chromium hands over a body that broke off without saying so. The length is 0 if the headers do not tell it."""
    given = {pair["name"].lower(): pair["value"] for pair in event.get("responseHeaders", ())}
    length = given.get("content-length", "")
    return int(length) if length.isdecimal() and not given.keys() & {"content-encoding", "transfer-encoding"} else 0


class Navigation:
    def __init__(self, request: Request, cookies: CookieSync) -> None:
        self._request, self._cookies = request, cookies
        given = request.headers.to_unicode_dict()
        self.referer = given.get("Referer")
        self.unrendered: Response | None = None
        """The reply itself if there is nothing to render: a redirect, which is Scrapy's to follow, or a file."""
        self._headers = {name.lower(): value for name, value in given.items() if name.lower() not in _BROWSERS_OWN}
        self._first: str | None = None
        self._session: CDPSession

    async def intercept(self, page: Page) -> None:
        await page.unroute("**")
        self._session = await page.context.new_cdp_session(page)
        self._session.on("Fetch.requestPaused", self._paused)
        await self._session.send("Fetch.enable", {"patterns": [{"urlPattern": "*"}]})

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
        if "cookie" in headers:
            headers["cookie"] = self._cookies.completed(headers["cookie"])
        return {**changes, "headers": [{"name": name, "value": value} for name, value in headers.items()]}

    async def _answered(self, event: dict[str, Any]) -> None:
        status, headers = event["responseStatusCode"], headers_of(event.get("responseHeaders", ()))
        body = b""
        if not (status in _REDIRECTS and "Location" in headers):
            is_attachment = (headers.get("Content-Disposition") or b"").lower().startswith(b"attachment")
            is_page = b"html" in (headers.get("Content-Type") or b"html").lower() and not is_attachment
            if is_page and 200 <= status < 300 and status not in (204, 205):
                await self._send("continueRequest", event)
                return
            with suppress(Error):
                reply = await self._send("getResponseBody", event)
                body = b64decode(reply["body"]) if reply["base64Encoded"] else reply["body"].encode()
            if status == 200 and self._request.method != "HEAD" and len(body) < _declared_length(event):
                await self._send("failRequest", event, errorReason="ConnectionClosed")
                return
            if is_page and body:  # An error page may hold a script that leads on.
                await self._send("continueRequest", event)
                return
        url = self._request.url
        kind = responsetypes.from_args(headers=headers, url=url, body=body)
        self.unrendered = kind(url, status=status, headers=headers, body=body)
        # After an aborted navigation, scrapy-playwright would wait for a download. So the browser gets an empty page.
        await self._send("fulfillRequest", event, responseCode=200, responseHeaders=_EMPTY_PAGE, body="")

    async def _send(self, command: str, event: dict[str, Any], **arguments: Any) -> Any:
        return await self._session.send(f"Fetch.{command}", {"requestId": event["requestId"], **arguments})
