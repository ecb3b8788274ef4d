"""The contract of the private parts of Scrapy's cookie jars."""

from http.cookiejar import DefaultCookiePolicy

import pytest
from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from scrapy_beans.runtime.cookie_jars import (
    cookies_of_domain,
    domains_of,
    has_standard_jars,
    other_attributes,
    set_policy,
)
from tests.support.site import Reply

SPIDER = """
from scrapy_beans.runtime.cookie_jars import standard_jar

class S(scrapy.Spider):
    name = "s"
    async def start(self):
        yield scrapy.Request(SITE + "/set", meta={"cookiejar": 2})
    def parse(self, response):
        default, jar = standard_jar(self.crawler), standard_jar(self.crawler, 2)
        if jar is None:
            yield {"jar": None}
            return
        yield {"default": len(default), "jar": sorted(cookie.name for cookie in jar)}
        jar.clear("127.0.0.1", "/", "a")
        yield scrapy.Request(SITE + "/next", lambda response: None, meta={"cookiejar": 2})
"""


def test_the_jar_of_a_key_is_the_one_that_scrapy_fills_and_sends_from(serve, project):
    site = serve(lambda hit: Reply("", headers={"Set-Cookie": "a=1"}))
    assert project.write(site, SPIDER).crawl().items == [{"default": 0, "jar": ["a"]}]
    assert [(hit.path, hit.headers["Cookie"]) for hit in site.hits] == [("/set", None), ("/next", None)]
    assert project.crawl(COOKIES_ENABLED=False).items == [{"jar": None}]


def test_a_new_policy_decides_which_cookies_are_sent():
    class OnlyB(DefaultCookiePolicy):
        def return_ok(self, cookie, request):
            return cookie.name == "b" and super().return_ok(cookie, request)

    jar, request = CookieJar(), Request("http://shop.example/")
    set_policy(jar, OnlyB())
    jar.extract_cookies(Response(request.url, headers={"Set-Cookie": ["a=1", "b=2; Max-Age=60"]}), request)
    jar.add_cookie_header(request)
    assert request.headers["Cookie"] == b"b=2"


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
