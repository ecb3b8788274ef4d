"""Links, resolved as a browser resolves them."""

import re
from functools import lru_cache
from urllib.parse import quote

from upa_url import URL

# Links that a browser leaves as they are: nothing to escape, and no dot segment, port, user or numeric host.
_PATH = r"(?:/(?!\.|%2[eE])[\w.~%+,=&@!$*();:-]*+)+"
_TAIL = r"(?:\?[\w.~%+,=&@!$*();:/?-]*+)?(?:#[\w.~%=&/-]*+)?"
_is_plain_path = re.compile(rf"(?!//){_PATH}{_TAIL}", re.A).fullmatch
_is_plain_url = re.compile(rf"https?://(?!.*xn--)(?:[a-z0-9-]+\.)*[a-z][a-z0-9-]*{_PATH}{_TAIL}", re.A).fullmatch
_SITE = re.compile(r"https?://[\w.:-]+/", re.A)
_WEB = ("http://", "https://")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_DESCRIPTOR = re.compile(r"\s(?:\d++w|[\d.]++x)\s*+(?:,|$)")
_CANDIDATE = re.compile(r"([^\s,]\S*+)(?:(?<=,)|([^,]*))")
_SIZE = re.compile(r"(?<!\S)(\d*\.?\d+)([wx])(?!\S)")
_REST_OF_URL = re.compile(r".*(?:/|\.[a-zA-Z]{3})\S*")
_PADDING = "".join(map(chr, range(0x21)))


def absolute(base_url: str, href: str, codec: str | None = None) -> str | None:
    """The http(s) URL that a link leads to, or None if it leads to no other page. `codec` is for its query."""
    if _is_plain_path(href):
        origin = _origin(base_url)
        return origin and origin + href
    if _is_plain_url(href):
        return href
    href = href.strip(_PADDING)
    # `#/` and `#!` lead to a view of a single-page app. A bare `#!` is a common way to write a link that does nothing.
    if href in ("", "#!") or (href[0] == "#" and not href.startswith(("#/", "#!"))):
        return None
    if codec:
        href = _escape_query(href, codec)
    return _web_url(href, base_url if _origin(base_url) else None)


def _web_url(href: str, base_url: str | None) -> str | None:
    try:
        url: str = (URL(href) if base_url is None else URL(href, base_url)).href
    except (RuntimeError, TypeError):  # The second is for half of a surrogate pair.
        return None
    return url if url.startswith(_WEB) else None


def is_srcset(text: str) -> bool:
    """Whether this lists pictures with their widths or densities, which no single URL does."""
    return _DESCRIPTOR.search(text) is not None


def largest_first(srcset: str) -> list[str]:
    """The URLs of a `srcset`, from the largest picture down. A URL may have commas in it, but not at its end."""
    sizes: list[tuple[bool, float, str]] = []
    for url, descriptors in _CANDIDATE.findall(srcset):
        size = _SIZE.search(descriptors)
        # A browser drops a URL that has a space in it. Its first word alone would be another URL.
        if rest := _REST_OF_URL.match(descriptors):
            url += rest[0]
        sizes.append((bool(size and size[2] == "w"), float(size[1]) if size else 1.0, url.rstrip(",")))
    return [url for *_, url in sorted(sizes, key=lambda size: size[:2], reverse=True)]


def _escape_query(href: str, codec: str) -> str:
    rest, hash_sign, fragment = href.partition("#")
    path, question_mark, query = rest.partition("?")
    # Browsers send a character that the encoding lacks as an escaped "&#8364;".
    query = _NOT_ASCII.sub(lambda run: quote(run[0], safe="", encoding=codec, errors="xmlcharrefreplace"), query)
    return path + question_mark + query + hash_sign + fragment


@lru_cache(maxsize=256)
def _origin(base_url: str) -> str | None:
    site = _SITE.match(base_url)
    if site and site.end() < len(base_url):
        # So that all the pages of a site share one parse.
        return _origin(site[0])
    root = _web_url("/", base_url)
    return root and root[:-1]
