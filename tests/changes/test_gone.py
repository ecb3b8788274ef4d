"""An item is gone only if the crawl shows that it is. Each case crawls a site, alters it, and crawls again."""

import json
import os
import signal
import threading
import time

import pytest

from tests.support.project import wait_for
from tests.support.site import Reply, redirect

RUN = ("beans", "run", "s")
DOWN, BLOCKED = Reply(status=503), "<h1>Access denied</h1>"
SHOP = """
class Listing(Bean, url="/c/{{name}}", emit=False, {listing}):
    links: list[str] = Link("a", follow=True, {link})

class Product(Bean, url="/p/{{sku:[a-z0-9]+}}", key="sku", {product}):
    sku: str = Text("h1")
    price: int = Text(".price")
    {more}

class S(BeanSpider):
    name, beans = "s", [Listing, Product]
    {starts}
"""
ROWS = """
class Row(Bean, url="/c/{{name}}", each="li", key="sku", {options}):
    sku: str = Text("b", default="")
    price: int = Text("i")

class S(BeanSpider):
    name, beans, start_urls = "s", [Row], [SITE + "/c/a", SITE + "/c/b"]
"""
DROP_DEAR = """
from scrapy.exceptions import DropItem

class Cheap:
    def process_item(self, item, spider):
        if item.price > 5:
            raise DropItem("dear")
        return item
"""
A, B = [f"a{n}" for n in range(10)], ["b0", "b1", "b2"]


def links(*targets):
    return "".join(f'<a href="{each if "/" in each else "/p/" + each}">x</a>' for each in targets)


def product(sku, price=1):
    return f'<h1>{sku}</h1><p class="price">{price}</p>'


def rows(*skus, price=1):
    return "<ul>" + "".join(f"<li><b>{sku}</b><i>{price}</i></li>" for sku in skus) + "</ul>"


def shop_source(listing="", link="", product="", more="", starts='start_urls = [SITE + "/c/all"]'):
    return SHOP.format(listing=listing, link=link, product=product, more=more, starts=starts)


class Watch:
    """A site of two categories, whose `pages` a test edits between crawls."""

    def __init__(self, serve, project):
        self.pages = {f"/p/{sku}": product(sku) for sku in A + B}
        self.pages |= {"/c/all": links("/c/a", "/c/b"), "/c/a": links(*A), "/c/b": links(*B)}
        self.site, self.project = serve(self._answer), project
        self.log = project.root / "changes.jsonl"
        self.settings = {"BEANS_CHANGES": self.log.name, "RETRY_TIMES": 0}

    def _answer(self, hit):
        page = self.pages.get(hit.target)
        return page(hit) if callable(page) else page

    def begin(self, source=None, settings="", **flags):
        self.project.write(self.site, source or shop_source(), settings)
        self.settings |= flags
        assert self.crawl() == []
        assert self.logged("new"), self.run.log

    def start(self, **flags):
        return self.project.start(RUN, **self.settings | flags)

    def crawl(self, pages=None, *, code=0, **flags):
        """The keys that this crawl finds gone."""
        self.pages |= pages or {}
        self.log.unlink(missing_ok=True)
        self.run = self.start(**flags).wait()
        assert self.run.code == code and "Traceback" not in self.run.log, self.run.log
        return self.logged("gone")

    def logged(self, change):
        lines = map(json.loads, self.log.read_text().splitlines() if self.log.exists() else ())
        return sorted(line["key"]["sku"] for line in lines if line["change"] == change)


@pytest.fixture
def watch(serve, project):
    return Watch(serve, project)


WITHOUT_A0 = {"/c/a": links(*A[1:])}


