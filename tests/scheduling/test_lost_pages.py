"""Pages that the duplicate filter must not cost: behind redirects, depth limits and starts that look alike."""

import json
import threading
import time

import pytest

from tests.support.project import wait_for
from tests.support.site import redirect
from tests.support.tree import links

SHOP = """
class Listing(Bean, url="/c/{n}", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{sku}", reject="Please log in"):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], [SITE + "/c/0"]
"""


@pytest.fixture(params=["memory", "disk", "redis"])
def frontier(request):
    if request.param == "redis":
        return f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {request.getfixturevalue('redis_server').url!r}\n"
    return "JOBDIR = 'job'\n" if request.param == "disk" else ""


def titles(run):
    return sorted(item["title"] for item in run.items)


def failed(project):
    log = project.scrapy("beans", "failed", "s", "--json").wait().log
    return sorted(json.loads(line)["url"].rpartition("/")[2] for line in log.splitlines() if line.startswith("{"))


def retry(project):
    project.scrapy("beans", "failed", "s", "--retry").wait()
    return project.crawl()


@pytest.mark.parametrize("wall", ["/login", "/p/login", "/login?next={}", "http://localhost:{port}/login"])
def test_pages_behind_a_login_wall_fail_and_a_retry_mends_them(serve, project, frontier, wall):
    walled = {f"/p/{n}" for n in range(2, 6)}

    def answer(hit):
        if hit.path in walled:
            return redirect(wall.format(hit.path, port=site.server_port))
        if hit.path == "/c/0":
            return links(*(f"/p/{n}" for n in range(6)))
        return "<h1>Please log in</h1>" if "login" in hit.path else f"<h1>{hit.path[3:]}</h1>"

    site = serve(answer)
    run = project.write(site, SHOP, frontier).crawl()
    assert (titles(run), run.stat("beans/frontier/failed")) == (["0", "1"], 4)
    if frontier and wall == "/p/login":
        assert (retry(project).items, failed(project)) == ([], ["2", "3", "4", "5"])
        walled.clear()
        assert (titles(retry(project)), failed(project)) == (["2", "3", "4", "5"], [])


