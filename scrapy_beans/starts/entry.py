"""From one start entry to its requests."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import SplitResult, urlencode, urlsplit

from scrapy import Request
from scrapy.http import Headers

from scrapy_beans import meta
from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import expand_ranges
from scrapy_beans.routing.charsets import codec_of
from scrapy_beans.starts.options import read_cookies, read_options

_ABSOLUTE = re.compile(r"[a-z][a-z0-9+.-]*://", re.I)
_MORE_THAN_A_URL = re.compile(r"[\x00-\x1f]|\shttps?://", re.I)


def entry_requests(entry: object) -> Iterator[Request]:
    """The requests for a URL, or for a mapping of `url` and options. Ranges expand lazily.

    Iterating raises `DeclarationError` for a bad entry. The message quotes no value, since any may be a secret,
    and leaves it to the caller to name the place.
    """
    options = read_options(entry) if isinstance(entry, Mapping) else {"url": entry}
    if "url" not in options:
        raise DeclarationError("the entry has no url. Add one, as https://host/path.")
    url = _checked(options["url"])
    try:
        arguments, query = _arguments(options)
        for expanded in expand_ranges(url):
            parts = urlsplit(expanded)
            if parts.scheme in ("http", "https") and not _has_host(parts):
                raise ValueError("it names no host, or has a bad port")
            if query:
                parts = parts._replace(query=f"{parts.query}&{query}" if parts.query else query)
            request = Request(parts.geturl() if query else expanded, dont_filter=True, **arguments)
            request.cookies = request.cookies.copy()
            yield request
    except ValueError as error:
        raise DeclarationError(f"the url cannot be requested ({error}).") from None


def _has_host(parts: SplitResult) -> bool:
    try:
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        # Its message quotes the port, which is a password if that has a slash in it.
        return False


def _checked(url: object) -> str:
    if not (isinstance(url, str) and _ABSOLUTE.match(url := url.strip())):
        raise DeclarationError("the url is not an absolute URL. Write it as https://host/path.")
    if _MORE_THAN_A_URL.search(url):
        raise DeclarationError("the url holds more than a URL. Give each URL an entry of its own.")
    return url


def _arguments(options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The keyword arguments of each request, and what to add to its query."""
    if len(options) == 1:
        return {}, ""
    if "form" in options and "json" in options:
        raise ValueError("a request has one body, so keep either form or json")
    method = options.get("method", "POST" if "form" in options or "json" in options else "GET")
    codec = _request_codec(options.get("encoding", "utf-8"))
    headers, cookies = _headers_and_cookies(options)
    body = query = ""
    if "json" in options:
        body = options["json"]
        headers.setdefault("Content-Type", "application/json")
    elif "form" in options:
        form = options["form"] if isinstance(options["form"], str) else urlencode(options["form"], encoding=codec)
        if method in ("GET", "HEAD"):
            query = form.replace("#", "%23")
        else:
            body = form
            headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
    arguments = {"method": method, "headers": headers, "cookies": cookies, "body": body, "encoding": codec}
    declared = {meta.ENCODING: options["encoding"]} if "encoding" in options else None
    return arguments | {"priority": options.get("priority", 0), "meta": declared}, query


def _headers_and_cookies(options: dict[str, Any]) -> tuple[Headers, dict[str, str]]:
    headers = Headers()
    cookies: dict[str, str] = {}
    for name, value in options.get("headers", ()):
        # Scrapy's cookie middleware would throw a Cookie header away.
        if name.lower() == "cookie":
            cookies.update(read_cookies(value))
        else:
            headers.appendlist(name, value)
    return headers, cookies | dict(options.get("cookies", ()))


def _request_codec(label: str) -> str:
    """A browser sends a query or form in the encoding of the site's pages, unless that is UTF-16."""
    codec = codec_of(label)
    return "utf-8" if codec is None or codec.startswith("utf-16") else codec
