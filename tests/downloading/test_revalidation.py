"""`BEANS_REVALIDATE` and offline runs give the items of a full download, or a failed page."""

import gzip
import json
import os
import signal
import stat
import time
from datetime import UTC, datetime
from email.utils import formatdate
from hashlib import md5

import pytest

from scrapy_beans.downloading.revalidation.policy import is_surely_before
from tests.support.browser import QUIET
from tests.support.project import wait_for
from tests.support.servers import program
from tests.support.site import Reply, redirect

RUN = ("beans", "run", "s")
OFFLINE = (*RUN, "--offline")
ON = "BEANS_REVALIDATE = True\nRETRY_TIMES = 1\n"
PAGES = """
class Page(Bean, url="/p/{name}", reject="captcha"):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans = "s", [Page]
    start_urls = [f"{SITE}/p/{name}" for name in "abcd"]
"""


class Tagged:
    """Gives each good reply an ETag, answers 304 to a request that has it, and notes what it sent whole."""

    def __init__(self, answer):
        self.answer, self.whole = answer, []

    def __call__(self, hit):
        reply = self.answer(hit)
        reply = reply if isinstance(reply, Reply) else Reply(status=404) if reply is None else Reply(reply)
        if reply.status != 200:
            return reply
        headers = {"ETag": f'"{md5(repr(reply.body).encode()).hexdigest()}"', **reply.headers}
        if hit.headers["If-None-Match"] == headers["ETag"]:
            return Reply(status=304, headers=headers)
        self.whole.append(hit.path)
        return Reply(reply.body, headers=headers)


def items(run):
    return sorted(run.items, key=json.dumps)


def titles(run):
    return sorted(item["title"] for item in run.items)


def kept_files(project):
    return [path for path in (project.root / ".scrapy/httpcache").rglob("*") if path.is_file()]


def kept_bytes(project):
    return b"".join(path.read_bytes() for path in kept_files(project))


def offline(project, site, **settings):
    site.hits.clear()
    run = project.crawl(OFFLINE, **settings)
    assert site.hits == []
    assert "Traceback" not in run.log
    return run


@pytest.fixture
def pages(serve, project):
    replies = {f"/p/{name}": f"<h1>{name}</h1>" for name in "abcd"}
    site = serve(Tagged(lambda hit: replies.get(hit.path)))
    site.replies = replies
    project.write(site, PAGES, ON)
    return site


def test_calls_pagers_redirects_packed_bodies_and_files_give_the_same_items(serve, project):
    prices = {"a": 1, "b": 2}

    def answer(hit):
        match hit.path.split("/")[1:]:
            case ["robots.txt"]:
                return "User-agent: *\nDisallow: /p/hidden"
            case ["list"] if "page" in hit.query:
                return '<a class=p href="/old/b">b</a><a class=p href="/p/hidden">c</a>'
            case ["list"]:
                return '<a class=p href="/p/a">a</a><a rel=next href="/list?page=2">more</a>'
            case ["old", name]:
                return redirect(f"/p/{name}")
            case ["p", name]:
                body = gzip.compress(f'<h1>thé {name}</h1><a class=f href="/f.txt">f</a>'.encode("cp1252"), mtime=0)
                return Reply(body, headers={"Content-Encoding": "gzip", "Content-Type": "text/html; charset=cp1252"})
            case ["price"]:
                return {"price": prices[hit.query["name"]]}
            case ["stock"]:
                return {"stock": 10 * prices[json.loads(hit.body)["name"]]}
            case ["f.txt"]:
                return "manual"

    site = serve(tagged := Tagged(answer))
    source = """
    class Listing(Bean, url="/list", next=NextLink(), emit=False):
        links: list[str] = Link("a.p", follow=True)
    class Page(Bean, url=["/p/{name}", "/old/{name}"]):
        title: str = Text("h1")
        price: int = Ajax("/price?name={name}", Json("$.price"))
        stock: int = Ajax("/stock", Json("$.stock"), json={"name": "{name}"})
        manual: StoredFile = File("a.f", download=True)
    class S(BeanSpider):
        name, beans, start_urls = "s", [Listing, Page], [SITE + "/list"]
    """
    project.write(site, source, ON + "ROBOTSTXT_OBEY = True\nFILES_STORE = 'files'").crawl()
    prices["b"] = 3
    tagged.whole.clear()
    again = project.crawl()
    assert sorted(tagged.whole) == ["/price", "/stock", "/stock"]
    assert [(each["title"], each["price"], each["stock"]) for each in items(again)] == [
        ("thé a", 1, 10),
        ("thé b", 3, 30),
    ]
    # With its delay, the run would outlast the wait for it.
    run = offline(project, site, DOWNLOAD_DELAY=100, AUTOTHROTTLE_ENABLED=True, FILES_STORE="other")
    assert (run.code, items(run), run.stat("httpcache/miss")) == (0, items(again), 0)
    assert (project.root / "other" / run.items[0]["manual"]["path"]).read_text() == "manual"


