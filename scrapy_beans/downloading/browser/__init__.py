"""Rendering in Chromium, for the beans that ask for it. Only this module can be imported without Playwright."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES

from scrapy_beans import meta
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.browser import Browser, Click
from scrapy_beans.errors import DeclarationError, SettingsError
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extras import needing
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, check_new_beans, readers_of, refuse_new_beans


def install(crawler: Crawler) -> None:
    beans = all_beans(crawler)
    if any(options_of(bean).browser for bean in beans):
        for bean in beans:
            _refuse_fetched_pagers(bean)
        if not crawler.settings.getbool("BEANS_OFFLINE"):
            enable(crawler)
        check_new_beans(crawler, _refuse_fetched_pagers)
    else:
        refuse_new_beans(crawler, lambda bean: options_of(bean).browser, "a browser")


def _refuse_fetched_pagers(bean: type[Bean]) -> None:
    fetched = (
        (step, inner) for step in BeanReader.of(bean).steps if step.needs.ajax_urls for inner in step.needs.nested
    )
    for step, inner in fetched:
        browser = options_of(inner).browser
        if browser and any(isinstance(action, Click) and action.repeat for action in browser.actions):
            raise DeclarationError(
                f"{step.place}: Ajax reads one page, and {inner.__name__} turns a pager with a click's `repeat`. "
                f"Reach {inner.__name__} by a followed Link, or drop the click and give Ajax a `next`."
            )


def enable(crawler: Crawler) -> None:
    """Let this crawl render, while its settings can still change. A second call does nothing."""
    with needing("browser", "Rendering in a browser"):
        from scrapy_beans.downloading.browser.handler import Chromium, RenderingHandler
        from scrapy_beans.downloading.browser.tab import RenderFailed

    settings = crawler.settings
    if (kind := settings.get("PLAYWRIGHT_BROWSER_TYPE") or "chromium") != "chromium":
        raise SettingsError(f"PLAYWRIGHT_BROWSER_TYPE is {kind!r}, but beans render in Chromium. Remove the setting.")
    if RenderFailed not in (retried := settings.getlist("RETRY_EXCEPTIONS")):
        settings.set("RETRY_EXCEPTIONS", [*retried, RenderFailed], settings.getpriority("RETRY_EXCEPTIONS") or 0)
    add_component(settings, "EXTENSIONS", Chromium, 1)
    handlers = settings["DOWNLOAD_HANDLERS"]
    # Without a reactor, Scrapy sets its own handlers at the priority of a project.
    priority = max(handlers.maxpriority(), SETTINGS_PRIORITIES["project"])
    for scheme in ("http", "https"):
        own = handlers.get(scheme)
        is_disabled = own is None and scheme in handlers
        if not is_disabled and not (isinstance(own, type) and issubclass(own, RenderingHandler)):
            handlers.set(scheme, RenderingHandler.around(scheme, own), priority)


def browser_for(crawler: Crawler, request: Request) -> Browser | None:
    """How to render the request, if at all. Beans of one page share a rendering, and block what they all block."""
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
