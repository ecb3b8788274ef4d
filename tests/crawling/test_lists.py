"""Paged lists in a crawl: their ends, their failed pages, their totals, and what survives a kill."""

import json
import threading

import pytest

from tests.support.project import wait_for
from tests.support.site import Reply

RUN = ("beans", "run", "s")
IDS = list(range(23))
API = """
class Row(Bean, url="/api", each="$.rows[*]", %s):
    id: int = Json("$.id")
class S(BeanSpider):
    name, beans, start_urls = "s", [Row], [%s]
"""
NUMBERED = 'next=PageNumber("page"), total=Json("$.count")'
LINKED = 'next=Json("$.next"), total=Json("$.count")'
START = 'SITE + "/api"'
BASELINE = "is now the baseline"


def api(failing=(), size=5, **more):
    def answer(hit):
        page = int(hit.query.get("page", 1))
        rows = [{"id": n} for n in IDS[(page - 1) * size : page * size]]
        if page in failing:
            return Reply(status=500)
        following = f"?page={page + 1}" if page * size < len(IDS) else None
        return {"rows": rows, "count": len(IDS), "next": following, **more} if rows else None

    return answer


def ids(*runs):
    return sorted(item["id"] for run in runs for item in run.items)


def write(project, site, options, start=START, settings=""):
    return project.write(site, API % (options, start), f"RETRY_ENABLED = False\n{settings}")


@pytest.fixture(params=["disk", "redis"])
def stored(request):
    if request.param == "disk":
        return "JOBDIR = 'job'"
    return f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {request.getfixturevalue('redis_server').url!r}"


@pytest.mark.parametrize("end", [None, "", {"rows": []}, Reply(status=400), {"rows": [{"id": n} for n in range(5)]}])
def test_the_page_past_the_end_is_no_page_and_no_failure(serve, project, end):
    run = write(project, serve(lambda hit: api()(hit) or end), NUMBERED).crawl(RUN)
    assert (run.code, ids(run)) == (0, IDS)
    assert "pages 5, items 23, failed 0" in run.log
    assert "Warning  " not in run.log and BASELINE in run.log


def test_a_list_that_is_cut_short_is_no_baseline_until_a_retry_ends_it(serve, project, stored):
    failing = {4}
    first = write(project, serve(api(failing)), LINKED, settings=stored).crawl(RUN)
    assert "Row list: cut short" in first.log and "15 of 23" in first.log and BASELINE not in first.log
    failing.clear()
    project.scrapy("beans", "failed", "s", "--retry").wait()
    second = project.crawl(RUN)
    assert (second.code, ids(first, second)) == (0, IDS)
    assert "Warning  " not in second.log and BASELINE in second.log


@pytest.mark.parametrize(("pages", "is_cut"), [({1, 3, 4, 5}, False), ({2, 3, 4, 5}, True)])
def test_page_numbers_step_past_three_failed_pages(serve, project, stored, pages, is_cut):
    failing = set(pages)
    first = write(project, serve(api(failing, size=2)), NUMBERED, settings=stored).crawl(RUN)
    assert (len(first.items), "Row list: cut short" in first.log) == (2 if is_cut else 15, is_cut)
    assert f"{len(first.items)} of 23" in first.log
    failing.clear()
    project.scrapy("beans", "failed", "s", "--retry").wait()
    second = project.crawl(RUN)
    assert (second.code, ids(first, second)) == (0, IDS)
    assert "Warning  " not in second.log


def test_a_block_page_is_not_an_empty_page(serve, project):
    site = serve(lambda hit: "<h1>Slow down</h1>" if hit.query.get("page") == "2" else api()(hit))
    run = write(project, site, NUMBERED).crawl(RUN)
    assert len(run.items) == 18 and "failed 1" in run.log and "18 of 23" in run.log


