import time
from urllib.parse import parse_qsl

import pytest
from scrapy import Request
from scrapy.http.cookies import CookieJar

from scrapy_beans import DeclarationError, Login, Page, meta
from scrapy_beans.downloading.logins.attempt import preset_cookies
from scrapy_beans.downloading.logins.forms import fill_in
from scrapy_beans.downloading.logins.middleware import PasswordRedirectMiddleware
from scrapy_beans.errors import ReadError
from tests.support.proxy import ForwardingProxy
from tests.support.site import Reply, redirect

FORM = "<form method=post><input type=hidden name=t value=7><input name=u><input type=password name=p></form>"
SPIDER = """

class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)

class Item(Bean, url="/p/{n}"):
    n: int = Text("h1")

class S(BeanSpider):
    name = "s"
    beans = [Listing, Item]
    start_urls = [SITE + "/list"]
    login = Login(SITE + "/login", form={"u": "ann", "p": os.environ["PASSWORD"]})
"""


def club(hit):
    if hit.path == "/login":
        is_right = dict(parse_qsl(hit.body.decode())) == {"t": "7", "u": "ann", "p": "sesame"}
        return redirect("/home", **{"Set-Cookie": "sid=member"}) if is_right else FORM
    if hit.headers["Cookie"] != "sid=member":
        return Reply(status=403)
    return "".join(f'<a href="/p/{n}">x</a>' for n in range(12)) if hit.path == "/list" else f"<h1>{hit.path[3:]}</h1>"


@pytest.fixture
def site(serve, project):
    made = serve(club)
    project.write(made, SPIDER, "CONCURRENT_REQUESTS = 1").env["PASSWORD"] = "sesame"
    return made


@pytest.mark.parametrize("frontier", ["disk", "redis"])
def test_stored_crawl_outlives_failed_logins_and_logs_in_before_it_resumes(site, project, request, frontier):
    settings = {"JOBDIR": "job", "feed": "items.jsonl"}
    if frontier == "redis":
        url = request.getfixturevalue("redis_server").url
        settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": url, "feed": "items.jsonl"}
    for password, limit in [("wrong-one", 0), ("sesame", 3), ("wrong-one", 0), ("sesame", 0)]:
        project.env["PASSWORD"] = password
        site.hits.clear()
        run = project.crawl(CLOSESPIDER_ITEMCOUNT=limit, BEANS_LANE_CONCURRENCY=1, LOG_LEVEL="DEBUG", **settings)
        assert password not in run.log
        assert "Traceback" not in run.log
        if password == "sesame":
            assert site.paths()[:3] == ["/login", "/login", "/home"]
        else:
            assert site.paths() == ["/login", "/login"]
            assert f"Login('{site.url}/login') failed: {site.url}/login still asks for a password." in run.log
            assert "Spider closed (beans_login_failed)" in run.log
    assert "/list" not in site.paths()
    assert sorted(item["n"] for item in run.items) == list(range(12))


@pytest.mark.parametrize("frontier", ["disk", "redis"])
def test_finished_crawl_keeps_its_failed_and_seen_pages_through_a_failed_login(site, project, request, frontier):
    settings = {"JOBDIR": "job"}
    if frontier == "redis":
        url = request.getfixturevalue("redis_server").url
        settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": url, "BEANS_LEASE_SECONDS": 1}
    site.answer = lambda hit: Reply(status=404) if hit.path == "/p/3" else club(hit)
    project.crawl(**settings)
    project.env["PASSWORD"] = "wrong-one"
    # Within a lease of the finish, a Redis worker is late and does nothing.
    time.sleep(frontier == "redis")
    refused = project.crawl(**settings)
    assert ("'beans/frontier/opening': 'fresh'" in refused.log, "(beans_login_failed)" in refused.log) == (True, True)
    flags = [f"-s{name}={value}" for name, value in settings.items()]
    assert "Queued again: 1." in project.scrapy("beans", "failed", "--retry", *flags).wait().log
    site.answer, project.env["PASSWORD"] = club, "sesame"
    assert project.crawl(**settings).items == [{"n": 3}]


