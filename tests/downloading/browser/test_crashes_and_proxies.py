"""A rendering whose renderer dies, and renderings and files that go through the proxy pool."""

import json
import socket
import time

import pytest

from tests.support.browser import LOAD, values
from tests.support.proxy import ForwardingProxy, Tinyproxy, with_tls

CRASH_SPIDER = """
from scrapy_beans.downloading.browser.handler import Chromium
class P(Bean, url="/", browser=True, timeout=100):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        yield scrapy.Request(SITE)
        while not os.path.exists("loading"):
            await asyncio.sleep(0.05)
        [context] = self.crawler.get_extension(Chromium).playwright.browser.contexts
        session = await context.new_cdp_session(context.pages[0])
        await asyncio.gather(session.send("Page.crash"), return_exceptions=True)
"""


def test_a_crashed_renderer_frees_its_place_and_the_page_is_retried(serve, project, browse):
    def answer(hit):
        if hit.path == "/data" and len(site.paths("/data")) == 1:
            time.sleep(0.3)
            (project.root / "loading").touch()
            time.sleep(5)
        return {"title": "tea"} if hit.path == "/data" else LOAD + "load('/data')</script>"

    site = serve(answer)
    run = browse(site, CRASH_SPIDER, RETRY_TIMES=1, PLAYWRIGHT_MAX_CONTEXTS=1, LOG_LEVEL="DEBUG")
    assert run.items == [{"title": "tea"}]
    assert (run.stat("retry/count"), run.stat("beans/browser/launches")) == (1, 1)
    assert "the page crashed" in run.log


POOL_SPIDER = """
class P(Bean, url="/p/{n}", browser=True):
    title: str = Text("h1")
    sheet: StoredFile = File("a", download=True)
class S(BeanSpider):
    name, beans, start_urls = "s", [P], [SITE + "/p/{1..2}"]
"""


def test_a_rendered_page_its_data_and_its_file_go_through_the_pool(serve, project, browse):
    def answer(hit):
        if hit.path.startswith("/p/"):
            return LOAD + f"load('/data')</script><a href=/sheet{hit.path[-1]}.txt>sheet</a>"
        return {"title": "tea"} if hit.path == "/data" else hit.path

    site = serve(answer)
    with ForwardingProxy("ann:s3cret", "good") as good, ForwardingProxy("ann:other") as locked, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        pool = f"127.0.0.1:{dead.getsockname()[1]},ann:s3cret@{locked.address},ann:s3cret@{good.address}"
        project.env["POOL"] = pool
        source = POOL_SPIDER + '    custom_settings = {"BEANS_PROXIES": os.environ["POOL"]}'
        run = browse(site, source, FILES_STORE="store", RETRY_TIMES=0, LOG_LEVEL="DEBUG")
    assert values(run, "title") == ["tea", "tea"]
    stored = sorted((project.root / "store" / item["sheet"]["path"]).read_text() for item in run.items)
    assert stored == ["/sheet1.txt", "/sheet2.txt"]
    assert {(hit.headers["Via"], hit.headers["Proxy-Authorization"]) for hit in site.hits} == {("good", None)}
    assert run.stat("beans/proxies/cooled") == 2
    assert "s3cret" not in run.log


LOGIN_SPIDER = """
class P(Bean, url="/p/{n}", browser=True):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [P], [SITE + "/p/{1..2}"]
    custom_settings = {
        "BEANS_PROXIES": os.environ["POOL"],
        "PLAYWRIGHT_CONTEXTS": {"default": {"ignore_https_errors": True}},
    }
"""


def titled(hit):
    return {"title": "tea"} if hit.path == "/data" else LOAD + "load('/data')</script>"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_of_three_logins_for_tinyproxy_the_right_one_renders(serve, project, browse, tmp_path_factory, scheme):
    folder = tmp_path_factory.mktemp("tinyproxy")
    site = with_tls(serve(titled), folder) if scheme == "https" else serve(titled)
    with Tinyproxy(folder) as proxy:
        project.env["POOL"] = ",".join(login + proxy.address for login in ("ann:wrong@", "", "ann:s3cret@"))
        run = browse(site, LOGIN_SPIDER, RETRY_TIMES=0, LOG_LEVEL="DEBUG")
    assert values(run, "title") == ["tea", "tea"]
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (2, 0)
    assert not any("Proxy-Authorization" in hit.headers or "Authorization" in hit.headers for hit in site.hits)
    assert "s3cret" not in run.log


HTTPX = dict.fromkeys(["http", "https"], "scrapy.core.downloader.handlers._httpx.HttpxDownloadHandler")
PLAIN_TOO = """
class Data(Bean, url="/data"):
    title: str = Json("$.title")
S.beans, S.start_urls = [P, Data], [*S.start_urls, SITE + "/data"]
"""


@pytest.mark.parametrize("settings", [{"TWISTED_REACTOR_ENABLED": False}, {"DOWNLOAD_HANDLERS": json.dumps(HTTPX)}])
def test_a_login_that_travels_in_the_proxys_url_serves_both_kinds_of_page(serve, project, browse, settings):
    with ForwardingProxy("ann:s3cret/@:x") as proxy:
        project.env["POOL"] = f"{proxy.address}:ann:s3cret/@:x"
        run = browse(serve(titled), LOGIN_SPIDER + PLAIN_TOO, RETRY_TIMES=0, LOG_LEVEL="DEBUG", **settings)
    assert values(run, "title") == ["tea", "tea", "tea"]
    assert "s3cret" not in run.log
