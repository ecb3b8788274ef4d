import pytest
from scrapy import Request, Spider
from scrapy.crawler import Crawler

from scrapy_beans.runtime.registry import all_beans, readers_of
from tests.support import shop, tree
from tests.support.site import Reply, redirect
from tests.support.tree import links


def spider(beans, listed, start="/index", extra=""):
    return f"""{beans}
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "{start}"]
    beans = [{listed}]
    {extra}
"""


INDEX = """
class Index(Bean, url="/index", emit=False):
    links: list[str] = Link("a", follow=True)
"""


@pytest.mark.parametrize("settings", ["", "TWISTED_REACTOR_ENABLED = False", 'ADDONS = {"scrapy_beans.Addon": 5}'])
def test_the_shop_gives_whole_items_and_each_url_is_fetched_once(serve, project, settings):
    site = serve(shop.answer)
    run = project.write(site, shop.BEANS, settings).crawl()
    assert shop.by_rank(run.items) == shop.ITEMS
    assert len(site.hits) == len({hit.target for hit in site.hits}) == 3 + 12 * 4
    assert "DeprecationWarning" not in run.log


def test_beans_of_one_template_share_a_fetch_and_unrouted_links_are_counted(serve, project):
    beans = INDEX + (
        """
class Title(Bean, url="/p/{n}"):
    n: int = Param()
class Tab(Bean, url="/p/{id}"):
    id: str = Param()
    tab: str | None = Param()
"""
    )
    site = serve(lambda hit: links("/p/7?tab=a+b", "/about"))
    run = project.write(site, spider(beans, "Index, Title, Tab")).crawl()
    assert run.items == [{"n": 7}, {"id": "7", "tab": "a b"}]
    assert site.paths() == ["/index", "/p/7"]
    assert run.stat("beans/links/unrouted") == 1


def test_a_response_is_routed_by_its_final_url_and_a_stray_one_names_the_nearest_template(serve, project):
    site = serve(lambda hit: {"/old": redirect("/t/new"), "/gone": redirect("/tt/x")}.get(hit.path, "<p>x"))
    run = project.write(site, tree.BEANS.replace("/t/a", "/old").replace("/t/b", "/gone")).crawl()
    assert run.items == [{"name": "new"}]
    assert f"No bean fits {site.url}/tt/x, so it was not read. The nearest template is '/t/{{name}}'." in run.log


def test_a_forced_bean_holds_through_redirects(serve, project):
    beans = """
class Offer(Bean, url="/go/{id}"):
    id: int = Param()
    rank: int = Carried()
    url: str = Url()
    trail: list[str] = Trail()
class Index(Bean, url="/index", emit=False):
    rank: int = Const(3)
    link: str = Link("a", follow=Offer, carry=("rank",))
"""
    site = serve(lambda hit: redirect("/elsewhere") if hit.path == "/go/5" else links("/go/5"))
    items = project.write(site, spider(beans, "Index")).crawl().items
    assert items == [{"id": 5, "rank": 3, "url": site.url + "/elsewhere", "trail": [site.url + "/index"]}]


def test_keep_query_strips_other_parameters_before_duplicates_are_judged(serve, project):
    beans = INDEX + 'class P(Bean, url="/p?id={id}", keep_query=("size",)):\n    id: int = Param()'
    site = serve(lambda hit: links("/p?utm=a&id=1", "/p?id=1&utm=b", "/p?id=1&size=L&utm=c"))
    project.write(site, spider(beans, "Index, P")).crawl(CONCURRENT_REQUESTS=1)
    assert [hit.target for hit in site.hits] == ["/index", "/p?id=1", "/p?id=1&size=L"]


def test_a_package_is_scanned_for_beans(serve, project):
    (project.root / "found" / "deep").mkdir(parents=True)
    (project.root / "found" / "__init__.py").touch()
    (project.root / "found" / "deep" / "__init__.py").touch()
    module = 'from scrapy_beans import *\nclass P(Bean, url="/index"):\n    text: str = Text("p")'
    (project.root / "found" / "deep" / "pages.py").write_text(module)
    assert project.write(serve(lambda hit: "<p>x"), spider("", '"found"')).crawl().items == [{"text": "x"}]


@pytest.mark.parametrize(
    "source, message",
    [
        (spider("", ""), "S.beans has no bean with a URL template"),
        (spider("", '"nowhere"'), "S.beans: cannot import the module 'nowhere'"),
        (spider("", '"settings"'), "the module 'settings' defines no bean"),
        (spider("", "7"), "S.beans holds 7"),
        (spider(INDEX + "class Lost(Bean):\n    a: str = Text('a')", "Index, Lost"), "Lost is in S.beans, but no page"),
        (spider('class P(Bean, url="/p"):\n    a: "list[Rov]" = Nested("a")', "P"), "P.a"),
        (spider(INDEX, "Index", extra='start_urls = [SITE, "shop.example/c"]'), "'shop.example/c': the url is not"),
        (spider(INDEX, "Index", extra='start_urls = [SITE, SITE + "/{1..5..0}"]'), "S.start_urls: "),
    ],
)
def test_a_bad_spider_stops_before_the_first_request(serve, project, source, message):
    site = serve(lambda hit: "<p>x")
    run = project.write(site, source).crawl()
    assert (run.code, site.hits) == (1, [])
    assert message in run.log


