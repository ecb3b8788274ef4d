"""The contract with Scrapy: we find and call a signal's receivers as it does."""

import asyncio

import pytest
from pydispatch import dispatcher
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.signalmanager import SignalManager

from scrapy_beans.runtime.receivers import QuickSignalManager, has_receivers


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


class Listener:
    def __init__(self, heard):
        self.heard = heard
        self.__qualname__ = "listener"

    def method(self, item, absent="default"):
        self.heard.append(("method", item, absent))

    def __call__(self, signal):
        self.heard.append(("object", signal is signals.item_scraped))


def hear(kind, send, caplog, wildcard):
    """All that a sender and its receivers can observe of one signal."""
    manager, heard = kind(object()), []
    listener = Listener(heard)

    def takes_all(**values):
        heard.append(sorted(values))
        return 1

    def raises():
        raise ValueError("logged")

    def stops():
        raise StopDownload

    def lacks(unknown):
        heard.append("never")

    async def waits(item):
        heard.append("began")
        await asyncio.sleep(0.01)
        heard.append("ended")
        raise KeyError(item)

    def last(item, *, keyword=None):
        heard.append(("last", item, keyword))

    receivers = [listener.method, listener, takes_all, raises, stops, lacks, last]
    if send is send_async:
        receivers.insert(4, waits)
    for receiver in receivers:
        manager.connect(receiver, signals.item_scraped)
    manager.connect(lambda: heard.append("dead"), signals.item_scraped)

    def anything(item):
        heard.append(("anything", item))

    if wildcard is not None:
        dispatcher.connect(anything, **{"sender": manager.sender} | wildcard)
    caplog.clear()
    results = [(each.__class__, type(getattr(result, "value", result))) for each, result in send(manager)]
    if wildcard is not None:
        dispatcher.disconnect(anything, **{"sender": manager.sender} | wildcard)
    return heard, results, [(record.name, record.msg, record.exc_info[0]) for record in caplog.records]


def send_plain(manager):
    return manager.send_catch_log(signals.item_scraped, item="tea", keyword=1)


def send_unlogged(manager):
    return manager.send_catch_log(signals.item_scraped, item="tea", dont_log=ValueError)


def send_async(manager):
    return asyncio.run(manager.send_catch_log_async(signals.item_scraped, item="tea", keyword=1))


@pytest.mark.parametrize("send", [send_plain, send_unlogged, send_async])
@pytest.mark.parametrize("wildcard", [None, {}, {"sender": dispatcher.Any, "signal": signals.item_scraped}])
def test_the_quick_manager_does_what_scrapys_does(send, wildcard, caplog):
    expected = hear(SignalManager, send, caplog, wildcard)
    assert hear(QuickSignalManager, send, caplog, wildcard) == expected
    assert expected[0][0] == ("method", "tea", "default")
    assert (("anything", "tea") in expected[0]) == (wildcard is not None)
