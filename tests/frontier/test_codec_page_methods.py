import json
import re

import pytest
import scrapy
from scrapy_playwright.page import PageMethod

from scrapy_beans import FrontierError
from scrapy_beans.frontier.codec import RequestCodec


class Shop(scrapy.Spider):
    name = "shop"

    async def accept(self, page): ...


async def scroll(page): ...


SPIDER = Shop()
CODEC = RequestCodec(SPIDER)


@pytest.mark.parametrize("method", ["wait_for_url", SPIDER.accept, scroll])
def test_a_page_method_comes_back_without_its_result(method):
    given = PageMethod(method, re.compile("/p/", re.I), timeout=5)
    given.result = object()
    [read] = CODEC.read(CODEC.write(scrapy.Request("http://h/", meta={"methods": [given]}))).meta["methods"]
    assert type(read) is PageMethod
    assert vars(read) == {
        "method": method,
        "args": (re.compile("/p/", re.I),),
        "kwargs": {"timeout": 5},
        "result": None,
    }


def test_a_page_method_with_a_lambda_is_refused():
    with pytest.raises(FrontierError, match=r"because of meta\['methods'\]"):
        CODEC.write(scrapy.Request("http://h/", meta={"methods": [PageMethod(lambda page: None)]}))


def test_a_stored_name_gives_no_ordinary_function():
    with pytest.raises(FrontierError, match="async function os:system"):
        CODEC.read(json.dumps({"version": 1, "url": "http://h/", "meta": {"v": {"$": ["function", "os:system"]}}}))
