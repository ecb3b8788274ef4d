"""The contract of the private parts of scrapy-playwright that `PlaywrightAdapter` overrides or calls.

A fake browser records what scrapy-playwright does with it. `tests/downloading/browser` runs the real one.
"""

import pytest

SPIDER = """
from unittest.mock import AsyncMock, MagicMock
from playwright._impl._errors import TargetClosedError
from scrapy_beans.runtime.playwright import PlaywrightAdapter

CALLS = []

def records(name, result=None):
    async def call(*args, **kwargs):
        CALLS.append(name)
        if isinstance(result, Exception):
            raise result
        return result
    return call

class Provider:
    def __init__(self, config):
        self.start, self.close = records("start driver"), records("stop driver")
        context = MagicMock(new_page=records("open page", TargetClosedError()), close=records("close context"))
        browser = MagicMock(new_context=records("open context", context), close=records("close browser"))
        browser.new_browser_cdp_session = AsyncMock()
        self.launch_browser = records("launch browser", browser)

async def job(download):
    CALLS.append("job")
    try:
        await download(scrapy.Request(SITE))
    except TargetClosedError:
        return scrapy.http.Response(SITE, status=299)

class Extension:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.spider.adapter = PlaywrightAdapter(crawler)
        return cls()

class S(scrapy.Spider):
    name = "s"
    async def start(self):
        yield scrapy.Request(SITE)
    async def parse(self, response):
        CALLS.append("engine runs")
        statuses = [(await self.adapter.run(SITE, job)).status for _ in range(2)]
        await self.adapter.close()
        later = PlaywrightAdapter(self.crawler)
        statuses.append((await asyncio.wait_for(later.run(SITE, job), 20)).status)
        await later.close()
        yield {"calls": CALLS, "statuses": statuses}
"""
OWN_CONTEXT = """
    async def parse(self, response):
        await self.adapter.run(SITE, job)
        await self.adapter._create_browser_context("users-own", {})
        await self.adapter.close()
"""
SETTINGS = """
EXTENSIONS = {"spiders.Extension": 0}
PLAYWRIGHT_BROWSER_PROVIDER = "spiders.Provider"
PLAYWRIGHT_CONTEXTS = {"default": {}}
"""
START, STOP = ["start driver", "launch browser"], ["close browser", "stop driver"]
JOB = ["job", "open context", "open page", "close context"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"TWISTED_REACTOR_ENABLED": False}, {"_PLAYWRIGHT_THREADED_LOOP": True}],
    ids=["reactor", "no reactor", "thread"],
)
def test_each_override_takes_effect(serve, project, settings):
    """Each override shows in the calls, or in that the crawl runs at all.

    `_launch`: nothing starts with the engine. `_maybe_launch_browser`: one browser serves both jobs.
    `_download_request`: the job runs. `context_wrappers`: its context is closed. `_close`: the browser and the driver
    stop. `config`: no context is opened at the start, and a closed page is not tried again.
    `verify_installed_reactor` and the base class: no reactor is needed.
    `_ThreadedLoopAdapter`: the thread still serves an adapter that is made after the first has closed.
    """
    run = project.write(serve(lambda hit: "ok"), SPIDER, SETTINGS).crawl(**settings)
    calls = ["engine runs", *START, *JOB, *JOB, *STOP, *START, *JOB, *STOP]
    assert run.items == [{"calls": calls, "statuses": [299, 299, 299]}], run.log


def test_debug_records_name_their_context_so_that_ours_can_be_dropped(serve, project):
    run = project.write(serve(lambda hit: "ok"), SPIDER + OWN_CONTEXT, SETTINGS).crawl(LOG_LEVEL="DEBUG")
    lines = [line for line in run.log.splitlines() if "[scrapy-playwright] DEBUG" in line]
    assert any("'users-own'" in line for line in lines), run.log
    assert [line for line in lines if "scrapy-beans-" in line] == []
