import gzip

import pytest

from tests.support.project import wait_for
from tests.support.site import Crowd, Reply, redirect

RUN = ("beans", "run", "s")
SOURCE = """
class Product(Bean, url="/p/{n}", keep_query=[]):
    n: int = Param()
    title: str = Text("h1")

class S(BeanSpider):
    name, beans, sitemap_urls = "s", [Product], [SITE + "/sitemap.xml"]
"""


def urlset(*urls):
    return f"<urlset>{''.join(f'<url><loc>{url}</loc></url>' for url in urls)}</urlset>"


def products(numbers):
    return urlset(*(f"/p/{n}" for n in numbers))


def index(*urls):
    return f"<sitemapindex>{''.join(f'<sitemap><loc>{url}</loc></sitemap>' for url in urls)}</sitemapindex>"


def answering(files):
    return lambda hit: "<h1>Mug</h1>" if hit.path.startswith("/p/") else files.get(hit.path)


def numbers(*runs):
    return sorted(item["n"] for run in runs for item in run.items)


def test_robots_txt_leads_through_every_kind_of_file_once(serve, project):
    files = {}
    site = serve(answering(files))
    files |= {
        "/robots.txt": f"User-agent: *\nDisallow: /p/4\nSitemap: {site.url}/old.xml\nSitemap: /c.txt",
        "/old.xml": redirect("/index.xml"),
        "/index.xml": index("/a.xml.gz", "/old.xml", "/b.xml", "/b.xml"),
        "/a.xml.gz": gzip.compress(urlset("/p/1", "/about", "/p/4").encode()),
        "/b.xml": urlset("/p/2", "/p/1?utm=x", "mailto:a@shop.example"),
        "/c.txt": f"{site.url}/p/3\n",
    }
    run = project.write(site, SOURCE).crawl((*RUN, "-a", f"sitemap_urls={site.url}/robots.txt"), ROBOTSTXT_OBEY=True)
    assert (run.code, numbers(run)) == (0, [1, 2, 3])
    assert [run.stat(f"beans/sitemaps/{name}") for name in ("files", "unrouted", "repeated")] == [5, 1, 2]
    assert f"Entries that fit no bean: 1, such as {site.url}/about" in run.log
    assert "b.xml, line 1: 'mailto:a@shop.example' is not one http or https URL" in run.log
    assert "/about" not in site.paths()


def test_a_file_is_fetched_only_when_the_crawl_needs_its_starts(serve, project):
    site = serve(answering({"/sitemap.xml": index("/a.xml", "/b.xml"), "/a.xml": products(range(50_000))}))
    run = project.write(site, SOURCE).crawl(CLOSESPIDER_ITEMCOUNT=5)
    assert 5 <= len(run.items) <= run.stat("beans/sitemaps/starts") < 500
    assert "/b.xml" not in site.paths()


def test_a_start_has_its_lastmod_and_begins_its_trail(serve, project):
    sitemap = "<urlset><url><lastmod>2024-05-01</lastmod><loc>/p/1</loc></url><url><loc>/p/2</loc></url></urlset>"
    more = """trail: list[str] = Trail()
    asked: Any = CurrentRequest(export=False)
    changed: str | None = None
    def clean(self):
        self.changed = self.asked.meta["beans_lastmod"]"""
    site = serve(answering({"/sitemap.xml": sitemap}))
    run = project.write(site, SOURCE.replace('title: str = Text("h1")', more)).crawl(JOBDIR="job")
    assert {item["n"]: item["changed"] for item in run.items} == {1: "2024-05-01", 2: None}
    assert not any("sitemap" in url for item in run.items for url in item["trail"])


@pytest.mark.parametrize(
    "reply, reason",
    [
        (Reply(status=503), "it answered HTTP 503"),
        ("<html>Oops</html>", "it is no sitemap"),
        (products([1])[:-9], "it ends before its </urlset>"),
        (gzip.compress(b" " * (1 << 20)) * 65, "unpacks to more than the limit"),
        (index("file:///sitemap.xml"), "'file:///sitemap.xml' is not one http or https URL"),
    ],
    ids=["status", "html", "cut", "bomb", "file"],
)
def test_a_sitemap_that_fails_cuts_the_list_short_and_the_others_are_read(serve, project, reply, reason):
    site = serve(answering({"/sitemap.xml": index("/a.xml", "/b.xml"), "/a.xml": reply, "/b.xml": products([1, 2])}))
    run = project.write(site, SOURCE).crawl(RUN)
    assert numbers(run) == [1, 2]
    assert f"The sitemap {site.url}/a.xml could not be read to its end" in run.log
    assert reason in run.log
    assert "sitemap list: cut short" in run.log
    assert "now the baseline" not in run.log


