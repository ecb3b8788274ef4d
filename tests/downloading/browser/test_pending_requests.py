"""When a page is read, and when a scroll or pager has ended, however slow the site, the crawl or the page."""

import time

from tests.support.browser import LOAD, values
from tests.support.site import Reply

CHAIN = """<ul id=list><li>NAME0</ul><script>let n = 0, busy;
    const next = async show => { if (busy || n) return; busy = true;
    for (let i = 0; i < 5; i++) await (await fetch('/slow')).text();
    show(`<li>NAME${++n}`) }</script>"""
CHAINS = {
    "/feed": CHAIN + "<script>onscroll = () => next(row => list.innerHTML += row)</script>",
    "/pager/quiet": CHAIN + "<button onclick='next(row => { list.innerHTML = row; this.remove() })'>next</button>",
    "/pager/spins": CHAIN
    + """<button onclick="list.innerHTML = '<li>loading'; next(row => { list.innerHTML = row; this.remove() })">
        next</button>""",
    "/pager/late": """<ul id=list><li>NAME0</ul><button hidden onclick="list.innerHTML = '<li>NAME1'; this.remove()">
        next</button><script>const show = () => document.querySelector('button').hidden = false;
        onload = () => setTimeout(() => fetch('/slower').then(show), 1000)</script>""",
}
CHAIN_SPIDER = """
class Feed(Bean, url="/feed", each="li", browser=Browser([Scroll()])):
    row: str = Text()
class Pager(Bean, url="/pager/{kind}", each="li", browser=Browser([Click("button", repeat=True)])):
    row: str = Text()
class S(BeanSpider):
    name, beans = "s", [Feed, Pager]
    start_urls = [SITE + path for path in ("/feed", "/pager/quiet", "/pager/spins", "/pager/late")]
"""


def test_a_scroll_or_pager_waits_for_requests_that_follow_one_another(serve, browse):
    def answer(hit):
        time.sleep({"/slow": 0.8, "/slower": 2.5}.get(hit.path, 0))
        return CHAINS.get(hit.path, "ok").replace("NAME", hit.path.rpartition("/")[2])

    run = browse(serve(answer), CHAIN_SPIDER, RETRY_TIMES=0)
    assert values(run, "row") == ["feed0", "feed1", "late0", "late1", "quiet0", "quiet1", "spins0", "spins1"]
    assert run.stat("beans/browser/unsettled") == 0


STALL_SPIDER = """
import time
class P(Bean, url="/", browser=True, timeout=6):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        yield scrapy.Request(SITE)
        while not os.path.exists("stall"):
            await asyncio.sleep(0.01)
        time.sleep(4)
"""


def test_a_stall_of_the_crawl_does_not_use_up_the_time_of_a_page(serve, project, browse):
    def answer(hit):
        if hit.path == "/first":
            time.sleep(0.3)
            (project.root / "stall").touch()
        if hit.path == "/data":
            time.sleep(0.5)
        return page if hit.path == "/" else {"title": "tea"}

    page = LOAD + "fetch('/first').then(() => load('/data'))</script>"
    run = browse(serve(answer), STALL_SPIDER, RETRY_TIMES=0)
    assert run.items == [{"title": "tea"}]


ODD_PAGES = {
    "/computes": LOAD + "onload = () => setTimeout(() => { for (const end = Date.now() + 4500; Date.now() < end;);"
    "load('/data') }, 100)</script>",
    "/sandboxed": Reply("<h1>sandboxed</h1>", headers={"Content-Security-Policy": "sandbox"}),
}
ODD_SPIDER = """
class P(Bean, url="/{name}", browser=True, timeout=8):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    start_urls = [SITE + path for path in ("/computes", "/sandboxed")]
"""


def test_a_page_that_computes_or_may_run_no_scripts_is_read_whole(serve, browse):
    site = serve(lambda hit: ODD_PAGES.get(hit.path) or time.sleep(0.5) or {"title": "computed"})
    run = browse(site, ODD_SPIDER, RETRY_TIMES=0)
    assert values(run, "title") == ["computed", "sandboxed"]
    assert run.stat("beans/browser/unsettled") == 0


BUSY_SPIDER = """
import asyncio, time
class P(Bean, url="/p{number}", browser=Browser(block=["image"])):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        self.hog = asyncio.ensure_future(self.hold_up_the_loop())
        for number in range(4):
            yield scrapy.Request(f"{SITE}/p{number}")
    async def hold_up_the_loop(self):
        while True:
            time.sleep(0.3)
            await asyncio.sleep(0.02)
"""


def test_a_busy_crawl_does_not_read_a_page_before_its_data(serve, browse):
    page = LOAD + "onload = () => fetch('/data').then(() => load('/data'))</script>"
    run = browse(serve(lambda hit: {"title": "tea"} if hit.path == "/data" else page), BUSY_SPIDER, RETRY_TIMES=0)
    assert values(run, "title") == ["tea"] * 4


OPEN_ENDS = {
    "/polls": "<h1>polls</h1><script>fetch('/never')</script>",
    "/works": "<h1>works</h1><script>new Worker('/idle.js')</script>",
    "/leaves": "<script>fetch('/never'); setTimeout(() => location = '/left', 100)</script>",
    "/left": "<h1>left</h1>",
    "/frames": """<h1>frames</h1><iframe src=/polls></iframe>
        <script>onload = () => document.querySelector('iframe').remove()</script>""",
    "/idle.js": Reply("0", headers={"Content-Type": "text/javascript"}),
}
OPEN_ENDS_SPIDER = """
class P(Bean, url="/{name}", browser=True, timeout=8):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    start_urls = [SITE + path for path in ("/polls", "/works", "/leaves", "/frames")]
"""


def test_a_page_that_is_read_with_a_request_still_open_says_so(serve, browse):
    run = browse(
        serve(lambda hit: time.sleep(12) if hit.path == "/never" else OPEN_ENDS.get(hit.path)), OPEN_ENDS_SPIDER
    )
    assert values(run, "title") == ["frames", "left", "polls", "works"]
    assert run.stat("beans/browser/unsettled") == 1
    assert "/polls was read while its request for" in run.log
