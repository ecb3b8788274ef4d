"""How a crawl ended and what it came to, in its own console and in `scrapy beans console`."""

import json
import re
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.support.project import wait_for
from tests.support.servers import RedisServer, program

SPIDER = """
class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)

class Page(Bean, url="/p/{n}", key="title"):
    title: str = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Listing, Page]
    start_urls = [SITE + "/list"]
"""
PLAIN = """
class S(scrapy.Spider):
    name = "s"
    start_urls = [SITE + "/list"]

    def parse(self, response):
        yield from response.follow_all(css="a")
        yield from ({"title": title} for title in response.css("h1::text").getall())
"""
SLOW_TO_CLOSE = """
    @classmethod
    def from_crawler(cls, crawler):
        from scrapy_beans.runtime.state import CrawlState

        async def upload():
            print("uploading", flush=True)
            await asyncio.sleep(60)

        CrawlState.of(crawler).outputs.closings.append(upload)
        return super().from_crawler(crawler)
"""
FULL_DISK = """
    def closed(self, reason):
        from scrapy_beans.runtime.state import CrawlState

        CrawlState.of(self.crawler).fail("beans_sink_error", "is the <b>disk</b> full?")
"""
SETTINGS = 'BEANS_CONSOLE_PORT = 0\nCONCURRENT_REQUESTS = 1\nADDONS = {"scrapy_beans.Addon": 0}\n'
ON_DISK = SETTINGS + 'JOBDIR = "job"\n'
HIDDEN = (
    "Object.defineProperty(document, 'hidden', {value: true}); document.dispatchEvent(new Event('visibilitychange'))"
)


class Shop:
    """Ten products and a dead link. The fourth product that is asked for waits until `gate` is set."""

    def __init__(self, serve):
        self.gate, self.is_waiting, self.asked, self.tag = threading.Event(), False, 0, "h1"
        self.site = serve(self._answer)

    def _answer(self, hit):
        if hit.path == "/list":
            return "".join(f"<a href=/p/{n}>.</a>" for n in range(10)) + "<a href=/p/gone>.</a>"
        if hit.path == "/p/gone":
            return None
        self.asked += 1
        if self.asked == 4:
            self.is_waiting = True
            self.gate.wait(60)
        return f"<{self.tag}>{hit.path}</{self.tag}>"


@pytest.fixture
def shop(serve):
    shop = Shop(serve)
    yield shop
    shop.gate.set()


def watch(open_console, run):
    """A tab that has asked for the ending."""
    page = open_console(run)
    page.wait_for_function("() => document.getElementById('state').textContent === 'Running'")
    wait_for(lambda: page.evaluate("navigator.locks.query().then((locks) => locks.held.length)"))
    # The tab asks as it takes the lock, so this request comes after that one.
    page.evaluate("import('./static/api.js').then((api) => api.get('status'))")
    return page


