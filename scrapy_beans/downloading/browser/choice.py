"""Whether a request is rendered, and how."""

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.browser import Browser
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import readers_of


def browser_for(crawler: Crawler, request: Request) -> Browser | None:
    """Beans that share a page share one rendering, which blocks only what they all block."""
    if meta.BROWSER in request.meta:
        own: Browser | None = request.meta[meta.BROWSER]
        return own
    wanted = {bean.__name__: browser for bean in readers_of(crawler, request) if (browser := options_of(bean).browser)}
    if not wanted:
        return None
    scripts = {tuple(browser.actions) for browser in wanted.values() if browser.actions}
    if len(scripts) > 1:
        raise RequestFailed(
            f"{' and '.join(wanted)} read {request.url} with different browser actions. Give them the same Browser."
        )
    block = set.intersection(*(set(browser.block) for browser in wanted.values()))
    return Browser(next(iter(scripts), ()), sorted(block))
