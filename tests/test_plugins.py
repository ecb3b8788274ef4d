"""The plug-ins and Scrapy components that people run beside their spiders. docs/plugins.md describes each."""

import gzip
import io
import json
import sqlite3
import time
from contextlib import closing

import pytest
from PIL import Image

from tests.support.browser import QUIET
from tests.support.proxy import ForwardingProxy
from tests.support.site import Reply


class Shop:
    """A list of products, each with an image, a price in an API, and a link to the first product."""

    def __init__(self, size=3):
        self.size = size
        self.instead = {}

    def __call__(self, hit):
        sku = hit.path.rpartition("/")[2]
        if hit.path in self.instead:
            return self.instead[hit.path]
        if hit.path == "/list":
            return "<h1>Mugs</h1>" + "".join(f'<a class="p" href="/p/{n}">Mug</a>' for n in range(self.size))
        if hit.path.endswith(".png"):
            Image.new("RGB", (8, 8)).save(image := io.BytesIO(), "PNG")
            return Reply(image.getvalue(), headers={"Content-Type": "image/png"})
        if hit.path.startswith("/api/"):
            headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
            return Reply(gzip.compress(b'{"price": 3}'), headers=headers)
        return f'<h1>Mug {sku}</h1><b>Acme</b><img src="/p/{sku}.png"><a href="/p/0">First</a>'


def beans(more=""):
    return f"""
import dataclasses
class Listing(Bean, url=SITE + "/list", emit=False):
    products: list[str] = Link("a.p", follow=True)
class Product(Bean, url=SITE + "/p/{{sku}}", key="sku"):
    sku: str = Param()
    title: str = Text("h1")
    price: int | None = Ajax("/api/{{sku}}", Json("$.price"), default=None)
    {more}
class Spider(BeanSpider):
    name = "s"
    beans = [Listing, Product]
    start_urls = [SITE + "/list"]
"""


PLAIN = """
class Spider(scrapy.Spider):
    name = "s"
    start_urls = [SITE + "/list"]
    def parse(self, response):
        yield from response.follow_all(css="a.p", callback=self.product)
    def product(self, response):
        yield {"title": response.css("h1::text").get(), "image_urls": [response.url + ".png"]}
"""
ADDON = 'ADDONS = {"scrapy_beans.Addon": 0}\n'
TITLES = ["Mug 0", "Mug 1", "Mug 2"]
either_spider = pytest.mark.parametrize("spider", [beans(), PLAIN], ids=["beans", "plain"])


def titles(run):
    return sorted(item["title"] for item in run.items)


def retry_failed(project):
    assert project.scrapy("beans", "failed", "s", "--retry", "-sJOBDIR=job").wait().code == 0
    return project.crawl(JOBDIR="job")


DELTAFETCH = ADDON + 'DELTAFETCH_ENABLED = True\nSPIDER_MIDDLEWARES = {"spiders.DeltaFetch": 100}\n'
ASYNC_DELTAFETCH = """
import scrapy_deltafetch
class DeltaFetch(scrapy_deltafetch.DeltaFetch):
    async def process_spider_output_async(self, response, result, spider=None):
        async for output in result:
            for kept in self.process_spider_output(response, [output], spider):
                yield kept
"""


@either_spider
def test_deltafetch_gives_only_new_items_and_raises_no_alarm(serve, project, spider):
    project.write(serve(shop := Shop(12)), spider + ASYNC_DELTAFETCH, DELTAFETCH)
    assert len(project.crawl().items) == 12
    unchanged = project.crawl()
    shop.size = 13
    grown = project.crawl()
    assert (titles(unchanged), titles(grown)) == ([], ["Mug 12"])
    for run in (unchanged, grown):
        assert "'finish_reason': 'finished'" in run.log
        assert spider is PLAIN or ("is healthy" in run.log and "skipped 12" in run.log)


def test_a_delta_run_leaves_the_full_run_as_the_baseline(serve, project):
    project.write(serve(shop := Shop(20)), beans() + ASYNC_DELTAFETCH, DELTAFETCH).crawl()
    shop.size = 21
    assert titles(project.crawl()) == ["Mug 20"]
    shop.size = 4
    assert "items: 4, where the baseline had 20" in project.crawl(DELTAFETCH_RESET=True).log


def test_a_delta_run_still_notices_a_broken_list(serve, project):
    project.write(serve(shop := Shop(12)), beans() + ASYNC_DELTAFETCH, DELTAFETCH).crawl()
    shop.instead["/list"] = "".join(f'<a class="renamed" href="/p/{n}">Mug</a>' for n in range(12))
    assert "'finish_reason': 'beans_broken'" in project.crawl().log