@pytest.mark.parametrize(
    "page",
    [DOWN, Reply(status=403), BLOCKED, redirect("/login"), redirect("/p/a2"), redirect("/c/b"), "x" * 5000],
    ids=["503", "403", "block page", "to no bean", "to another item", "to a list", "too large"],
)
def test_a_leaf_that_is_not_read_keeps_only_its_own_item(watch, page):
    watch.begin(DOWNLOAD_MAXSIZE=4000)
    assert watch.crawl(WITHOUT_A0 | {"/p/a1": page, "/login": "Sign in"}) == ["a0"]
    assert f"1 item was not seen but may still exist, because {watch.site.url}/p/a1 " in watch.run.log


@pytest.mark.parametrize(
    ("source", "settings", "pages"),
    [
        (shop_source(), "ROBOTSTXT_OBEY = True", {"/robots.txt": "User-agent: *\nDisallow: /p/a1"}),
        (shop_source(product="only_if='.price'"), "", {"/p/a1": BLOCKED}),
        (shop_source(product="when='@.price < 5'"), "", {"/p/a1": product("a1", 9)}),
        (DROP_DEAR + shop_source(product="pipelines=[Cheap()]"), "", {"/p/a1": product("a1", 9)}),
    ],
    ids=["robots.txt", "only_if", "when", "pipeline"],
)
def test_a_leaf_that_is_left_out_keeps_only_its_own_item(watch, source, settings, pages):
    watch.begin(source, settings)
    assert watch.crawl(WITHOUT_A0 | pages) == ["a0"]


def test_links_that_are_newly_excluded_or_filtered_keep_their_items(watch):
    watch.begin()
    source = shop_source(product="exclude='/p/a1'") + (
        "class Filter:\n"
        "    async def process_spider_output(self, response, result):\n"
        "        async for each in result:\n"
        "            if not isinstance(each, scrapy.Request):\n"
        "                yield each\n"
        "            elif not each.url.endswith('a2'):\n"
        "                yield each.replace(url=each.url.replace('/c/a', '/c/new'))\n"
    )
    watch.project.write(watch.site, "import scrapy\n" + source, "SPIDER_MIDDLEWARES = {'spiders.Filter': 100}")
    assert watch.crawl({"/c/new": links(*A[1:]), "/c/all": links("/c/a", "/c/b")}) == ["a0"]
    assert "2 items were not seen" in watch.run.log


def test_a_link_that_when_rules_out_keeps_its_item(watch):
    source = shop_source(product="keep_query=[]").replace(
        'links: list[str] = Link("a", follow=True, )',
        'text: str = Text("a")\n    link: str = Link("a", follow=True, when="@.text == \'x\'")',
    )
    watch.pages["/c/all"] = "".join(f"<li>{links(sku)}</li>" for sku in A)
    watch.begin(source.replace("emit=False", "emit=False, each='li'"))
    listed = '<li><a href="/p/a1?from=list">sold</a></li>' + "".join(f"<li>{links(sku)}</li>" for sku in A[2:])
    assert watch.crawl({"/c/all": listed}) == ["a0"]


def test_pages_that_revisit_skips_keep_their_items(watch):
    watch.begin(shop_source(product="revisit=3600"), JOBDIR="job")
    assert watch.crawl(WITHOUT_A0) == ["a0"]
    assert watch.run.stat("beans/revisit/skipped") == 12


def test_a_listing_that_revisit_skips_keeps_everything(watch):
    source = shop_source(listing="revisit=3600", starts='start_urls = [SITE + "/c/b", SITE + "/p/a0"]')
    watch.begin(source, JOBDIR="job")
    assert watch.crawl() == []
    assert "3 items were not seen" in watch.run.log


@pytest.mark.parametrize(
    "pages",
    [
        {"/c/b": DOWN},
        {"/c/b": None},
        {"/c/b": BLOCKED},
        {"/c/b": redirect("/c/all")},
        {"/c/b": redirect("http://localhost:1/c/b")},
        {"/c/all": links("/c/a", "/c/renamed")},
        {"/c/all": links("/c/a", "/category/b")},
        {"/c/b": links("/c/deep"), "/c/deep": links("/c/deeper")},
    ],
    ids=["503", "404", "block page", "redirect", "offsite", "dead link", "no route", "DEPTH_LIMIT"],
)
def test_a_listing_that_is_not_read_keeps_what_may_have_moved_to_it(watch, pages):
    watch.begin(DEPTH_LIMIT=2)
    assert watch.crawl(WITHOUT_A0 | pages) == []
    assert "4 items were not seen" in watch.run.log


