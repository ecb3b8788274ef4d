"""The requests that a spider's `start_urls` stand for."""

from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from scrapy import Request

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import expand_ranges


def check_start_urls(owner: str, urls: Iterable[str] | str) -> Iterable[str]:
    """The URLs, checked now unless they come from a generator. One string is what `-a start_urls=` gives."""
    urls = urls.split() if isinstance(urls, str) else urls
    if not isinstance(urls, Iterator):
        for url in urls:
            _expand(owner, url)
    return urls


def start_requests(owner: str, urls: Iterable[str]) -> Iterator[Request]:
    for url in urls:
        for expanded in _expand(owner, url):
            yield Request(expanded, dont_filter=True)


def _expand(owner: str, url: object) -> Iterator[str]:
    try:
        if not (isinstance(url, str) and urlsplit(url.strip()).scheme and "://" in url):
            raise DeclarationError(f"{url!r} is not an absolute URL. Write it as https://host/path.")
        return expand_ranges(url.strip())
    except (DeclarationError, ValueError) as error:
        raise DeclarationError(f"{owner}.start_urls: {error}") from None
