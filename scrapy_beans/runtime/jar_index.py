"""The private parts of Scrapy's cookie jars that storing them needs. `tests/runtime/test_jar_index.py` checks them."""

from collections import defaultdict
from http.cookiejar import Cookie

from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar, potential_domain_matches


def has_standard_jars(middleware: CookiesMiddleware | None) -> bool:
    """False for no middleware, and for a subclass that keeps its cookies in another way."""
    return isinstance(getattr(middleware, "jars", None), defaultdict)


def cookies_of_domain(jar: CookieJar | None, domain: str) -> dict[tuple[str, str], Cookie]:
    """One domain's cookies by path and name. The public way to find them reads those of every domain."""
    paths = getattr(jar, "_cookies", {}).get(domain, {})
    return {(path, name): cookie for path, cookies in paths.items() for name, cookie in cookies.items()}


def domains_of(host: str) -> list[str]:
    """The domains under which a jar files the cookies that this host can set. A host with no dot gains `.local`."""
    return potential_domain_matches(host) + ([] if "." in host else potential_domain_matches(f"{host}.local"))


def other_attributes(cookie: Cookie) -> dict[str, str | None]:
    """The attributes that `Cookie` has no field for, such as HttpOnly. They are its `rest` argument."""
    return dict(vars(cookie)["_rest"])