def test_pages_that_differ_by_cookie_header_or_session_are_kept_apart(serve, project):
    def answer(hit):
        cookie = hit.headers["Cookie"] or ""
        if hit.path == "/call":
            return Reply({"seen": cookie.rpartition("last=")[2][:2]}, headers={"ETag": '"one"'})
        title = cookie.partition("shop=")[2][:2] or hit.headers["Accept-Language"]
        return Reply(f"<h1>{title}</h1>", headers={"ETag": '"one"', "Set-Cookie": f"last={title}"})

    site = serve(Tagged(answer))
    source = """
    class Page(Bean, url="/p"):
        title: str = Text("h1")
        seen: str = Ajax("/call", Json("$.seen"))
    class S(BeanSpider):
        name, beans = "s", [Page]
        async def start(self):
            for each in ("s1", "s2"):
                yield scrapy.Request(SITE + "/p", cookies={"shop": each}, dont_filter=True)
            for each in ("de", "fr"):
                given = {"headers": {"Accept-Language": each}, "meta": {"cookiejar": each}}
                yield scrapy.Request(SITE + "/p", dont_filter=True, **given)
    """
    expected = [{"title": each, "seen": each} for each in ("de", "fr", "s1", "s2")]
    project.write(site, source, ON)
    assert items(project.crawl()) == items(project.crawl()) == items(offline(project, site)) == expected


def test_posts_and_unfiltered_requests_keep_their_own_reply_from_one_url(serve, project):
    state = {}

    def answer(hit):
        if hit.path == "/cart":
            return f"<h1>{state['last']}</h1>"
        state["last"] = hit.body.decode() or hit.query["add"]
        return redirect("/cart") if hit.body else "added"

    site = serve(Tagged(answer))
    source = """
    class S(scrapy.Spider):
        name, start_urls = "s", [SITE + "/add?add=a"]
        def parse(self, response):
            yield response.follow("/cart", self.cart, dont_filter=True)
        def cart(self, response):
            yield {"title": (title := response.css("h1::text").get())}
            if title == "a":
                yield response.follow("/add?add=b")
            elif title < "d":
                yield response.follow("/add", self.cart, method="POST", body=chr(ord(title) + 1), dont_filter=True)
    """
    project.write(site, source, ON + "ADDONS = {'scrapy_beans.Addon': 0}")
    assert titles(project.crawl()) == titles(offline(project, site)) == list("abcd")


def test_page_that_bounces_for_a_cookie_or_is_retried_is_read_offline_with_its_call(serve, project):
    failures = [Reply(status=503)]

    def answer(hit):
        if hit.path == "/consent":
            return redirect("/p/a", **{"Set-Cookie": "ok=1"})
        if hit.path == "/call":
            return failures.pop() if failures else redirect("/reply")
        if hit.path == "/reply":
            return {"price": 5}
        return "<h1>a</h1>" if hit.headers["Cookie"] else redirect("/consent")

    site = serve(Tagged(answer))
    source = PAGES.replace('"abcd"', '"a"').replace('"h1")', '"h1")\n    price: int = Ajax("/call", Json("$.price"))')
    project.write(site, source, ON)
    assert project.crawl().items == offline(project, site).items == [{"title": "a", "price": 5}]


@pytest.mark.parametrize("sets_with_304", [True, False])
def test_call_gets_the_cookie_that_a_full_download_would_set(serve, project, sets_with_304):
    day = ["mon"]

    def answer(hit):
        if hit.path == "/call":
            return {"day": hit.headers["Cookie"]}
        headers = {"ETag": '"one"', "Set-Cookie": f"day={day[0]}; Path=/"}
        if hit.headers["If-None-Match"]:
            return Reply(status=304, headers=headers if sets_with_304 else {})
        return Reply("<h1>a</h1>", headers=headers)

    site = serve(answer)
    source = PAGES.replace('"abcd"', '"a"').replace('"h1")', '"h1")\n    day: str = Ajax("/call", Json("$.day"))')
    project.write(site, source, ON).crawl()
    day[0] = "tue"
    run = project.crawl()
    assert (run.items, run.stat("httpcache/revalidate")) == ([{"title": "a", "day": "day=tue"}], sets_with_304)