@pytest.mark.parametrize("sitemap", [None, urlset("/about"), index("/sitemap.xml")], ids=["404", "no fit", "loop"])
def test_a_crawl_whose_sitemap_gives_no_start_is_broken(serve, project, sitemap):
    run = project.write(serve(answering({"/sitemap.xml": sitemap})), SOURCE).crawl(RUN)
    assert run.code == 3
    assert "sitemap.xml gave 0 starts" in run.log


def test_runs_share_a_baseline_though_the_sitemap_changes(serve, project):
    files = {"/sitemap.xml": products(range(60)), "/other.xml": products([1])}
    site = serve(answering(files))
    assert "now the baseline" in project.write(site, SOURCE).crawl(RUN).log
    files["/sitemap.xml"] = products([100, 101])
    assert project.crawl(RUN).code == 3
    assert project.write(site, SOURCE.replace("sitemap.xml", "other.xml")).crawl(RUN).code == 0


def test_indexes_without_end_are_refused(serve, project):
    site = serve(lambda hit: index(hit.path + "x"))
    run = project.write(site, SOURCE).crawl(RUN)
    assert (run.code, len(site.hits)) == (3, 5)
    assert "nested more than 5 sitemaps deep" in run.log


def test_a_sitemap_cannot_lead_to_another_host_unless_it_is_allowed(serve, project):
    other = serve(answering({"/b.xml": products([3])}))
    elsewhere = other.url.replace("127.0.0.1", "localhost")
    files = {"/sitemap.xml": index("/a.xml", f"{elsewhere}/b.xml"), "/a.xml": urlset("/p/1", f"{elsewhere}/p/2")}
    site = serve(answering(files))
    source = SOURCE.replace("keep_query=[]", 'headers={"X-Key": "k-123"}')
    run = project.write(site, source).crawl()
    assert (numbers(run), other.hits, run.stat("beans/sitemaps/offsite")) == ([1], [], 1)
    assert "b.xml could not be read to its end: it is on another host" in run.log
    assert site.hits[-1].headers["X-Key"] == "k-123"

    run = project.write(site, source + '    allowed_domains = ["127.0.0.1", "localhost"]').crawl()
    assert numbers(run) == [1, 2, 3]
    assert [hit.headers["X-Key"] for hit in other.hits] == [None] * 3


def big_site(serve):
    files = {"/sitemap.xml": index("/a.xml", "/b.xml"), "/a.xml": products(range(300))}
    return serve(Crowd(answering(files | {"/b.xml": products(range(300, 400))}), 0.01))


def test_no_page_is_lost_to_a_kill(serve, project):
    site = big_site(serve)
    first = project.write(site, SOURCE).start(feed="items.jsonl", JOBDIR="job")
    wait_for(lambda: len(site.hits) > 100)
    first.process.kill()
    first.wait()
    run = project.crawl(feed="items.jsonl", JOBDIR="job")
    assert set(numbers(run)) == set(range(400))
    assert len(site.paths("/p/")) < 490


def test_a_crawl_that_stops_during_a_sitemap_is_not_finished(serve, project):
    files = {"/sitemap.xml": index("/a.xml", "/b.xml"), "/a.xml": products([1]), "/b.xml": products([2])}

    def answer(hit):
        if hit.path == "/b.xml":
            wait_for(lambda: "Closing spider" in project.runs[0].log)
        return answering(files)(hit)

    first = project.write(serve(answer), SOURCE).crawl(JOBDIR="job", CLOSESPIDER_ITEMCOUNT=1)
    assert "could not be read" not in first.log
    assert "Traceback" not in first.log
    assert (numbers(first), numbers(project.crawl(JOBDIR="job"))) == ([1], [2])


