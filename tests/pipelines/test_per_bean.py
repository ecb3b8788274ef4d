"""The pipelines that beans list."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import scrapy.crawler
from scrapy.settings import Settings

from scrapy_beans import Addon, Bean, DeclarationError, SettingsError, Text
from scrapy_beans.pipelines.per_bean import BeanPipelines
from scrapy_beans.pipelines.unique import Unique
from scrapy_beans.runtime.dry_run import mark_dry_run

EVERY_KIND = """
from scrapy.exceptions import DropItem, NotConfigured
from twisted.internet.task import deferLater
class Old:
    def __init__(self):
        print("@built")
    def open_spider(self, spider):
        print("@opened", spider.name)
    def process_item(self, item, spider):
        from twisted.internet import reactor
        item.text += " old"
        return deferLater(reactor, 0, lambda: item)
    async def close_spider(self, spider):
        print("@closed", flush=True)
class Add:
    def __init__(self, word):
        self.word = word
    async def process_item(self, item):
        item.text += " " + self.word
        return item
class Last(Add):
    @classmethod
    def from_crawler(cls, crawler):
        return cls("last")
class Off:
    def __init__(self):
        raise NotConfigured("no key")
class Drop:
    def process_item(self, item):
        raise DropItem("no")
def build(kind, crawler):
    return Add(crawler.spider.name) if kind is Add else None
class A(Bean, url="/p", pipelines=[Old, Off, Add, Add("given")]):
    text: str = Text("h1")
class B(Bean, url="/p", pipelines=[Add, "spiders.Old"]):
    text: str = Text("h1")
class C(Bean, url="/p", pipelines=[Drop, Old]):
    text: str = Text("h1")
class D(Bean, url="/p"):
    text: str = Text("h1")
class S(BeanSpider):
    name, start_urls, beans = "s", [SITE + "/p"], [A, B, C, D]
    custom_settings = {"ITEM_PIPELINES": {Last: 0}, "BEANS_PIPELINE_FACTORY": "spiders.build"}
"""


class Crawler:
    def __init__(self, *beans, **settings):
        self.settings = Settings(settings)
        self.spider = SimpleNamespace(bean_registry=SimpleNamespace(beans=beans))
        self.spidercls = type(self.spider)


def bean(*pipelines):
    class Page(Bean, pipelines=pipelines):
        text: str = Text("h1")

    return Page


@dataclass
class Diary:
    events: list
    fails: str = ""

    async def note(self, event):
        await asyncio.sleep(0)
        self.events.append(event)
        if event == self.fails:
            raise OSError(f"cannot {event}")

    async def open_spider(self):
        await self.note("open")

    async def process_item(self, item):
        await self.note("item")
        return item

    async def close_spider(self):
        await self.note("close")


class Greedy:
    def process_item(self, item, spider, more): ...


def test_every_kind_of_pipeline_runs_in_order_and_is_opened_once(serve, project):
    run = project.write(serve(lambda hit: "<h1>mug</h1>"), EVERY_KIND).crawl()
    assert sorted(item["text"] for item in run.items) == ["mug last", "mug old s given last", "mug s old last"]
    assert [line for line in run.log.splitlines() if line.startswith("@")] == ["@built", "@opened s", "@closed"]
    assert "Disabled Off: no key" in run.log


@pytest.mark.parametrize("method", ["__init__", "open_spider"])
def test_a_bad_pipeline_stops_the_crawl_before_the_first_request(serve, project, method):
    hits = []
    source = f"""
    class Bad:
        def {method}(self):
            raise OSError("no service")
    class A(Bean, url="/p", pipelines=[Bad]):
        text: str = Text("h1")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p"], [A]
    """
    run = project.write(serve(lambda hit: hits.append(hit) or "<h1>mug</h1>"), source).crawl()
    assert (hits, run.code, "no service" in run.log) == ([], 1, True)


@pytest.mark.parametrize(
    ("command", "expected"), [(None, [BeanPipelines]), ("try", []), ("fetch", []), ("shell", []), ("check", [])]
)
def test_only_a_dry_run_goes_without_pipelines(command, expected):
    crawler = scrapy.crawler.Crawler(scrapy.Spider)
    if command:
        mark_dry_run(crawler, command)
    Addon(crawler).update_settings(crawler.settings)
    assert list(crawler.settings["ITEM_PIPELINES"]) == expected


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (["json.Nothing"], "cannot import 'json.Nothing'"),
        (["nodots"], "cannot import 'nodots'"),
        ([dict], "a dict is not a pipeline"),
        ([Diary], "cannot build Diary"),
        ([Unique], "Unique takes the names of fields"),
        ([Greedy], r"Greedy.process_item must take \(self, item\)"),
        ([Unique("txet")], "names 'txet', which is not a field"),
        ([Unique("text"), Unique("text")], "listed twice"),
    ],
)
def test_what_cannot_work_is_refused_by_name(listed, message):
    with pytest.raises(DeclarationError, match=f"Page, pipelines: .*{message}"):
        BeanPipelines(Crawler(bean(*listed)))


@pytest.mark.parametrize("factory", ["json.nothing", 7, lambda kind: None])
def test_a_bad_factory_is_refused(factory):
    with pytest.raises(SettingsError, match="BEANS_PIPELINE_FACTORY must be"):
        BeanPipelines(Crawler(bean(Diary), BEANS_PIPELINE_FACTORY=factory))


def crawl(pipelines, *items):
    async def run():
        await pipelines.open_spider()
        results = await asyncio.gather(*map(pipelines.process_item, items), return_exceptions=True)
        await pipelines.close_spider()
        return results

    return asyncio.run(run())


def test_a_bean_that_comes_later_reuses_what_is_built_and_opens_the_rest_once():
    old, new = [], []
    pipelines = BeanPipelines(Crawler(bean(Diary), BEANS_PIPELINE_FACTORY=lambda kind, crawler: kind(old)))
    later = bean(Diary, Diary(new))
    items = [later(text="a"), later(text="b"), {"text": "c"}]
    assert crawl(pipelines, *items) == items
    assert old == new == ["open", "item", "item", "close"]


def test_a_late_pipeline_that_cannot_open_fails_each_item_and_gets_none():
    events = []
    later = bean(Diary(events, fails="open"))
    results = crawl(BeanPipelines(Crawler()), later(text="a"), later(text="b"))
    assert (list(map(str, results)), events) == (["cannot open"] * 2, ["open"])


def test_one_that_fails_to_close_leaves_none_open(caplog):
    events = []
    crawl(BeanPipelines(Crawler(bean(Diary(events), Diary([], fails="close")))))
    assert (events, caplog.messages) == (["open", "close"], ["Diary.close_spider failed."])


def test_a_forgotten_return_is_an_error():
    page = bean(SimpleNamespace(process_item=lambda item: None))
    (error,) = crawl(BeanPipelines(Crawler(page)), page(text="a"))
    assert "process_item returned None" in str(error)


def test_a_bean_that_only_a_callback_knows_goes_through_its_pipelines(serve, project):
    source = """
    class Mask:
        def process_item(self, item):
            item.card = "****"
            return item
    class Payment(Bean, pipelines=[Mask]):
        card: str = Text("h1")
    class S(scrapy.Spider):
        name, start_urls = "s", [SITE]
        def parse(self, response):
            yield extract(Payment, response)
    """
    project.write(serve(lambda hit: "<h1>4111</h1>"), source, 'ADDONS = {"scrapy_beans.Addon": 0}')
    assert project.crawl().items == [{"card": "****"}]