def test_a_filtered_link_to_a_page_of_this_run_is_no_skipped_page(serve, project):
    spider = beans('first: str = Link("a", follow=True)')
    run = project.write(serve(Shop(12)), spider + ASYNC_DELTAFETCH, DELTAFETCH).crawl(CONCURRENT_REQUESTS=1)
    assert run.stat("deltafetch/skipped") > 0
    assert "pages 13, items 12, failed 0\n" in run.log


def test_a_middleware_that_rewrites_links_skips_no_page(serve, project):
    middleware = """
class Tag:
    async def process_spider_output(self, response, result):
        async for each in result:
            yield each.replace(url=each.url + "?tag=1") if isinstance(each, scrapy.Request) else each
"""
    run = project.write(serve(Shop()), beans() + middleware, 'SPIDER_MIDDLEWARES = {"spiders.Tag": 500}').crawl()
    assert "pages 4, items 3, failed 0\n" in run.log


def test_a_failed_page_is_retried_though_deltafetch_has_seen_its_item(serve, project):
    project.write(serve(shop := Shop()), beans() + ASYNC_DELTAFETCH, DELTAFETCH)
    shop.instead["/api/1"] = Reply(status=500)
    assert {"sku": "1", "title": "Mug 1", "price": None} in project.crawl(JOBDIR="job").items
    shop.instead.clear()
    assert retry_failed(project).items == [{"sku": "1", "title": "Mug 1", "price": 3}]


def test_deltafetch_does_not_remember_a_page_that_failed(serve, project):
    project.write(serve(shop := Shop()), beans() + ASYNC_DELTAFETCH, DELTAFETCH)
    shop.instead["/api/1"] = Reply(status=500)
    assert titles(project.crawl()) == TITLES
    shop.instead.clear()
    assert project.crawl().items == [{"sku": "1", "title": "Mug 1", "price": 3}]
    assert project.crawl().items == []


SPIDERMON = """
SPIDERMON_ENABLED = True
EXTENSIONS = {"spidermon.contrib.scrapy.extensions.Spidermon": 500}
ITEM_PIPELINES = {"spidermon.contrib.scrapy.pipelines.ItemValidationPipeline": 800}
SPIDERMON_VALIDATION_SCHEMAS = [{"properties": {"title": {"pattern": "[01]$"}}}]
"""


@pytest.mark.parametrize(("size", "seen"), [(3, "healthy 3"), (0, "broken 0")])
def test_a_spidermon_monitor_sees_the_verdict_and_the_final_counts(serve, project, size, seen):
    monitors = """
from spidermon import Monitor, MonitorSuite
class Verdict(Monitor):
    def test_verdict(self):
        print("Seen:", self.data.stats.get("beans/verdict"), self.data.stats.get("beans/pages/Product", 0), flush=True)
class Suite(MonitorSuite):
    monitors = [Verdict]
"""
    project.write(serve(Shop(size)), beans() + monitors, SPIDERMON)
    assert f"Seen: {seen}\n" in project.crawl(SPIDERMON_SPIDER_CLOSE_MONITORS="spiders.Suite").log


@either_spider
def test_spidermon_drops_invalid_items(serve, project, spider):
    run = project.write(serve(Shop()), spider, ADDON + SPIDERMON).crawl(
        SPIDERMON_VALIDATION_DROP_ITEMS_WITH_ERRORS=True
    )
    assert titles(run) == ["Mug 0", "Mug 1"]
    assert run.stat("spidermon/validation/items/dropped") == 1


def test_spidermon_puts_its_errors_in_a_declared_field_and_counts_coverage(serve, project):
    project.write(serve(Shop()), beans("_validation: dict | None = None"), SPIDERMON)
    run = project.crawl(SPIDERMON_VALIDATION_ADD_ERRORS_TO_ITEMS=True, SPIDERMON_ADD_FIELD_COVERAGE=True)
    assert [(item["sku"], list(item["_validation"])) for item in run.items if item["_validation"]] == [("2", ["title"])]
    assert run.stat("spidermon_item_scraped_count/Product/price") == 3


POET = 'ADDONS = {"scrapy_poet.Addon": 300, "scrapy_beans.Addon": 0}'


def test_page_objects_and_beans_share_a_spider(serve, project):
    callback = """
    async def start(self):
        yield scrapy.Request(SITE + "/list")
        yield scrapy.Request(SITE + "/p/9", self.by_poet)
    def by_poet(self, response, page: WebPage):
        yield {"title": page.css("h1::text").get()}
"""
    run = project.write(serve(Shop()), "from web_poet import WebPage" + beans() + callback, POET).crawl(JOBDIR="job")
    assert titles(run) == [*TITLES, "Mug 9"]


