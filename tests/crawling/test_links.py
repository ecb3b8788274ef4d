"""What a link or a start keeps, and what it must not."""

import asyncio
import tracemalloc

import pytest

from scrapy_beans import Bean, Custom, DeclarationError, Link, Text
from scrapy_beans.crawling.registry import BeanRegistry
from scrapy_beans.extraction import Page, read_page
from tests.support.site import Crowd, Reply, redirect


def test_every_bean_that_a_link_forces_reads_the_page(serve, project):
    source = """
    class A(Bean):
        a: str = Text("h1")

    class Routed(Bean, url="/p"):
        routed: str = Text("h1")

    class Home(Bean, url="/", emit=False):
        plain: str = Link("a", follow=True)
        same: str = Link("a", follow=Routed)
        other: str = Link("a", follow=A)
        again: str = Link("a", follow=A)

    class S(BeanSpider):
        name, beans, start_urls = "s", [Home, Routed], [SITE]
    """
    site = serve(lambda hit: '<h1>x</h1><a href="/p">')
    assert sorted(project.write(site, source).crawl().items, key=list) == [{"a": "x"}, {"routed": "x"}]
    assert site.paths("/p") == ["/p", "/p"]


def test_two_forced_beans_of_one_name_are_refused():
    def make(css):
        class Part(Bean):
            value: str = Text(css)

        return Part

    class Home(Bean, url="/"):
        one: str = Link("a", follow=make("h1"))
        two: str = Link("a", follow=make("h2"))

    with pytest.raises(DeclarationError, match="Part: two beans"):
        BeanRegistry("S", [Home])


def test_copied_meta_does_not_force_the_bean_on_another_page(serve, project):
    source = """
    class Forced(Bean, emit=False):
        def more_requests(self, response):
            yield scrapy.Request(SITE + "/next", meta=response.meta)

    class Next(Bean, url="/next"):
        title: str = Text("h1")

    class Home(Bean, url="/", emit=False):
        link: str = Link("a", follow=Forced)

    class S(BeanSpider):
        name, beans, start_urls = "s", [Home, Next], [SITE]
    """
    assert project.write(serve(lambda hit: '<h1>x</h1><a href="/p">'), source).crawl().items == [{"title": "x"}]


def test_late_starts_are_read_and_a_bad_one_costs_only_itself(serve, project):
    source = """
    class P(Bean, url="/p/{n}"):
        n: int = Param()

    class S(BeanSpider):
        name, beans = "s", [P]

        async def start(self):
            self.start_urls = [SITE + "/p/1", "", "http://127.0.0.1:80a/p/2", SITE + "/p/3"]
            async for request in super().start():
                yield request
    """
    run = project.write(serve(lambda hit: "x"), source).crawl()
    assert (sorted(item["n"] for item in run.items), run.stat("beans/starts/bad")) == ([1, 3], 2)


def test_before_download_runs_after_a_redirect_and_its_faults_are_summarised(serve, project):
    source = """
    class P(Bean, url="/p/{n}"):
        n: int = Param()

        @classmethod
        def before_download(cls, request):
            if len(request.url.rpartition("/")[2]) > 1:
                raise KeyError("token")
            return request.replace(url=request.url + "?t=1")

    class S(BeanSpider):
        name, beans, start_urls = "s", [P], [SITE + "/p/1", SITE + "/p/{10..18}"]
    """
    site = serve(lambda hit: Reply(status=403) if not hit.query else redirect("/p/2") if hit.path == "/p/1" else "x")
    run = project.write(site, source).crawl()
    assert run.items == [{"n": 2}]
    assert run.log.count("Traceback") == 3
    assert "P.before_download raised 9 times in all." in run.log


@pytest.mark.parametrize("moving", ["/api", "/p"])
def test_a_redirect_keeps_to_the_limit_of_its_new_host(serve, project, moving):
    source = """
    class P(Bean, url="/p/{n}"):
        price: int = Ajax("/api/{n}", Json("$.price"))

    class S(BeanSpider):
        name, beans, start_urls, allowed_domains = "s", [P], [SITE + "/p/{1..12}"], []
    """
    crowd = Crowd(lambda hit: {"price": 5})
    moved = f"http://localhost:{serve(crowd).server_port}"
    site = serve(lambda hit: redirect(moved + hit.path) if hit.path.startswith(moving) else "x")
    run = project.write(site, source, 'DOWNLOAD_SLOTS = {"localhost": {"concurrency": 1}}').crawl()
    assert (run.items, crowd.peak) == ([{"price": 5}] * 12, 1)


def test_close_spider_keeps_the_rows_before_it(serve, project):
    source = """
    class Row(Bean, url="/", each="p"):
        n: int = Text(None)

        def clean(self):
            if self.n == 3:
                raise scrapy.exceptions.CloseSpider("enough")

    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE]
    """
    run = project.write(serve(lambda hit: "<p>1<p>2<p>3"), source).crawl()
    assert run.items == [{"n": 1}, {"n": 2}]
    assert "'finish_reason': 'enough'" in run.log


def test_a_link_that_a_function_reads_carries_the_cleaned_value():
    class Home(Bean):
        title: str = Text("h1")
        next_page: str = Link("a.next", follow=True)
        more: str = Custom(lambda context: context.read(Link("a.more", follow=True, carry="title")))

        def clean(self):
            self.title = self.title.upper()

    page = Page("<h1>tea</h1><a class=next href=/2></a><a class=more href=/m>", "https://a.example/")
    outcome = asyncio.run(read_page(Home, page, fetch=None, params={}))
    assert [link.carried for link in outcome.links] == [{}, {"title": "TEA"}]


def test_huge_links_are_routed_and_not_kept():
    class Item(Bean, url="/p/{id}"):
        title: str = Text("h1")

    registry, padding = BeanRegistry("S", [Item]), "x" * 100_000
    tracemalloc.start()
    try:
        ids = [registry.routes(f"https://a.example/p/{number}?{padding}")[0].params["id"] for number in range(100)]
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert ids == [str(number) for number in range(100)]
    assert kept < 1_000_000