def test_another_scheduler_resumes_only_after_the_login(site, project):
    settings = {"SCHEDULER": "scrapy.core.scheduler.Scheduler", "JOBDIR": "job", "feed": "items.jsonl"}
    project.crawl(CLOSESPIDER_ITEMCOUNT=3, **settings)
    site.hits.clear()
    run = project.crawl(**settings)
    assert site.paths()[:3] == ["/login", "/login", "/home"]
    assert sorted(item["n"] for item in run.items) == list(range(12))


def test_tried_page_is_fetched_as_a_member_or_not_at_all(site, project):
    run = project.scrapy("beans", "try", site.url + "/p/4").wait()
    assert (run.code, site.paths()) == (0, ["/login", "/login", "/home", "/p/4"]), run.log
    project.env["PASSWORD"] = "wrong-one"
    run = project.scrapy("beans", "try", site.url + "/p/5").wait()
    assert run.code == 1
    assert "still asks for a password" in run.log
    assert "/p/5" not in site.paths()


def test_login_without_cookies_is_refused(site, project):
    assert "but COOKIES_ENABLED is False" in project.crawl(COOKIES_ENABLED=False).log
    assert site.hits == []


def test_argument_cannot_silently_take_the_place_of_the_login(site, project):
    assert "The argument login= hides S.login" in project.crawl(("crawl", "s", "-a", "login=ann")).log
    assert site.hits == []


@pytest.mark.parametrize(
    ("login", "fault"),
    [
        ('"/home", cookies="sid=stale"', "/home answered with status 403"),
        ('"/home", cookies="sid=member", expect="Hello"', "/home lacks 'Hello'"),
        ('"/home", cookies="sid=member", reject="<h1>"', "/home contains '<h1>'"),
    ],
)
def test_any_failed_login_of_a_list_fails_the_run_and_says_why(site, project, login, fault):
    project.write(site, f"{SPIDER}    login = [login, Login(SITE + {login})]")
    run = project.scrapy("beans", "run", "s").wait()
    assert (run.code, site.paths()) == (1, ["/login", "/login", "/home", "/home"])
    assert fault in run.log
    assert "the login failed" in run.log


def test_password_that_ends_an_error_is_hidden_with_its_full_stop(site, project):
    refusing = """
class Refusing:
    def process_request(self, request):
        raise ValueError("refused to send " + os.environ["PASSWORD"])
"""
    project.write(site, SPIDER + refusing, "DOWNLOADER_MIDDLEWARES = {'spiders.Refusing': 1}")
    project.env["PASSWORD"] = "sesame."
    log = project.crawl().log
    assert ("failed: ValueError: refused to send ***." in log, "sesame" in log) == (True, False), log


def test_wrong_password_is_posted_once_through_the_proxy_that_delivered_the_form(site, project):
    site.answer = lambda hit: Reply(status=403) if hit.method == "POST" else FORM
    with ForwardingProxy(name="a") as a, ForwardingProxy(name="b") as b:
        run = project.crawl(BEANS_PROXIES=f"{a.address},{b.address}")
    assert [hit.method for hit in site.hits] == ["GET", "POST"]
    assert site.hits[0].headers["Via"] == site.hits[1].headers["Via"]
    assert "/login answered with status 403" in run.log


@pytest.mark.parametrize("status", [307, 308])
def test_password_follows_a_redirect_only_within_its_origin(site, project, serve, status):
    other = serve(lambda hit: "Welcome")
    hops = {"/login": "/auth", "/auth": other.url + "/in"}
    site.answer = lambda hit: Reply("", status, {"Location": hops[hit.path]}) if hit.method == "POST" else FORM
    run = project.crawl()
    assert (site.paths(), other.hits) == (["/login", "/login", "/auth"], [])
    assert f"{site.url}/auth redirects the post to {other.url}/in, and the password is not sent" in run.log
    assert "Spider closed (beans_login_failed)" in run.log
    assert "Traceback" not in run.log


def test_password_may_move_to_https_but_not_back_nor_to_another_host():
    def follow(source, target, method="POST"):
        request = Request(target, method=method, meta={meta.LOGIN_SUBMITS: True, "redirect_urls": [source]})
        return PasswordRedirectMiddleware().process_request(request)

    assert follow("http://shop.example/", "https://shop.example/") is None
    assert follow("https://shop.example/", "https://other.example/", "GET") is None
    for target in ("http://shop.example/", "https://www.shop.example/", "https://other.example/"):
        with pytest.raises(ReadError, match="the password is not sent"):
            follow("https://shop.example/", target)


