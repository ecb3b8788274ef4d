import gzip
import time

from tests.support.site import Reply

CHECKED = """
class Stock(Bean, expect="有货", accept_status=410):
    word: str = Text("b")
class Page(Bean, url="/p/{n}", expect="商品", reject="验证码", accept_status=[404, 503]):
    n: str = Param()
    title: str = Text("h1")
    stock: Stock = Ajax("/stock/{n}")
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/p/" + n for n in "busy empty cut gone down captcha".split()]
    beans = [Page]
"""


def gbk(text, status=200):
    headers = {"Content-Type": "text/html; charset=gbk", "Content-Encoding": "gzip"}
    return Reply(gzip.compress(text.encode("gbk")), status, headers)


def test_bad_pages_are_retried_and_never_cached_or_read(serve, project):
    def answer(hit):
        first = site.paths().count(hit.path) == 1
        match hit.path:
            case "/p/busy" | "/stock/busy" if first:
                return gbk("<h1>繁忙</h1><b>繁忙</b>")
            case "/p/empty" if first:
                return " \n"
            case "/p/cut" if first:
                return Reply("<h1>商品", headers={"Content-Length": 99, "Connection": "close"})
            case "/p/gone" | "/p/down":
                return gbk("<h1>没有</h1>", 404 if hit.path == "/p/gone" else 503)
            case "/p/captcha":
                return gbk("<h1>商品验证码</h1>")
            case "/stock/gone":
                return gbk("<b>停产</b>", 410)
        return gbk("<h1>商品名称</h1><b>有货</b>")

    site = serve(answer)
    project.write(site, CHECKED, "HTTPCACHE_ENABLED = True\nDOWNLOAD_FAIL_ON_DATALOSS = False")
    for runs in (1, 2):
        run = project.crawl()
        assert {item["n"]: (item["title"], item["stock"]["word"]) for item in run.items} == {
            **dict.fromkeys(["busy", "empty", "cut"], ("商品名称", "有货")),
            "gone": ("没有", "停产"),
            "down": ("没有", "有货"),
        }
        counts = [site.paths().count(path) for path in ("/p/busy", "/stock/busy", "/p/down", "/p/captcha")]
        assert counts == [2, 2, 1, 3 * runs]
        assert run.stat("beans/frontier/failed") == 1
        assert "the page contains '验证码' (Page.reject)" in run.log


def test_a_page_that_fails_one_bean_is_a_failure_that_names_them_all(serve, project):
    source = """
    class A(Bean, url="/p/{n}", expect="cart"):
        title: str = Text("h1")
    class B(Bean, url="/p/{n}"):
        title: str = Text("h1")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/1"], [A, B]
    """
    run = project.write(serve(lambda hit: "<h1>Busy</h1>"), source).crawl()
    assert run.items == []
    assert "read by none of A, B" in run.log


def test_a_corrupt_document_with_checks_is_one_failure(serve, project):
    source = """
    class Paper(Bean, url="/p/{n}", expect="Abstract"):
        title: str = Text("p")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/1"], [Paper]
    """
    site = serve(lambda hit: Reply(b"%PDF-1.7 broken", headers={"Content-Type": "application/pdf"}))
    run = project.write(site, source).crawl()
    assert (run.items, len(site.hits), run.stat("beans/frontier/failed")) == ([], 1, 1)
    assert "Traceback" not in run.log


def test_retry_after_holds_back_pages_and_ajax_of_that_host_only(serve, project):
    times = {}

    def answer(hit):
        times.setdefault(hit.path, []).append(time.monotonic())
        if hit.path in ("/p/slow", "/api/slow") and len(times[hit.path]) == 1:
            return Reply(status=429, headers={"Retry-After": 1})
        return "<h1>Mug</h1>"

    source = """
    class Page(Bean, url="/p/{n}"):
        title: str = Ajax("/api/{n}", Text("h1"))
    class S(BeanSpider):
        name, beans = "s", [Page]
        start_urls = [SITE + "/p/slow", SITE.replace("127.0.0.1", "localhost") + "/p/{1..3}"]
    """
    site = serve(answer)
    assert len(project.write(site, source).crawl(CONCURRENT_REQUESTS=1, BEANS_LANES=4).items) == 4
    assert [times[path][1] - times[path][0] >= 1 for path in ("/p/slow", "/api/slow")] == [True, True]
    assert times["/p/1"][0] < times["/p/slow"][1]
