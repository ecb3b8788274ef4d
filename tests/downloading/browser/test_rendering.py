import time
from base64 import b64encode

import pytest

from scrapy_beans.beans.browser import Browser, Click, Fill, Script, Scroll, Wait
from scrapy_beans.errors import DeclarationError
from tests.support.browser import LOAD, values
from tests.support.site import Reply, redirect

FORM = """<meta charset=gbk><h1>茶叶</h1><input><img src=/logo.png><p id=out></p>
<button onclick="fetch('/api').then(() => { out.innerHTML = '<b>ok</b>'; state.q = field.value })">go</button>
<script>let state = {}; const field = document.querySelector('input'); document.cookie = 'js=2';
fetch('OTHER/third', {mode: 'no-cors'}); fetch('/hop', {mode: 'no-cors'})</script><a href=/after>on</a>"""
FORM_SPIDER = """
ACTIONS = [Fill("input", "hunter"), Click("button"), Wait("#out b"), Script("state.q += 2")]
class Part(Bean, browser=True):
    text: str = Text("p")
class Form(Bean, url="/form", encoding="gbk", headers={"X-Key": "k"}, cookies={"cur": "EUR"},
           browser=Browser(ACTIONS, block="image")):
    title: str = Text("h1")
    typed: str = JsVar("state.q")
    part: Part = Ajax("/part")
    after: str = Link("a", follow=True)
class After(Bean, url="/after", emit=False):
    text: str = Text("p")
class S(BeanSpider):
    name, beans, start_urls = "s", [Form, After], [SITE + "/older"]
"""


def test_a_redirect_to_a_browser_bean_is_rendered_as_the_same_visitor(serve, browse):
    other = serve(lambda hit: "")
    pages = {
        "/older": redirect("/old", **{"Set-Cookie": "cur=USD"}),
        "/old": redirect("/form", **{"Set-Cookie": "plain=1"}),
        "/form": Reply(FORM.replace("OTHER", other.url).encode("gbk"), headers={"Content-Type": "text/html"}),
        "/hop": redirect(other.url + "/hopped"),
        "/part": "<p></p><script>document.querySelector('p').append('drawn')</script>",
    }
    site = serve(lambda hit: pages.get(hit.path, "<p>plain</p>"))
    run = browse(site, FORM_SPIDER, USER_AGENT="Tester", LOG_LEVEL="DEBUG")
    assert run.items == [{"title": "茶叶", "typed": "hunter2", "part": {"text": "drawn"}, "after": site.url + "/after"}]
    sent = {hit.path: hit.headers for hit in site.hits}
    assert (sent["/form"]["X-Key"], sent["/api"]["X-Key"]) == ("k", "k")
    assert sorted(sent["/form"]["Cookie"].split("; ")) == ["cur=EUR", "plain=1"]
    assert sorted(sent["/after"]["Cookie"].split("; ")) == ["cur=USD", "js=2", "plain=1"]
    assert "/logo.png" not in sent
    outside = {hit.path: (hit.headers["X-Key"], hit.headers["User-Agent"]) for hit in other.hits}
    assert outside == {"/third": (None, "Tester"), "/hopped": (None, "Tester")}
    assert (run.stat("beans/browser/pages"), run.stat("beans/browser/launches")) == (2, 1)


LISTS = {
    "/feed": """<style>li {height: 900px}</style><ul id=list><li>f0</ul><script>let n = 0, busy;
        onscroll = async () => { if (busy || n > 2) return; busy = true; await fetch('/slow');
        list.innerHTML += `<li>f${++n}`; busy = false }</script>""",
    "/pager/swap": """<ul id=list><li>p0</ul><script>let n = 0</script><button onclick="fetch('/slow').then(
        () => { list.innerHTML = `<li>p${++n}`; this.disabled = n == 2 })">next</button>""",
    "/pager/more": """<ul id=list><li>m0</ul><script>let n = 0</script>
        <button onclick="list.innerHTML += `<li>m${++n}`; n == 2 && this.remove()">more</button>""",
    "/pager/broken": """<ul><li>b0</ul><button onclick="fetch('/error')">next</button>""",
    "/error": Reply("no", 500),
    "/away": redirect("/pager/more"),
}
LIST_SPIDER = """
class Feed(Bean, url=["/feed", "/away"], each="li", browser=Browser([Scroll()])):
    row: str = Text()
class Pager(Bean, url="/pager/{kind}", each="li", browser=Browser([Click("button", repeat=True)])):
    row: str = Text()
class S(BeanSpider):
    name, beans = "s", [Feed, Pager]
    start_urls = [SITE + path for path in ("/feed", "/pager/swap", "/away", "/pager/broken")]
"""


