"""Try, which has no effect on the crawl, and the trial before a save."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.cookies import SimpleCookie
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.support.browser import QUIET
from tests.support.project import wait_for
from tests.support.servers import program
from tests.support.site import Reply, redirect

WAITING = {"BEANS_CONSOLE_PORT": 0, "BEANS_WAIT_FOR_STARTS": True}
SPIDER = """
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/c/tea"]
    rule_files = ["shop.yaml"]

    def closed(self, reason):
        print("the spider has closed")
"""
RULES = """\
beans:
  Listing:
    url: /c/{name}
    emit: false
    next: {link: a.next}
    fields:
      category: {text: h1}
      links: {link: a.name, follow: true, carry: [category], type: "list[str]"}
  Product:
    url: /p/{n}
    fields:
      category: {carried: category}
      title: {text: h1}
      n: {param: n}
      note: {text: .note, type: "str | None"}
      currency: {text: .currency}
      user: {text: .user}
      stock: {ajax: "/api/stock?n={n}", read: {json: $.left}, type: "int | None"}
"""
FORM = '<form method="post" action="/login"><input name="user"><input type="password" name="password"></form>'


class Shop:
    """Its sessions are on the server, and it shows a guest the same pages as a member."""

    def __init__(self, *, one_session=False):
        self.sessions, self.one_session, self.slow = {"given"}, one_session, threading.Event()

    def __call__(self, hit):
        cookies = {name: each.value for name, each in SimpleCookie(hit.headers.get("Cookie", "")).items()}
        user = "member" if cookies.get("k") in self.sessions else "guest"
        if hit.path == "/login" and hit.method == "POST":
            self.sessions = {session := uuid4().hex} | (set() if self.one_session else self.sessions)
            return redirect("/home", **{"Set-Cookie": f"k={session}; Path=/"})
        if hit.path in ("/logout", "/bye"):
            self.sessions.discard(cookies.get("k"))
            return Reply("Bye", headers={"Set-Cookie": "k=; Max-Age=0; Path=/"})
        if hit.path == "/c/tea":
            page = int(hit.query.get("page", 1))
            links = "".join(f'<a class="name" href="/p/{page}{n}">x</a>' for n in range(10))
            more = f'<a class="next" href="?page={page + 1}">next</a>' * (page < 3)
            return Reply(f"<h1>Tea</h1>{links}{more}", headers={"Set-Cookie": "currency=GBP; Path=/"})
        if hit.path == "/c/one":
            return '<h1>One</h1><a class="name" href="/p/99">x</a>'
        if hit.path == "/api/stock":
            return Reply({"left": 4}, headers={"Set-Cookie": "currency=JPY; Path=/"} if hit.query["n"] == "yen" else {})
        if hit.path == "/p/euro":
            return redirect("/p/1", **{"Set-Cookie": "currency=EUR; Path=/"})
        if hit.path == "/p/loop":
            return redirect(hit.path)
        if hit.path == "/p/down":
            return Reply(status=503)
        if hit.path == "/p/slow":
            self.slow.wait(20)
        if hit.path.startswith("/p/"):
            note = '<p class="note">Rare</p>' * (hit.path == "/p/15")
            return f'<h1>Cup</h1>{note}<p class="currency">{cookies.get("currency")}</p><p class="user">{user}</p>'
        return {"/login": FORM, "/home": f"Hello, {user}", "/away": redirect("/logout")}.get(hit.path)


def crawl(project, site, login="", **settings):
    (project.root / "shop.yaml").write_text(RULES)
    run = project.write(site, SPIDER + (f"    login = {login}\n" if login else "")).start(**WAITING, **settings)
    api = Client(run)
    wait_for(lambda: api.get("status")["items"] == 30)
    return run, api


def tried(api, url, **options):
    return api.post("try", url=url, **{"carried": {"category": "Tea"}, **options})["beans"][0]["items"][0]


def one_more_item(api, site):
    api.post("starts", starts=[f"{site.url}/c/one"])
    wait_for(lambda: api.get("status")["items"] == 31)
    return api.get("items")[0]["data"]


def test_a_try_changes_no_cookie_and_no_figure(serve, project):
    site = serve(shop := Shop())
    run, api = crawl(project, site, HTTPCACHE_ENABLED=True, CLOSESPIDER_PAGECOUNT=70, LOG_LEVEL="INFO")
    api.post("pause")
    hosts, cached = api.get("hosts"), sorted(project.root.rglob("response_body"))
    assert tried(api, f"{site.url}/p/euro")["currency"] == "EUR"
    assert tried(api, f"{site.url}/p/yen")["currency"] == "GBP"
    for _ in range(3):
        assert tried(api, f"{site.url}/p/10", carried={"category": "Mugs"})["category"] == "Mugs"
    assert [each["bean"] for each in api.post("try", url=f"{site.url}/p/1", bean="Listing")["beans"]] == ["Listing"]
    assert "does not name one bean" in api.post("try", 400, url=f"{site.url}/p/1", bean="Nope")["error"]
    api.post("try", 400, url=f"{site.url}/p/1", carried=["a"])
    api.post("try", 502, url=f"{site.url}/p/loop")
    assert api.post("try", url=f"{site.url}/p/down")["status"] == 503

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.post, "try", 409, url=f"{site.url}/p/slow", id="a", carried={"category": "Tea"})
        wait_for(lambda: site.paths("/p/slow"))
        assert api.post("try/cancel", id="a") == {"cancelled": True}
        assert slow.result(5)["error"] == "The try was cancelled."
    hits = len(site.hits)
    shop.slow.set()
    api.post("try/cancel", id="early")
    api.post("try", 409, url=f"{site.url}/p/1", id="early")
    time.sleep(0.5)
    assert len(site.hits) == hits

    assert (api.get("hosts"), api.get("status")["errors"]) == (hosts, 0)
    assert sorted(project.root.rglob("response_body")) == cached != []
    api.post("resume")
    assert one_more_item(api, site)["currency"] == "GBP"
    api.post("stop")
    run.wait()
    assert run.stat("downloader/request_count") == 4 + 31 * 2
    assert (run.log.count("Spider closed"), run.log.count("the spider has closed")) == (1, 1)
    assert "Traceback" not in run.log


@pytest.mark.parametrize(
    ("login", "one_session", "paths"),
    [
        ('form={"user": "ann", "password": "hunter22"}, expect="member"', False, ["/logout", "/bye"]),
        ('form={"user": "ann", "password": "hunter22"}, expect="member"', True, ["/bye"]),
        ('cookies={"k": "given"}, expect="member"', False, ["/logout", "/away", "/bye"]),
    ],
    ids=["form", "one session for a user", "cookies"],
)
def test_a_try_does_not_sign_the_crawl_out(serve, project, login, one_session, paths):
    site = serve(Shop(one_session=one_session))
    _, api = crawl(project, site, f'Login(SITE + "{"/login" if "form" in login else "/home"}", {login})')
    for path in paths:
        assert api.post("try", url=site.url + path)["without_cookies"] == (path != "/bye" or "cookies" in login)
    item = tried(api, f"{site.url}/p/1")
    assert (item["user"], item["currency"]) == ("member", "GBP")
    assert one_more_item(api, site)["user"] == "member"


def test_a_rendered_try_gives_no_cookie_to_any_worker(serve, project, redis_server):
    def answer(hit):
        script = '<script>document.cookie = "currency=EUR; path=/"</script>' * (hit.path == "/drawn")
        cookie = {"Set-Cookie": "currency=GBP; Path=/"} if hit.path == "/p/1" else {}
        return Reply(f"<h1>{hit.headers.get('Cookie')}</h1>{script}", headers=cookie)

    source = """