def test_unchanged_page_is_written_again_only_for_new_headers(pages, project):
    source = PAGES.replace('"h1")', '"h1")\n    stock: int = Header("X-Stock", default=0)')
    project.write(pages, source, ON).crawl()
    before = {path.stat().st_ino for path in kept_files(project)}
    pages.replies["/p/a"] = Reply("<h1>a</h1>", headers={"X-Stock": 3})
    run = project.crawl()
    assert (run.stat("httpcache/revalidate"), items(run)[0]) == (4, {"title": "a", "stock": 3})
    assert len({path.stat().st_ino for path in kept_files(project)} - before) == 1
    assert items(offline(project, pages)) == items(run)


def test_site_is_asked_each_time_whatever_its_headers_and_the_projects_cache(serve, project):
    version, past, now = ["old"], formatdate(0, usegmt=True), formatdate(time.time() + 60, usegmt=True)
    headers = {
        "a": {},
        "b": {"Cache-Control": "max-age=86400, immutable"},
        "c": {"Last-Modified": past, "Cache-Control": "no-store"},
        # A change within the second of this date would not show in it.
        "d": {"Last-Modified": now},
    }

    def answer(hit):
        name = hit.path[-1]
        if hit.headers["If-Modified-Since"]:
            return Reply(status=304)
        return Reply(f"<h1>{name} {version[0]}</h1>", headers=headers[name])

    site = serve(answer)
    own = "HTTPCACHE_ENABLED = HTTPCACHE_GZIP = HTTPCACHE_IGNORE_MISSING = True\nHTTPCACHE_DIR = 'mine'"
    first = project.write(site, PAGES, ON + own).crawl()
    assert "Not used with BEANS_REVALIDATE or --offline: HTTPCACHE_IGNORE_MISSING." in first.log
    version[0] = "new"
    assert titles(project.crawl()) == ["a new", "b new", "c old", "d new"]
    assert {path.read_bytes()[:2] for path in project.root.glob(".scrapy/mine/*/*/*")} == {b"\x1f\x8b"}
    time.sleep(1)
    assert titles(project.crawl(HTTPCACHE_EXPIRATION_SECS=1)) == ["a new", "b new", "c new", "d new"]


def test_failed_revalidation_is_a_failed_page_and_no_error_replaces_a_good_page(pages, project):
    project.crawl()
    broken = Reply(b"\x1f\x8b cut", headers={"Content-Encoding": "gzip"})
    pages.replies.update({"/p/a": Reply(status=503), "/p/b": "<h1>captcha</h1>", "/p/c": None, "/p/d": broken})
    run = project.crawl(RUN)
    assert (run.code, run.items) == (3, [])
    run = offline(project, pages)
    assert titles(run) == ["a", "b", "d"]
    assert run.log.count("since its last download failed") == 3
    assert "HTTP 404" in run.log
    pages.shutdown()
    pages.server_close()
    run = project.crawl(RUN)
    assert (run.code, run.items) == (3, [])


def test_error_that_the_bean_accepts_replaces_the_kept_page(pages, project):
    project.write(pages, PAGES.replace('reject="captcha"', "accept_status=503"), ON).crawl()
    pages.replies["/p/a"] = Reply("<h1>closed</h1>", 503)
    assert titles(project.crawl()) == titles(offline(project, pages)) == ["b", "c", "closed", "d"]


def test_page_that_failed_a_wrong_check_is_read_offline_once_the_check_is_mended(pages, project):
    assert project.write(pages, PAGES.replace("captcha", "h1"), ON).crawl().items == []
    assert offline(project, pages).items == []
    assert titles(offline(project.write(pages, PAGES, ON), pages)) == list("abcd")