def test_a_page_object_can_ask_for_a_retry_in_a_stored_crawl(serve, project):
    spider = """
    from web_poet import WebPage
    from web_poet.exceptions import Retry
    class Mug(WebPage):
        def to_item(self):
            if not self.css("h1"):
                raise Retry
            return {"title": self.css("h1::text").get()}
    class Spider(scrapy.Spider):
        name = "s"
        async def start(self):
            yield scrapy.Request(SITE, self.product, cb_kwargs={"shelf": 7})
        def product(self, response, shelf, page: Mug):
            yield page.to_item() | {"shelf": shelf}
    """
    replies = iter(["Wait", "Wait", "<h1>Mug</h1>"])
    run = project.write(serve(lambda hit: next(replies)), spider, POET).crawl(JOBDIR="job")
    assert run.items == [{"title": "Mug", "shelf": 7}]


IMPERSONATE = ADDON + 'USER_AGENT = ""\nDOWNLOAD_HANDLERS = {"http": "scrapy_impersonate.ImpersonateDownloadHandler"}\n'
IMPERSONATE_ALL = IMPERSONATE + 'DOWNLOADER_MIDDLEWARES = {"spiders.AsFirefox": 950}\n'
AS_FIREFOX = """
class AsFirefox:
    def process_request(self, request):
        request.meta["impersonate"] = "firefox"
"""


@either_spider
def test_scrapy_impersonate_sends_every_request(serve, project, spider):
    project.write(site := serve(Shop()), spider + AS_FIREFOX, IMPERSONATE_ALL)
    assert titles(project.crawl(JOBDIR="job")) == TITLES
    assert all("Firefox/" in hit.headers["User-Agent"] for hit in site.hits)


def test_scrapy_impersonate_goes_through_the_proxy_pool(serve, project):
    with ForwardingProxy("user:secret") as proxy:
        pool = f'BEANS_PROXIES = ["http://user:secret@127.0.0.1:{proxy.server_port}"]'
        project.write(site := serve(Shop()), beans() + AS_FIREFOX, IMPERSONATE_ALL + pool)
        assert titles(project.crawl()) == TITLES
    assert {(hit.headers["Via"], hit.headers["Proxy-Authorization"]) for hit in site.hits} == {("proxy", None)}


def test_a_browser_bean_is_rendered_beside_scrapy_impersonate(serve, project):
    site, spider = serve(shop := Shop(1)), beans().replace('key="sku"', "browser=True") + AS_FIREFOX
    shop.instead["/p/0"] = "<h1></h1><script>document.querySelector('h1').textContent = 'Mug 0'</script>"
    project.write(site, spider, IMPERSONATE_ALL + f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}")
    assert titles(project.crawl()) == ["Mug 0"]
    assert [hit.path for hit in site.hits if "Firefox/" in hit.headers.get("User-Agent", "")] == ["/list", "/api/0"]


def test_an_ajax_call_impersonates_the_browser_that_its_page_did(serve, project):
    hook = '@classmethod\n    def before_download(cls, request): request.meta["impersonate"] = "firefox"'
    run = project.write(site := serve(Shop(1)), beans(hook), IMPERSONATE).crawl()
    assert run.items == [{"sku": "0", "title": "Mug 0", "price": 3}]
    assert [hit.path for hit in site.hits if "Firefox/" in hit.headers.get("User-Agent", "")] == ["/p/0", "/api/0"]


@pytest.mark.parametrize(
    ("spider", "path", "reply"),
    [
        (beans(), "/p/1", "Are you a robot?"),
        (beans(), "/api/1", "<html>Robot?</html>"),
        (PLAIN, "/p/1", Reply("", 503)),
    ],
    ids=["block page", "blocked call", "plain spider"],
)
def test_a_retried_page_is_downloaded_afresh_and_replaces_the_cached_one(serve, project, spider, path, reply):
    project.write(site := serve(shop := Shop()), spider, ADDON + "HTTPCACHE_ENABLED = True")
    shop.instead[path] = reply
    assert project.crawl(JOBDIR="job").stat("beans/frontier/failed") == 1
    shop.instead.clear()
    [item] = retry_failed(project).items
    assert (item["title"], item.get("price", 3)) == ("Mug 1", 3)
    site.hits.clear()
    assert item in project.crawl().items
    assert site.hits == []


@pytest.mark.parametrize("path", ["/p/1", "/api/1"])
def test_a_refusal_is_not_cached(serve, project, path):
    project.write(serve(shop := Shop()), beans(), "HTTPCACHE_ENABLED = True")
    shop.instead[path] = Reply("Blocked", 403)
    assert project.crawl().stat("beans/frontier/failed") == 1
    shop.instead.clear()
    assert {"sku": "1", "title": "Mug 1", "price": 3} in project.crawl().items