class Drawn(Bean, url="/drawn", browser=True):
    cookie: str = Text("h1")
class Page(Bean, url="/p/{n}"):
    cookie: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Drawn, Page], [SITE + "/p/1"]
"""
    launch = {"executable_path": str(program("chromium", "apt install chromium")), "args": QUIET.split()}
    site, shared = serve(answer), {**WAITING, "BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url}
    project.write(site, source, f"PLAYWRIGHT_LAUNCH_OPTIONS = {launch!r}")
    first = Client(run := project.start(**shared))
    wait_for(lambda: first.get("items"))
    second = Client(project.start(**shared))
    assert tried(first, f"{site.url}/drawn") == {"cookie": "currency=GBP"}
    for number, (idle, working) in enumerate([(second, first), (first, second)], 2):
        idle.post("pause")
        working.post("resume")
        working.post("starts", starts=[url := f"{site.url}/p/{number}"])
        wait_for(lambda: url in [each["url"] for each in working.get("items")])  # noqa: B023
        assert working.get("items")[0]["data"] == {"cookie": "currency=GBP"}
    assert "Traceback" not in run.log


def losses(api, old, new):
    assert old in RULES
    trial = api.post("trial", name="shop.yaml", text=RULES.replace(old, new))
    assert trial["pages"] > 0
    return [(each["kind"], each["subject"]) for each in trial["losses"]]


def assert_losses_are_named(api):
    assert losses(api, "a.name", "a.nmae") == [("links", "Listing.links")]
    assert losses(api, "a.next", "a.nxet") == [("next", "Listing")]
    assert losses(api, "/p/{n}", "/q/{n}") == [("pages", "Product"), ("items", "Product"), ("links", "Listing.links")]
    assert losses(api, "/c/{name}", "/k/{name}")[0] == ("pages", "Listing")
    assert losses(api, "title: {text: h1}", "title: {text: h7}") == [("items", "Product"), ("values", "Product.title")]
    assert losses(api, ".note", ".ntoe") == [("values", "Product.note")]
    for harmless in (("a.name", "body a.name"), ("title:", "heading:"), ("Product:", "Thing:"), ("beans:", "beans: #")):
        assert losses(api, *harmless) == []


def test_a_trial_names_what_an_edit_would_lose(serve, project):
    site = serve(Shop())
    run, api = crawl(project, site, BEANS_FRONTIER="disk", JOBDIR="job")
    hits = len(site.hits)
    assert_losses_are_named(api)
    assert losses(api, "$.left", "$.lfet") == [("values", "Product.stock")]
    assert losses(api, "carry: [category], ", "") == [("carried", "Listing.links")]
    assert len(site.hits) == hits
    assert losses(api, "stock?n=", "stock?new=1&n=") == []
    assert losses(api, "/api/stock", "/api/stcok") == [("values", "Product.stock")]
    assert api.post("trial", 400, name="shop.yaml", text="beans: [")["line"] == 1
    saved = {"text": RULES.replace("a.next", "a.nxet"), "version": api.get("rules/shop.yaml")["version"]}
    assert [each["kind"] for each in api.call("PUT", "rules/shop.yaml", saved)["trial"]["losses"]] == ["next"]
    api.post("stop")
    run.wait()
    (project.root / "shop.yaml").write_text(RULES)

    stored = project.scrapy("beans", "console", "s", "-sBEANS_CONSOLE_PORT=0", "-sBEANS_FRONTIER=disk", "-sJOBDIR=job")
    assert_losses_are_named(Client(stored))


def test_a_rule_file_s_own_crawl_with_no_page_and_a_delay(serve, project):
    site = serve(lambda hit: Shop()(hit) if hit.path != "/c/tea" else None)
    project.write(site, "")
    (project.root / "shop.yaml").write_text(f"start_urls: [{site.url}/c/tea]\n{RULES}")
    settings = {**WAITING, "DOWNLOAD_DELAY": 2, "RANDOMIZE_DOWNLOAD_DELAY": False}
    api = Client(project.start(("beans", "run", "shop.yaml"), **settings))
    wait_for(lambda: api.get("failures")["total"])
    trial = api.post("trial", name="shop.yaml", text=api.get("rules/shop.yaml")["text"].replace("a.name", "a.nmae"))
    assert trial == {"pages": 0, "untried": ["Listing", "Product"], "losses": []}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.post, "try", 409, url=f"{site.url}/p/1", id="a", carried={"category": "Tea"})
        wait_for(lambda: site.paths("/p/1"))
        time.sleep(0.3)
        api.post("try/cancel", id="a")
        waiting.result(5)
    time.sleep(2.5)
    assert site.paths("/api") == []


def test_pages_are_tried_and_a_losing_save_is_confirmed(serve, project, open_console):
    site, file = serve(shop := Shop()), project.root / "shop.yaml"
    run, _ = crawl(project, site)
    page = open_console(run)
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#rule-name")).to_have_value("shop.yaml")
    url, shown, stale = page.get_by_label("URL to try"), page.locator("#dry-run"), page.locator("#try-stale")

    def edit(old, new):
        page.evaluate("text => import('./static/rules.js').then(rules => rules.setText(text))", RULES.replace(old, new))

    url.focus()
    suggestion = page.locator("#try-urls option", has_text="Product").first
    url.fill(suggestion.get_attribute("value"))
    expect(page.locator("#try-carried")).to_have_value("category=Tea")
    page.locator("#try-carried").fill("category=<b>Mugs</b>")
    url.press("Enter")
    expect(shown).to_contain_text('"<b>Mugs</b>"')
    expect(stale).to_be_hidden()
    edit("a.name", "a.nmae")
    expect(stale).to_contain_text("the rules have changed")
    edit("", "")
    expect(stale).to_be_hidden()
    page.locator("#try-bean").select_option("Listing")
    expect(stale).to_contain_text("the bean has changed")
    url.press("Enter")
    expect(shown.locator("h3")).to_have_text(re.compile("^Listing"))
    url.fill(f"{site.url}/p/slow")
    expect(stale).to_contain_text("the URL has changed")
    url.press("Enter")
    page.locator("#try-cancel").click()
    expect(page.locator("#try-note")).to_have_text("Cancelled.")
    expect(page.locator("#try-button")).to_be_focused()
    shop.slow.set()

    edit("a.name", "a.nmae")
    page.locator("#save").click()
    expect(page.locator("#trial")).to_contain_text("Listing.links: 30 of 30 links would no longer be followed.")
    page.get_by_role("button", name="Keep editing").click()
    expect(page.locator("#save")).to_be_focused()
    assert file.read_text() == RULES
    edit("a.name", "body a.name")
    page.locator("#save").click()
    expect(page.locator("#trial-note")).to_contain_text("loses nothing")
    expect(page.locator("#rule-note")).to_contain_text("Saved")
    edit("a.next", "a.nxet")
    expect(page.locator("#trial-note")).to_be_hidden()
    page.locator("#save").click()
    page.get_by_role("button", name="Save anyway").click()
    expect(page.locator("#rule-note.warn")).to_contain_text(re.compile("Saved .* would no longer lead"))
    assert "a.nxet" in file.read_text()