def test_workers_share_the_entries_and_a_late_one_fetches_nothing(serve, project, redis_server):
    site = big_site(serve)
    shared = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url}
    project.write(site, SOURCE.replace('"s"', '"mapped"'))
    workers = [project.start(("crawl", "mapped"), **shared) for _ in range(2)]
    assert numbers(*(worker.wait() for worker in workers)) == list(range(400))
    hits = len(site.hits)
    assert (project.crawl(("crawl", "mapped"), **shared).code, len(site.hits)) == (0, hits)
    assert len(project.crawl(("crawl", "mapped", "-a", f"sitemap_urls={site.url}/b.xml"), **shared).items) == 100


@pytest.mark.parametrize("frontier", ["memory", "disk", "redis"])
def test_a_loop_takes_up_new_entries_and_repeats_each_once_a_round(serve, project, request, frontier):
    site = serve(answering(files := {"/sitemap.xml": index("/a.xml"), "/a.xml": products([1])}))
    settings = {"JOBDIR": "job"} if frontier == "disk" else {}
    if frontier == "redis":
        settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": request.getfixturevalue("redis_server").url}
    project.write(site, "import scrapy_beans.crawling.sitemaps as module\nmodule.LEAST_REST = 0\n" + SOURCE)
    run = project.start(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.3, **settings)
    wait_for(lambda: len(site.paths("/p/1")) >= 4)
    files["/a.xml"] = products([1, 2])
    wait_for(lambda: site.paths("/p/2"))
    before = len(site.paths("/p/1"))
    wait_for(lambda: len(site.paths("/p/2")) >= 4)
    assert len(site.paths("/p/1")) - before <= 5
    run.process.terminate()
    assert set(numbers(run.wait())) == {1, 2}
    assert "Traceback" not in run.log


def test_an_entry_that_a_bean_excludes_is_counted_and_not_fetched(serve, project):
    site = serve(answering({"/sitemap.xml": urlset("/p/1", "/p/new", "/p/2")}))
    run = project.write(site, SOURCE.replace("keep_query=[]", 'exclude="/p/new"')).crawl(RUN)
    assert (run.code, numbers(run), site.paths("/p/n"), run.stat("beans/sitemaps/unrouted")) == (0, [1, 2], [], 1)


def test_the_login_comes_before_the_sitemap(serve, project):
    pages = answering({"/": "Welcome", "/sitemap.xml": products([1])})
    site = serve(lambda hit: pages(hit) if hit.headers["Cookie"] == "sid=abc123" else Reply(status=403))
    run = project.write(site, SOURCE + '    login = Login(SITE, cookies={"sid": "abc123"})').crawl()
    assert numbers(run) == [1]


def test_scrapys_sitemap_spider_keeps_its_own_handling(serve, project):
    files = {}
    site = serve(answering(files))
    files["/sitemap.xml"] = Reply(urlset(f"{site.url}/p/1", f"{site.url}/about"), headers={"Content-Type": "text/xml"})
    run = project.write(site, SOURCE.replace("(BeanSpider)", "(scrapy.spiders.SitemapSpider, BeanSpider)")).crawl()
    assert (numbers(run), sorted(site.paths())) == ([1], ["/about", "/p/1", "/sitemap.xml"])


def test_a_rule_file_takes_sitemaps_with_variables_and_ranges(serve, project):
    site = serve(answering({"/en-1.xml": products([1]), "/en-2.xml": products([2])}))
    rules = "sitemap_urls: ${site}/en-{1..2}.xml\nbeans: {P: {url: '/p/{n}', fields: {n: {param: n, type: int}}}}"
    (project.write(site, "").root / "shop.yaml").write_text(rules)
    check = project.scrapy("beans", "check", "shop.yaml", "-a", f"site={site.url}").wait()
    assert (check.code, site.hits) == (0, [])
    assert "the sitemaps are not fetched" in check.log
    assert numbers(project.crawl(("beans", "run", "shop.yaml", "-a", f"site={site.url}"))) == [1, 2]


@pytest.mark.parametrize(
    "line, message",
    [
        ('sitemap_urls = ["shop.example/s.xml"]', "S.sitemap_urls: 'shop.example/s.xml': it is not an http or https"),
        ("sitemap_urls, sitemap_url = (), SITE", "S.sitemap_url: did you mean sitemap_urls?"),
    ],
)
def test_a_bad_declaration_stops_before_the_first_request(serve, project, line, message):
    site = serve(answering({}))
    run = project.write(site, f"{SOURCE}    {line}").crawl(RUN)
    assert (run.code, site.hits) == (1, [])
    assert message in run.log
