"""Telling a proxy's own portal, such as its login or billing page, from the site."""

from collections import OrderedDict
from urllib.parse import urljoin, urlsplit

from scrapy import Request
from scrapy.http import HtmlResponse, Response
from scrapy.utils.response import get_meta_refresh

from scrapy_beans import meta
from scrapy_beans.downloading.proxies.pool import ProxyPool
from scrapy_beans.routing.same_site import may_receive

PORTAL_STATUS = 511
"""Network Authentication Required: what a portal should answer with, and what its other answers are turned into."""


_MOST_ASKED, _MOST_CONFIRMED, _LONGEST_REFRESH_PAGE = 3, 10_000, 4096


class PortalCheck:
    """Finds a proxy's own answers. A redirect to another site counts as the site's once two proxies have given it."""

    def __init__(self, pool: ProxyPool) -> None:
        self._pool = pool
        self._confirmed: OrderedDict[tuple[str, str], None] = OrderedDict()

    def checked(self, name: str, host: str, request: Request, response: Response) -> Response:
        """The response, or one with `PORTAL_STATUS` if it may be the proxy's own."""
        # A proxy cannot answer in the site's place inside an HTTPS tunnel.
        if not request.url.startswith("http:"):
            return response
        refused = Response(request.url, status=PORTAL_STATUS)
        if response.status < 400 and _is_signed_by_proxy(response):
            return refused
        target = _other_site(request, response)
        if target and _is_proxy(target, name, request):
            return refused
        targets = request.meta.get(meta.PROXY_TARGETS, {})
        if target and request.method == "GET" and (host, target) not in self._confirmed:
            asked = {**targets, name: target}
            if list(asked.values()).count(target) > 1:
                self._confirmed[host, target] = None
                if len(self._confirmed) > _MOST_CONFIRMED:
                    self._confirmed.popitem(last=False)
            elif len(asked) < _MOST_ASKED and any(
                self._pool.healthy(p, host) for p in self._pool.proxies.keys() - asked
            ):
                request.meta[meta.PROXY_TARGETS] = asked
                return refused if name in targets else refused.replace(flags=[meta.UNCONFIRMED])
        if response.status < 400:
            request.meta.pop(meta.PROXY_TARGETS, None)
        return response


def asks_for_login(request: Request, response: Response) -> bool:
    """Whether the response may be a proxy's refusal of its login. Tinyproxy answers a wrong password with 401."""
    # A proxy cannot answer in the site's place inside an HTTPS tunnel.
    if request.url.startswith("https:"):
        return False
    is_tinyproxy = response.headers.get("WWW-Authenticate") == b'Basic realm="Tinyproxy"'
    return response.status == 407 or (response.status == 401 and is_tinyproxy)


def _is_signed_by_proxy(response: Response) -> bool:
    headers = response.headers
    return (
        "X-Squid-Error" in headers
        or "Proxy-Authenticate" in headers
        or b"error=" in (headers.get("Proxy-Status") or b"")
    )


def _other_site(request: Request, response: Response) -> str | None:
    """The host and port that the response redirects to, unless they are the request's own."""
    location = None
    try:
        if 300 <= response.status < 400:
            location = (response.headers.get("Location") or b"").decode("latin-1")
        elif isinstance(response, HtmlResponse) and len(response.body) <= _LONGEST_REFRESH_PAGE:
            location = get_meta_refresh(response)[1] if b"refresh" in response.body.lower() else None
        url = urljoin(request.url, location or "")
        return None if may_receive(request.url, url) else urlsplit(url).netloc.rpartition("@")[2].lower()
    except ValueError:
        return None


def _is_proxy(target: str, name: str, request: Request) -> bool:
    proxy = urlsplit(name)
    is_on_its_machine = urlsplit(f"//{target}").hostname == proxy.hostname != urlsplit(request.url).hostname
    return is_on_its_machine or target == proxy.netloc