def test_scrolls_and_pagers_give_every_row_once_or_fail(serve, browse):
    run = browse(serve(lambda hit: LISTS.get(hit.path) or time.sleep(0.4) or "ok"), LIST_SPIDER, RETRY_TIMES=0)
    assert values(run, "row") == ["f0", "f1", "f2", "f3", "m0", "m1", "m2", "p0", "p1", "p2"]
    assert "/error gave HTTP 500" in run.log


LOADERS = {
    "/retried": LOAD + "load('/once/a')</script>",
    "/repeats": LOAD + "load('/once/b').catch(() => setTimeout(load, 700, '/once/b'))</script>",
    "/cut": LOAD + "load('/short')</script>",
    "/scriptless": "<h1>loading</h1><script src=/limited></script>",
    "/unharmed": """<h1>unharmed</h1><img src=/limited><script>fetch('/missing'); fetch('OTHER', {mode: 'no-cors'});
        fetch('/blocked'); fetch('/slow', {signal: AbortSignal.timeout(50)})</script>""",
    "/short": Reply("{", headers={"Content-Length": 99, "Connection": "close"}),
    "/limited": Reply("no", 429),
    "/blocked": Reply("no", 500),
}
LOAD_SPIDER = """
class P(Bean, url="/{name}", browser=True):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    custom_settings = {"PLAYWRIGHT_ABORT_REQUEST": lambda request: request.url.endswith("/blocked")}
    start_urls = [SITE + path for path in ("/retried", "/repeats", "/cut", "/scriptless", "/unharmed")]
"""


def test_a_page_that_lacks_its_own_data_is_retried_and_never_read(serve, browse):
    def answer(hit):
        if hit.path.startswith("/once"):
            return {"title": hit.path} if len(site.paths(hit.path)) > 1 else Reply("no", 503)
        if hit.path == "/slow":
            time.sleep(1)
        page = LOADERS.get(hit.path)
        return page.replace("OTHER", other.url) if isinstance(page, str) else page

    site, other = serve(answer), serve(lambda hit: Reply("no", 500))
    run = browse(site, LOAD_SPIDER, RETRY_TIMES=1)
    assert values(run, "title") == ["/once/a", "/once/b", "unharmed"]
    assert [len(site.paths(path)) for path in ("/retried", "/repeats", "/cut", "/unharmed")] == [2, 1, 2, 1]
    assert "/limited gave HTTP 429" in run.log
    assert run.stat("beans/browser/unsettled") == 0
    assert "/short failed with net::ERR_CONTENT_LENGTH_MISMATCH" in run.log


FETCHED_PAGER_SPIDER = """
class Row(Bean, each="li", browser=Browser([Click("button", repeat=True)])):
    text: str = Text()
class P(Bean, url="/"):
    rows: list[Row] = Ajax("/rows")
class S(BeanSpider):
    name, beans, start_urls = "s", [P], [SITE]
"""


def test_a_pager_fetched_by_ajax_is_refused_before_the_first_request(serve, browse):
    site = serve(lambda hit: "<li>one")
    run = browse(site, FETCHED_PAGER_SPIDER)
    assert "P.rows: Ajax reads one page, and Row turns a pager" in run.log
    assert (run.code, site.hits) == (1, [])


TROUBLE_SPIDER = """
class P(Bean, url="/{name}", timeout=6, browser=Browser([Fill("input", "hun" + "ter2")])):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        for name in ("hangs", "lacks", "busy"):
            yield scrapy.Request(f"{SITE}/{name}", meta={"proxy": os.environ["PROXY"]})
"""


