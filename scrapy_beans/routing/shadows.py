"""Finding the templates that lose every URL to others."""

import re
from typing import NamedTuple, TypeVar

from scrapy_beans.routing.router import Match, Router
from scrapy_beans.routing.samples import sample_urls
from scrapy_beans.routing.template import UrlTemplate

T = TypeVar("T")

_ATTEMPTS = 1000
# Such a regex leaves out URLs that chance would never hit on.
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
        if _EXCLUSION.search(matches[0].template.source):
            return None
        urls.append(url)
        for match in matches:
            winners[match.template.source, match.target] = Match(match.target, match.template, match.params)
    return Shadow(min(urls, key=lambda url: ("%" in url, len(url))), list(winners.values())) if urls else None
