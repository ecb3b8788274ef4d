import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from scrapy_beans.commands.progress import progress_lines
from scrapy_beans.runtime.progress import Progress
from tests.support.project import wait_for

RUN = ("beans", "run", "s")
SPIDER = """
class Page(Bean, url="/p/{n}"):
    title: str = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Page]
    start_urls = [SITE + "/p/1"]
"""
PLAIN = """
class S(scrapy.Spider):
    name = "s"
    start_urls = [SITE + "/p/1"]
    def parse(self, response):
        yield {"a": 1}
"""


@pytest.fixture
def site(serve):
    return serve(lambda hit: "<h1>Tea</h1>")


def closing(reason):
    return f"{PLAIN}        raise scrapy.exceptions.CloseSpider({reason!r})\n"


def test_a_good_run_takes_the_options_of_crawl_and_draws_nothing_when_piped(project, site):
    source = SPIDER + "    def closed(self, reason): print('accept', self.settings['BEANS_ACCEPT'])"
    run = project.write(site, source).crawl((*RUN, "--accept", "-a", f"start_urls={site.url}/p/2"))
    assert (run.code, run.items, site.paths()) == (0, [{"title": "Tea"}], ["/p/2"])
    assert "accept True" in run.log
    assert "\x1b" not in run.log


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SPIDER.replace('"s"', '"t"'), [], "there is no spider 's'. The project has: t."),
        (SPIDER.replace('"h1"', '"h1["'), [], "error: spiders.py:9: Page.title"),
        (SPIDER, ["-sBEANS_LANES=0"], "BEANS_LANES must be"),
        (SPIDER, ["-sBEANS_LANES=0", "-sFORCE_CRAWLER_PROCESS=1"], "BEANS_LANES must be"),
        (SPIDER, ["-astart_file=none.txt"], "there is no start file"),
        (SPIDER, ["-o", "a.jsonl", "-sFEED_EXPORT_BATCH_ITEM_COUNT=5"], "Scrapy disabled the feeds"),
    ],
    ids=["name", "bean", "setting", "deferred", "start", "feed"],
)
def test_a_crawl_that_cannot_start_says_why_in_its_last_line(project, site, source, options, message):
    run = project.write(site, source).scrapy(*RUN, *options).wait()
    assert (run.code, site.hits, "Traceback" in run.log) == (1, [], False), run.log
    assert message in run.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (closing("enough"), 0),
        (closing("beans_anything"), 1),
        (closing("memusage_exceeded"), 1),
        (PLAIN + "        raise scrapy.exceptions.CloseSpider('beans_broken')", 3),
        (PLAIN + "    async def start(self): yield 1 / 0", 1),
        (SPIDER + "    async def start(self):\n        yield scrapy.Request(SITE + '/p/1')\n        yield 1 / 0", 1),
    ],
    ids=["own", "ours", "memory", "broken", "starts", "starts-of-beans"],
)
def test_the_status_says_how_the_crawl_ended(project, site, source, code):
    assert project.write(site, source).crawl(RUN).code == code


@pytest.mark.parametrize("source", [SPIDER, PLAIN], ids=["beans", "plain"])
def test_a_feed_that_cannot_be_opened_is_a_fault(project, site, source):
    run = project.write(site, source).scrapy(*RUN, "-o", "scrapy.cfg/items.jsonl").wait()
    assert run.code == 1
    assert run.log.splitlines()[-1].startswith("scrapy beans run: error: "), run.log


def test_an_error_in_the_starts_is_seen_without_what_only_a_newer_scrapy_tells(project, site):
    run = project.write(site, PLAIN + "    async def start(self): yield 1 / 0").crawl(RUN)
    assert "'beans/starts/raised': 1" in run.log
    assert "the spider's starts could not all be read" in run.log.splitlines()[-1]


@pytest.mark.parametrize(
    "source", [PLAIN, SPIDER + "    login = Login(SITE + '/in', cookies='a=1')"], ids=["plain", "login"]
)
def test_a_disabled_feed_closes_the_crawl_before_its_first_request(project, site, source):
    run = project.write(site, source).scrapy(*RUN, "-o", "a.jsonl", "-sFEED_EXPORT_BATCH_ITEM_COUNT=5").wait()
    assert (run.code, site.hits, "Traceback" in run.log) == (1, [], False), run.log
    assert "Spider closed (beans_feed_disabled)" in run.log


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_gives_the_shells_status_for_it(project, site, number, code):
    run = project.write(site, SPIDER).start(RUN, BEANS_WAIT_FOR_STARTS=True)
    wait_for(lambda: site.hits)
    os.kill(run.process.pid, number)
    assert (run.wait().code, run.items) == (code, [{"title": "Tea"}])


def test_a_narrow_terminal_keeps_every_figure_beside_its_label():
    progress = Progress(seconds=61, pages=1200, items=7, pages_per_second=0.5, lanes=2, queued=30)
    assert [line.plain for line in progress_lines(progress, 24)] == [
        "0:01:01   pages 1,200",
        "items 7   rate 30/min",
        "lanes 2   queue 30",
        "errors 0",
    ]


def on_a_terminal(project, *options):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "scrapy", *RUN, *options]
    env = {**project.env, "TERM": "xterm", "COLUMNS": "100", "PYTHONPATH": str(project.root)}
    output = b""
    with subprocess.Popen(command, cwd=project.root, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(65536):
                output += chunk
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", output.decode())


def test_a_terminal_gets_progress_below_the_log_unless_a_feed_goes_there(project, site):
    project.write(site, SPIDER, "del LOG_LEVEL")
    shown = on_a_terminal(project)
    assert re.fullmatch(r"0:00:\d\d +pages 1 +items 1 +rate \S+ +lanes 0 +queue 0 +errors 0", shown.splitlines()[-1])
    assert ("INFO: Spider closed" in shown, "DEBUG" in shown) == (True, False)
    shown = on_a_terminal(project, "-o", "-:jsonl")
    assert ('{"title":"Tea"}' in shown.replace(" ", ""), "queue 0" in shown) == (True, False)