def test_page_call_or_file_that_is_not_kept_fails_offline(pages, project):
    pages.replies.update({path: f'{page}<a href="/f.txt">f</a>' for path, page in pages.replies.items()})
    project.crawl()
    source = PAGES.replace('"abcd"', '"abcde"')
    run = offline(project.write(pages, source, ON), pages)
    assert titles(run) == list("abcd")
    assert "failed 1" in run.log
    assert "/p/e  not kept" in run.log
    source = PAGES.replace('"h1")', '"h1")\n    price: int | None = Ajax("/call", Json("$.price"), default=None)')
    run = offline(project.write(pages, source, ON), pages)
    assert (run.code, run.items) == (3, [])
    assert "failed 4" in run.log
    source = PAGES.replace('"h1")', '"h1")\n    manual: StoredFile | None = File("a", download=True)')
    run = offline(project.write(pages, source, ON), pages, FILES_STORE="files")
    assert (run.items, "failed 4" in run.log) == ([], True)


def test_failed_page_that_was_retried_from_a_stored_frontier_is_read_offline(pages, project):
    source = """
    class Page(Bean, url="/p/{name}"):
        title: str = Text("h1")
        links: list[str] = Link("a", follow=True, default=[])
    class S(BeanSpider):
        name, beans, start_urls = "s", [Page], [SITE + "/p/a"]
    """
    links = '<h1>a</h1><a href="b">b</a><a href="d">d</a>'
    pages.replies.update({"/p/a": links, "/p/b": Reply(status=503)})
    project.write(pages, source, ON).crawl(JOBDIR="job")
    pages.replies["/p/b"] = redirect("/p/c")
    assert project.scrapy("beans", "failed", "s", "--retry", "-sJOBDIR=job").wait().code == 0
    assert titles(project.crawl(JOBDIR="job")) == ["c"]
    assert titles(offline(project, pages)) == ["a", "c", "d"]


def test_offline_run_leaves_what_is_stored_alone_and_uses_no_proxy_or_loop(pages, project):
    def stored():
        paths = [*project.root.glob(".scrapy/**/*"), *project.root.glob("job/**/*"), project.root / "changes.jsonl"]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    source, settings = PAGES.replace("reject=", 'key="title", reject='), ON + "BEANS_CHANGES = 'changes.jsonl'"
    project.write(pages, source, settings).crawl(JOBDIR="job")
    before = stored()
    edited = source.replace('"h1")', '"h1", parse=str.upper)\n    more: str = Text("h1")')
    project.write(pages, edited, settings)
    run = offline(project, pages, JOBDIR="job", BEANS_LOOP=True, BEANS_PROXIES="no-such-file.txt")
    assert (run.code, titles(run), stored()) == (0, list("ABCD"), before)


def test_offline_run_is_refused_with_no_kept_pages_or_with_accept(pages, project):
    run = project.crawl(OFFLINE)
    assert (run.code, "Crawl once with BEANS_REVALIDATE" in run.log) == (1, True)
    run = project.crawl((*OFFLINE, "--accept"))
    assert (run.code, "Leave out --accept" in run.log, pages.hits) == (1, True, [])


def test_offline_run_is_refused_for_a_plain_spider_without_the_addon(pages, project):
    source = 'class S(scrapy.Spider):\n    name, start_urls = "s", [SITE + "/p/a"]'
    run = offline(project.write(pages, source, ON), pages)
    assert (run.code, "An offline run needs the add-on" in run.log) == (1, True)


def test_redis_workers_share_the_folder_and_an_offline_run_needs_no_redis(serve, project, redis_server):
    def answer(hit):
        # Neither worker can do it all before the other has begun.
        wait_for(lambda: len({each.headers["User-Agent"] for each in site.hits}) == 2 or hit.path == "/p/0")
        return f"<h1>{hit.path[3:]}</h1>"

    def crawl_with_two():
        redis_server.client.flushdb()
        site.hits.clear()
        workers = [project.start(RUN, USER_AGENT=name) for name in ("one", "two")]
        assert [worker.wait().code for worker in workers] == [0, 0]
        assert sorted(title for worker in workers for title in titles(worker)) == expected
        return sum(worker.stat("httpcache/revalidate") for worker in workers)

    site, expected = serve(Tagged(answer)), sorted(map(str, range(60)))
    shared = f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {redis_server.url!r}\nCONCURRENT_REQUESTS = 2"
    project.write(site, PAGES.replace('"abcd"', "range(60)"), ON + shared)
    assert (crawl_with_two(), crawl_with_two()) == (0, 60)
    run = offline(project, site, REDIS_URL=site.url.replace("http", "redis"))
    assert (run.code, titles(run)) == (0, expected)


