"""The undocumented way into Scrapy's cookie jars. `tests/runtime/test_jar_access.py` is its contract."""

from http import cookiejar

from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar


def scrapy_jar(crawler: Crawler, key: object = None) -> CookieJar | None:
    """The jar of the requests whose meta["cookiejar"] is `key`, or None if the cookie middleware is off."""
    middleware = crawler.get_downloader_middleware(CookiesMiddleware)
    return None if middleware is None else middleware.jars[key]


def standard_jar(crawler: Crawler, key: object = None) -> cookiejar.CookieJar | None:
    """The standard library's jar inside that one. Unlike Scrapy's wrapper, it can remove a single cookie."""
    jar = scrapy_jar(crawler, key)
    return None if jar is None else jar.jar


def set_policy(jar: CookieJar, policy: cookiejar.DefaultCookiePolicy) -> None:
    """Scrapy's wrapper keeps its own reference to the policy, which its `set_policy` does not update."""
    jar.policy = policy
    jar.set_policy(policy)
