"""Finding the templates that lose every URL to others."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from random import Random
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from scrapy_beans.routing.router import Match, Router
from scrapy_beans.routing.template import CatchAll, PartPattern, PartsTemplate, UrlTemplate

_PARSER, _COMPILER = import_module("re._parser"), import_module("re._compiler")
_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " é茶"
_HOST = r"[a-z]{1,8}\.example"


def sample_urls(template: UrlTemplate, attempts: int) -> Iterator[str]:
    """URLs that fit the template, the same on every call. An intricate regex may get none."""
    writer = _UrlSampler()
    for _ in range(attempts):
        url = writer.parts_url(template) if isinstance(template, PartsTemplate) else writer.searched_url(template)
        if re.match(r"https?://[^/?#]", url) and template.match(url) is not None:
            yield url


class _UrlSampler:
    def __init__(self) -> None:
        self._random = Random(0)

    def parts_url(self, template: PartsTemplate) -> str:
        authority = self._text(_HOST)
        if template.origin:
            host, port = template.origin
            authority = self._fill(host, "[a-z0-9.-]+") + f":{self._fill(port, '[0-9]+')}".rstrip(":")
        view = f"#{self._path_and_query(template.view)}".replace("#%21", "#!") if template.view else ""
        return f"https://{authority}{self._path_and_query(template)}{view}"

    def _path_and_query(self, template: PartsTemplate) -> str:
        path = quote(self._fill(template.path, "[^/]+"), errors="replace")
        query = "&".join(
            f"{quote(name, errors='replace')}={quote(self._fill(value, '.+'), errors='replace')}"
            for name, value in template.query
        )
        return f"{path}{'?' if query else ''}{query}"

    def searched_url(self, template: UrlTemplate) -> str:
        """A regex may match anywhere in a URL, so its text is given surroundings."""
        before = self._text(rf"|https://|https://{_HOST}(/\w+)*/?|https://{_HOST}/\w*\?")
        middle = "" if isinstance(template, CatchAll) else self._text(template.source)
        return before + middle + self._text(r"|\w+|(/\w+)+|\?\w+=\w+")

    def _fill(self, pattern: PartPattern, plain: str) -> str:
        return "".join(each if isinstance(each, str) else self._text(each.regex or plain) for each in pattern.pieces)

    def _text(self, regex: str) -> str:
        try:
            return self._write(_parse(regex))
        except re.error:
            # It cannot be read apart from its flags or its neighbours' groups.
            return ""

    def _write(self, tree: Any) -> str:
        return "".join(self._node(kind, value) for kind, value in tree)

    def _node(self, kind: Any, value: Any) -> str:
        match str(kind):
            case "LITERAL":
                return chr(value)
            case "IN" | "ANY" | "NOT_LITERAL":
                return self._random.choice(_members(kind, tuple(value) if isinstance(value, list) else value) or "a")
            case "SUBPATTERN":
                return self._write(value[-1])
            case "ATOMIC_GROUP":
                return self._write(value)
            case "BRANCH":
                return self._write(self._random.choice(value[1]))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                extra = self._random.choice((0, 0, 1, 1, 2, 3, 5, 80 if len(value[2]) == 1 else 8))
                return "".join(self._write(value[2]) for _ in range(min(value[0] + extra, value[1])))
        return ""


@lru_cache(maxsize=256)
def _parse(regex: str) -> Any:
    return _PARSER.parse(regex)


@lru_cache(maxsize=256)
def _members(kind: Any, value: Any) -> str:
    """The characters of a class that are in our alphabet, or that the class itself names."""
    named = ""
    for part, member in value if isinstance(value, tuple) else ():
        named += "".join(map(chr, {"LITERAL": [member], "RANGE": member}.get(str(part), ())))
    compiled = _COMPILER.compile(_PARSER.SubPattern(_PARSER.State(), [(kind, value)]))
    return "".join(compiled.findall(_ALPHABET + named))


T = TypeVar("T")

_ATTEMPTS = 1000
# Such a regex excludes particular URLs, which random samples would never find.
_EXCLUSION = re.compile(r"\(\?<?!")


class Shadow(NamedTuple):
    example: str
    winners: list[Match[object]]


def shadow_of(router: Router[T], template: UrlTemplate) -> Shadow | None:
    """The routes that take all of the template's sample URLs; None if it wins one, or if that cannot be told."""
    urls: list[str] = []
    winners: dict[tuple[str, object], Match[object]] = {}
    for url in sample_urls(template, _ATTEMPTS):
        matches = router.match(url)
        if not matches or matches[0].template.precedence == template.precedence:
            return None
        if _EXCLUSION.search(matches[0].template.source) or all(each.target in router.excluded for each in matches):
            return None
        urls.append(url)
        for match in matches:
            winners[match.template.source, match.target] = Match(match.target, match.template, match.params)
    return Shadow(min(urls, key=lambda url: ("%" in url, len(url))), list(winners.values())) if urls else None