def test_a_list_goes_on_after_a_kill(serve, project):
    released = threading.Event()

    def answer(hit):
        at = json.loads(hit.body).get("at", 0)
        assert hit.headers["X-Key"] == "k"
        if at == 15:
            released.wait(30)
        return {"rows": [{"id": n} for n in IDS[at : at + 5]], "count": 24, "at": at + 5 if at < 20 else None}

    site = serve(answer)
    start = '{"url": SITE + "/api", "json": {"q": 1}, "headers": {"X-Key": "k"}}'
    write(project, site, 'next=Cursor("$.at", Json("$.at")), total=Json("$.count")', start, "JOBDIR = 'job'")
    first = project.start(RUN)
    wait_for(lambda: len(site.hits) == 4 and first.feed.exists() and first.feed.read_text().count("\n") == 15)
    first.process.kill()
    first.wait()
    released.set()
    second = project.crawl(RUN)
    assert set(ids(first, second)) == set(IDS) and "23 of 24" in second.log
    assert [hit.body for hit in site.hits].count(b'{"q": 1}') <= 1


@pytest.mark.parametrize("options", [NUMBERED, LINKED])
@pytest.mark.parametrize("page", [4, 5])
def test_a_list_that_began_past_its_first_page_is_not_judged(serve, project, options, page):
    run = write(project, serve(api()), options, f'SITE + "/api?page={page}"').crawl(RUN)
    assert (run.code, ids(run), "of 23" in run.log) == (0, IDS[5 * page - 5 :], False)


def test_a_list_far_short_of_its_total_breaks_the_crawl(serve, project):
    run = write(project, serve(api(next=None)), LINKED).crawl(RUN)
    assert run.code == 3 and "BROKEN   Row total: read 5 of 23" in run.log


def test_a_wrong_name_is_suggested(serve, project):
    run = write(project, serve(api()), 'next=PageNumber("pg")').crawl(RUN)
    assert ids(run) == IDS[:5] and "'pg' may be the wrong name" in run.log


@pytest.mark.parametrize(
    ("url", "settings", "said"),
    [
        ("http://localhost:{port}/api?page=2", "", "add that host to allowed_domains"),
        ("?page=2&at=" + "x" * 3000, "", "longer than URLLENGTH_LIMIT"),
        ("?page=2", "ROBOTSTXT_OBEY = True", "robots.txt forbids"),
    ],
    ids=["offsite", "long", "robots"],
)
def test_a_next_page_that_scrapy_drops_cuts_the_list_short(serve, project, url, settings, said):
    def answer(hit):
        following = url.format(port=site.server_port)
        return "User-agent: *\nDisallow: /api?page" if hit.path == "/robots.txt" else api(next=following)(hit)

    site = serve(answer)
    run = write(project, site, 'next=Json("$.next")', settings=settings).crawl(RUN)
    assert said in run.log and "Row list: cut short" in run.log and BASELINE not in run.log


def test_later_pages_keep_the_lists_parameters_and_carried_values(serve, project):
    source = """
    class Home(Bean, url="/", emit=False):
        shop: str = Text("h1")
        lists: list[str] = Link("a", follow=True, carry="shop")
    class Row(Bean, url="/c/{name}", each="li", next=NextLink()):
        shop: str = Carried()
        name: str = Param()
        id: int = Text(None)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Home, Row], [SITE + "/"]
    """
    pages = {
        "/": "<h1>Ann</h1><a href=/c/tea>x</a>",
        "/c/tea": "<li>1</li><a rel=next href=/more>x</a>",
        "/more": "<li>2",
    }
    run = project.write(serve(lambda hit: pages[hit.path]), source).crawl(RUN)
    assert run.items == [{"shop": "Ann", "name": "tea", "id": n} for n in (1, 2)]


def test_a_listing_is_paged_by_its_template_and_its_links_are_its_rows(serve, project):
    source = """
    class News(Bean, url=["/news/", "/news/page/{page}/"], emit=False, next=PageNumber("page"), total=Text("b")):
        links: list[str] = Link("a", follow=True, required=True)
    class Story(Bean, url="/s/{id}"):
        id: int = Param()
    class S(BeanSpider):
        name, beans, start_urls = "s", [News, Story], [SITE + "/news/"]
    """
    pages = {"/news/": "<b>3</b><a href=/s/1>x</a><a href=/s/2>x</a>", "/news/page/2/": "<a href=/s/3>x</a>"}
    site = serve(lambda hit: pages.get(hit.path, "<p>Nothing"))
    run = project.write(site, source).crawl(RUN)
    assert (run.code, ids(run), "Warning  " in run.log) == (0, [1, 2, 3], False)
    assert [hit.path for hit in site.hits if "news" in hit.path] == [*pages, "/news/page/3/"]