def test_an_item_is_kept_while_its_obstacle_lasts_and_no_longer(watch):
    watch.begin()
    assert watch.crawl(WITHOUT_A0 | {"/c/b": None}) == []
    assert watch.crawl({"/c/a": links(*A[2:])}) == ["a1"]
    assert watch.crawl({"/c/b": links(*B)}) == ["a0"]


def test_a_page_keeps_the_item_of_a_bean_that_turned_it_down(watch):
    source = shop_source(product="only_if='.price'").replace('"/c/{name}"', '["/c/{name}", "/p/{name}"]')
    watch.begin(source)
    assert watch.crawl(WITHOUT_A0 | {"/p/a1": links("/c/all")}) == ["a0"]


def test_obstacles_that_were_always_there_hide_nothing(watch):
    odd = ("/c/dead", "/c/empty", "/c/old", "/about", "/p/bad", "http://localhost:1/c/x")
    watch.pages |= {"/c/all": links("/c/a", "/c/b", *odd), "/c/empty": "None", "/c/old": redirect("/c/a")}
    watch.pages |= {"/p/bad": DOWN, "/c/b": redirect("/c/b2"), "/c/b2": links(*B, "/cart/1")}
    watch.begin()
    assert watch.crawl(WITHOUT_A0 | {"/c/b2": links(*B[1:], "/cart/2", "/news")}) == ["a0", "b0"]
    assert "  Changes: new 0, changed 0, gone 2\n" in watch.run.log
    report = watch.project.scrapy("beans", "report", "s", "--json").wait().log
    assert '"changes":{"new":0,"changed":0,"gone":2}' in "".join(report.split())


def test_a_dead_page_is_gone_even_while_a_listing_is_down(watch):
    watch.begin()
    assert watch.crawl({"/p/a1": None, "/p/a2": Reply(status=410), "/c/b": DOWN}) == ["a1", "a2"]


def test_an_item_that_moves_is_not_gone(watch):
    watch.begin()
    assert watch.crawl({"/p/a0": None, "/c/b": links(*B, "moved"), "/p/moved": product("a0")}) == []
    assert watch.crawl({"/c/b": links(*B, "moved", "again"), "/p/moved": None, "/p/again": DOWN}) == []
    assert watch.crawl({"/p/again": product("a0")}) == []
    assert watch.logged("new") == []


def test_a_failed_item_page_with_links_keeps_what_it_led_to(watch):
    watch.pages |= {"/p/a1": product("a1") + links("hidden"), "/p/hidden": product("hidden")}
    watch.begin(shop_source(more='related: list[str] = Link("a", follow=True)'))
    assert watch.crawl({"/p/a1": DOWN}) == []
    assert watch.crawl({"/p/a1": product("a1")}) == ["hidden"]


@pytest.mark.parametrize(
    ("pages", "flags", "code", "why"),
    [
        ({"/c/all": None}, {}, 3, "the crawl is broken"),
        ({f"/p/{sku}": None for sku in A + B}, {}, 3, "the crawl is broken"),
        ({}, {"CLOSESPIDER_PAGECOUNT": 4, "CONCURRENT_REQUESTS": 1}, 0, "the crawl did not finish"),
        ({}, {"SCHEDULER": "scrapy.core.scheduler.Scheduler"}, 0, "SCHEDULER is set"),
    ],
    ids=["start is dead", "all are dead", "closed early", "another scheduler"],
)
def test_the_report_says_why_gone_items_were_not_looked_for(watch, pages, flags, code, why):
    watch.begin()
    assert watch.crawl(WITHOUT_A0 | pages, code=code, **flags) == []
    assert f"gone 0. Gone items were not looked for, since {why}" in watch.run.log