def hosts(site):
    return sorted(hit.headers["Host"].partition(":")[0] + hit.path for hit in site.hits)


def test_links_and_ajax_to_unknown_hosts_are_not_fetched(serve, project):
    beans = INDEX + '    first: str = Link("a")\n    remote: str | None = Ajax("{first}", Text("p"))'
    site = serve(lambda hit: links(f"http://localhost:{site.server_port}/index"))
    run = project.write(site, spider(beans, "Index")).crawl()
    assert hosts(site) == ["127.0.0.1/index"]
    assert "Index.remote" in run.log
    assert "offsite" in run.log


def test_the_host_that_a_start_redirects_to_is_allowed(serve, project):
    def answer(hit):
        return redirect(f"http://localhost:{site.server_port}/index") if hit.path == "/old" else links("/index?p=2")

    site = serve(answer)
    project.write(site, spider(INDEX, "Index", start="/old")).crawl()
    assert hosts(site) == ["127.0.0.1/old", "localhost/index", "localhost/index"]


@pytest.mark.parametrize(
    "bean",
    ['class P(Bean, url=OTHER + "/p"):\n    text: str = Text("p")', "class P(Bean, url='/p'):\n    text: str = AJAX"],
)
def test_hosts_in_templates_and_ajax_urls_are_allowed(serve, project, bean):
    head = 'OTHER = SITE.replace("127.0.0.1", "localhost")\nAJAX = Ajax(OTHER + "/api", Text("p"))'
    site = serve(lambda hit: links(f"http://localhost:{site.server_port}/p"))
    assert project.write(site, spider(head + INDEX + bean, "Index, P")).crawl().items == [{"text": "pagex"}]


def test_allowed_domains_is_obeyed_even_by_the_redirect_of_a_retry(serve, project):
    def answer(hit):
        if hit.path == "/index" and not hit.query:
            return links("/index?p=2")
        return Reply(status=503) if len(site.hits) == 2 else redirect(f"http://localhost:{site.server_port}/index")

    site = serve(answer)
    project.write(site, spider(INDEX, "Index", extra='allowed_domains = ["127.0.0.1"]')).crawl()
    assert hosts(site) == ["127.0.0.1/index"] * 3


def test_ajax_is_sent_as_the_visitor_of_its_page(serve, project):
    source = """
    class P(Bean, url="/p/{n}"):
        echo: list[str] = Ajax("/api", Json("$.echo"))
    class S(BeanSpider):
        name = "s"
        beans = [P]
        async def start(self):
            for n in "12":
                yield scrapy.Request(f"{SITE}/p/{n}", meta={"cookiejar": n}, headers={"User-Agent": "agent/" + n})
    """

    def answer(hit):
        if hit.path == "/api":
            return {"echo": [hit.headers[name] for name in ("Cookie", "Referer", "User-Agent")]}
        return Reply("<p>x", headers={"Set-Cookie": f"id={hit.path[-1]}; Path=/"})

    site = serve(answer)
    echoes = sorted(item["echo"] for item in project.write(site, source).crawl().items)
    assert echoes == [[f"id={n}", f"{site.url}/p/{n}", f"agent/{n}"] for n in "12"]


def test_a_plain_spider_can_use_every_field(serve, project):
    source = shop.BEANS.partition("class S(")[0] + (
        """
class S(scrapy.Spider):
    name = "s"
    start_urls = [SITE + "/p/k3"]
    async def parse(self, response):
        yield await extract_async(Product, response, fetch=fetcher(self.crawler))
"""
    )
    assert project.write(serve(shop.answer), source).crawl().items == [{**shop.ITEMS[3], "rank": None}]


def test_escapes_in_a_url_are_read_in_the_beans_encoding(serve, project):
    source = """
    class Search(Bean, url="/s/{word}", encoding="gbk"):
        word: str = Param()
        q: str = Param()

    class S(BeanSpider):
        name, beans, start_urls = "s", [Search], [SITE + "/s/%B2%E8?q=%B1%AD"]
    """
    assert project.write(serve(lambda hit: "x"), source).crawl().items == [{"word": "茶", "q": "杯"}]


def test_a_plain_spider_with_a_bean_registry_of_its_own_has_no_beans():
    crawler = Crawler(Spider)
    crawler.spider = Spider("s", bean_registry="books")
    assert (all_beans(crawler), readers_of(crawler, Request("https://shop.example/"))) == (set(), [])
