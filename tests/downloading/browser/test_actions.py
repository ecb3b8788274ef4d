"""Views, shadow roots, the site's own API and lists that drop rows, in a rendered page."""

import time

import pytest

from scrapy_beans.downloading.credentials import site_of
from tests.support.browser import LOAD, values
from tests.support.site import Reply

VIEWS = """<h1></h1><a href=#/pots>pots</a><a href=#!cups>cups</a><a href=#top>top</a>
<script>document.querySelector('h1').append(location.hash.replace(/\\W/g, ''))</script>"""
VIEW_SPIDER = """
class View(Bean, url="/app", browser=True):
    title: str = Text("h1")
    links: list[str] = Link("a", follow=True)
class S(BeanSpider):
    name, beans, start_urls = "s", [View], [SITE + "/app#/mugs", SITE + "/app#/pots"]
"""


def test_each_view_of_an_app_is_rendered_once(serve, browse):
    assert values(browse(serve(lambda hit: VIEWS), VIEW_SPIDER), "title") == ["cups", "mugs", "pots"]


SHADOWS = """<!doctype html><html lang=en><x-card>tea</x-card><script>function Map() {}
const root = document.querySelector('x-card').attachShadow({mode: 'open'});
root.innerHTML = '<p>Green <slot></slot></p><x-price></x-price>';
root.querySelector('x-price').attachShadow({mode: 'open'}).innerHTML = '<b>9 &lt; 10</b>'</script>"""
SHADOW_SPIDER = """
class Card(Bean, url="/", browser=True):
    name: str = Text("x-card p")
    price: str = Text("x-card x-price b")
    language: str = Attr("html", "lang")
class S(BeanSpider):
    name, beans, start_urls = "s", [Card], [SITE]
"""


def test_nested_open_shadow_roots_are_read(serve, browse):
    run = browse(serve(lambda hit: SHADOWS), SHADOW_SPIDER)
    assert run.items == [{"name": "Green tea", "price": "9 < 10", "language": "en"}]


TITLES = """
class P(Bean, url="/{name}", browser=True, timeout=%d):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [P]
    async def start(self):
        for place, name in enumerate(%r):
            yield scrapy.Request(f"{SITE}/{name}", priority=-place)
"""
CORS = {"Access-Control-Allow-Origin": "*"}


def test_a_page_waits_for_its_api_on_another_port_and_fails_with_it(serve, browse):
    def answer(hit):
        if hit.path == "/slow":
            time.sleep(11)
            return Reply('{"title": "tea"}', headers=CORS)
        return Reply("<h1>down</h1>", 503, CORS if hit.path == "/down" else {"Content-Type": "text/html"})

    api = serve(answer)
    script = f"<h1>loading</h1><script src={api.url}/app.js></script>"
    site = serve(lambda hit: script if hit.path == "/script" else LOAD + f"load('{api.url}{hit.path}')</script>")
    run = browse(site, TITLES % (20, ["slow", "down", "gateway", "script"]), RETRY_TIMES=0)
    assert run.items == [{"title": "tea"}]
    assert "/down gave HTTP 503" in run.log


def test_a_long_poll_is_waited_for_once_and_data_that_hangs_fails_its_page(serve, browse):
    def answer(hit):
        if hit.path == "/poll":
            # It would answer a page that waited for it as long as the first did.
            time.sleep(30 if len(site.paths("/poll")) == 1 else 4)
            return {"title": "waited"}
        if hit.path == "/data":
            time.sleep(30 if len(site.paths("/data")) == 3 else 2)
            return {"title": "tea"}
        return LOAD + "load('/poll?t=' + Math.random()); load('/data')</script>"

    site = serve(answer)
    run = browse(site, TITLES % (5, ["a", "b", "c"]), RETRY_TIMES=0, CONCURRENT_REQUESTS=1)
    assert values(run, "title") == ["tea", "tea"]
    assert "/data gave no answer in 5 seconds" in run.log


@pytest.mark.parametrize(
    ("page", "api", "is_own"),
    [
        ("https://www.shop.co.uk/p", "https://api.shop.co.uk:8443/v1", True),
        ("https://www.shop.co.uk/p", "https://other.co.uk/v1", False),
        ("https://ann.github.io/", "https://bob.github.io/", False),
        ("http://shop.test/", "http://api.shop.test/", True),
        ("http://shop.test/", "http://ads.test/", False),
        ("http://127.0.0.1:1/", "http://127.0.0.2:1/", False),
    ],
)
def test_a_site_is_its_registered_domain(page, api, is_own):
    assert (site_of(page) == site_of(api)) is is_own