def test_what_a_hook_adds_to_one_request_does_not_reach_the_next(serve, project):
    hook = """
    @classmethod
    def before_download(cls, request):
        return request.replace(url=request.url + "&sig=1")
class S"""
    site = serve(api())
    source = API.replace("\nclass S", hook) % (NUMBERED, 'SITE + "/api?a=1"')
    assert ids(project.write(site, source).crawl(RUN)) == IDS
    assert site.hits[2].target == "/api?a=1&page=3&sig=1"


def test_starts_that_differ_only_in_a_header_are_two_lists(serve, project):
    starts = ", ".join(f'{{"url": SITE + "/api", "headers": {{"Accept-Language": "{each}"}}}}' for each in ("de", "fr"))
    assert ids(write(project, serve(api()), LINKED, starts).crawl(RUN)) == sorted(IDS * 2)


def test_an_ajax_list_that_is_cut_short_is_no_baseline(serve, project):
    source = """
    class Item(Bean, url="/"):
        ids: list[int] = Ajax("/api", Json("$.rows[*].id"), next=Json("$.next"), total=Json("$.count"))
    class S(BeanSpider):
        name, beans, start_urls = "s", [Item], [SITE + "/"]
    """
    run = project.write(serve(api({5})), source, "RETRY_ENABLED = False").crawl(RUN)
    assert "Item.ids list: cut short" in run.log and BASELINE not in run.log


def test_a_form_whose_post_is_redirected_to_the_same_list_goes_on(serve, project):
    shown = [1]

    def answer(hit):
        if hit.method == "POST":
            shown.append(shown[-1] + 1)
            return Reply(status=303, headers={"Location": "/firms"})
        form = f"<form method=post action=/turn><input name=from value={shown[-1]}></form>"
        return f"<li>{shown[-1]}</li>" + form * (shown[-1] < 3)

    source = """
    class Firm(Bean, url="/firms", each="li", next=Submit("form")):
        id: int = Text(None)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Firm], [SITE + "/firms"]
    """
    assert ids(project.write(serve(answer), source).crawl(RUN)) == [1, 2, 3]


def test_a_tables_header_is_no_row(serve, project):
    def answer(hit):
        skip = int(hit.query.get("skip", 0))
        return "<table><tr><th>Id" + "".join(f"<tr><td>{n}" for n in IDS[skip : skip + 10])

    source = """
    class Row(Bean, url="/t", each="tr", next=Offset("skip")):
        id: int = Column("Id")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/t"]
    """
    assert ids(project.write(serve(answer), source).crawl(RUN)) == IDS


def test_a_sitemap_that_fails_is_a_list_cut_short(serve, project, stored):
    site = serve(lambda hit: api()(hit) if hit.path == "/api" else Reply(status=500))
    source = API % (LINKED, START) + '    sitemap_urls = [SITE + "/sitemap.xml"]'
    run = project.write(site, source, f"RETRY_ENABLED = False\n{stored}").crawl(RUN)
    assert ids(run) == IDS and "sitemap list: cut short" in run.log and BASELINE not in run.log


def test_try_shows_the_rows_and_the_next_request(serve, project):
    site = serve(api())
    run = write(project, site, NUMBERED).scrapy("beans", "try", f"{site.url}/api").wait()
    assert f"List: 5 of 23 rows; the next page is GET {site.url}/api?page=2" in run.log
    assert len(site.hits) == 1


def test_a_rule_file_pages_too(serve, project):
    site = serve(api())
    (project.write(site, "").root / "api.yaml").write_text(f"""
start_urls: [{site.url}/api]
beans:
  Row:
    url: /api
    each: $.rows[*]
    next: {{page_number: page}}
    total: {{json: $.count}}
    fields:
      id: {{json: $.id, type: int}}
""")
    run = project.crawl(("beans", "run", "api.yaml"))
    assert (run.code, ids(run)) == (0, IDS)