def test_starts_that_code_gives_are_compared_too(watch):
    starts = (
        "async def start(self):\n"
        "        for name in self.settings['NAMES']:\n"
        "            yield scrapy.Request(f'{SITE}/c/{name}')"
    )
    watch.begin("import scrapy\n" + shop_source(starts=starts), NAMES="ab")
    assert watch.crawl(NAMES="a") == []
    assert watch.crawl({"/c/b": links(*B[1:])}) == ["b0"]


def test_a_start_file_with_a_dead_page_and_a_bad_line(watch):
    (watch.project.root / "starts.txt").write_text("".join(f"{watch.site.url}/p/{sku}\n" for sku in A))
    watch.begin(shop_source(starts='start_file = "starts.txt"'))
    assert watch.crawl({"/p/a1": None, "/p/a2": DOWN}) == ["a1"]
    with (watch.project.root / "starts.txt").open("a") as file:
        file.write("not a URL\n")
    assert watch.crawl() == []


def test_sitemaps_that_fail_and_entries_that_are_filtered(watch):
    def sitemap(skus, lastmod="2026-02-01"):
        entries = (f"<url><loc>{watch.site.url}/p/{sku}</loc><lastmod>{lastmod}</lastmod></url>" for sku in skus)
        return f"<urlset>{''.join(entries)}</urlset>"

    starts = (
        'sitemap_urls = [SITE + "/a.xml", SITE + "/b.xml"]\n'
        "    async def start(self):\n"
        "        async for request in super().start():\n"
        "            if request.meta['beans_lastmod'] > '2026':\n"
        "                yield request"
    )
    watch.pages |= {"/a.xml": sitemap(A), "/b.xml": sitemap(B)}
    watch.pages["/a.xml"] = sitemap([*A, "no/route"])
    watch.begin(shop_source(starts=starts))
    assert watch.crawl({"/b.xml": DOWN}) == []
    assert watch.crawl({"/b.xml": sitemap(B[1:], "2020-01-01")}) == ["b0"]


@pytest.fixture
def lists(watch):
    watch.pages = {"/c/a": rows(*A), "/c/b": rows(*B)}
    return watch


@pytest.mark.parametrize(
    ("options", "page"),
    [
        ("", DOWN),
        ("", None),
        ("", BLOCKED),
        ("", rows(*B) + rows("a0", price="n/a")),
        ("", rows(*B, "")),
        ("when='@.price < 5'", rows(*B) + rows("a0", price=9)),
        ("pipelines=[Cheap()]", rows(*B) + rows("a0", price=9)),
    ],
    ids=["503", "404 at a start", "block page", "unreadable", "no key", "when", "pipeline"],
)
def test_a_row_may_have_moved_to_a_page_that_was_not_read_in_full(lists, options, page):
    lists.begin(DROP_DEAR + ROWS.format(options=options), BEANS_BROKEN_RATE=0.9)
    assert lists.crawl({"/c/a": rows(*A[1:]), "/c/b": page}) == []
    assert "a0" in lists.crawl({"/c/b": rows(*B)})


CLEAN = """    def clean(self):
        if self.price > 5:
            raise DropItem("dear")
        {}

class S("""


@pytest.mark.parametrize(
    ("options", "clean", "gone"),
    [("when='@.price < 5'", "", ["a1"]), ("", "pass", ["a1"]), ("", "self.sku = self.sku.upper()", [])],
    ids=["when", "clean", "key is rewritten"],
)
def test_a_row_that_is_left_out_keeps_only_itself(lists, options, clean, gone):
    source = DROP_DEAR + ROWS.format(options=options)
    lists.begin(source.replace("class S(", CLEAN.format(clean)) if clean else source)
    assert lists.crawl({"/c/a": rows(*A[2:]), "/c/b": rows(*B) + rows("a0", price=9)}) == gone