def test_a_poll_whose_first_answer_is_the_value_is_waited_for_on_every_page(serve, browse):
    page = LOAD + "(async () => { for (let n = 0; ; n++) await load('/live?since=' + n) })()</script>"
    site = serve(lambda hit: time.sleep(3) or {"title": "tea"} if hit.path == "/live" else page)
    run = browse(site, TITLES % (8, ["a", "b"]), RETRY_TIMES=0, CONCURRENT_REQUESTS=1)
    assert values(run, "title") == ["tea", "tea"]
    second_page = site.hits[[hit.path for hit in site.hits].index("/b") :]
    assert [hit.path for hit in second_page].count("/live") == 2


# Rows 20 to 49 are equal, which is more than a screen of them.
ROWS = [str(number) if not 20 <= number < 50 else "same" for number in range(80)]
WINDOW = """<body style="margin:0"><style>ul {margin: 0} li {height: 50px}</style>%s<script>
const text = n => n >= 20 && n < 50 ? 'same' : n, ul = document.querySelector('ul');
const seen = (top, height) => [...Array(80).keys()].filter(n => n * 50 >= top - 50 && n * 50 < top + height);
const placed = n => `<li style="position:absolute;top:${n * 50}px"><b>${text(n)}</b><i> </i>`;
%s</script>"""
TALL = '<ul style="height:4000px;position:relative"></ul>'
PLACED = "const draw = () => ul.innerHTML = seen(scrollY, innerHeight).map(placed).join(''); draw();"
DROPPING = {
    "/placed": WINDOW % (TALL, PLACED + "onscroll = draw"),
    "/delayed": WINDOW % (TALL, PLACED + "let t; onscroll = () => { clearTimeout(t); t = setTimeout(draw, 120) }"),
    "/fixed": WINDOW
    % (
        '<div style="height:4000px"></div><ul style="position:fixed;top:0"></ul>',
        "(onscroll = () => ul.innerHTML = seen(scrollY, innerHeight).map(n => `<li>${text(n)}`).join(''))()",
    ),
    "/reused": WINDOW
    % (
        f'<div id=box style="height:300px;overflow:auto">{TALL}</div>',
        """ul.innerHTML = [...Array(8).keys()].map(placed).join('');
        box.onscroll = () => seen(box.scrollTop, 300).forEach(n => { const row = ul.children[n % 8];
        row.style.top = n * 50 + 'px'; row.firstChild.textContent = text(n) })""",
    ),
    "/fetched": WINDOW
    % (
        "<ul></ul>",
        """const draw = label => { const rows = seen(scrollY, innerHeight);
        ul.innerHTML = `<div style="height:${rows[0] * 50}px"></div>`
          + rows.map(n => `<li>${label ?? text(n)}</li>`).join('')
          + `<div style="height:${(79 - rows.at(-1)) * 50}px"></div>` };
        ul.style.overflowAnchor = 'none'; draw();
        onscroll = () => { draw('loading'); fetch('/rows').then(r => r.text()).then(() => draw()) }""",
    ),
    "/emptied": WINDOW
    % (
        "<ul>" + "<li></li>" * 80 + "</ul>",
        """(onscroll = () => [...ul.children].forEach((row, n) =>
        row.textContent = seen(scrollY, innerHeight).includes(n) ? text(n) : ''))()""",
    ),
}
DROPPING_SPIDER = """
class Rows(Bean, url="/{name}", browser=Browser([Scroll()])):
    name: str = Param()
    rows: list[str] = Text("li")
class S(BeanSpider):
    name, beans, start_urls = "s", [Rows], [SITE + path for path in %r]
"""


def test_scroll_gives_each_row_of_a_list_that_drops_them_once_and_in_order(serve, browse):
    site = serve(lambda hit: DROPPING.get(hit.path) or time.sleep(0.2) or "ok")
    run = browse(site, DROPPING_SPIDER % list(DROPPING), RETRY_TIMES=0)
    assert {"/" + item["name"]: item["rows"] for item in run.items} == dict.fromkeys(DROPPING, ROWS)


KEEPING = {
    "/spare": """<style>li {height: 400px}</style><ul id=list><li>loading<li>loading<li>loading<li>loading</ul>
        <div style="height:3000px"></div><script>onscroll = () => list.innerHTML = '<li>a<li>a'</script>""",
    "/moves": """<style>li {height: 300px}</style><div id=ad></div><ul id=list><li>a<li>a<li>b<li>c<li>d<li>e<li>?</ul>
        <script>onscroll = () => { if (scrollY < 1000) return; ad.style.height = '900px';
        list.children[2].style.height = '700px'; list.lastChild.textContent = 'f' }</script>""",
    "/long": "<ul>" + "<li style='height:9px'>r" * 3000 + "</ul><script>onscroll = () => document.title += 1</script>",
    "/trims": """<style>li {height: 300px}</style><ul id=list></ul><script>let n = 0;
        const add = () => list.insertAdjacentHTML('beforeend', `<li>${n++}`); while (n < 6) add();
        onscroll = () => { if (n > 11 || list.lastChild.getBoundingClientRect().top > innerHeight) return;
        add(); add(); list.firstChild.remove(); list.firstChild.remove() }</script>""",
}


