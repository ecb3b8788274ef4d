"""The requests that a spider's `start_urls` stand for."""

import logging
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from scrapy import Request, Spider

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import expand_ranges

logger = logging.getLogger(__name__)


def check_starts(spider: Spider) -> None:
    """Raises `DeclarationError` for a start that cannot work. A generator is left unread."""
    if not spider.start_urls and hasattr(spider, "start_url"):
        raise DeclarationError(f"{type(spider).__name__}.start_url: did you mean start_urls?")
    if not isinstance(spider.start_urls, Iterator):
        for url in _urls(spider):
            next(_requests(spider, url), None)


def start_requests(spider: Spider) -> Iterator[Request]:
    """A bad URL that was not there to be checked costs only itself."""
    for url in _urls(spider):
        try:
            yield from _requests(spider, url)
        except DeclarationError as error:
            spider.crawler.stats.inc_value("beans/starts/bad")
            logger.error("%s", error, extra={"spider": spider})


def _urls(spider: Spider) -> Iterable[str]:
    """One string is what `-a start_urls=` gives."""
    urls: Iterable[str] | str = spider.start_urls
    return urls.split() if isinstance(urls, str) else urls


def _requests(spider: Spider, url: object) -> Iterator[Request]:
    try:
        if not (isinstance(url, str) and urlsplit(url.strip()).scheme and "://" in url):
            raise DeclarationError(f"{url!r} is not an absolute URL. Write it as https://host/path.")
        for expanded in expand_ranges(url.strip()):
            yield Request(expanded, dont_filter=True)
    except DeclarationError as error:
        raise DeclarationError(f"{type(spider).__name__}.start_urls: {error}") from None
    except ValueError as error:
        raise DeclarationError(f"{type(spider).__name__}.start_urls: {url!r} cannot be requested ({error}).") from None
