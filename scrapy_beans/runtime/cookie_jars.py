"""All that we use of the internals of Scrapy's cookie jars. Its contract tests are in tests/runtime/."""

import re
from collections import defaultdict
from http import cookiejar
from http.cookiejar import Cookie

from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar, potential_domain_matches

RENEWED = "beans-renewed"
"""The attribute of a cookie that the renewal of a login has set. Like the first login's, it is never stored."""
SESSION_NAME = re.compile(r"sess|auth|token|jwt|login|logged|sid$", re.IGNORECASE)


def has_standard_jars(middleware: CookiesMiddleware | None) -> bool:
    """False for no middleware, and for a subclass that keeps its cookies in another way."""
    return isinstance(getattr(middleware, "jars", None), defaultdict)


def cookies_of_domain(jar: CookieJar | None, domain: str) -> dict[tuple[str, str], Cookie]:
    """One domain's cookies to store, by path and name. The public way to find them reads those of every domain."""
    paths = getattr(jar, "_cookies", {}).get(domain, {})
    found = (cookie for cookies in paths.values() for cookie in cookies.values())
    return {(cookie.path, cookie.name): cookie for cookie in found if not cookie.has_nonstandard_attr(RENEWED)}


def domains_of(host: str) -> list[str]:
    """The domains under which a jar files the cookies that this host can set. A host with no dot gains `.local`."""
    return potential_domain_matches(host) + ([] if "." in host else potential_domain_matches(f"{host}.local"))


def other_attributes(cookie: Cookie) -> dict[str, str | None]:
    """The attributes that `Cookie` has no field for, such as HttpOnly. They are its `rest` argument."""
    return dict(vars(cookie)["_rest"])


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
