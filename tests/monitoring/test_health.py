"""The alarm, fed in process with the signals and stats of a crawl."""

import json
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.exceptions import CloseSpider
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector

from scrapy_beans.monitoring.alarm import HealthExtension
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema, Watched
from scrapy_beans.monitoring.run import render
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import hide_credentials, public_url

SCHEMA = Schema(
    ("L", "P"),
    (
        Watched("L.products", "a", "reads/L", follows=True),
        Watched("P.each", "li", "pages/P"),
        Watched("P.brand", "/brand?api_key=s3cret&id={id}", "reads/P"),
    ),
    emits=True,
)
LISTINGS = {"pages/L": 3, "reads/L": 3, "requests": 3}
USUAL = LISTINGS | {"pages/P": 12, "reads/P": 12, "requests": 15}


class Crawl:
    def __init__(self, **settings):
        self.settings, self.signals = Settings(settings), SignalManager(self)
        self.stats = StatsCollector(self)
        self.spider = SimpleNamespace(name="s", catalog=SimpleNamespace(routes=lambda url, bean: "/p/" in url))
        self.alarm = HealthExtension(self, SCHEMA)

    def round(self, counts, stat="item_scraped_count"):
        start = Request("http://shop.example/", meta={"is_start_request": True})
        self.signals.send_catch_log(scrapy_signals.request_scheduled, request=start)
        CrawlState.of(self).account.set_failed(counts.get("requests/failed", 0))
        self.alarm.health.ledger.latest.counts.update(counts)
        self.stats.inc_value(stat, counts.get("reads/P", 0))
        return self

    def loop(self, counts, rounds):
        for _ in range(rounds):
            self.round(counts).alarm.watch.look()
        return self.alarm.watch.conclude()

    def end(self):
        reason = "finished"
        try:
            self.alarm._idle()
        except CloseSpider as error:
            reason = error.reason
        self.alarm._closed(reason)
        return self.alarm.health.archive.runs()[-1]


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(Archive, "of", lambda spider: Archive(tmp_path))


def faults(run):
    return [finding.subject for finding in run.findings if finding.broken]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (USUAL, []),
        (LISTINGS, ["P"]),
        (USUAL | {"reads/P": 0, "fields/P.each/missing": 12}, ["P.each"]),
        ({"requests": 3}, ["crawl"]),
        ({"pages/P": 1, "reads/P": 1, "requests": 3}, []),
    ],
)
def test_loop_is_compared_with_the_saved_baseline(counts, expected):
    Crawl().round(USUAL).end()
    assert faults(Crawl(BEANS_LOOP=True, BEANS_WINDOW=30).loop(counts, 12)) == expected


def test_loop_without_an_item_is_never_healthy():
    assert Crawl(BEANS_LOOP=True, BEANS_WINDOW=30).loop(LISTINGS, 2).verdict == "none"


def test_run_that_is_still_broken_is_not_accepted():
    Crawl().round(USUAL).end()
    refused = LISTINGS | {
        "pages/P": 1,
        "reads/P": 1,
        "fields/P.brand/missing": 1,
        "requests": 15,
        "requests/failed": 11,
    }
    assert "not accepted" in Crawl(BEANS_ACCEPT=True).round(refused).end().remark
    assert faults(Crawl().round(USUAL | {"fields/P.brand/missing": 12}).end()) == ["P.brand"]


@pytest.mark.parametrize(("accept", "warnings", "expected"), [(False, 1, ["P.brand"]), (True, 0, [])])
def test_collapse_warns_and_keeps_the_earlier_rate_until_accepted(accept, warnings, expected):
    Crawl().round(USUAL).end()
    run = Crawl(BEANS_ACCEPT=accept).round(USUAL | {"fields/P.brand/missing": 11}).end()
    assert (run.verdict, render(run).count("it used to have one in 12 of 12")) == ("healthy", warnings)
    assert faults(Crawl().round(USUAL | {"fields/P.brand/missing": 12}).end()) == expected


def test_links_that_fit_no_bean_are_named_and_no_baseline(tmp_path):
    crawl = Crawl().round(LISTINGS | {"links/L.products/unrouted": 12})
    assert 'Warning  L.products links ("a"): 12 of 12 followed links fit no bean' in render(crawl.end())
    assert list(tmp_path.glob("baselines/*")) == []


def test_dropping_every_item_is_a_warning():
    report = render(Crawl().round(USUAL, "item_dropped_count").end())
    assert "items 0, failed 0, dropped 12" in report
    assert "Warning  pipelines: all 12 items were dropped" in report
    assert Crawl().round(USUAL, "item_dropped_count").round(USUAL).end().findings == []


def test_record_of_a_run_hides_keys():
    crawl = Crawl().round(USUAL | {"fields/P.brand/lost": 1})
    crawl.alarm.health.ledger.latest.example("P.brand", "http://h/?key=s3cret", "404 (at http://h/b?api_key=s3cret)")
    run = crawl.end()
    assert "s3cret" not in json.dumps(run.data())
    assert run.findings[0].selector == "/brand?api_key=***&id={id}"
    assert run.findings[0].examples == [["http://h/?key=***", "404 (at http://h/b?api_key=***)"]]


@pytest.mark.parametrize("name", ["key", "access_key", "private_token", "apiKey", "X-Api-Key", "token", "authToken"])
def test_keys_and_tokens_are_hidden(name):
    assert public_url(f"http://h/?{name}=1&a=2") == f"http://h/?{name}=REDACTED&a=2"
    assert hide_credentials(f'a[href="/?{name}=1"]') == f'a[href="/?{name}=***"]'


@pytest.mark.parametrize("name", ["page_token", "nextPageToken", "continuation_token", "keyword", "monkey"])
def test_paging_tokens_and_other_parameters_stay(name):
    url = f"http://h/?{name}=1"
    assert (public_url(url), hide_credentials(url)) == (url, url)