def test_scroll_repeats_no_row_that_moves_and_keeps_no_placeholder(serve, browse):
    run = browse(serve(lambda hit: KEEPING.get(hit.path)), DROPPING_SPIDER % list(KEEPING), RETRY_TIMES=0)
    rows = {item["name"]: " ".join(item["rows"]) for item in run.items}
    assert rows.pop("long") == " ".join("r" * 3000)
    assert rows == {"spare": "a a", "moves": "a a b c d e f", "trims": "0 1 2 3 4 5 6 7 8 9 10 11"}


MORE = """<p id=count></p><ul id=list></ul><nav id=nav></nav><button id=more>more</button><script>let n = 0;
const rows = (from, to) => Array.from({length: to - from}, (_, at) => `<li>r${from + at}`).join('');
%s; more.onclick = () => { n++; draw(); if (n == 2) more.remove() }; draw()</script>"""
PAGERS = {
    "/counted": MORE % "draw = () => { list.innerHTML = rows(0, n * 3 + 3); count.innerText = `${n * 3 + 3} of 9` }",
    "/trimmed": MORE
    % """draw = () => { list.insertAdjacentHTML('beforeend', rows(n * 3, n * 3 + 3));
        while (list.children.length > 4) list.firstChild.remove() }""",
    "/redrawn": MORE % "draw = () => list.innerHTML = rows(n * 2, n * 2 + 5)",
    "/swapped": MORE
    % """draw = () => { list.innerHTML = rows(n * 3, n * 3 + 3);
        nav.innerHTML = [0, 1, 2].map(at => `<b>page ${n + at}</b>`).join('') }""",
    "/scrolled/window": MORE
    % """list.style.position = 'relative'; onscroll = draw = () => { list.style.height = (n + 1) * 1500 + 'px';
        list.innerHTML = [...Array(n * 3 + 3).keys()].filter(at => Math.abs(at * 500 - scrollY - 100) < 700).map(
        at => `<li style="position:absolute;height:500px;top:${at * 500}px">r${at}`).join('') }""",
}
PAGER_SPIDER = """
class Rows(Bean, url="/{name}", browser=Browser([Click("button", repeat=True)])):
    name: str = Param()
    rows: list[str] = Text("li")
    nav: list[str] = Text("b", default=[])
class Scrolled(Bean, url="/scrolled/{name}", browser=Browser([Click("button", repeat=True), Scroll()])):
    name: str = Param()
    rows: list[str] = Text("li")
class S(BeanSpider):
    name, beans, start_urls = "s", [Rows, Scrolled], [SITE + path for path in %r]
"""


def test_load_more_gives_each_row_once_though_the_list_drops_rows_or_counts_them(serve, browse):
    run = browse(serve(lambda hit: PAGERS.get(hit.path)), PAGER_SPIDER % list(PAGERS), RETRY_TIMES=0)
    rows = {}
    for item in run.items:
        rows.setdefault(item["name"], []).extend(item["rows"])
    assert rows == {path.rpartition("/")[2]: [f"r{n}" for n in range(9)] for path in PAGERS}
    assert [len(item["nav"]) for item in run.items if item["name"] == "swapped"] == [3, 3, 3]


BANNER_SPIDER = """
class Kept(Bean, url="/kept", browser=Browser([Click("button", repeat=True)])):
    kept: list[str] = Text("li")
class Removed(Bean, url="/removed", browser=Browser([Click("button", repeat=True), Script("window.nav?.remove()")])):
    removed: list[str] = Text("li")
class S(BeanSpider):
    name, beans, start_urls = "s", [Kept, Removed], [SITE + "/kept", SITE + "/removed"]
"""


def test_load_more_that_changes_other_text_gives_a_new_page_unless_that_text_is_removed(serve, browse):
    page = MORE % "const ad = nav; draw = () => { list.innerHTML = rows(0, n + 1); ad.innerText = 'abc'[n] }"
    run = browse(serve(lambda hit: page), BANNER_SPIDER, RETRY_TIMES=0)
    assert values(run, "kept") == [["r0"], ["r0", "r1"], ["r0", "r1", "r2"]]
    assert values(run, "removed") == [["r0", "r1", "r2"]]
