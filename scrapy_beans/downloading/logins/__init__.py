"""Logging in before the crawl begins, and again when a session expires."""

from scrapy.crawler import Crawler

from scrapy_beans.beans.login import logins_of
from scrapy_beans.downloading import browser
from scrapy_beans.downloading.logins.attempt import needs_cookies, token_bean
from scrapy_beans.downloading.logins.middleware import LoginMiddleware, PasswordRedirectMiddleware, TokenMiddleware
from scrapy_beans.downloading.logins.renewal import RenewalMiddleware
from scrapy_beans.downloading.logins.sessions import Sessions
from scrapy_beans.downloading.proxies.routing import UnfinishedPageMiddleware
from scrapy_beans.errors import SettingsError
from scrapy_beans.runtime.components import add_component

# Nearer to the engine than any other, so that no code of the starts runs before the login.
ORDER = -10


def install(crawler: Crawler) -> None:
    if not (logins := logins_of(crawler.spider)) or crawler.settings.getbool("BEANS_OFFLINE"):
        return
    for login in logins:
        token_bean(login)
    if not crawler.settings.getbool("COOKIES_ENABLED") and any(map(needs_cookies, logins)):
        raise SettingsError(
            f"{type(crawler.spider).__name__} has a login, which is kept in cookies, but COOKIES_ENABLED is False. "
            "Remove that setting."
        )
    if any(login.browser for login in logins):
        browser.enable(crawler)
    add_component(crawler.settings, "EXTENSIONS", Sessions, 1)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", UnfinishedPageMiddleware, 940)
    add_component(crawler.settings, "SPIDER_MIDDLEWARES", LoginMiddleware, ORDER)
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", PasswordRedirectMiddleware, 40)
    # Between Scrapy's redirects and its cookie jar.
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", RenewalMiddleware, 650)
    # Nearer the network than the HTTP cache, which stores a request's headers.
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", TokenMiddleware, 995)