def test_page_is_not_asked_for_if_its_sitemap_date_is_older(pages, project):
    today = datetime.now(UTC).date()
    dates = {"a": "2020-01-01", "b": today, "c": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:01"), "d": "last week"}
    entries = [f"<url><loc>{pages.url}/p/{name}</loc><lastmod>{date}</lastmod></url>" for name, date in dates.items()]
    pages.replies["/sitemap.xml"] = f"<urlset>{''.join(entries)}</urlset>"
    source = PAGES.rpartition("start_urls")[0] + 'sitemap_urls = [SITE + "/sitemap.xml"]'
    project.write(pages, source, ON).crawl()
    pages.hits.clear()
    pages.replies["/p/b"] = "<h1>b2</h1>"
    assert titles(project.crawl()) == ["a", "b2", "c", "d"]
    assert sorted(pages.paths("/p/")) == ["/p/b", "/p/c", "/p/d"]


@pytest.mark.parametrize(
    ("lastmod", "is_before"),
    [
        ("2024-03-08", True),
        ("2024-03-09", False),  # In the last zone on Earth, that day has not ended.
        ("2024-03-10", False),
        ("2024-02", True),
        ("2024-03", False),
        ("2023", True),
        ("2024", False),
        ("2024-03-10T09:59:58Z", True),
        ("2024-03-10T10:00:00Z", False),
        ("2024-03-10T10:30:00+01:00", True),
        ("2024-03-10T09:30:00-01:00", False),
        ("2024-03-10T09:30:00", False),
        ("2024-03-10T00:00:00Z", False),
        ("2024-13-01", False),
        ("9999-12-31", False),
        ("yesterday", False),
        (None, False),
    ],
)
def test_sitemap_date_stands_for_the_last_moment_that_it_can_mean(lastmod, is_before):
    assert is_surely_before(lastmod, datetime(2024, 3, 10, 10, tzinfo=UTC).timestamp()) is is_before


def test_kill_while_a_page_is_written_leaves_the_old_one_and_a_damaged_one_is_never_read(pages, project):
    project.crawl()
    pages.replies["/p/a"] = "<h1>a2</h1>"
    killer = "import os\nos.fsync = lambda file: os.kill(os.getpid(), 9)"
    assert project.write(pages, PAGES, ON + killer).crawl().code == -signal.SIGKILL
    assert titles(offline(project.write(pages, PAGES, ON), pages)) == list("abcd")
    for path in kept_files(project):
        path.write_bytes(path.read_bytes().replace(b"<h1>b", b"<h1>x"))
    run = offline(project, pages)
    assert (titles(run), "its kept copy cannot be read" in run.log) == (list("acd"), True)
    assert titles(project.crawl()) == ["a2", "b", "c", "d"]


def test_members_pages_are_read_offline_with_no_login_and_kept_with_no_credentials(serve, project):
    sessions, expire_at = [], ["/p/b"]

    def answer(hit):
        if hit.path == "/login":
            if not hit.body:
                return "<h1>Sign in</h1><form method=post><input name=user><input name=password type=password></form>"
            sessions.append(f"SESSION-VALUE-{len(sessions)}")
            return Reply("Log out", headers={"Set-Cookie": f"sessionid={sessions[-1]}"})
        if hit.path == "/sso":
            return redirect("/login")
        if hit.path == "/call":
            return {"price": 5}
        if hit.path in expire_at:
            sessions.append(expire_at.pop())
        if sessions[-1] not in hit.headers["Cookie"]:
            return redirect("/sso")
        body = f"<h1>{hit.path[-1]}</h1><p>{hit.headers['X-Api-Key']}</p><i>{sessions[-1]}</i>"
        return Reply(body, headers={"Set-Cookie": "other=SET-VALUE", "X-Auth-Token": "REPLY-VALUE"})

    site = serve(Tagged(answer))
    source = """
    HEADERS = {"X-Api-Key": "KEY-VALUE", "Authorization": "Bearer BEARER-VALUE"}
    class Page(Bean, url="/p/{name}", headers=HEADERS, cookies={"token": "COOKIE-VALUE"}):
        title: str = Text("h1")
        key: str = Text("p")
        price: int = Ajax("/call?api_key=QUERY-VALUE", Json("$.price"))
    class S(BeanSpider):
        name, beans, start_urls = "s", [Page], [f"{SITE}/p/{name}" for name in "abc"]
        login = Login(SITE + "/login", form={"user": "ann", "password": "PASSWORD-VALUE"}, expect="Log out")
    """
    expected = [{"title": name, "key": "KEY-VALUE", "price": 5} for name in "abc"]
    project.write(site, source, ON + "CONCURRENT_REQUESTS = 1")
    assert items(project.crawl()) == items(offline(project, site)) == expected
    assert b"<h1>a</h1>" in kept_bytes(project)
    assert b"-VALUE" not in kept_bytes(project)
    assert b"Sign in" not in kept_bytes(project)
    if os.name == "posix":
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (project.root / ".scrapy/httpcache").rglob("*")}
        assert modes == {0o700, 0o600}
    for edited in (source.replace('Text("p")', 'Text("i")'), source.replace("ann", "bob")):
        run = offline(project.write(site, edited, ON), site)
        assert (run.code, run.items, "not kept" in run.log) == (3, [], True)


