import time

from tests.support import tree
from tests.support.site import Crowd, Reply, redirect
from tests.support.tree import ONE_TAB, lane, links

KINDS = """
class Index(Bean, url="/index", emit=False):
    links: list[str] = Link("a", follow=True)
class A(Bean, url="/a/{{n}}", {}):
    n: int = Param()
class B(Bean, url="/b/{{n}}", {}):
    n: int = Param()
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/index"]
    beans = [Index, A, B]
"""

# A lane with nothing queued misses its turn. So no download begins before both starts and all earlier pages are read.
IN_STEP = """
import asyncio
class InStep:
    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()
    async def process_request(self, request):
        while self.crawler.stats.get_value("scheduler/enqueued") < 2 or not self.crawler.engine.scraper.slot.is_idle():
            await asyncio.sleep(0.005)
S.custom_settings = {"DOWNLOADER_MIDDLEWARES": {InStep: 1}}
"""


def kinds(hit):
    return links(*(f"/{kind}/{n}" for kind in "ab" for n in range(9)))


def test_one_tab_is_depth_first_across_starts_and_breadth_first_inside(serve, project):
    site = serve(tree.answer)
    project.write(site, tree.BEANS).crawl(**ONE_TAB)
    assert site.paths() == lane("a") + lane("b")


def test_open_lanes_take_turns(serve, project):
    site = serve(tree.answer)
    project.write(site, tree.BEANS + IN_STEP).crawl(CONCURRENT_REQUESTS=1, BEANS_LANES=2)
    assert "".join(path[3] for path in site.paths()) == "ab" * 7


def test_as_many_lanes_open_as_requests_may_run(serve, project):
    site = serve(tree.answer)
    project.write(site, tree.BEANS).crawl(CONCURRENT_REQUESTS=1)
    assert site.paths() == lane("a") + lane("b")


def test_one_start_can_use_the_whole_concurrency(serve, project):
    crowd = Crowd(kinds, seconds=0.15)
    project.write(serve(crowd), KINDS.format("", "")).crawl(CONCURRENT_REQUESTS=6)
    assert crowd.peak == 6


