import pytest
from scrapy import Request, Spider
from scrapy.http import HtmlResponse
from scrapy.utils.test import get_crawler

from scrapy_beans.crawling.meta_refresh import QuickMetaRefreshMiddleware

REFRESH = '<meta http-equiv="refresh" content="0; url=/next">'


@pytest.mark.parametrize(
    ("page", "encoding", "url"),
    [
        (REFRESH, "utf-8", "/next"),
        (REFRESH.replace("refresh", "ReFresh"), "gbk", "/next"),
        (REFRESH, "utf-16", "/next"),
        (f"<title>{'🍵' * 4000}</title>{REFRESH}", "utf-8", "/next"),
        (f"<!-- {REFRESH} -->", "utf-8", "/"),
        ("<h1>Tea</h1>", "utf-8", "/"),
    ],
    ids=["plain", "case", "utf-16", "late", "comment", "none"],
)
def test_a_refresh_is_followed_wherever_scrapy_would_find_it(page, encoding, url):
    crawler = get_crawler(Spider, {"TWISTED_REACTOR_ENABLED": False})
    crawler.spider = Spider("s")
    request = Request("https://shop.example/")
    response = HtmlResponse(request.url, body=page.encode(encoding), encoding=encoding, request=request)
    result = QuickMetaRefreshMiddleware.from_crawler(crawler).process_response(request, response)
    assert result.url == f"https://shop.example{url}"