def test_call_with_the_sessions_csrf_token_is_found_offline(serve, project):
    def answer(hit):
        if hit.path == "/call":
            return {"price": 5} if hit.headers["X-CSRFToken"] == "CSRF-VALUE" else Reply(status=403)
        return Reply("<h1>a</h1><i>CSRF-VALUE</i>", headers={"Set-Cookie": "csrftoken=CSRF-VALUE; Path=/"})

    site = serve(Tagged(answer))
    fields = """"h1")
    csrf: str = Text("i", export=False)
    price: int = Ajax("/call", Json("$.price"), form={"csrf": "{csrf}"}, headers={"X-CSRFToken": "{csrf}"})"""
    project.write(site, PAGES.replace('"abcd"', '"a"').replace('"h1")', fields), ON)
    assert project.crawl().items == project.crawl().items == offline(project, site).items
    assert project.runs[-1].items == [{"title": "a", "price": 5}]
    assert b"-VALUE" not in kept_bytes(project)


def test_token_url_password_and_proxy_password_are_not_kept(serve, project):
    def answer(hit):
        if hit.path == "/token":
            return {"access": "TOKEN-VALUE-1"}
        return f"<h1>{hit.path[-1]}</h1><p>{hit.headers['Authorization']}</p>"

    # It is its own proxy.
    site = serve(Tagged(answer))
    login = '    login = Login(SITE + "/token", json={"password": "PASSWORD-VALUE"}, token=Json("$.access"))\n'
    login += '    start_urls.append(SITE.replace("//", "//ann:URL-VALUE@") + "/p/e")'
    proxy = f"BEANS_PROXIES = [{site.url.replace('//', '//ann:PROXY-VALUE@')!r}]"
    project.write(site, PAGES + login, ON + proxy)
    assert titles(project.crawl()) == list("abcde")
    assert site.hits[-1].headers["Proxy-Authorization"]
    assert titles(offline(project, site)) == list("abcde")
    assert b"-VALUE" not in kept_bytes(project)
    assert b"Basic" not in kept_bytes(project)


def test_rendered_page_is_rendered_each_time_and_read_offline_with_no_browser(serve, project):
    data = {"title": "old"}
    page = """<h1></h1><input><button onclick="this.remove(); document.querySelector('h1').innerText = 2">more</button>
    <script>var shop = {since: new Date(0), rate: NaN, id: 7}; fetch('/data').then(reply => reply.json()).then(
        data => document.querySelector('h1').textContent = data.title)</script>"""
    site = serve(Tagged(lambda hit: data if hit.path == "/data" else page))
    source = """
    class Page(Bean, url="/p", browser=Browser([Fill("input", "10115"), Click("button", repeat=True)])):
        title: str = Text("h1")
        shop: Any = JsVar("shop")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Page], [SITE + "/p"]
    """
    options = {"args": QUIET.split(), "executable_path": str(program("chromium", "apt install chromium"))}
    project.write(site, source, ON + f"PLAYWRIGHT_LAUNCH_OPTIONS = {options}").crawl()
    data["title"] = "new"
    again = project.crawl()
    assert titles(again) == ["2", "new"]
    no_browser = "PLAYWRIGHT_LAUNCH_OPTIONS = {'executable_path': 'none'}"
    assert offline(project.write(site, source, no_browser), site).items == again.items
    run = offline(project.write(site, source.replace("10115", "20095"), no_browser), site)
    assert (run.items, "not kept" in run.log) == ([], True)
