"""Adding cookies to those that Scrapy's jar gave a request."""

from collections.abc import Collection, Container, Mapping

from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.routing.same_site import may_receive


class StartCookiesMiddleware:
    """Sends a start's cookies with every request to its origin that the start leads to.

    They are kept out of the jar, which would confine them to the start's folder, send them to other ports and
    subdomains, and let starts that share a login replace each other's.
    """

    def process_request(self, request: Request) -> None:
        if cookies := _start_cookies(request):
            # A start's own jar holds only what the site has set since, which is newer.
            keep = cookies if "cookiejar" in request.meta else _given_names(request)
            add_cookies(request, cookies.items(), keep=keep)


def add_cookies(request: Request, cookies: Collection[tuple[str, str]], *, keep: Container[str]) -> None:
    """Put them in the Cookie header. They replace those of their name, unless the name is in `keep`.

    A name may repeat, among these or in the header. What stays in the header keeps its order and spelling.
    """
    header = b";".join(request.headers.getlist("Cookie")).decode(errors="surrogateescape")
    replaced = {name for name, _ in cookies if name not in keep}
    sent = [text for text in map(str.strip, header.split(";")) if text and _name_of(text) not in replaced]
    names = set(map(_name_of, sent))
    sent += [f"{name}={value}" for name, value in cookies if name not in names]
    request.headers["Cookie"] = "; ".join(sent).encode(errors="surrogateescape")


def _name_of(cookie: str) -> str:
    return cookie.partition("=")[0].strip()


def own_cookie_names(request: Request) -> set[str]:
    """The cookies that the request or its start was given, as against those that the site set."""
    return _given_names(request) | _start_cookies(request).keys()


def _given_names(request: Request) -> set[str]:
    cookies = request.cookies
    return set(map(str, cookies if isinstance(cookies, dict) else (each["name"] for each in cookies)))


def _start_cookies(request: Request) -> Mapping[str, str]:
    home, cookies = request.meta.get(meta.COOKIES, ("", {}))
    return cookies if cookies and not request.meta.get("dont_merge_cookies") and may_receive(home, request.url) else {}
