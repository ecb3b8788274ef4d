import pytest
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.http import HtmlResponse
from scrapy.utils.misc import load_object
from scrapy.utils.test import get_crawler

from scrapy_beans import Addon, Bean, BeanSpider, Text
from scrapy_beans.crawling.meta_refresh import QuickMetaRefreshMiddleware

STOCK = "scrapy.downloadermiddlewares.redirect.MetaRefreshMiddleware"
REFRESH = '<meta http-equiv="refresh" content="0; url=/next">'


@pytest.mark.parametrize(
    ("page", "encoding", "url"),
    [
        (REFRESH, "utf-8", "/next"),
        (REFRESH.replace("refresh", "ReFresh"), "gbk", "/next"),
        (REFRESH, "utf-16", "/next"),
        (f"<title>{'🍵' * 4000}</title>{REFRESH}", "utf-8", "/next"),
        (REFRESH.replace("refresh", "re&#102;resh"), "utf-8", "/next"),
        (f"<!-- {REFRESH} -->", "utf-8", "/"),
        ("<meta content='0; url=/next'\nHTTP-EQUIV = Refresh>", "utf-8", "/next"),
        ("<h1>Tea</h1>", "utf-8", "/"),
    ],
    ids=["plain", "case", "utf-16", "late", "escaped", "comment", "unquoted", "none"],
)
def test_a_refresh_is_followed_wherever_scrapy_would_find_it(page, encoding, url):
    crawler = get_crawler(Spider, {"TWISTED_REACTOR_ENABLED": False})
    crawler.spider = Spider("s")
    request = Request("https://shop.example/")
    response = HtmlResponse(request.url, body=page.encode(encoding), encoding=encoding, request=request)
    result = QuickMetaRefreshMiddleware.from_crawler(crawler).process_response(request, response)
    assert result.url == f"https://shop.example{url}"


def test_a_page_that_only_has_the_word_is_not_decoded(monkeypatch):
    monkeypatch.delattr(MetaRefreshMiddleware, "process_response")
    body = b'<meta http-equiv="X-UA-Compatible" content="IE=edge"><title>Refreshing tea</title>'
    response = HtmlResponse("https://shop.example/", body=body)
    middleware = QuickMetaRefreshMiddleware.from_crawler(get_crawler(Spider, {"TWISTED_REACTOR_ENABLED": False}))
    assert middleware.process_response(Request(response.url), response) is response


class Own(MetaRefreshMiddleware):
    pass


class Home(Bean, url="/"):
    title: str = Text("h1")


@pytest.mark.parametrize(
    ("given", "running"),
    [
        ({}, {QuickMetaRefreshMiddleware: 580}),
        ({STOCK: 100}, {QuickMetaRefreshMiddleware: 100}),
        ({MetaRefreshMiddleware: 100}, {QuickMetaRefreshMiddleware: 100}),
        ({STOCK: None}, {}),
        ({MetaRefreshMiddleware: None}, {}),
        ({STOCK: None, Own: 580}, {Own: 580}),
    ],
)
def test_a_projects_own_order_subclass_or_none_wins(given, running):
    crawler = Crawler(type("S", (BeanSpider,), {"name": "s", "beans": [Home]}), {"DOWNLOADER_MIDDLEWARES": given})
    crawler.spider = crawler.spidercls.from_crawler(crawler)
    Addon(crawler).update_settings(crawler.settings)
    merged = crawler.settings.get_component_priority_dict_with_base("DOWNLOADER_MIDDLEWARES")
    orders = {load_object(key): order for key, order in merged.items() if order is not None}
    assert {kind: order for kind, order in orders.items() if issubclass(kind, MetaRefreshMiddleware)} == running
