"""Real crawls that are stopped, killed or joined, and go on with the cookies that the site set."""

import stat
import threading
import time
from itertools import count

import pytest

from tests.support.browser import QUIET
from tests.support.project import wait_for
from tests.support.servers import program
from tests.support.site import Reply, redirect

PAGES = 8
LINKS = "".join(f'<a href="/p/{n}">x</a>' for n in range(PAGES))
SPIDER = """
class Product(Bean, url="/p/{{n}}"):
    n: int = Param()
class Listing(Bean, url="/list", emit=False{options}):
    links: list[str] = Link("a", follow=True)
    {field}
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], [SITE + "/list"]
    {body}
"""
LOGIN = 'login = Login(SITE + "/login", form={"user": "jo", "password": "pw"}, expect="Log out")'
FORM = '<form method="post"><input name="user"><input name="password" type="password"></form>'


def spider(options="", field="", body=""):
    return SPIDER.format(options=options, field=field, body=body)


def setting(*cookies, body=LINKS):
    # The site's headers are a dict, so each further cookie takes another spelling of the name.
    return Reply(body, headers=dict(zip(("Set-Cookie", "set-cookie", "SET-COOKIE"), cookies, strict=False)))


def sent(hit):
    return "; ".join(sorted(hit.headers.get("Cookie", "").split("; ")))


class Shop:
    """Answers from `pages`, and holds back the products until it is opened."""

    def __init__(self, serve, project, settings):
        self.project, self.settings = project, settings
        self.pages, self.opened = {}, threading.Event()
        self.site = serve(self.answer)

    def answer(self, hit):
        if hit.path.startswith("/p/"):
            self.opened.wait(30)
            return "<p>product"
        page = self.pages.get(hit.path)
        return page(hit) if callable(page) else page

    def start(self, source, settings="", **more):
        run = self.project.write(self.site, source, settings).start(**self.settings, **more)
        wait_for(lambda: self.site.paths("/p/") or run.code is not None)
        assert run.code is None, run.log
        return run

    def kill(self, source, settings=""):
        run = self.start(source, settings)
        run.process.kill()
        run.wait()

    def resume(self, **more):
        """The Cookie headers with which the next run asks for the products."""
        self.site.hits.clear()
        self.opened.set()
        self.run = self.project.crawl(**self.settings, **more, USER_AGENT="resumed")
        # The site may take up a killed run's last requests only now.
        self.site.hits[:] = [hit for hit in self.site.hits if hit.headers.get("User-Agent") == "resumed"]
        assert self.run.items, self.run.log
        assert "ERROR" not in self.run.log
        return {sent(hit) for hit in self.site.hits if hit.path.startswith("/p/")}


@pytest.fixture(params=["disk", "redis"])
def shop(request, serve, project):
    settings = {"JOBDIR": "job"}
    if request.param == "redis":
        url = request.getfixturevalue("redis_server").url
        settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": url, "BEANS_LEASE_SECONDS": 1}
    made = Shop(serve, project, settings | {"CONCURRENT_REQUESTS": 2, "LOG_LEVEL": "DEBUG"})
    yield made
    made.opened.set()


on_disk = pytest.mark.parametrize("shop", ["disk"], indirect=True)
on_redis = pytest.mark.parametrize("shop", ["redis"], indirect=True)


def test_a_clean_stop_keeps_the_cookies_and_logs_none(shop):
    shop.pages["/list"] = setting("currency=ZLOTY")
    shop.opened.set()
    first = shop.project.write(shop.site, spider()).crawl(**shop.settings, CLOSESPIDER_ITEMCOUNT=1, DOWNLOAD_DELAY=0.1)
    assert shop.resume() == {"currency=ZLOTY"}
    assert "ZLOTY" not in first.log + shop.run.log


def test_a_kill_keeps_what_redirects_and_ajax_replies_set_and_not_what_ended(shop):
    shop.pages = {
        "/list": lambda hit: (
            setting("brief=1; Max-Age=2", "other=1; Path=/elsewhere", "safe=1; Secure")
            if "gone" in sent(hit)
            else redirect("/enter", **{"Set-Cookie": "gone=1"})
        ),
        "/enter": redirect("/list", **{"Set-Cookie": "region=eu; Max-Age=600"}),
        "/api": setting("currency=EUR", "gone=; Max-Age=0", body={"n": 1}),
    }
    shop.kill(spider(field='n: int = Ajax("/api", Json("$.n"))'))
    time.sleep(2)
    assert shop.resume() == {"currency=EUR; region=eu"}


def test_each_cookiejar_keeps_its_own(shop):
    shop.pages["/list"] = lambda hit: setting(f"jar={hit.query['n']}", body=f'<a href="/p/{hit.query["n"]}">x</a>')
    start = """async def start(self):
        for n, jar in enumerate([None, 1, "1", ("eu", 1)]):
            yield scrapy.Request(f"{SITE}/list?n={n}", meta={"cookiejar": jar})"""
    shop.settings |= {"CONCURRENT_REQUESTS": 8, "CONCURRENT_REQUESTS_PER_DOMAIN": 8, "BEANS_LANES": 4}
    run = shop.start(spider(body=start))
    wait_for(lambda: len(shop.site.paths("/p/")) == 4)
    run.process.kill()
    run.wait()
    shop.resume()
    assert sorted((hit.path, sent(hit)) for hit in shop.site.hits) == [(f"/p/{n}", f"jar={n}") for n in range(4)]