def tiles(page):
    return dict(zip(*(page.locator(f"#figures {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def reported(run):
    return re.findall(r"s\): pages (\d+), items (\d+), failed (\d+)", run.log)[-1]


def pages_left(api):
    return sum(lane["queued"] + lane["leased"] for lane in api.get("lanes"))


def stored(project):
    return Client(project.scrapy("beans", "console"))


def test_a_stopped_crawl_is_resumed_and_finishes(shop, project, open_console):
    first = project.write(shop.site, SPIDER, ON_DISK + 'BEANS_CHANGES = "changes.jsonl"').start()
    page, outside = watch(open_console, first), stored(project)
    wait_for(lambda: shop.is_waiting)
    Client(first).post("pause")
    wait_for(lambda: outside.get("status")["pausing"])
    expect(page.locator("#state")).to_have_text("Pausing")
    Client(first).post("stop")
    shop.gate.set()
    expect(page.locator("#state")).to_have_text("Stopped")
    left = 12 - len(shop.site.hits)
    expect(page.locator("#ending")).to_contain_text(f"The crawl was stopped with at least {left} pages left.")
    expect(page.locator("#changes")).not_to_contain_text("0 gone")
    shown = tiles(page)
    assert (shown["Pages"], shown["Items"], shown["Failed"], shown["Queued"]) == (*reported(first.wait()), str(left))
    assert outside.get("status")["ending"] == {"kind": "stopped", "left": left, "why": None}

    shop.asked, shop.is_waiting = 2, False
    shop.gate.clear()
    second = project.start()
    page = watch(open_console, second)
    items = int(shown["Items"]) + 1
    expect(page.locator("#figures")).to_contain_text(f"Pages{items + 1}Items{items}")
    expect(page.locator("#figures")).to_contain_text("Errors, this run")
    api = Client(second)
    assert (api.get("status")["items"], api.get("health")["fields"][1]["found"]) == (1, items)
    assert api.get("history")[0]["items"] >= items - 1
    assert 'outcome="found",spider="s"} 1.0' in api.send("GET", "/metrics").text

    page.evaluate(HIDDEN)
    shop.gate.set()
    expect(page).to_have_title("Finished · s · scrapy-beans", timeout=10_000)
    shown = tiles(page)
    assert (shown["Pages"], shown["Items"], shown["Failed"]) == reported(second.wait()) == ("11", "10", "1")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    for tab in (page, open_console(project.runs[1])):
        expect(tab.locator("#ending")).to_have_text(
            "The crawl finished. It read 11 pages and gave 10 items. 1 page failed."
        )
        expect(tab.locator("#verdict")).to_have_text("Healthy")
        expect(tab.locator("#hosts tbody td")).to_have_text(["127.0.0.1", "11", "1", "0"])
        expect(tab.locator("#days tbody td.number")).to_have_text(["11", "10", "1"])
        expect(tab.locator("#failures a")).to_have_text(f"{shop.site.url}/p/gone")
        expect(tab.locator("#changes")).to_contain_text("10 new, 0 changed, 0 gone.")
        expect(tab.locator("#connection")).to_be_hidden()
        assert tiles(tab)["Queued"] == "0"


@pytest.mark.parametrize(
    ("extra", "tag", "state", "words"),
    [("", "h2", "Broken", "The crawl ended broken."), (FULL_DISK, "h1", "Failed", "is the <b>disk</b> full? It read")],
    ids=["broken", "failed"],
)
def test_a_bad_ending_says_why(shop, project, open_console, extra, tag, state, words):
    shop.tag = tag
    run = project.write(shop.site, SPIDER + extra, ON_DISK).start()
    page = watch(open_console, run)
    shop.gate.set()
    run.wait()
    for tab in (page, open_console(project.scrapy("beans", "console"))):
        expect(tab.locator("#state")).to_have_text(state)
        expect(tab.locator("#ending")).to_contain_text(words)
        expect(tab.locator("#findings")).to_contain_text("Page.title" if tag == "h2" else "1 of 12 failed")


def test_a_crawl_that_is_killed_while_closing_is_lost(shop, project, open_console):
    run = project.write(shop.site, SPIDER + SLOW_TO_CLOSE, ON_DISK).start()
    page, outside = watch(open_console, run), stored(project)
    shop.gate.set()
    wait_for(lambda: "uploading" in run.log)
    expect(page.locator("#state")).to_have_text("Closing")
    wait_for(lambda: outside.get("status")["state"] != "running")
    assert [outside.get("status")[name] for name in ("state", "ending")] == ["closing", None]
    run.process.kill()
    expect(page.locator("#state")).to_have_text("Lost")
    expect(page.locator("#connection")).to_contain_text("while it was closing")
    wait_for(lambda: outside.get("status")["ending"] == {"kind": "lost", "left": 0, "why": None})
    assert outside.get("status")["verdict"] == "none"


def test_many_tabs_all_learn_of_the_ending(shop, project, open_console):
    run = project.write(shop.site, SPIDER, SETTINGS + "CLOSESPIDER_ITEMCOUNT = 4").start()
    first = watch(open_console, run)
    tabs = [first]
    for _ in range(6):
        with first.expect_popup() as popup:
            first.evaluate("() => void open(location.href)")
        tabs.append(popup.value)
        expect(popup.value.locator("#state")).to_have_text("Running")
    shop.gate.set()
    run.wait()
    words = f"stopped with at least {12 - len(shop.site.hits)} pages left: the crawl reached CLOSESPIDER_ITEMCOUNT."
    for tab in tabs:
        expect(tab.locator("#ending")).to_contain_text(words)
    expect(first.locator("#ending")).not_to_contain_text("worker")


def test_a_plain_spider_shows_its_answers(shop, project, open_console):
    run = project.write(shop.site, PLAIN, ON_DISK).start()
    page = watch(open_console, run)
    shop.gate.set()
    run.wait()
    for tab in (page, open_console(project.scrapy("beans", "console"))):
        expect(tab.locator("#state")).to_have_text("Finished")
        expect(tab.locator("#hosts tbody td")).to_have_text(["127.0.0.1", "11", "1", "0"])
        expect(tab.locator("#fields")).to_contain_text("has no beans")
        assert tiles(tab)["Items"] == "10"
    expect(tab.locator("#proxies")).to_have_text("Only the console of a running crawl shows this.")


def test_each_worker_shows_the_whole_crawl(shop, project, tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    try:
        project.write(shop.site, SPIDER, SETTINGS + f'BEANS_FRONTIER = "redis"\nREDIS_URL = {server.url!r}')
        first = Client(project.start())
        wait_for(lambda: shop.is_waiting)
        second = Client(project.start())
        wait_for(lambda: [api.get("status")["total"]["items"] for api in (first, second)] == [9, 9])
        assert [api.get("status")["items"] for api in (first, second)] == [3, 6]
        hosts = [{"host": "127.0.0.1", "successes": 10, "http_errors": 1, "exceptions": 0}]
        wait_for(lambda: first.get("hosts") == second.get("hosts") == hosts)
        status = json.loads(second.send("GET", "/api/ending", meanwhile=shop.gate.set).text)["status"]
        assert (status["ending"]["kind"], status["total"]["items"], status["failed"]) == ("finished", 10, 1)
        assert [reported(run.wait()) for run in project.runs] == [("11", "10", "1")] * 2
        status = stored(project).get("status")
        assert (status["ending"]["kind"], status["items"], status["verdict"]) == ("finished", 10, "healthy")
    finally:
        server.kill()


def test_the_pages_of_two_workers_tell_each_one_s_ending(shop, project, tmp_path_factory, open_console):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    try:
        project.write(shop.site, SPIDER, SETTINGS + f'BEANS_FRONTIER = "redis"\nREDIS_URL = {server.url!r}')
        stays = watch(open_console, project.start())
        wait_for(lambda: shop.is_waiting)
        second = project.start()
        leaves = watch(open_console, second)
        expect(leaves.locator("#figures")).to_contain_text("Items9")
        wait_for(lambda: pages_left(Client(second)) == 1)
        Client(second).post("stop")
        expect(leaves.locator("#ending")).to_have_text(
            "This worker was stopped with at least 1 page left. The crawl read 10 pages and gave 9 items. "
            "1 page failed. It goes on in 1 other worker."
        )
        shop.gate.set()
        expect(stays.locator("#ending")).to_have_text(
            "The crawl finished. It read 11 pages and gave 10 items. 1 page failed."
        )
    finally:
        server.kill()


def test_a_killed_crawl_is_lost_with_its_pages_left(shop, project):
    run = project.write(shop.site, PLAIN, ON_DISK).start()
    outside = stored(project)
    wait_for(lambda: shop.is_waiting and outside.get("status")["items"] == 3)
    left = 12 - len(shop.site.hits) + 1
    wait_for(lambda: pages_left(outside) == left)
    assert outside.get("status")["state"] == "running"
    run.process.kill()
    wait_for(lambda: outside.get("status")["ending"])
    assert outside.get("status")["ending"] == {"kind": "lost", "left": left, "why": None}


def test_prometheus_finds_no_fault_in_the_metrics(shop, project):
    promtool = program("promtool", "apt install prometheus")
    api = Client(project.write(shop.site, SPIDER, SETTINGS).start())
    wait_for(lambda: shop.is_waiting)
    text = api.send("GET", "/metrics").text
    assert all(
        f"\nbeans_{name}{{" in text for name in ("failed", "workers", "field_reads_total", "host_downloads_total")
    )
    checked = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