def paged(skus, head=""):
    pages = [skus[first : first + 4] for first in range(0, 20, 4)]
    return {"/c/a" + f"?page={n}" * (n > 1): head + rows(*page) for n, page in enumerate(pages, 1)}


@pytest.mark.parametrize(
    ("options", "page"),
    [("", DOWN), ("", BLOCKED), ("only_if='ul'", BLOCKED), ("total=Text('h2', default=None)", rows())],
    ids=["503", "block page", "only_if", "short of its total"],
)
def test_a_list_that_ends_early_keeps_its_rows_and_one_that_shrinks_does_not(lists, options, page):
    head = "<h2>{}</h2>" if "total" in options else ""
    lists.pages |= paged(A, head.format(10))
    lists.begin(ROWS.format(options=f"next=PageNumber('page'), {options}"), BEANS_BROKEN_RATE=0.9)
    assert lists.crawl({"/c/a?page=3": page}) == []
    assert lists.crawl(paged(A[2:], head.format(8))) == ["a0", "a1"]


def test_a_block_page_that_comes_at_another_place_each_day_is_no_end(lists):
    lists.pages |= paged(A)
    lists.begin(ROWS.format(options="next=PageNumber('page')"))
    assert lists.crawl({"/c/a?page=3": BLOCKED}) == []
    assert lists.crawl({"/c/a?page=2": BLOCKED}) == []


@pytest.mark.parametrize("kind", ["rows", "links"])
def test_a_list_that_answers_404_sooner_is_believed_if_its_rows_moved_up_or_it_does_so_again(watch, kind):
    show = rows if kind == "rows" else links

    def listed(skus):
        pages = [show(*skus[first : first + 4]) if skus[first:] else None for first in (0, 4, 8)]
        return dict(zip(["/c/a", "/c/a?page=2", "/c/a?page=3"], pages, strict=True))

    pager = "next=PageNumber('page')"
    watch.pages |= listed(A) | {"/c/b": show(*B)}
    source = ROWS.format(options=pager) if kind == "rows" else shop_source(listing=pager)
    watch.begin(source, BEANS_BROKEN_RATE=0.9)
    assert watch.crawl({"/c/a?page=2": None}) == []
    assert "/c/a?page=2 now ends its list" in watch.run.log
    assert watch.crawl(listed(A[:2] + A[4:])) == ["a2", "a3"]
    assert watch.crawl({"/c/a?page=2": None}) == []
    assert watch.crawl() == A[6:]


@pytest.mark.parametrize("kind", ["rows", "links"])
def test_a_category_loses_all_its_items_only_if_its_total_stays_zero(watch, kind):
    show, total = rows if kind == "rows" else links, "total=Text('h2', default=None)"
    watch.pages |= {"/c/a": show(*A), "/c/b": "<h1>Kettles</h1><h2>3</h2>" + show(*B)}
    watch.begin(ROWS.format(options=total) if kind == "rows" else shop_source(total), BEANS_BROKEN_RATE=0.9)
    assert watch.crawl({"/c/b": "<h1>Kettles</h1>Something went wrong"}) == []
    assert watch.crawl() == []
    assert watch.crawl({"/c/b": "<h1>Kettles</h1><h2>0</h2>None left"}) == []
    assert watch.crawl() == B


def test_an_error_page_that_has_the_menu_keeps_the_items_of_its_category(watch):
    watch.begin()
    assert watch.crawl({"/c/b": "Something went wrong" + links("/c/all", "/c/a")}) == []
    assert "/c/b no longer links to any item" in watch.run.log
    assert watch.crawl(WITHOUT_A0 | {"/c/all": links("/c/a", "/c/b", "/c/hub"), "/c/hub": links("/c/a")}) == ["a0"]