@on_disk
def test_a_kill_keeps_what_a_rendered_page_set(shop):
    program("chromium", "apt install chromium")
    shop.pages["/list"] = setting("region=eu", body=LINKS + "<script>document.cookie = 'currency=EUR'</script>")
    shop.kill(spider(options=", browser=True"), f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}")
    assert shop.resume() == {"currency=EUR; region=eu"}


def members(shop):
    """Each login gets a new session and the default currency. A member who opens the login page finds no form."""
    numbers = count(1)

    def login(hit):
        if hit.method == "POST":
            return setting(f"member={next(numbers)}", "currency=USD", body="Log out")
        return "Log out" if "member" in sent(hit) else FORM

    shop.pages = {"/login": login, "/list": setting("member=1b", "currency=EUR", "view=grid")}
    return spider(body=LOGIN)


def test_a_fresh_login_wins_over_the_stored_session_but_not_over_the_currency(shop):
    shop.kill(members(shop))
    assert shop.resume() == {"currency=EUR; member=2; view=grid"}


@on_disk
def test_a_session_that_ended_before_the_stop_does_not_undo_the_login(shop):
    shop.pages = {
        "/login": lambda hit: setting("logged_in=yes", "member=jo", body="Log out") if hit.body else FORM,
        "/list": setting("logged_in=no", "member=; Max-Age=0", "view=grid"),
    }
    shop.kill(spider(body=LOGIN))
    assert shop.resume() == {"logged_in=yes; member=jo; view=grid"}


@on_redis
def test_a_worker_that_joins_gets_the_cookies_and_each_keeps_its_own_session(shop):
    first = shop.start(members(shop))
    wait_for(lambda: len(shop.site.paths("/p/")) == 2)
    second = shop.project.start(**shop.settings)
    wait_for(lambda: len(shop.site.paths("/p/")) == 4)
    shop.opened.set()
    assert len(first.wait().items + second.wait().items) == PAGES
    assert {sent(hit) for hit in shop.site.hits if hit.path.startswith("/p/")} == {
        "currency=EUR; member=1b; view=grid",
        "currency=EUR; member=2; view=grid",
    }


@on_redis
def test_a_running_worker_follows_what_the_site_told_another(shop):
    answered = threading.Event()
    shop.pages["/list"] = lambda hit: answered.wait(30) and setting("currency=EUR")
    shop.project.write(shop.site, spider())
    runs = [shop.project.start(**shop.settings) for _ in range(2)]
    wait_for(lambda: all("Spider opened" in run.log for run in runs) and shop.site.hits)
    time.sleep(0.5)
    answered.set()
    wait_for(lambda: len(shop.site.paths("/p/")) == 4)
    shop.opened.set()
    assert all(run.wait().items for run in runs)
    assert {sent(hit) for hit in shop.site.hits if hit.path.startswith("/p/")} == {"currency=EUR"}


@on_redis
def test_a_redis_that_lost_its_data_gets_the_cookies_again(shop, redis_server):
    shop.pages["/list"] = setting("currency=EUR")
    run = shop.start(spider())
    redis_server.client.flushall()
    wait_for(lambda: redis_server.client.hlen("s:beans:cookies"))
    run.process.kill()
    assert b'"value":"EUR"' in redis_server.client.hvals("s:beans:cookies")[0]


def test_a_new_crawl_begins_with_no_cookies(shop):
    shop.pages["/list"] = setting("currency=EUR")
    shop.project.write(shop.site, spider())
    assert shop.resume() == {"currency=EUR"}
    shop.pages["/list"] = LINKS
    time.sleep(shop.settings.get("BEANS_LEASE_SECONDS", 0))
    assert shop.resume() == {""}


@on_disk
def test_the_stored_cookies_are_readable_by_their_owner_only(shop):
    shop.pages["/list"] = setting("currency=ZLOTY")
    shop.kill(spider())
    holders = [path for path in (shop.project.root / "job").iterdir() if b"ZLOTY" in path.read_bytes()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}


@on_disk
def test_with_cookies_off_none_is_sent(shop):
    shop.pages["/list"] = setting("currency=EUR")
    shop.kill(spider())
    assert shop.resume(COOKIES_ENABLED=False) == {""}


OWN = """
import pickle
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
class Pickling(CookiesMiddleware):
    def process_response(self, request, response):
        response = super().process_response(request, response)
        self.jars = pickle.loads(pickle.dumps(self.jars))
        return response
class Fixed:
    def process_request(self, request):
        request.headers["Cookie"] = "own=1"
"""


@on_disk
@pytest.mark.parametrize(("middleware", "expected"), [("Pickling", "currency=EUR"), ("Fixed", "own=1")])
def test_a_cookie_middleware_of_the_project_works(shop, middleware, expected):
    shop.pages["/list"] = setting("currency=EUR")
    middlewares = {"scrapy.downloadermiddlewares.cookies.CookiesMiddleware": None, f"spiders.{middleware}": 650}
    shop.kill(spider() + OWN, f"DOWNLOADER_MIDDLEWARES = {middlewares!r}")
    assert shop.resume() == {expected}
