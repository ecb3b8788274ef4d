"""Rendering on scrapy-playwright's handler: event loops, other handlers, its meta keys, and a browser that is lost."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.browser import QUIET, values
from tests.support.project import wait_for
from tests.support.servers import program
from tests.support.site import Reply, redirect

DRAWN = "<h1>loading</h1><script>document.querySelector('h1').textContent = 'drawn'</script>"
BEANS = """
from scrapy_playwright.page import PageMethod
class Plain(Bean, url="/plain"):
    title: str = Text("h1")
class Drawn(Bean, url="/drawn/{name}", browser=True, timeout=5):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [Plain, Drawn]
"""
# On Windows, only the loop in scrapy-playwright's own thread can start a subprocess.
LIKE_WINDOWS = """
import asyncio, threading
_stock = asyncio.SelectorEventLoop._make_subprocess_transport
async def _make(self, *args, **kwargs):
    if threading.current_thread() is threading.main_thread():
        raise NotImplementedError
    return await _stock(self, *args, **kwargs)
asyncio.SelectorEventLoop._make_subprocess_transport = _make
_PLAYWRIGHT_THREADED_LOOP = True
"""
NO_REACTOR = "TWISTED_REACTOR_ENABLED = False\n"
DEFERRED_HANDLER = """
from scrapy.http import HtmlResponse
from twisted.internet.defer import succeed
class Old:
    def download_request(self, request, spider):
        return succeed(HtmlResponse(request.url, body=f"<h1>plain by {spider.name}".encode()))
DOWNLOAD_HANDLERS = {"http": "settings.Old"}
"""
PLAYWRIGHT_HANDLER = 'DOWNLOAD_HANDLERS = {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"}\n'


@pytest.fixture
def write(project):
    options = {"args": QUIET.split(), "executable_path": str(program("chromium", "apt install chromium"))}
    return lambda site, source, settings="": project.write(
        site, BEANS + source, f"PLAYWRIGHT_LAUNCH_OPTIONS = {options}\n{settings}"
    )


@pytest.mark.parametrize(
    ("settings", "plain"),
    [
        (LIKE_WINDOWS, "plain"),
        (NO_REACTOR + 'DOWNLOAD_HANDLERS = {"s3": None}', "plain"),
        (NO_REACTOR + LIKE_WINDOWS, "plain"),
        (DEFERRED_HANDLER, "plain by s"),
        (PLAYWRIGHT_HANDLER + LIKE_WINDOWS, "plain"),
    ],
    ids=["windows", "reactorless", "reactorless on windows", "deferred handler", "scrapy-playwright on windows"],
)
def test_rendered_and_plain_pages_share_a_crawl(serve, write, settings, plain):
    site = serve(lambda hit: "<h1>plain</h1>" if hit.path == "/plain" else DRAWN)
    run = write(site, '    start_urls = [SITE + "/plain", SITE + "/drawn/1"]', settings).crawl()
    assert values(run, "title") == ["drawn", plain]
    assert "ERROR" not in run.log


HOOKS = """
    async def sign(self, page, mark):
        await page.evaluate("mark => document.querySelector('h1').append(mark)", mark)
    async def start(self):
        methods = [PageMethod("click", "button"), PageMethod(self.sign, mark="!")]
        yield scrapy.Request(SITE + "/drawn/old", meta={"playwright_page_methods": methods})
        yield scrapy.Request(SITE + "/drawn/stuck", meta={"playwright_page_methods": [PageMethod("click", "nav")]})
        hooks = {"playwright_page_init_callback": greet, "playwright_context_kwargs": {"locale": "de-CH"}}
        yield scrapy.Request(SITE + "/drawn/greeted", meta=hooks)
async def greet(page, request):
    await page.add_init_script("window.greeting = 'hello '")
"""


def test_the_hooks_of_scrapy_playwright_act_on_a_bean_after_they_were_stored(serve, write):
    pages = {
        "/drawn/old": redirect("/drawn/new"),
        "/drawn/greeted": "<h1></h1><script>document.querySelector('h1').append(greeting, navigator.language)</script>",
    }
    button = """<h1></h1><button onclick="document.querySelector('h1').append('clicked')">go</button>"""
    run = write(serve(lambda hit: pages.get(hit.path, button)), HOOKS).crawl(JOBDIR="job", RETRY_TIMES=0)
    assert values(run, "title") == ["clicked!", "hello de-CH"]
    assert "Running playwright_page_methods took over 5 seconds" in run.log


REPLIES = """
    start_urls = [SITE + "/drawn/" + name for name in ("attached", "cut", "empty", "surrogate")]
class Named(Bean, url="/drawn/{name}", browser=True, accept_status=200):
    name: str = Param("name")