def test_a_list_goes_on_with_a_renewed_token(serve, project):
    uses = []

    def answer(hit):
        if hit.path == "/token":
            uses.append(0)
            return {"token": f"tok-{len(uses)}-secret"}
        uses[-1] += 1
        is_good = hit.headers["Authorization"] == f"Bearer tok-{len(uses)}-secret" and uses[-1] <= 3
        return api()(hit) if is_good else Reply(status=401)

    login = '    login = Login(SITE + "/token", json={"key": "pw-4-two"}, token=Json("$.token"))'
    run = project.write(serve(answer), API % (NUMBERED, START) + login, "JOBDIR = 'job'").crawl(RUN)
    assert (run.code, ids(run), len(uses)) == (0, IDS, 2)
    assert not any(b"-secret" in file.read_bytes() for file in (project.root / "job").rglob("*") if file.is_file())


def throttled(pages):
    return lambda hit: {"data": None, "errors": ["Throttled"]} if int(hit.query.get("page", 1)) in pages else api()(hit)


@pytest.mark.parametrize("options", ['next=Json("$.next")', NUMBERED])
def test_an_error_with_status_200_is_a_failed_page(serve, project, stored, options):
    failing = {3}
    first = write(project, serve(throttled(failing)), options, settings=stored).crawl(RUN)
    assert "failed 1" in first.log and "Throttled" in first.log
    assert (len(first.items), "cut short" in first.log) == ((18, False) if options == NUMBERED else (10, True))
    failing.clear()
    project.scrapy("beans", "failed", "s", "--retry").wait()
    second = project.crawl(RUN)
    assert (second.code, ids(first, second), "Warning  " in second.log) == (0, IDS, False)


def test_an_error_with_status_200_cuts_an_ajax_list_short(serve, project):
    source = """
    class Item(Bean, url="/"):
        ids: list[int] = Ajax("/api", Json("$.rows[*].id"), next=Json("$.next"))
    class S(BeanSpider):
        name, beans, start_urls = "s", [Item], [SITE + "/"]
    """
    run = project.write(serve(throttled({3})), source).crawl(RUN)
    assert "Item.ids list: cut short" in run.log and "Throttled" in run.log


@pytest.mark.parametrize(
    ("options", "settings", "third", "said"),
    [
        ('next=PageNumber("page")', "", {"error": "Throttled"}, "Throttled"),
        (LINKED, "DEPTH_LIMIT = 1", None, "past DEPTH_LIMIT"),
        ('next=Json("$.next"), only_if="$.rows"', "", {"login": True}, "`only_if` rules out"),
        (
            'next=Json("$.next"), exclude="/api?page=x"',
            "",
            Reply(status=302, headers={"Location": "?page=x"}),
            "`exclude` rules",
        ),
    ],
    ids=["error", "depth", "only_if", "exclude"],
)
def test_a_list_that_may_have_ended_early_says_so(serve, project, options, settings, third, said):
    site = serve(lambda hit: {"3": third, "x": {"login": True}}.get(hit.query.get("page")) or api()(hit))
    run = write(project, site, options, settings=settings).crawl(RUN)
    assert ids(run) == IDS[:10] and "Row end: one list may have more pages" in run.log and said in run.log


def test_a_counted_list_that_only_if_ends_is_held_to_its_total(serve, project):
    site = serve(lambda hit: {"login": True} if hit.query.get("page") == "3" else api()(hit))
    assert "10 of 23" in write(project, site, NUMBERED + ', only_if="$.rows"').crawl(RUN).log


@pytest.mark.parametrize("pager", ['PageNumber("page")', "NextLink()"])
def test_the_beans_that_share_a_list_read_all_its_pages(serve, project, stored, pager):
    def answer(hit):
        page = min(3, int(hit.query.get("page", 1)))
        return f"<h1>Tea</h1><li>{page}</li><p>{page + 10}</p>" + f"<a rel=next href=/more?page={page + 1}>" * (
            page < 3
        )

    source = f"""
    class Advert(Bean, url="/c/{{kind}}", each="p"):
        id: int = Text(None)
        kind: str = Param()
    class Row(Bean, url="/c/{{name}}", each="li", next={pager}):
        id: int = Text(None)
    class Category(Bean, url="/c/{{name}}"):
        id: int = Text("h1", parse=lambda text: 0)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Advert, Row, Category], [SITE + "/c/tea"]
    """
    run = project.write(serve(answer), source, stored).crawl(RUN)
    categories = [0] * (1 if pager == "NextLink()" else 3)
    assert (run.code, ids(run), "Warning  " in run.log) == (0, [*categories, 1, 2, 3, 11, 12, 13], False)
    assert [item["kind"] for item in run.items if item["id"] > 10] == ["tea"] * 3


