"""The contract with Scrapy: `has_receivers` is true just when sending would call something."""

from scrapy import Spider
from scrapy.crawler import Crawler

from scrapy_beans.runtime.receivers import has_receivers


def test_only_a_live_receiver_of_this_signal_and_this_crawler_counts():
    crawler, other, signal = Crawler(Spider), Crawler(Spider), object()

    def receiver():
        return "heard"

    assert not has_receivers(crawler, signal)
    crawler.signals.connect(receiver, signal)
    assert has_receivers(crawler, signal)
    assert [answer for _, answer in crawler.signals.send_catch_log(signal)] == ["heard"]
    assert not has_receivers(other, signal)
    assert not has_receivers(crawler, object())
    del receiver
    assert not has_receivers(crawler, signal)
