"""The contract of the private parts of Scrapy's cookie jars."""

import pytest
from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from scrapy_beans.runtime.cookie_jars import cookies_of_domain, domains_of, has_standard_jars, other_attributes


def test_only_the_stock_middleware_s_jars_are_standard():
    middleware = CookiesMiddleware()
    assert (has_standard_jars(middleware), has_standard_jars(None)) == (True, False)
    middleware.jars = {}
    assert not has_standard_jars(middleware)


@pytest.mark.parametrize(
    ("host", "attribute"), [("www.shop.test", ""), ("www.shop.test", "; Domain=shop.test"), ("localhost", "")]
)
def test_a_cookie_is_found_under_a_domain_of_its_host_with_all_its_attributes(host, attribute):
    jar, url = CookieJar(), f"http://{host}/"
    jar.extract_cookies(Response(url, headers={"Set-Cookie": f"a=1; Path=/p; SameSite=Lax{attribute}"}), Request(url))
    found = {place: cookie for domain in domains_of(host) for place, cookie in cookies_of_domain(jar, domain).items()}
    assert {place: (cookie.value, other_attributes(cookie)) for place, cookie in found.items()} == {
        ("/p", "a"): ("1", {"SameSite": "Lax"})
    }
    assert cookies_of_domain(jar, "other.test") == {}