def test_an_empty_json_list_is_believed_unless_it_states_an_error(lists):
    def reply(skus, error=None):
        return json.dumps({"error": error, "rows": [{"sku": sku, "price": 1} for sku in skus]})

    source = ROWS.format(options="").replace('"li"', '"$.rows[*]"').replace('Text("b"', 'Json("$.sku"')
    lists.pages = {"/c/a": reply(A), "/c/b": reply(B)}
    lists.begin(source.replace('Text("i"', 'Json("$.price"'), BEANS_BROKEN_RATE=0.9)
    assert lists.crawl({"/c/b": reply([], "timeout")}) == []
    assert lists.crawl() == []
    assert lists.crawl({"/c/b": reply([])}) == []
    assert lists.crawl() == B


def in_pairs(skus, show=rows, place=lambda n: f"page={n + 1}"):
    pages = enumerate(skus[first : first + 2] for first in range(0, 16, 2))
    return {"/c/a" + f"?{place(n)}" * (n > 0): show(*page) if page else None for n, page in pages}


@pytest.mark.parametrize("kind", ["rows", "links", "offset"])
def test_a_list_with_broken_pages_in_its_middle_is_read_beyond_them(watch, kind):
    show = links if kind == "links" else rows
    pager, place = ("Offset('skip')", lambda n: f"skip={2 * n}") if kind == "offset" else ("PageNumber('page')", None)
    shape = {"show": show} | ({"place": place} if place else {})
    others = [f"b{n}" for n in range(12)]
    watch.pages |= in_pairs(A, **shape) | {"/c/b": show(*others)} | {f"/p/{sku}": product(sku) for sku in others}
    source = shop_source(f"next={pager}") if kind == "links" else ROWS.format(options=f"next={pager}")
    watch.begin(source, BEANS_BROKEN_RATE=0.9, **({"JOBDIR": "job"} if kind == "links" else {}))
    assert watch.crawl(dict.fromkeys(list(in_pairs(A, **shape))[1:3])) == []
    for _ in range(2):
        assert watch.crawl() == []
        assert "4 items were not seen" in watch.run.log
    assert watch.crawl(in_pairs(A[:2], **shape)) == []
    assert watch.crawl() == A[2:]
    watch.site.hits.clear()
    assert (watch.crawl(), sum(hit.path == "/c/a" for hit in watch.site.hits)) == ([], 2)


def test_a_list_that_has_grown_is_read_beyond_a_new_page_that_is_broken(lists):
    lists.pages |= in_pairs(A[6:])
    lists.begin(ROWS.format(options="next=PageNumber('page')"))
    assert lists.crawl(in_pairs(A[2:]) | {"/c/a?page=3": None}) == []
    assert "2 items were not seen" in lists.run.log and "page=3 is missing from the middle" in lists.run.log
    assert "Row gap: pages are missing from the middle of a list" in lists.run.log


@pytest.mark.parametrize(
    "refusal", [Reply(status=416), Reply(status=500), '{"error": "out of range"}'], ids=["416", "500", "JSON"]
)
def test_a_site_may_refuse_the_page_beyond_the_end_of_its_list(lists, refusal):
    def reply(*skus):
        return json.dumps({"rows": [{"sku": sku, "price": 1} for sku in skus]})

    source = ROWS.format(options="next=Offset('skip')").replace('"li"', '"$.rows[*]"')
    lists.pages = {"/c/a": reply(*A[:2]), "/c/a?skip=2": reply(*A[2:4]), "/c/a?skip=4": reply(), "/c/a?skip=6": refusal}
    lists.pages["/c/b"] = reply(*B)
    lists.begin(source.replace('Text("b"', 'Json("$.sku"').replace('Text("i"', 'Json("$.price"'))
    assert lists.crawl({"/c/b": reply(*B[1:])}) == ["b0"]
    assert "failed 0" in lists.run.log and "Warning " not in lists.run.log


