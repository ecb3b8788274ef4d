import asyncio
import json
import sys
import zipfile
from importlib import import_module

import pytest
from scrapy import Request, signals
from scrapy.crawler import Crawler

from scrapy_beans import Addon, Bean, BeanSpider, DeclarationError, Link, Text
from scrapy_beans.beans import fields_of
from scrapy_beans.crawling.hooks import BeforeDownloadMiddleware
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import readers_of
from tests.support.project import wait_for

RULES = "beans:\n  Page:\n    url: /p\n    fields:\n      title: {text: h1}\n"


def spider_of(kind, settings=None, **arguments):
    crawler = Crawler(kind, settings)
    crawler.spider = kind.from_crawler(crawler, **arguments)
    Addon(crawler).update_settings(crawler.settings)
    return crawler.spider


@pytest.fixture
def live(tmp_path):
    (tmp_path / "live.yaml").write_text(RULES)
    spider = spider_of(type("S", (BeanSpider,), {"name": "s", "rule_files": [tmp_path / "live.yaml"]}))
    spider.rule_loader.is_live = True
    return spider


def test_a_rule_file_joins_the_spider(tmp_path):
    (tmp_path / "more.txt").write_text("https://c.example/p\n")
    (tmp_path / "r.yaml").write_text(
        'start_urls: ["https://b.example/p"]\nstart_file: more.txt\nallowed_domains: [b.example]\n'
        f'sinks: {{"sqlite:///b.db": {{}}}}\n{RULES}'
    )

    class S(BeanSpider):
        name, start_urls, allowed_domains = "s", ("https://a.example/p",), ("a.example",)
        rule_files = (tmp_path / "r.yaml",)

    async def urls():
        return [request.url async for request in spider.start()]

    spider = spider_of(S, {"BEANS_SINKS": ["sqlite:///a.db"]})
    assert asyncio.run(urls()) == ["https://a.example/p", "https://b.example/p", "https://c.example/p"]
    assert spider.allowed_domains == ["a.example", "b.example"]
    assert sorted(spider.settings["BEANS_SINKS"]) == ["sqlite:///a.db", "sqlite:///b.db"]


def test_rules_and_their_starts_are_read_from_an_egg(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "p.egg", "w") as egg:
        egg.writestr("egged/__init__.py", "")
        egg.writestr("egged/s.py", "from scrapy_beans import *\nclass S(BeanSpider): name='s'; rule_files=['r/a.yaml']")
        egg.writestr("egged/r/a.yaml", "start_file: ../starts.txt\n" + RULES)
        egg.writestr("egged/starts.txt", "https://a.example/p\n")
    monkeypatch.syspath_prepend(tmp_path / "p.egg")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r").mkdir()
    (tmp_path / "r/a.yaml").write_text("a stray file")
    spider = spider_of(import_module("egged.s").S)
    del sys.modules["egged.s"], sys.modules["egged"]
    assert asyncio.run(anext(spider.start())).url == "https://a.example/p"
    with pytest.raises(DeclarationError, match="read-only"):
        asyncio.run(spider.rule_loader.save("a.yaml", RULES))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("beans: [unclosed", "live.yaml"),
        ('start_urls: ["https://a.example/"]\n' + RULES, "start_urls cannot change.*restart the crawl"),
        (RULES + "    save_page: true\n", "live.yaml: Page uses FILES_STORE.*restart the crawl"),
        (RULES + "    browser: true\n", "live.yaml: Page uses a browser.*restart the crawl"),
    ],
)
def test_an_edit_that_cannot_work_changes_nothing(live, tmp_path, text, said):
    before = live.bean_registry
    with pytest.raises(DeclarationError, match=said):
        asyncio.run(live.rule_loader.save("live.yaml", text))
    assert (live.bean_registry, (tmp_path / "live.yaml").read_text()) == (before, RULES)


def test_a_page_in_flight_keeps_its_bean_and_a_queued_one_for_a_lost_bean_fails(live):
    middleware = BeforeDownloadMiddleware.from_crawler(live.crawler)
    flying, queued = (Request("https://a.example/p", meta={"beans_bean": "rules.live.Page"}) for _ in range(2))
    asyncio.run(middleware.process_request(flying))
    asyncio.run(live.rule_loader.save("live.yaml", RULES.replace("Page", "Leaf")))
    assert [bean.__name__ for bean in (*readers_of(live.crawler, flying), *live.bean_registry.beans)] == [
        "Page",
        "Leaf",
    ]
    with pytest.raises(RequestFailed, match=r"rules\.live\.Page"):
        asyncio.run(middleware.process_request(queued))


