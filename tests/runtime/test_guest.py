"""The contract with Scrapy that a second crawler in a running crawl's process relies on."""

import inspect

from scrapy.crawler import Crawler


def test_a_crawler_replaces_the_log_handler_in_one_method():
    source = inspect.getsource(Crawler)
    assert source.count("install_scrapy_root_handler(") == 1
    assert "install_scrapy_root_handler(" in inspect.getsource(Crawler._update_root_log_handler)