def test_a_list_is_not_followed_on_from_a_failure_beyond_its_end(lists):
    lists.pages |= in_pairs(A[:4]) | {f"/c/a?page={n}": DOWN for n in range(4, 9)}
    lists.begin(ROWS.format(options="next=PageNumber('page')"))
    assert "failed 1" in lists.run.log and "cut short" not in lists.run.log


def test_a_broken_page_is_no_end_if_links_lead_to_the_later_pages(watch):
    watch.pages |= in_pairs(A, links) | {"/c/all": links("/c/a", "/c/a?page=4", "/c/b")}
    watch.begin(shop_source("next=PageNumber('page')"))
    assert watch.crawl({"/c/a?page=3": None}) == []
    assert watch.crawl() == []
    assert "page=3 is missing from the middle" in watch.run.log


def test_rows_that_moved_up_from_a_broken_page_say_nothing_of_the_later_pages(lists):
    lists.pages |= in_pairs(A) | {"/c/b": rows(*(f"b{n}" for n in range(12)))}
    lists.begin(ROWS.format(options="next=PageNumber('page')"), BEANS_BROKEN_RATE=0.9)
    assert lists.crawl(in_pairs(A[2:]) | {"/c/a?page=2": None}) == []


def test_an_ajax_list_of_links_that_used_to_have_later_pages_keeps_their_items(watch):
    field = 'Ajax("/api/{name}", Link("a", follow=True), next=PageNumber("page"))'
    watch.pages |= {url.replace("/c/", "/api/"): page for url, page in in_pairs(A, links).items()}
    source = shop_source(starts='start_urls = [SITE + "/c/a"]')
    watch.begin(source.replace('Link("a", follow=True, )', f"{field}\n    name: str = Param()"), BEANS_BROKEN_RATE=0.9)
    assert watch.crawl({"/api/a?page=4": None}) == []
    assert watch.crawl() == []


@pytest.mark.parametrize(
    ("rewrite", "before", "after"),
    [("self.sku.replace('old', 'z')", "old1", "old1"), ("self.sku.split()[0].lower()", "z1", "Z1 (sold)")],
    ids=["as it was before", "spelled anew"],
)
def test_a_row_is_kept_if_code_rewrites_only_the_key_that_is_left_out(lists, rewrite, before, after):
    source = DROP_DEAR + ROWS.format(options="when='@.price < 5'")
    lists.pages["/c/b"] = rows(*B, before)
    lists.begin(source.replace("class S(", CLEAN.format(f"self.sku = {rewrite}")))
    assert "z1" in lists.logged("new")
    assert lists.crawl({"/c/b": rows(*B) + rows(after, price=9)}) == []
    assert lists.crawl({"/c/b": rows(*B) + rows("other", price=9)}) == ["z1"]


def test_rows_pushed_past_the_depth_limit_are_kept(lists):
    lists.pages |= paged(A[:8])
    lists.begin(ROWS.format(options="next=PageNumber('page')"), DEPTH_LIMIT=1)
    assert lists.crawl(paged(["new", *A[:8]])) == []
    assert "1 item was not seen" in lists.run.log


@pytest.mark.parametrize("second", [DOWN, links("a9") + '<link href="/api/3">'], ids=["failed", "max_pages"])
def test_links_that_an_ajax_field_has_not_read_keep_their_items(watch, second):
    field = 'Ajax("/api/{name}", Link("a", follow=True), next=Link("link"), max_pages=2, required=False)'
    watch.pages |= {"/api/a": links(*A[:8]) + '<link href="/api/2">', "/api/2": links("a8", "a9"), "/api/b": links(*B)}
    source = shop_source(starts='start_urls = [SITE + "/c/a", SITE + "/c/b"]')
    watch.begin(source.replace('Link("a", follow=True, )', f"{field}\n    name: str = Param()"), BEANS_BROKEN_RATE=0.9)
    assert watch.crawl({"/api/2": second}) == []
    assert watch.crawl({"/api/2": links("a9")}) == ["a8"]


