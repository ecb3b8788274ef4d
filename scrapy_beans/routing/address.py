"""A URL without the differences that routing ignores."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from scrapy_beans.routing.charsets import codec_of, is_utf8

WEB_SCHEMES = ("http", "https")

# %2F is data, not a separator. Decoding never yields this surrogate, so it can stand in for one.
_ESCAPED_SLASH = "\ud800"
_SURROGATE = re.compile("[\ud800-\udfff]")
# Unlike urlsplit, this accepts every string.
_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?")
_AUTHORITY = re.compile(r"(?:.*@)?(\[[^]]*\]|[^:]*):?(.*)", re.DOTALL)

# What Java and PHP servers, and ASP.NET, put in a path for a visitor who may have no cookies. `;sid=` is not here,
# since it may as well name a shop or a story.
_SESSION_ID = re.compile(r"(?i:;(?:jsessionid|phpsessid)=[^/;]*)|/\(S\([a-z0-5]{24}\)\)(?=/)")


class Address(NamedTuple):
    """The decoded parts of `url`. Bytes that are not UTF-8 are held as surrogates until `as_value`."""

    url: str
    scheme: str
    host: str
    port: str
    path: str
    query: dict[str, list[str]]
    view: str
    """As `view_of` gives it."""


def split_url(url: str) -> tuple[str, str, str, str]:
    """The scheme, authority, path and query, as written."""
    found = _URL.match(url)
    assert found is not None
    scheme, authority, path, query = found.groups("")
    return scheme, authority, path, query


def without_session_id(url: str) -> str:
    """`url` without a session id in its path, such as `;jsessionid=A1`. The rest stays as it is written."""
    if ";" not in url and "(" not in url:
        return url
    found = _URL.match(url)
    assert found is not None
    return url[: found.start(3)] + _SESSION_ID.sub("", found[3]) + url[found.end(3) :]


def view_of(url: str) -> str:
    """The fragment, if it names a view of a single-page app. A bare `#/`, `#!` or `#!/` is the page itself."""
    fragment = url.partition("#")[2]
    return fragment if fragment.startswith(("/", "!")) and fragment.strip("/!") else ""


def without_anchor(url: str) -> str:
    """`url` without its fragment, unless that names a view."""
    return url if view_of(url) else url.partition("#")[0]


def parse_view(view: str) -> Address:
    """A view has a path and a query of its own."""
    path, _, query = view.partition("#")[0].partition("?")
    return Address(view, "", "", "", decode_path(path).removesuffix("/"), _parse_query(query), "")


def parse_address(url: str) -> Address:
    scheme, authority, path, query = split_url(without_session_id(url))
    host, port = split_authority(authority)
    path, view = decode_path(path).removesuffix("/"), view_of(url) if "#" in url else ""
    return Address(url, scheme.lower(), host, port, path, _parse_query(query), view)


def _parse_query(query: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in query.split("&"):
        if pair:
            name, _, value = pair.partition("=")
            values.setdefault(decode_query(name), []).append(decode_query(value))
    return values


@lru_cache(maxsize=4096)
def split_authority(authority: str) -> tuple[str, str]:
    found = _AUTHORITY.match(authority)
    assert found is not None
    return decode_host(found[1]).removesuffix("."), decode_port(found[2])


def decode_host(host: str) -> str:
    labels = unquote(host, errors="surrogateescape").lower().split(".")
    for index, label in enumerate(labels):
        if label.startswith("xn--"):
            with suppress(UnicodeError):
                labels[index] = label[4:].encode("ascii").decode("punycode")
    return unicodedata.normalize("NFKC", ".".join(labels)).casefold().replace("。", ".")


def decode_port(port: str) -> str:
    # The scheme makes no difference, so neither does either scheme's default port.
    return "" if port.lstrip("0") in ("80", "443") else port


def decode_path(path: str) -> str:
    if "%" not in path:
        return path
    return unquote(path.replace("%2F", _ESCAPED_SLASH).replace("%2f", _ESCAPED_SLASH), errors="surrogateescape")


def decode_query(text: str) -> str:
    return unquote(text.replace("+", " "), errors="surrogateescape")


def as_value(decoded: str, encoding: str | None = None) -> str:
    """A decoded piece as users see it. What is neither UTF-8 nor `encoding` stays percent-encoded."""
    if decoded.isascii():
        return decoded
    text = decoded.replace(_ESCAPED_SLASH, "/")
    codec = codec_of(encoding) if encoding else None
    is_valid = not _SURROGATE.search(text)
    if codec is None or codec.startswith("utf-"):
        codec = "utf-8"
    try:
        raw = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raw = text.encode(errors="surrogatepass")
    # Paths and scripts use UTF-8 on any site, yet some GBK words, such as 茅台, are valid UTF-8 by accident.
    if is_valid and (codec == "utf-8" or is_utf8(raw, codec)):
        return text
    with suppress(UnicodeError):
        return raw.decode(codec)
    return text if is_valid else quote(raw)


def query_params(url: str, encoding: str | None = None) -> dict[str, str]:
    """The query's parameters, decoded. A repeated name has its first value."""
    query = parse_address(url).query
    return {as_value(name, encoding): as_value(values[0], encoding) for name, values in query.items()}


def keep_query(url: str, names: Collection[str]) -> str:
    """`url` with only the query parameters in `names`. What is kept is not re-encoded or reordered."""
    rest, hash_sign, fragment = url.partition("#")
    base, _, query = rest.partition("?")
    kept = "&".join(pair for pair in query.split("&") if as_value(decode_query(pair.partition("=")[0])) in names)
    return f"{base}{'?' if kept else ''}{kept}{hash_sign}{fragment}"