def test_a_page_fails_with_a_wall_that_another_worker_is_still_fetching(serve, project, redis_server):
    go = threading.Event()

    def answer(hit):
        if hit.path == "/c/0":
            return links("/p/1", "/p/2")
        return go.wait(30) and "<h1>Please log in</h1>" if hit.path == "/p/login" else redirect("/p/login")

    site = serve(answer)
    project.write(site, SHOP, f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {redis_server.url!r}")
    first = project.start(CONCURRENT_REQUESTS=1)
    wait_for(lambda: site.paths("/p/login"))
    second = project.start()
    wait_for(lambda: len(site.paths("/p/")) == 3)
    time.sleep(1)
    go.set()
    first.wait(), second.wait()
    assert failed(project) == ["1", "2"]


def test_a_resumed_crawl_knows_of_a_page_that_failed_as_a_duplicate(serve, project):
    go = threading.Event()
    pages = {"/c/0": links("/p/1", "/p/2"), "/p/login": "<h1>Please log in</h1>", "/p/3": redirect("/p/2")}

    def answer(hit):
        return go.wait(30) and links("/p/3") if hit.path == "/c/1" else pages.get(hit.path, redirect("/p/login"))

    site = serve(answer)
    source = SHOP.replace('"/c/0"]', '"/c/0", SITE + "/c/1"]')
    run = project.write(site, source, "JOBDIR = 'job'\nBEANS_LANES = 1").start()
    wait_for(lambda: site.paths("/c/1") and failed(project) == ["1", "2"])
    run.process.kill()
    run.wait()
    go.set()
    project.crawl()
    assert failed(project) == ["1", "2", "3"]


def test_old_urls_of_one_page_fail_with_it_and_give_one_item_when_it_is_mended(serve, project):
    pages = {"/c/0": links("/p/1", "/p/2", "/p/3"), "/p/new": "<p>no title"}
    site = serve(lambda hit: pages.get(hit.path, redirect("/p/new")))
    project.write(site, SHOP, "JOBDIR = 'job'").crawl()
    assert failed(project) == ["1", "2", "3"]
    pages["/p/new"] = "<h1>new</h1>"
    assert (titles(retry(project)), failed(project), len(site.paths("/p/new"))) == (["new"], [], 2)


def test_old_urls_of_a_good_page_are_duplicates(serve, project, frontier):
    pages = {"/c/0": links("/p/1", "/p/2", "/p/new", "/p/3"), "/p/new": "<h1>new</h1>"}
    site = serve(lambda hit: pages.get(hit.path, redirect("/p/new")))
    run = project.write(site, SHOP, frontier).crawl()
    assert (titles(run), run.stat("beans/frontier/failed"), len(site.paths("/p/new"))) == (["new"], 0, 1)


def test_pages_that_redirect_to_each_other_fail(serve, project, frontier):
    pages = {"/c/0": links("/p/1", "/p/2"), "/p/1": redirect("/p/2"), "/p/2": redirect("/p/1")}
    run = project.write(serve(lambda hit: pages[hit.path]), SHOP, frontier).crawl(REDIRECT_MAX_TIMES=4)
    assert run.stat("beans/frontier/failed") == 2


def test_depth_counts_along_the_shortest_path(serve, project, frontier):
    pages = {"/c/0": links("/c/1"), "/c/1": links("/c/2", "/p/1"), "/c/2": links("/p/2"), "/c/3": links("/c/2")}
    site = serve(lambda hit: pages.get(hit.path, f"<h1>{hit.path[3:]}</h1>"))
    source = SHOP.replace('"/c/0"]', '"/c/0", *(f"{SITE}/c/0#{n}" for n in range(3)), SITE + "/c/3"]')
    run = project.write(site, source, frontier).crawl(DEPTH_LIMIT=2, BEANS_LANES=1)
    assert (titles(run), len(site.paths("/c/0")), len(site.paths("/c/2"))) == (["1", "2"], 1, 2)


@pytest.mark.parametrize(("limit", "expected"), [(2, [1]), (4, [1, 2, 3])])
def test_a_second_reading_repeats_no_item_of_its_unfiltered_requests(serve, project, frontier, limit, expected):
    source = """
    class S(scrapy.Spider):
        name = "s"
        async def start(self):
            yield scrapy.Request(SITE + "/home", self.home)
            yield scrapy.Request(SITE + "/offers", self.listing)
        def home(self, response):
            yield response.follow("/list", self.listing)
        def listing(self, response):
            yield response.follow("/product", self.product)
        def product(self, response):
            yield response.follow("/api", self.api, dont_filter=True, cb_kwargs={"n": 1})
        def api(self, response, n):
            yield {"title": n}
            yield response.follow("/api", self.api, dont_filter=True, cb_kwargs={"n": n + 1})
    """
    project.write(serve(lambda hit: "<p>x"), source, frontier + 'ADDONS = {"scrapy_beans.Addon": 0}')
    assert titles(project.crawl(DEPTH_LIMIT=limit, BEANS_LANES=1)) == expected


def test_starts_that_differ_in_cookies_each_get_their_own_links(serve, project, frontier):
    site = serve(lambda hit: links("/c/p/1") if hit.path == "/c/0" else f"<h1>{hit.headers['Cookie']}</h1>")
    starts = '[{"url": SITE + "/c/0", "cookies": {"r": r}} for r in ("eu", "us", "eu", "us")]'
    source = SHOP.replace('[SITE + "/c/0"]', starts).replace("/p/{sku}", "/c/p/{sku}")
    run = project.write(site, source, frontier).crawl()
    assert (titles(run), len(site.hits)) == (["r=eu", "r=us"], 4)


def test_a_plain_spider_gets_the_items_that_it_gets_without_the_add_on(serve, project, frontier):
    source = """
    class S(scrapy.Spider):
        name = "s"
        async def start(self):
            for title in "ab":
                yield scrapy.Request(SITE + "/old", dont_filter=True, cb_kwargs={"title": title})
        def parse(self, response, title):
            yield {"title": title}
            yield response.follow("/old", cb_kwargs={"title": "link"})
    """
    site = serve(lambda hit: redirect("/new") if hit.path == "/old" else "<p>x")
    run = project.write(site, source, frontier + 'ADDONS = {"scrapy_beans.Addon": 0}').crawl()
    assert titles(run) == ["a", "b", "link"]
    assert "Traceback" not in run.log


def test_a_pipeline_may_hold_items_back_for_a_large_batch(serve, project):
    source = """
class Batch:
    count, full = 0, asyncio.Event()
    async def process_item(self, item):
        self.count += 1
        if self.count == 500:
            self.full.set()
        await self.full.wait()
        return item
"""
    site = serve(lambda hit: links(*(f"/p/{n}" for n in range(500))) if hit.path == "/c/0" else "<h1>x</h1>")
    run = project.write(site, SHOP + source, "ITEM_PIPELINES = {'spiders.Batch': 1}").crawl()
    assert len(run.items) == 500


def test_pages_do_not_pile_up_behind_a_slow_download(serve, project):
    go = threading.Event()
    api = serve(lambda hit: go.wait(30) and "x")
    source = f"""
class Slow:
    reply = None
    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()
    async def process_item(self, item):
        request = scrapy.Request("http://localhost:{api.server_port}/", meta=dict(allow_offsite=True))
        self.reply = self.reply or asyncio.ensure_future(self.crawler.engine.download_async(request))
        await self.reply
        return item
"""
    site = serve(lambda hit: links(*(f"/p/{n}" for n in range(200))) if hit.path == "/c/0" else "<h1>x</h1>")
    run = project.write(site, SHOP + source, "ITEM_PIPELINES = {'spiders.Slow': 1}").start()
    wait_for(lambda: len(site.paths("/p/")) >= 128)
    time.sleep(0.7)
    assert len(site.paths("/p/")) == 128
    go.set()
    assert len(run.wait().items) == 200