def test_an_ajax_list_of_links_that_answers_404_sooner_must_do_so_twice(watch):
    field = 'Ajax("/api/{name}", Link("a", follow=True), next=PageNumber("page"))'
    watch.pages |= {"/api/a": links(*A[:8]), "/api/a?page=2": links(*A[8:]), "/api/b": links(*B)}
    source = shop_source(starts='start_urls = [SITE + "/c/a", SITE + "/c/b"]')
    watch.begin(source.replace('Link("a", follow=True, )', f"{field}\n    name: str = Param()"))
    assert watch.crawl({"/api/b": links(*B[1:])}) == ["b0"]
    assert watch.crawl({"/api/a?page=2": None}) == []
    assert watch.crawl() == A[8:]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_resumed_crawl_knows_what_its_earlier_run_read_and_lost(watch, stop):
    watch.begin(JOBDIR="job", CONCURRENT_REQUESTS=1)
    reached, release = threading.Event(), threading.Event()

    def held(hit):
        if len(watch.site.paths("/p/")) == 13 + 9:
            reached.set()
            release.wait(20)
        return DOWN if hit.path == "/p/a1" else product(hit.path[3:])

    watch.pages |= WITHOUT_A0 | {f"/p/{sku}": held for sku in A + B}
    run = watch.start()
    assert reached.wait(20)
    os.kill(run.process.pid, stop)
    release.set()
    run.wait()
    assert watch.logged("gone") == []
    assert watch.crawl() == ["a0"]
    assert "Going on with an unfinished crawl" in watch.run.log


def test_workers_find_an_item_gone_once_and_only_when_all_have_finished(watch, redis_server):
    watch.begin(BEANS_FRONTIER="redis", REDIS_URL=redis_server.url, CONCURRENT_REQUESTS=1, BEANS_LEASE_SECONDS=2)
    time.sleep(2.5)
    release = threading.Event()
    watch.pages |= WITHOUT_A0 | {"/p/a1": DOWN, "/p/a2": lambda hit: release.wait(30) and product("a2")}
    runs = [watch.start(), watch.start()]
    wait_for(lambda: len(watch.site.paths("/p/")) == 13 + 12)
    assert watch.logged("gone") == []
    release.set()
    assert [run.wait().code for run in runs] == [0, 0]
    assert watch.logged("gone") == ["a0"]


def test_in_a_loop_only_a_page_that_stays_dead_is_gone(watch):
    watch.project.write(watch.site, shop_source())
    run = watch.start(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.1)
    wait_for(lambda: len(watch.logged("new")) == 13)
    answers = iter([None])
    watch.pages |= WITHOUT_A0 | {"/p/a1": None, "/p/a2": DOWN, "/p/a3": lambda hit: next(answers, product("a3"))}
    wait_for(lambda: watch.logged("gone"))
    os.kill(run.process.pid, signal.SIGINT)
    run.wait()
    assert watch.logged("gone") == ["a1"]


def test_a_crawl_that_waits_for_starts_counts_only_dead_pages(watch):
    watch.begin(BEANS_WAIT_FOR_STARTS=True, MAX_IDLE_TIME_BEFORE_CLOSE=0.2)
    assert watch.crawl(WITHOUT_A0 | {"/p/a1": None}) == ["a1"]
    assert "an item is gone only if its page answers 404 or 410" in watch.run.log


def test_an_offline_run_saves_no_baseline_and_no_record_of_the_run(watch):
    watch.begin(BEANS_REVALIDATE=True)
    folder = watch.project.root / ".scrapy/beans/s"
    for path in folder.glob("baselines/*"):
        path.unlink()
    run = watch.project.crawl((*RUN, "--offline"))
    assert (run.code, len(run.items)) == (0, 13)
    assert (len([*folder.glob("baselines/*")]), len([*folder.glob("runs/*")])) == (0, 1)