@pytest.mark.parametrize("pager", ['PageNumber("page")', 'Json("$.next")'])
def test_rows_that_when_leaves_out_do_not_end_the_list(serve, project, pager):
    run = write(project, serve(api()), f'next={pager}, total=Json("$.count"), when="@.id > 16"').crawl(RUN)
    assert (run.code, ids(run), "Warning  " in run.log) == (0, IDS[17:], False)


@pytest.mark.parametrize("field", ['Column("Id")', 'Text("td.id")'])
def test_a_tables_footer_is_no_row(serve, project, field):
    def answer(hit):
        skip = int(hit.query.get("skip", 0))
        rows = "".join(f"<tr><td class=id>{n}" for n in IDS[skip : skip + 10])
        return f"<table><thead><tr><th>Id<tbody>{rows}<tfoot><tr><td>Sum"

    source = f"""
    class Row(Bean, url="/t", each="tr", next=Offset("skip")):
        id: int = {field}
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/t"]
    """
    assert ids(project.write(serve(answer), source).crawl(RUN)) == IDS


def test_an_excluded_url_from_a_hook_is_not_unrouted(serve, project):
    source = """
    class Row(Bean, url="/p/{id}", exclude="/p/new"):
        id: int = Param()
        def more_requests(self, response):
            return ["/p/new", "/other"]
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/p/1"]
    """
    assert project.write(serve(lambda hit: "<p>x"), source).crawl(RUN).stat("beans/links/unrouted") == 1


def test_a_page_that_is_both_linked_and_next_is_read_once_by_each_bean(serve, project):
    def answer(hit):
        page = int(hit.query.get("page", 1))
        numbers = "".join(f"<a href=/c?page={n}></a>" for n in (2, 3, 4))
        return f"<h1>{page + 10}</h1><li>{page}</li>{numbers}" + f"<a rel=next href=/c?page={page + 1}>" * (page < 4)

    source = """
    class Row(Bean, url="/c", each="li", next=NextLink()):
        id: int = Text(None)
    class Heading(Bean, url="/c"):
        id: int = Text("h1")
        links: list[str] = Link("a", follow=True)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row, Heading], [SITE + "/c"]
    """
    assert ids(project.write(serve(answer), source).crawl(RUN)) == [1, 2, 3, 4, 11, 12, 13, 14]


def test_a_page_whose_rows_are_all_in_bold_does_not_end_the_list(serve, project):
    rows = {"1": "<tr><td>1", "2": "<tr><th>2", "3": "<tr><td>3"}
    source = """
    class Row(Bean, url="/t", each="tr", next=PageNumber("page")):
        id: int = Column("Id")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/t"]
    """
    site = serve(lambda hit: f"<table><tr><th>Id{rows.get(hit.query.get('page', '1'), '')}</table>")
    assert ids(project.write(site, source).crawl(RUN)) == [1, 2, 3]


@pytest.mark.parametrize("pager", ["NextLink()", 'PageNumber("page")'])
@pytest.mark.parametrize("start", ["/c", "/c?page=3"])
def test_two_lists_on_one_url_give_each_row_once(serve, project, stored, pager, start):
    def answer(hit):
        if (page := int(hit.query.get("page", 1))) > 4:
            return "<h1>No more</h1>"
        numbers = "".join(f"<a href=/c{f'?page={n}' * (n > 1)}></a>" for n in (1, 2, 3, 4))
        following = f"<a rel=next href=/c?page={page + 1}></a>" * (page < 4)
        return f"<li>{page}</li><p>{page + 10}</p><h1>{page + 20}</h1>{numbers}{following}"

    source = f"""
    class Row(Bean, url="/c", each="li", next={pager}):
        id: int = Text(None)
    class Advert(Bean, url="/c", each="p", next={pager}):
        id: int = Text(None)
    class Heading(Bean, url="/c"):
        id: int = Text("h1")
        links: list[str] = Link("a:not([rel])", follow=True)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row, Advert, Heading], [SITE + "{start}"]
    """
    run = project.write(serve(answer), source, stored).crawl(RUN)
    assert [n for n in ids(run) if n < 25] == [1, 2, 3, 4, 11, 12, 13, 14, 21, 22, 23, 24]
