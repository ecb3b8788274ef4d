"""Logging in before the crawl begins."""

from scrapy.crawler import Crawler

from scrapy_beans.beans.login import logins_of
from scrapy_beans.downloading import browser
from scrapy_beans.downloading.logins.middleware import LoginMiddleware, PasswordRedirectMiddleware
from scrapy_beans.errors import SettingsError
from scrapy_beans.runtime.components import add_component

# Nearer to the engine than any other, so that no code of the starts runs before the login.
ORDER = -10


def install(crawler: Crawler) -> None:
    if not (logins := logins_of(crawler.spider)):
        return
    if not crawler.settings.getbool("COOKIES_ENABLED"):
        raise SettingsError(
            f"{type(crawler.spider).__name__} has a login, which is kept in cookies, but COOKIES_ENABLED is False. "
            "Remove that setting."
        )
    if any(login.browser for login in logins):
        browser.enable(crawler)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", LoginMiddleware, ORDER)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", PasswordRedirectMiddleware, 40)
