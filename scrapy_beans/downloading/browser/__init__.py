"""Rendering in Chromium, for the beans that ask for it."""

from scrapy.crawler import Crawler

from scrapy_beans.beans import options_of
from scrapy_beans.downloading.browser.choice import BROWSER
from scrapy_beans.engine.readers import all_beans
from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing

__all__ = ["BROWSER", "enable", "install"]


def install(crawler: Crawler) -> None:
    if any(options_of(bean).browser for bean in all_beans(crawler)):
        enable(crawler)


def enable(crawler: Crawler) -> None:
    """Let this crawl render, while its settings can still change. A second call does nothing."""
    with needing("browser", "Rendering in a browser"):
        from scrapy_beans.downloading.browser.handler import RenderingHandler
        from scrapy_beans.downloading.browser.tab import RenderFailed

    settings = crawler.settings
    if (kind := settings.get("PLAYWRIGHT_BROWSER_TYPE") or "chromium") != "chromium":
        raise SettingsError(f"PLAYWRIGHT_BROWSER_TYPE is {kind!r}, but beans render in Chromium. Remove the setting.")
    if RenderFailed not in (retried := settings.getlist("RETRY_EXCEPTIONS")):
        settings.set("RETRY_EXCEPTIONS", [*retried, RenderFailed], settings.getpriority("RETRY_EXCEPTIONS") or 0)
    handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
    for scheme in ("http", "https"):
        if (own := handlers[scheme]) and not (isinstance(own, type) and issubclass(own, RenderingHandler)):
            priority = max(settings["DOWNLOAD_HANDLERS"].maxpriority(), 0)
            settings["DOWNLOAD_HANDLERS"].set(scheme, RenderingHandler.around(own), priority)
