"""From one start entry, and its options, to its requests."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from scrapy import Request
from scrapy.http import Headers

from scrapy_beans import meta
from scrapy_beans.beans.login import parse_cookies
from scrapy_beans.errors import DeclarationError
from scrapy_beans.parsing.encoding import check_encoding
from scrapy_beans.routing import expand_ranges
from scrapy_beans.routing.charsets import codec_of
from scrapy_beans.starts.text import DECODER

Pairs = list[tuple[str, str]]

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_ALIASES = {"charset": "encoding"}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)


def option_name(key: object) -> str:
    name = str(key).strip().lower()
    return _ALIASES.get(name, name)


def read_options(entry: Mapping[Any, object]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, given in entry.items():
        name, value = option_name(key), given.strip() if isinstance(given, str) else given
        if name not in READERS:
            raise DeclarationError(f"unknown key {key!r}. The keys are {', '.join(READERS)}.")
        if value is None or value == "":
            continue
        if name in options:
            raise DeclarationError(f"{name} is given twice. Keep one.")
        try:
            options[name] = READERS[name](value)
        except (ValueError, TypeError, RecursionError) as error:
            # The value is not quoted: it may be a secret, or another column's secret in a row that has shifted.
            raise DeclarationError(f"bad {name}: {error}.") from None
    return options


def read_cookies(value: object) -> Pairs:
    pairs = _pairs(value, lambda text: parse_cookies(text, strict=True))
    if any(re.search(r"[;\r\n\0]", name + text) for name, text in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError("give each cookie one value, with no semicolon or line break in it")
    return pairs


def _method(value: object) -> str:
    if str(value).upper() not in _METHODS:
        raise ValueError(f"use one of {', '.join(_METHODS)}")
    return str(value).upper()


def _headers(value: object) -> Pairs:
    pairs = _pairs(value, _header_lines)
    for name, text in pairs:
        if not _TOKEN.fullmatch(name) or re.search(r"[\r\n\0]", text):
            raise ValueError("each header needs a name of one word and a value of one line")
    return pairs


def _form(value: object) -> Pairs | str:
    """Text is kept as it is, since its escapes may be in any encoding."""
    if isinstance(value, str) and not value.startswith(("{", "[")):
        if not all("=" in part for part in value.split("&")):
            raise ValueError('write a=1&b=2 or {"name": "value"}')
        return value
    return _pairs(value, parse_qsl)


def _json(value: object) -> str:
    return json.dumps(DECODER.decode(value) if isinstance(value, str) else value, allow_nan=False)


def _priority(value: object) -> int:
    text = str(value).replace("−", "-").replace(",", ".")
    # As a spreadsheet may save it, but not 1.000, which could be a thousand.
    if not re.fullmatch(r"[-+]?\d{1,15}(?:\.00?|(?:\.\d+)?[eE][-+]?0?\d)?", text) or float(text) % 1:
        raise ValueError("write a whole number, in digits only")
    return int(float(text))


def _encoding(value: object) -> str:
    try:
        check_encoding(str(value))
    except (ValueError, DeclarationError):
        raise ValueError("unknown encoding. Use a name such as utf-8 or gbk") from None
    return str(value)


def _pairs(value: object, from_text: Callable[[str], Pairs]) -> Pairs:
    if isinstance(value, str):
        if not value.startswith(("{", "[")):
            return from_text(value)
        value = DECODER.decode(value)
    if not isinstance(value, Mapping):
        raise ValueError('write it as {"name": "value"}')
    pairs = [(name, one) for name, held in value.items() for one in (held if isinstance(held, list) else [held])]
    for name, one in pairs:
        # 1.10, true and null have no one spelling on the wire.
        if not isinstance(one, str) and type(one) is not int:
            raise ValueError(f"put the value of {name!r} in quotes")
    return [(str(name), str(one)) for name, one in pairs]


def _header_lines(text: str) -> Pairs:
    split = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(found for _, found, _ in split):
        raise ValueError('write name:value or {"name": "value"}')
    return [(name.strip(), value.strip()) for name, _, value in split]


READERS: dict[str, Callable[[object], object]] = {
    "url": lambda value: value,
    "method": _method,
    "headers": _headers,
    "cookies": read_cookies,
    "form": _form,
    "json": _json,
    "priority": _priority,
    "encoding": _encoding,
}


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