@pytest.mark.parametrize(("spider", "requests"), [(beans(), 7), (PLAIN, 4)], ids=["beans", "plain"])
def test_autothrottle_spaces_pages_and_ajax_calls_by_the_latency(serve, project, spider, requests):
    shop, times = Shop(), []

    def slowly(hit):
        times.append(time.monotonic())
        time.sleep(0.05)
        return shop(hit)

    settings = "AUTOTHROTTLE_ENABLED = True\nAUTOTHROTTLE_START_DELAY = 0\nAUTOTHROTTLE_TARGET_CONCURRENCY = 0.25"
    run = project.write(serve(slowly), spider, ADDON + settings).crawl(RANDOMIZE_DOWNLOAD_DELAY=False)
    assert (titles(run), len(times)) == (TITLES, requests)
    # The delay is at least 0.2 s. Without it, the products would be asked for together.
    assert times[-1] - times[0] > 0.15 * (requests - 1)


@pytest.mark.parametrize(("kind", "urls"), [("images", "image_urls"), ("files", "file_urls")])
def test_a_media_pipeline_fills_a_bean_before_it_reaches_a_sink(serve, project, kind, urls):
    fields = f'{urls}: list[str] = Image("img")\n    {kind}: list[dict] = dataclasses.field(default_factory=list)'
    settings = f"""
    ITEM_PIPELINES = {{"scrapy.pipelines.{kind}.{kind.title()}Pipeline": 1}}
    {kind.upper()}_STORE = "media"
    BEANS_SINKS = ["sqlite:///items.db"]
    """
    # The images' URLs fit Product's template too.
    run = project.write(serve(Shop()), beans(fields), settings).crawl(JOBDIR="job")
    with closing(sqlite3.connect(project.root / "items.db")) as database:
        stored = [json.loads(row[0]) for row in database.execute(f"SELECT {kind} FROM product")]
    assert [(project.root / "media" / saved["path"]).is_file() for [saved] in stored] == [True] * 3
    assert "pages 4, items 3, failed 0" in run.log


def test_the_images_pipeline_serves_a_plain_spider(serve, project):
    settings = 'ITEM_PIPELINES = {"scrapy.pipelines.images.ImagesPipeline": 1}\nIMAGES_STORE = "media"'
    run = project.write(serve(Shop()), PLAIN, ADDON + settings).crawl(JOBDIR="job")
    assert [item["images"][0]["status"] for item in run.items] == ["downloaded"] * 3


@pytest.mark.parametrize(
    ("kind", "urls", "more"),
    [("images", "image_urls", ""), ("files", "file_urls", ""), ("images", "photos", "IMAGES_URLS_FIELD = 'photos'")],
)
def test_urls_hidden_from_a_media_pipeline_are_refused(serve, project, kind, urls, more):
    settings = f"""
    ITEM_PIPELINES = {{"scrapy.pipelines.{kind}.{kind.title()}Pipeline": 1}}
    {kind.upper()}_STORE = "media"
    {more}
    """
    run = project.write(
        site := serve(Shop()), beans(f'{urls}: list[str] = Image("img", export=False)'), settings
    ).crawl()
    assert f"Product.{urls} has `export` off" in run.log
    assert site.hits == []


@pytest.mark.parametrize(("arguments", "expected"), [({}, []), ({"timeout": 20}, ["Mug 0"])])
def test_scrapy_impersonate_keeps_to_a_beans_timeout_unless_given_its_own(serve, project, arguments, expected):
    shop = Shop(1)

    def slowly(hit):
        time.sleep(1.5 if hit.path == "/p/0" else 0)
        return shop(hit)

    spider = beans().replace('key="sku"', "timeout=0.3") + AS_FIREFOX
    spider += f'        request.meta["impersonate_args"] = {arguments}'
    run = project.write(serve(slowly), spider, IMPERSONATE_ALL).crawl(RETRY_TIMES=1)
    assert titles(run) == expected
    assert bool(run.stat("retry/count")) == (not expected)


def test_a_beans_file_is_stored_whole_through_scrapy_impersonate(serve, project):
    site, spider = serve(shop := Shop(1)), beans('manual: StoredFile = File("a", download=True)') + AS_FIREFOX
    shop.instead |= {
        "/p/0": '<h1>Mug 0</h1><a href="/manual.txt">',
        "/manual.txt": Reply(b"Tea", headers={"Content-Type": "text/plain"}),
    }
    assert titles(project.write(site, spider, IMPERSONATE_ALL).crawl(FILES_STORE="store")) == ["Mug 0"]
    assert [path.read_bytes() for path in (project.root / "store").rglob("*.txt")] == [b"Tea"]


def test_scrapy_impersonate_passes_over_a_proxy_that_refuses_the_login(serve, project):
    with ForwardingProxy("user:secret") as good, ForwardingProxy("user:other") as bad:
        pool = [f"http://user:secret@127.0.0.1:{proxy.server_port}" for proxy in (bad, good)]
        project.write(serve(Shop()), beans() + AS_FIREFOX, f"{IMPERSONATE_ALL}BEANS_PROXIES = {pool}")
        assert titles(project.crawl()) == TITLES