def test_troubled_pages_are_retried_through_their_proxy_and_then_fail(serve, project, browse):
    def answer(hit):
        if hit.headers["Proxy-Authorization"] != "Basic " + b64encode(b"me:pw").decode():
            return Reply("who?", 407, {"Proxy-Authenticate": 'Basic realm="p"'})
        asked.append(hit.path)
        if asked.count(hit.path) == 1 and hit.path != "/lacks":
            return Reply("", 503) if hit.path == "/busy" else "<script>for (;;);</script>"
        return f"<h1>{hit.path}</h1>" + "<input>" * (hit.path != "/lacks")

    asked, site, proxy = [], serve(lambda hit: "direct"), serve(answer)
    project.env["PROXY"] = proxy.url.replace("//", "//me:pw@")
    run = browse(site, TROUBLE_SPIDER, RETRY_TIMES=1, LOG_LEVEL="DEBUG")
    assert values(run, "title") == ["/busy", "/hangs"]
    assert (asked.count("/lacks"), site.hits) == (2, [])
    assert "Fill(css='input') took over 6 seconds" in run.log
    assert "hunter2" not in run.log


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Click(""), "should be a CSS selector"),
        (lambda: Click("a", repeat=0), "repeat=0"),
        (lambda: Fill("a", 1234), "should be a str, not int"),
        (lambda: Wait(3), "css=3"),
        (lambda: Scroll(0), "times=0"),
        (lambda: Script(None), "JavaScript source"),
        (lambda: Browser(["a"]), "'a' is not an action"),
        (lambda: Browser(block=["images"]), "cannot block 'images'"),
        (lambda: Browser([Click("a", repeat=2), Click("b", repeat=True)]), "one pager"),
    ],
)
def test_a_bad_declaration_fails_at_once(declare, message):
    with pytest.raises(DeclarationError, match=message):
        declare()


CRASH_SPIDER = """
from scrapy_beans.downloading.browser.handler import Chromium
class P(Bean, url="/{name}", browser=True):
    said: str = Regex("said (.+?)!")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        yield scrapy.Request(SITE + "/dies")
        while not os.path.exists("loading"):
            await asyncio.sleep(0.05)
        await self.crawler.get_extension(Chromium).playwright.browser.close()
        yield scrapy.FormRequest(SITE + "/post", formdata={"a": "b"}, cookies={"c": "d"}, meta={"cookiejar": 2})
        yield scrapy.Request(SITE + "/json")
"""


def test_a_lost_browser_is_replaced_and_serves_posts_and_json(serve, project, browse):
    def answer(hit):
        if not (project.root / "loading").exists():
            (project.root / "loading").touch()
            time.sleep(3)
        text = f"said {hit.method} {hit.path} {hit.body.decode()} {hit.headers['Cookie']}!"
        return {"text": text} if hit.path == "/json" else f"<p>{text}"

    run = browse(serve(answer), CRASH_SPIDER)
    said = [text.split() for text in values(run, "said")]
    assert said == [["GET", "/dies", "None"], ["GET", "/json", "None"], ["POST", "/post", "a=b", "c=d"]]
    assert run.stat("beans/browser/launches") == 2


TWO_COOKIES = """
class P(Bean, url="/", browser=True, headers={"Cookie": "a=1; a=2; b=3", "X-Key": "k"}):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [P], [SITE]
"""


def test_two_cookies_of_one_name_are_both_sent_until_the_page_replaces_them(serve, browse):
    other = serve(lambda hit: "")
    script = """fetch('/hop', {mode: 'no-cors'}).then(() => { document.cookie = 'a=new'; load('/data') })</script>"""
    away = redirect(other.url.replace("127.0.0.1", "localhost"))
    site = serve(lambda hit: {"/": LOAD + script, "/hop": away, "/data": {"title": "tea"}}.get(hit.path))
    assert browse(site, TWO_COOKIES).items == [{"title": "tea"}]
    sent = {hit.path: sorted(hit.headers.get("Cookie", "").split("; ")) for hit in site.hits}
    assert sent["/"] == sent["/hop"] == ["a=1", "a=2", "b=3"]
    assert sent["/data"] == ["a=new", "b=3"]
    assert [(hit.headers["Cookie"], hit.headers["X-Key"]) for hit in other.hits] == [(None, None)]