def test_a_host_at_its_limit_does_not_hold_up_another(serve, project):
    def answer(hit):
        if hit.path == "/index":
            return links(*(f"/a/{n}" for n in range(3)), *(f"{other}/b/{n}" for n in range(3)))
        return time.sleep(0.3 if hit.path.startswith("/a/") else 0) or "<p>x"

    site = serve(answer)
    other = f"http://localhost:{site.server_port}"
    source = KINDS.format("", "") + '    allowed_domains = ["127.0.0.1", "localhost"]'
    project.write(site, source).crawl(CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert site.paths("/b") == ["/b/0", "/b/1", "/b/2"]
    assert site.paths()[-1] == "/a/2"


def test_higher_priority_goes_first(serve, project):
    site = serve(kinds)
    project.write(site, KINDS.format("", "priority=5")).crawl(CONCURRENT_REQUESTS=1)
    assert site.paths()[1:] == [f"/{kind}/{n}" for kind in "ba" for n in range(9)]


def test_weights_share_the_turns(serve, project):
    site = serve(kinds)
    project.write(site, KINDS.format("weight=1", "weight=2")).crawl(**ONE_TAB)
    assert "".join(path[1] for path in site.paths()[1:13]) == "bab" * 4


def test_a_start_link_waits_for_a_lane_of_its_own(serve, project):
    source = (
        """
    class Index(Bean, url="/index", emit=False):
        trees: list[str] = Link("a", start=True)
    """.replace("    class", "class")
        + tree.BEANS.replace("[Page]", "[Index, Page]")
    )
    source = source.replace('[SITE + "/t/a", SITE + "/t/b"]', '[SITE + "/index"]')
    site = serve(lambda hit: links("/t/a", "/t/b", "/t/a") if hit.path == "/index" else tree.answer(hit))
    run = project.write(site, source).crawl(**ONE_TAB)
    assert site.paths() == ["/index", *lane("a"), *lane("b")]
    assert run.stat("beans/lanes/closed") == 3


def test_starts_are_fetched_once_and_so_is_what_they_redirect_to(serve, project):
    def answer(hit):
        if hit.path == "/t/b" and site.paths().count("/t/b") == 1:
            return Reply(status=503)
        return "<p>x" if hit.path == "/t/c" else redirect("/t/c")

    site = serve(answer)
    run = project.write(site, tree.BEANS.replace('"/t/b"]', '"/t/b", SITE + "/t/a#again"]')).crawl(**ONE_TAB)
    assert site.paths() == ["/t/a", "/t/c", "/t/b", "/t/b"]
    assert run.stat("dupefilter/filtered") == 2


def test_a_redirect_back_into_its_own_chain_is_no_duplicate(serve, project):
    def answer(hit):
        if hit.path == "/cookie":
            return redirect("/t/a", **{"Set-Cookie": "a=1"})
        return "<p>x" if hit.headers["Cookie"] else redirect("/cookie")

    site = serve(answer)
    assert project.write(site, tree.BEANS).crawl(**ONE_TAB).items == [{"name": "a"}, {"name": "b"}]


def test_loop_runs_each_start_again_with_its_pages(serve, project):
    site = serve(tree.answer)
    project.write(site, tree.BEANS).crawl(**ONE_TAB, BEANS_LOOP=True, CLOSESPIDER_PAGECOUNT=30)
    assert site.paths()[:28] == (lane("a") + lane("b")) * 2


def test_loop_reads_every_start_before_it_repeats_one(serve, project):
    site = serve(lambda hit: "<p>x")
    source = tree.BEANS.replace('[SITE + "/t/a", SITE + "/t/b"]', '[SITE + "/t/{1..150}"]')
    project.write(site, source).crawl(**ONE_TAB, BEANS_LOOP=True, CLOSESPIDER_PAGECOUNT=152)
    assert site.paths()[:152] == [f"/t/{n}" for n in [*range(1, 151), 1, 2]]


def test_revisit_spares_pages_that_were_read_even_through_a_redirect(serve, project):
    def answer(hit):
        replies = {"/index": links("/a/1", "/a/2", "/a/404"), "/a/2": redirect("/a/3"), "/a/404": None}
        return replies.get(hit.path, "<p>x")

    site = serve(answer)
    project.write(site, KINDS.format("revisit=dt.timedelta(hours=1)", ""))
    project.crawl(**ONE_TAB, BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.05, CLOSESPIDER_PAGECOUNT=8)
    assert site.paths()[:9] == ["/index", "/a/1", "/a/2", "/a/3", "/a/404", *["/index", "/a/404"] * 2]


def test_the_report_counts_spared_pages_whatever_becomes_of_their_stat(serve, project):
    erase = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.erase, scrapy.signals.spider_idle)
        return spider
    def erase(self):
        self.crawler.stats.set_value("beans/revisit/skipped", 0)
    """
    project.write(serve(kinds), KINDS.format("revisit=3600", "") + erase).crawl(JOBDIR="job")
    assert "failed 0, skipped 9" in project.crawl(JOBDIR="job").log


def test_starts_are_read_lazily(serve, project):
    source = """
    class Page(Bean, url="/t/{n}"):
        n: int = Param()

    class S(BeanSpider):
        name = "s"
        beans = [Page]

        async def start(self):
            for n in range(200_000):
                self.crawler.stats.set_value("starts_read", n)
                yield scrapy.Request(f"{SITE}/t/{n}")
    """
    run = project.write(serve(lambda hit: time.sleep(0.1) or "<p>x"), source).crawl(CLOSESPIDER_ITEMCOUNT=20)
    assert len(run.items) >= 20
    assert run.stat("starts_read") < 200


def test_a_request_from_an_idle_handler_is_a_start(serve, project):
    source = tree.BEANS + (
        """
    async def start(self):
        self.crawler.signals.connect(self.idle, scrapy.signals.spider_idle)
        yield scrapy.Request(SITE + "/t/a")

    def idle(self):
        self.crawler.signals.disconnect(self.idle, scrapy.signals.spider_idle)
        self.crawler.engine.crawl(scrapy.Request(SITE + "/t/b"))
"""
    )
    site = serve(tree.answer)
    assert project.write(site, source).crawl(**ONE_TAB).stat("beans/lanes/closed") == 2
    assert site.paths() == lane("a") + lane("b")