def test_preset_cookies_reach_only_their_host():
    jar, login = CookieJar(), Login("https://shop.example/a/b", cookies="Cookie: a=1; b=x==")
    preset_cookies(jar, login.url, login.cookies)

    def sent(url):
        jar.add_cookie_header(request := Request(url))
        return request.headers.get("Cookie")

    assert sent("https://shop.example/c") == b"a=1; b=x=="
    assert [sent(f"{to}.example/") for to in ("https://cdn.shop", "http://shop", "https://other")] == [None] * 3


def post(html, **given):
    return fill_in(Page(html, url="https://shop.example/in?next=1"), given)


def test_login_form_is_chosen_and_sent_as_a_browser_would():
    html = """<meta charset=gbk><form action=/search><input name=u></form>
    <form action=/join><input name=u><input type=password name=p><input type=password name=again></form>
    <form action=/enter id=f><input type=hidden name=t value=茶><input name=u><input type=PASSWORD name=p>
    <input type=checkbox name=on checked><input type=checkbox name=off><input name=no disabled>
    <select name=s><option>a<option selected value=2>b</select><button name=go value=1></button>
    <button name=cancel></button></form><input type=hidden form=f name=out value=3>"""
    sent = post(html.encode("gbk"), u="李", p="a&b")
    assert sent.url == "https://shop.example/enter"
    assert sent.body == b"t=%B2%E8&on=on&s=2&out=3&go=1&u=%C0%EE&p=a%26b"
    assert sent.headers["Referer"] == "https://shop.example/in?next=1"


@pytest.mark.parametrize(
    "html",
    [
        "<form action=/enter><input type=password name=p disabled><button name=go value=1 disabled></button></form>",
        "<table><form action=/search><tr><td><input name=q></td></tr></form>"
        "<form action=/enter><tr><td><input type=password name=p><input type=submit name=go value=1></td></tr></form>"
        "<form action=/join><tr><td><input name=mail></td></tr></form></table>",
        '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><body><form action="/enter">'
        '<input type="password" name="p"/><input type="submit" name="go" value="1"/></form></body></html>',
    ],
    ids=["disabled until typed in", "between rows", "xhtml"],
)
def test_login_form_is_found_in_awkward_markup(html):
    sent = post(html, p="x")
    assert (sent.url, sent.body) == ("https://shop.example/enter", b"go=1&p=x")


def test_multipart_form_keeps_its_type_and_charset():
    sent = post("<form enctype=multipart/form-data accept-charset=latin1><input name=p></form>", p="é")
    edge = sent.headers["Content-Type"].removeprefix("multipart/form-data; boundary=").encode()
    assert sent.body == b'--%b\r\nContent-Disposition: form-data; name="p"\r\n\r\n\xe9\r\n--%b--\r\n' % (edge, edge)


@pytest.mark.parametrize(
    ("html", "message"),
    [
        ("{}", "has no form"),
        (FORM, "takes u, pw. Its forms have these fields: t, u, p"),
        ("<form action=http://shop.example/><input name=pw></form>", "from https to http"),
        ("<form action=javascript:go()><input name=pw></form>", "sent by a script"),
    ],
)
def test_form_that_cannot_be_sent_says_why(html, message):
    with pytest.raises(ReadError, match=message):
        post(html, u="ann", pw="sesame")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs cookies=, form=, json= or actions="),
        ({"cookies": "sesame"}, "a header such as"),
        ({"cookies": {"a": "sesame\n"}}, "line break"),
        ({"form": {"p": None}}, r"form\['p'\] is None"),
        ({"actions": ["sesame"]}, "actions= should be a list"),
        ({"form": {"p": "sesame"}, "actions": []}, "both form= and actions="),
    ],
)
def test_bad_declaration_is_refused_without_its_secrets(options, message):
    with pytest.raises(DeclarationError, match=message) as error:
        Login("https://ann:sesame@shop.example/in?key=sesame", **options)
    assert "sesame" not in str(error.value)