def test_a_priority_that_an_edit_adds_changes_or_removes_is_given_once_to_later_requests(live):
    priorities = []
    for option in ("priority: 5", "priority: 7", ""):
        asyncio.run(live.rule_loader.save("live.yaml", f"{RULES}    {option}\n"))
        request = Request("https://a.example/p")
        live.crawler.signals.send_catch_log(signals.request_scheduled, request=request, spider=live)
        priorities.append(request.priority)
    assert priorities == [5, 7, 0]


def test_update_beans_adds_and_replaces_by_name():
    class Detail(Bean):
        old: str = Text("h1")

    class Listing(Bean, url="/c"):
        link: str = Link("a", follow=Detail)

    class Extra(Bean, url="/x"):
        title: str = Text("h1")

    class Slow(Bean, url="/s", timeout=5):
        title: str = Text("h1")

    spider, first = spider_of(type("S", (BeanSpider,), {"name": "s", "beans": [Listing]})), Detail

    class Detail(Bean):
        new: str = Text("h2")

    spider.update_beans(Detail, Extra)
    assert list(fields_of(spider.bean_registry.routes("https://a.example/d", first)[0].bean)) == ["new"]
    with pytest.raises(DeclarationError, match="restart the crawl"):
        spider.update_beans(Slow)
    assert list(spider.bean_registry.beans) == [Listing, Extra, Detail]


def test_an_edit_reaches_the_other_workers_and_those_that_join_later(serve, project, redis_server):
    site = serve(lambda hit: "<h1>old</h1><h2>new</h2>")
    for folder in "abc":
        (project.root / folder).mkdir()
        (project.root / folder / "live.yaml").write_text(f'start_urls: ["{site.url}/p?n={{1..8}}"]\n{RULES}')
    project.write(site, "")
    settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "BEANS_LOOP": 1, "BEANS_LOOP_INTERVAL": 0.1}

    def start(folder):
        return project.start(("beans", "run", f"{folder}/live.yaml"), **settings)

    def stop(run):
        run.process.terminate()
        run.wait()

    editor, other = start("a"), start("b")
    wait_for(lambda: all("Spider opened" in run.log for run in (editor, other)) and site.hits)
    path = project.root / "a" / "live.yaml"
    path.write_text(path.read_text().replace("h1", "h2") + "    headers: {X-Edited: yes-indeed}\n")
    wait_for(lambda: "using the crawl's rules" in other.log)
    stop(editor)
    late = start("c")
    wait_for(lambda: "using the crawl's rules" in late.log)
    stop(other)
    before = len(site.hits)
    wait_for(lambda: len(site.hits) > before + 16)
    stop(late)
    assert {item["title"] for item in late.items} == {"new"}
    assert "yes-indeed" in json.dumps(dict(site.hits[-1].headers))


def test_a_bean_that_a_sink_chooses_cannot_be_renamed(live):
    live.settings.set("BEANS_SINKS", {"sqlite:///a.db": {"beans": ["Page"]}})
    with pytest.raises(DeclarationError, match="a sink takes Page"):
        asyncio.run(live.rule_loader.save("live.yaml", RULES.replace("Page", "Leaf")))


def test_a_field_that_an_edit_mends_and_requires_raises_no_alarm(serve, project):
    site = serve(lambda hit: "<h2>new</h2>")
    (project.root / "live.yaml").write_text(RULES.replace("h1}", 'h1, type: "str | None"}'))
    source = """
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/p?n={1..10}"]
        rule_files = ["live.yaml"]
        read = 0

        async def parse(self, response):
            async for output in super().parse(response):
                yield output
            self.read += 1
            if self.read == 8:
                text = self.rule_loader.read("live.yaml")
                await self.rule_loader.save("live.yaml", text.replace('h1, type: "str | None"', "h2"))
    """
    run = project.write(site, source).crawl(("beans", "run", "s"), BEANS_LANES=1)
    assert (run.code, [item["title"] for item in run.items]) == (0, [None] * 8 + ["new"] * 10), run.log


def test_a_file_saved_in_another_encoding_is_not_read_with_its_letters_replaced(live, tmp_path):
    (tmp_path / "live.yaml").write_bytes(f"{RULES}# Łódź\n".encode("cp1250"))
    with pytest.raises(DeclarationError, match="line 6: this is not UTF-8 text"):
        live.rule_loader.read("live.yaml")