S.beans = [Named]
"""


def test_a_reply_that_is_no_page_is_passed_on_unless_it_broke_off(serve, write):
    pages = {
        "attached": Reply("<h1>file</h1>", headers={"Content-Type": "text/html", "Content-Disposition": "attachment"}),
        "cut": Reply("1,2", headers={"Content-Type": "text/plain", "Content-Length": 99, "Connection": "close"}),
        "empty": Reply("", headers={"Content-Type": "text/plain"}),
        "surrogate": r"<h1></h1><script>document.querySelector('h1').append('\ud83d')</script>",
    }
    run = write(serve(lambda hit: pages.get(hit.path.rpartition("/")[2])), REPLIES).crawl(RETRY_TIMES=0)
    assert values(run, "name") == ["attached", "empty", "surrogate"]
    assert "net::ERR_CONNECTION_CLOSED" in run.log


TYPED = """
    start_urls = [SITE + "/form"]
class Form(Bean, url="/form", browser=Browser([Fill("input", "hun" + "ter2")])):
    title: str = Text("h1")
S.beans = [Form]
"""


def test_typed_text_in_the_url_of_a_request_is_not_logged(serve, write):
    site = serve(lambda hit: """<h1>form</h1><input oninput="fetch('/check?q=' + value)">""")
    run = write(site, TYPED).crawl(LOG_LEVEL="DEBUG")
    assert [hit.query["q"] for hit in site.hits if hit.path == "/check"] == ["hunter2"]
    assert run.items == [{"title": "form"}]
    assert "hunter2" not in run.log


def children(pid):
    return [int(child) for each in Path(f"/proc/{pid}/task").glob("*/children") for child in each.read_text().split()]


def driver_and_browser(run):
    (driver,) = [pid for pid in children(run.process.pid) if "run-driver" in Path(f"/proc/{pid}/cmdline").read_text()]
    (browser,) = children(driver)
    return {"driver": driver, "browser": browser}


def is_running(pid):
    with suppress(OSError):
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


LOSSES = pytest.mark.parametrize(
    ("part", "sent", "settings"),
    [
        ("driver", signal.SIGKILL, ""),
        ("driver", signal.SIGKILL, LIKE_WINDOWS),
        ("browser", signal.SIGKILL, ""),
        ("browser", signal.SIGSTOP, ""),
    ],
    ids=["dead driver", "dead driver on windows", "dead browser", "frozen browser"],
)


@LOSSES
def test_a_browser_that_is_lost_under_a_page_is_replaced(serve, write, part, sent, settings):
    go = threading.Event()
    site = serve(lambda hit: go.wait(30) and f"<h1>{hit.path[-1]}</h1>")
    run = write(site, '    start_urls = [SITE + "/drawn/{1..3}"]', settings).start(CONCURRENT_REQUESTS=2, RETRY_TIMES=1)
    wait_for(lambda: len(site.hits) == 2)
    processes = driver_and_browser(run)
    os.kill(processes[part], sent)
    go.set()
    assert values(run.wait(), "title") == ["1", "2", "3"]
    assert run.stat("beans/browser/launches") == 2
    wait_for(lambda: not any(map(is_running, processes.values())))


IDLE = """
    async def start(self):
        yield scrapy.Request(SITE + "/drawn/1")
        while not self.crawler.stats.get_value("item_scraped_count"):
            await asyncio.sleep(0.05)
        open("idle", "w").close()
        while os.path.exists("idle"):
            await asyncio.sleep(0.05)
        yield scrapy.Request(SITE + "/drawn/2")
"""


def test_a_driver_that_dies_between_pages_costs_no_retry(serve, project, write):
    run = write(serve(lambda hit: f"<h1>{hit.path[-1]}</h1>"), IDLE).start(RETRY_TIMES=0)
    wait_for((project.root / "idle").exists)
    os.kill(driver_and_browser(run)["driver"], signal.SIGKILL)
    (project.root / "idle").unlink()
    assert values(run.wait(), "title") == ["1", "2"]


TWO_CRAWLS = """
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.utils.project import get_project_settings
from spiders import *
async def main():
    for name in "12":
        settings = get_project_settings()
        settings["FEEDS"] = {f"{name}.jsonl": {"format": "jsonl"}}
        await AsyncCrawlerRunner(settings).crawl(S, start_urls=[f"{SITE}/drawn/{name}"])
asyncio.run(main())
"""


def test_a_second_crawl_in_one_process_renders_on_windows(serve, project, write):
    write(serve(lambda hit: DRAWN), "", NO_REACTOR + LIKE_WINDOWS)
    subprocess.run([sys.executable, "-c", TWO_CRAWLS], cwd=project.root, env=project.env, timeout=60, check=True)
    assert [(project.root / f"{name}.jsonl").read_text() for name in "12"] == ['{"title": "drawn"}\n'] * 2
