"""The contract of Scrapy's private meta keys for proxies."""

import pytest
from scrapy import Request
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware

from scrapy_beans.runtime.proxy_meta import copy_proxy, has_own_proxy, pool_proxy, pool_proxy_meta, set_pool_proxy
from tests.support.site import redirect

URL = "http://shop.example/"


@pytest.fixture
def middleware(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://env.example:1")
    monkeypatch.setenv("no_proxy", "")
    return HttpProxyMiddleware()


def test_scrapy_marks_a_proxy_from_the_environment_as_not_the_users(middleware):
    plain, own = Request(URL), Request(URL, meta={"proxy": "http://env.example:1"})
    for request in (plain, own):
        middleware.process_request(request)
    assert plain.meta["proxy"] == own.meta["proxy"] == "http://env.example:1"
    assert (has_own_proxy(plain), has_own_proxy(own)) == (False, True)


def test_the_pools_proxy_replaces_all_that_scrapy_noted_of_an_earlier_one(middleware):
    request = Request(URL, meta={"proxy": "http://ann:s3cret@old.example:1"})
    middleware.process_request(request)
    assert list(request.meta.values()) == ["http://old.example:1", "http://old.example:1"]
    set_pool_proxy(request, "http://a:1#2", "http://a:1")
    assert list(request.meta.values()) == ["http://a:1", "http://a:1#2"]


def test_scrapy_leaves_the_pools_proxy_on_a_request_until_the_user_sets_another(middleware):
    first = Request(URL)
    set_pool_proxy(first, "http://a:1#2", "http://a:1")
    second = Request(URL, meta=pool_proxy_meta(first))
    middleware.process_request(second)
    assert (pool_proxy(second), has_own_proxy(second)) == ("http://a:1#2", False)
    second.meta["proxy"] = "http://own.example:1"
    assert (pool_proxy(second), has_own_proxy(second)) == ("", True)


def test_scrapy_keeps_the_credentials_and_the_source_of_a_copied_proxy(middleware):
    for values, credentials in (({"proxy": "http://a:b@own.example:1"}, b"Basic YTpi"), ({}, None)):
        origin, request = Request(URL, meta=values), Request(URL)
        middleware.process_request(origin)
        copy_proxy(origin, request)
        middleware.process_request(request)
        assert (request.headers.get("Proxy-Authorization"), has_own_proxy(request)) == (credentials, bool(values))


REDIRECT_SPIDER = """
from scrapy_beans.runtime.proxy_meta import has_own_proxy, pool_proxy, set_pool_proxy

class Probe:
    def process_request(self, request):
        if request.url.endswith("/end"):
            return scrapy.http.TextResponse(request.url, body=b"")

class S(scrapy.Spider):
    name = "s"
    async def start(self):
        for scheme in ("http", "https"):
            request = scrapy.Request(f"{SITE}/{scheme}")
            set_pool_proxy(request, SITE, SITE)
            yield request
    def parse(self, response):
        yield {response.url.partition(":")[0]: [pool_proxy(response.request), has_own_proxy(response.request)]}
"""


def test_a_redirect_keeps_the_pools_proxy_only_within_its_scheme(serve, project):
    site = serve(lambda hit: redirect(f"{hit.path.rpartition('/')[2]}://127.0.0.1:{site.server_port}/end"))
    run = project.write(site, REDIRECT_SPIDER, 'DOWNLOADER_MIDDLEWARES = {"spiders.Probe": 1}').crawl()
    assert sorted(run.items, key=list) == [{"http": [site.url, False]}, {"https": ["", False]}]
