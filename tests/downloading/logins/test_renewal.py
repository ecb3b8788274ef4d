import gzip
import json
import os
import signal
import threading
from urllib.parse import parse_qsl

import pytest

from scrapy_beans import DeclarationError, Json, Login
from tests.support.browser import QUIET
from tests.support.project import wait_for
from tests.support.servers import program
from tests.support.site import Crowd, Reply, redirect

FORM = "<h1>Log in</h1><form method=post><input name=u><input type=password name=p><button></button></form>"
BY_FORM = 'Login(SITE + "/login", form={"u": "ann", "p": "sesame-42"}, expect="Log out", expired="Please sign in")'
BY_TOKEN = 'Login(SITE + "/token", json={"user": {"password": "sesame-42"}}, token=Json("$.token"))'
ITEM = 'class Item(Bean, url="/p/{n}"):\n    n: int = Text("h1")\n'


class Club:
    """A site whose sessions are each good for a number of requests."""

    def __init__(self, uses=10, refusal=lambda hit: Reply(status=401)):
        self.uses, self.refusal = uses, refusal
        self.left, self.lock = {}, threading.Lock()
        self.most_logins, self.closed = 1000, ()

    def __call__(self, hit):
        if hit.method == "POST" and hit.path in ("/login", "/token"):
            if b"sesame-42" not in hit.body or len(self.left) >= self.most_logins or "Authorization" in hit.headers:
                return Reply(status=400)
            with self.lock:
                self.left[key := f"key-77-{len(self.left)}"] = self.uses
            return {"token": key} if hit.path == "/token" else Reply("Log out", headers={"Set-Cookie": f"sid={key}"})
        if (page := self.public(hit)) is not None:
            return page
        key = hit.headers.get("Authorization", "").rpartition(" ")[2] or hit.headers.get("Cookie", "")[4:]
        with self.lock:
            if hit.path in self.closed or not self.left.get(key):
                return self.refusal(hit)
            self.left[key] -= 1
        return self.private(hit)

    def public(self, hit):
        return {"/login": FORM, "/wall": "<h1>0</h1>Please sign in"}.get(hit.path)

    def private(self, hit):
        return f"<h1>{hit.path.rpartition('/')[2]}</h1>"


def spider(login, pages=30, beans=ITEM, starts=None):
    starts = starts or f'[SITE + "/p/{{1..{pages}}}"]'
    return f'{beans}\nclass S(BeanSpider):\n name = "s"\n beans = [Item]\n start_urls = {starts}\n login = {login}\n'


def numbers(run):
    return sorted(item["n"] for item in run.items)


def files_with(root, *texts):
    stored = (path for path in root.rglob("*") if path.is_file() and path.suffix not in (".py", ".yaml"))
    return [path.name for path in stored if any(text.encode() in path.read_bytes() for text in texts)]


REFUSALS = {
    "401": lambda hit: Reply(status=401),
    "redirect": lambda hit: redirect(f"/login/?next={hit.path}", **{"Set-Cookie": "sid=; Max-Age=0; Path=/"}),
    "refresh": lambda hit: '<h1>0</h1><meta http-equiv=refresh content="0; url=/login">',
    "packed text": lambda hit: Reply(gzip.compress(b"<h1>0</h1>Please sign in"), 200, {"Content-Encoding": "gzip"}),
    "403 with text": lambda hit: Reply("Please sign in", 403),
    "one wall": lambda hit: redirect("/wall"),
    "a wall for each": lambda hit: redirect(f"/wall?next={hit.path}"),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_each_expiry_costs_one_login_and_no_page_or_retry(serve, project, refusal):
    club = Club(12, REFUSALS[refusal])
    crowd = Crowd(club, 0.01)
    run = project.write(serve(crowd), spider(BY_FORM)).crawl(RETRY_TIMES=0, CONCURRENT_REQUESTS=4, JOBDIR="job")
    assert numbers(run) == list(range(1, 31)), run.log
    # Finding a wall takes extra requests, which use up the sessions too.
    assert run.stat("beans/login/renewals") + 1 == len(club.left) <= 3 + (refusal == "a wall for each")
    assert crowd.peak <= 4
    assert files_with(project.root, "key-77-", "sesame-42") == []


def test_sessions_shorter_than_the_concurrency_lose_no_page(serve, project):
    run = project.write(serve(Club(5)), spider(BY_TOKEN, 40)).crawl(CONCURRENT_REQUESTS_PER_DOMAIN=16)
    assert numbers(run) == list(range(1, 41)), run.log


def test_post_that_was_redirected_to_a_wall_is_sent_again_as_a_post(serve, project):
    club = Club(2, REFUSALS["a wall for each"])
    club.private = lambda hit: f"<h1>{json.loads(hit.body)['n']}</h1>" if hit.headers["Content-Type"] else None
    starts = '[{"url": SITE + f"/p/{n}", "json": {"n": n}} for n in range(5)]'
    assert numbers(project.write(serve(club), spider(BY_FORM, starts=starts)).crawl()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("refusal", ["401", "redirect", "one wall"])
def test_calls_and_files_renew_even_when_they_hold_the_only_download(serve, project, refusal):
    club = Club(3, REFUSALS[refusal])
    public = club.public
    club.public = lambda hit: f'<a href="/f/{hit.path[3:]}.bin">x</a>' if "/p/" in hit.path else public(hit)
    club.private = lambda hit: {"n": int(hit.path[5:])} if "/api/" in hit.path else Reply(hit.path.encode())
    beans = """class Item(Bean, url="/p/{id}"):
        n: int | None = Ajax("/api/{id}", Json("$.n"))
        file: StoredFile = File("a", download=True)"""
    run = project.write(serve(club), spider(BY_FORM, 5, beans)).crawl(CONCURRENT_REQUESTS=1, FILES_STORE="files")
    assert numbers(run) == [1, 2, 3, 4, 5], run.log
    stored = sorted((project.root / "files" / item["file"]["path"]).read_text() for item in run.items)
    assert (stored, len(club.left)) == ([f"/f/{n}.bin" for n in range(1, 6)], 4)


@pytest.mark.parametrize("refusal", ["401", "redirect", "packed text"])
def test_closed_pages_fail_without_a_login_each_and_hide_no_later_expiry(serve, project, refusal):
    club = Club(25, (REFUSALS | {"redirect": lambda hit: redirect("/login")})[refusal])
    club.closed = [f"/p/{n}" for n in range(3, 11)]
    run = project.write(serve(club), spider(BY_FORM, 40)).crawl(CONCURRENT_REQUESTS=1, JOBDIR="job")
    assert numbers(run) == [1, 2, *range(11, 41)], run.log
    assert len(club.left) == 3
    failed = project.scrapy("beans", "failed", "-sJOBDIR=job").wait().log
    assert all(path in failed for path in club.closed), failed


def test_page_that_ends_every_session_fails_alone(serve, project):
    club = Club(100, REFUSALS["redirect"])
    club.closed = ["/p/3"]
    run = project.write(serve(club), spider(BY_FORM, 8)).crawl(CONCURRENT_REQUESTS=1)
    assert (numbers(run), len(club.left)) == ([1, 2, 4, 5, 6, 7, 8], 4), run.log


@pytest.mark.parametrize("expect", ['"Log out"', "()"])
def test_login_page_that_shows_a_member_no_form_is_a_good_session(serve, project, expect):
    club = Club(100)
    club.closed = ["/p/2"]
    pages = {"/login": redirect("/home"), "/home": "<form><input name=q></form>Log out"}
    club.public = lambda hit: (pages if "Cookie" in hit.headers else {"/login": FORM}).get(hit.path)
    run = project.write(serve(club), spider(BY_FORM.replace('"Log out"', expect), 4)).crawl()
    assert (numbers(run), len(club.left)) == ([1, 3, 4], 1)
    assert "Spider closed (finished)" in run.log


def test_accepted_status_and_other_origins_are_no_expiry(serve, project):
    other, club = serve(lambda hit: Reply(status=401)), Club(0, lambda hit: Reply("<h1>7</h1>", 401))
    starts = f'[SITE + "/p/1", "{other.url}/q/2"]'
    beans = ITEM.replace('}"', '}", accept_status=401')
    run = project.write(serve(club), spider(BY_TOKEN, beans=beans, starts=starts)).crawl()
    assert (numbers(run), len(club.left), other.paths()) == ([7], 1, ["/q/2"])


def test_login_with_only_cookies_is_not_renewed_and_its_expired_pages_fail(serve, project):
    club = Club(refusal=REFUSALS["packed text"])
    club.left["mine"] = 3
    site = serve(club)
    login = 'Login(SITE + "/me", cookies="sid=mine", expired="Please sign in")'
    run = project.write(site, spider(login, 4)).crawl(CONCURRENT_REQUESTS=1)
    assert (numbers(run), site.paths("/me")) == ([1, 2], ["/me"])
    assert "only cookies cannot be renewed" in run.log


def test_failed_renewal_closes_the_crawl_and_the_next_run_has_every_value(serve, project):
    club = Club(7)
    club.most_logins = 1
    club.public = lambda hit: "<p>x</p>" if "/p/" in hit.path else None
    beans = 'class Item(Bean, url="/p/{id}"):\n    n: int | None = Ajax("/api/{id}", Text("h1"))\n'
    project.write(site := serve(club), spider(BY_TOKEN, 20, beans))
    run = project.crawl(("beans", "run", "s"), "items.jsonl", JOBDIR="job")
    assert (run.code, len(run.items), site.paths("/token")) == (1, 7, ["/token"] * 2), run.log
    assert "could not be renewed" in run.log
    assert "Spider closed (beans_login_failed)" in run.log
    assert "Traceback" not in run.log
    club.most_logins = 1000
    assert numbers(project.crawl(feed="items.jsonl", JOBDIR="job")) == list(range(1, 21))


@pytest.mark.parametrize("refusal", ["redirect", "packed text", "a wall for each"])
def test_http_cache_keeps_neither_token_nor_refusal(serve, project, refusal):
    login = BY_TOKEN.replace("/token", "/login").replace('Json("$.token")', 'Regex("key-[-0-9]+"), expired="sign in"')
    club = Club(4, REFUSALS[refusal])

    def answer(hit):
        reply = club(hit)
        return reply.headers["Set-Cookie"] if hit.method == "POST" else reply

    project.write(site := serve(answer), spider(login, 10), "HTTPCACHE_ENABLED = True")
    assert numbers(project.crawl(LOG_LEVEL="DEBUG", JOBDIR="job")) == list(range(1, 11))
    site.hits.clear()
    assert (numbers(project.crawl()), site.paths()) == (list(range(1, 11)), ["/login"])
    assert files_with(project.root, "key-77-", "sesame-42") == []


def test_token_in_its_own_header_stays_on_its_origin(serve, project):
    other = serve(lambda hit: "<h1>2</h1>")
    pages = {"/token": {"token": "key-77-0"}, "/p/1": redirect("/p/11"), "/p/2": redirect(other.url + "/p/2")}
    site = serve(lambda hit: pages.get(hit.path, "<h1>1</h1>"))
    login = BY_TOKEN[:-1] + ', headers={"X-Auth": "Token {token}", "X-App": "shop"})'
    starts = f'[SITE + "/p/{{1..2}}", "{other.url}/p/3", {{"url": SITE + "/p/4", "headers": {{"X-Auth": "own"}}}}]'
    project.write(site, spider(login, starts=starts)).crawl(COOKIES_ENABLED=False)
    sent = {hit.path: hit.headers["X-Auth"] for hit in site.hits}
    assert sent == {"/token": None, "/p/4": "own"} | dict.fromkeys(["/p/1", "/p/11", "/p/2"], "Token key-77-0")
    assert site.hits[0].headers["X-App"] == "shop"
    assert [(hit.headers["X-Auth"], hit.headers["X-App"]) for hit in other.hits] == [(None, None)] * 2


def test_token_is_read_from_a_header(serve, project):
    site = serve(lambda hit: Reply("<h1>1</h1>", headers={"Authorization": "Bearer key-77-0"}))
    project.write(site, spider(BY_TOKEN.replace('Json("$.token")', 'Header("authorization")'), 1)).crawl()
    assert [hit.headers["Authorization"] for hit in site.hits] == [None, "Bearer key-77-0"]


def test_session_is_tested_with_the_headers_of_the_bean(serve, project):
    club = Club(100)
    club.closed = ["/p/2", "/p/3", "/p/4"]
    site = serve(lambda hit: club(hit) if hit.method == "POST" or hit.headers["X-App"] else Reply(status=401))
    beans = ITEM.replace('}"', '}", headers={"X-App": "shop"}')
    run = project.write(site, spider(BY_TOKEN, 5, beans)).crawl(CONCURRENT_REQUESTS=1)
    assert (numbers(run), len(club.left), run.stat("beans/login/tests")) == ([1, 5], 2, 3)


def test_late_reply_to_the_old_session_does_not_end_the_new_one(serve, project):
    club = Club(2, REFUSALS["redirect"])

    def answer(hit):
        reply = club(hit)
        if hit.path == "/p/1":
            wait_for(lambda: club.left.get("key-77-1") == 1)
            return Reply(reply, headers={"Set-Cookie": "sid=key-77-0; Path=/"})
        return reply

    club.private = lambda hit: f'<h1>{hit.path[3:]}</h1><a href="/p/{ {"1": 4, "2": 3}.get(hit.path[3:], 1) }">x</a>'
    beans = ITEM + '    link: str = Link("a", follow=True)\n'
    run = project.write(serve(answer), spider(BY_FORM, 2, beans)).crawl()
    assert (numbers(run), len(club.left)) == ([1, 2, 3, 4], 2), run.log


def test_form_is_posted_straight_to_a_token_endpoint(serve, project):
    club = Club()
    site = serve(lambda hit: Reply(status=405) if (hit.method, hit.path) == ("GET", "/token") else club(hit))
    login = 'Login(SITE + "/token", form={"client_secret": "sesame-42"}, token=Json("$.token"))'
    assert numbers(project.write(site, spider(login, 2)).crawl()) == [1, 2]
    assert parse_qsl(site.hits[1].body.decode()) == [("client_secret", "sesame-42")]


def test_try_and_fixture_hide_a_token_that_the_page_repeats(serve, project):
    club = Club()
    club.private = lambda hit: f"<h1>4</h1><p>{hit.headers['Authorization']}</p>"
    project.write(site := serve(club), spider(BY_TOKEN))
    for command in ("try", "fixture"):
        run = project.scrapy("beans", command, site.url + "/p/4").wait()
        assert run.code == 0, run.log
    assert files_with(project.root, "Bearer REDACTED") != []
    assert files_with(project.root, "key-77-", "sesame-42") == []


@pytest.mark.parametrize(
    ("field", "message", "hits"),
    [
        ('Json("$.access")', "gave no token. Check the credentials and the field. The reply has these names: token", 1),
        ('Json("$[")', "/token'): token", 0),
        ('Ajax("/more", Json("$.a"))', "can download nothing", 0),
    ],
)
def test_token_that_cannot_be_read_says_why(serve, project, field, message, hits):
    site = serve(Club())
    log = project.write(site, spider(BY_TOKEN.replace('Json("$.token")', field))).crawl().log
    assert (message in log, "key-77" in log, len(site.hits)) == (True, False, hits), log


def test_killed_crawl_resumes_with_a_token_of_its_own(serve, project):
    club = Club(8)
    project.write(serve(Crowd(club)), spider(BY_TOKEN, 60), "CONCURRENT_REQUESTS = 2")
    first = project.start(feed="items.jsonl", JOBDIR="job")
    wait_for(lambda: len(club.left) >= 3)
    os.kill(first.process.pid, signal.SIGKILL)
    first.wait()
    assert files_with(project.root, "key-77-", "sesame-42") == []
    assert set(numbers(project.crawl(feed="items.jsonl", JOBDIR="job"))) == set(range(1, 61))


@pytest.mark.parametrize("login", [BY_FORM, BY_TOKEN], ids=["form", "token"])
def test_redis_workers_each_renew_their_own_session(serve, project, redis_server, login):
    club = Club(10)
    project.write(serve(Crowd(club, 0.1)), spider(login, 80), "CONCURRENT_REQUESTS = 2")
    runs = [project.start(BEANS_FRONTIER="redis", REDIS_URL=redis_server.url) for _ in range(2)]
    assert sorted(n for run in runs for n in numbers(run.wait())) == list(range(1, 81))
    assert len(club.left) <= 9


def test_rule_file_logs_in_with_a_token(serve, project):
    site = serve(club := Club(4))
    project.write(site, "")
    (project.root / "club.yaml").write_text(f"""
start_urls: ["{site.url}/p/{{1..10}}"]
login:
  url: {site.url}/token
  json: {{password: sesame-42}}
  token: {{json: $.token}}
  headers: {{Authorization: "Token {{token}}"}}
  expired: Please sign in
beans:
  Item: {{url: "/p/{{n}}", fields: {{n: {{text: h1, type: int}}}}}}
""")
    run = project.crawl(("beans", "run", "club.yaml"))
    assert (run.code, numbers(run), len(club.left)) == (0, list(range(1, 11)), 3), run.log


SCRIPTED = """<p>loading</p><script>fetch("/ads"); fetch("/api/%s").then(reply => reply.ok && reply.text()).then(
    text => text && (document.body.innerHTML = text))</script>"""


@pytest.mark.parametrize("refusal", ["redirect", "script", "call"])
def test_rendered_pages_are_renewed(serve, project, refusal):
    by_script = '<h1>0</h1><script>location.href = "/login"</script>'
    club, login = Club(3, REFUSALS.get(refusal, lambda hit: by_script)), BY_FORM
    public = club.public
    club.public = lambda hit: Reply(status=404) if hit.path == "/favicon.ico" else public(hit)
    if refusal == "redirect":
        login = 'Login(SITE + "/login", actions=[Fill("[name=p]", "sesame-42"), Click("button")], expect="Log out")'
    if refusal == "call":
        club.refusal, club.closed, login = REFUSALS["401"], ["/ads"], BY_TOKEN
        plain = club.public
        club.public = lambda hit: SCRIPTED % hit.path[3:] if "/p/" in hit.path else plain(hit)
    options = {"args": QUIET.split(), "executable_path": str(program("chromium", "apt install chromium"))}
    source = spider(login, 5, ITEM.replace('}"', '}", browser=True'))
    project.write(serve(club), source, f"PLAYWRIGHT_LAUNCH_OPTIONS = {options!r}")
    run = project.start(CONCURRENT_REQUESTS=1, RETRY_TIMES=0).wait(180)
    assert numbers(run) == [1, 2, 3, 4, 5], run.log
    assert len(club.left) == (3 if refusal == "call" else 2)


@pytest.mark.parametrize("closed", [1, 2])
def test_call_that_is_closed_for_one_page_still_shows_a_later_expiry(serve, project, closed):
    club = Club(4)
    script = SCRIPTED.replace('fetch("/ads"); ', "").replace("/api/", "/api?n=").replace("<p>loading</p>", "<h1>0</h1>")
    club.public = lambda hit: None if hit.path == "/api" else script % hit.path[3:]
    club.private = lambda hit: f"<h1>{hit.query['n']}</h1>"
    site = serve(lambda hit: Reply(status=401) if hit.query.get("n") == str(closed) else club(hit))
    options = {"args": QUIET.split(), "executable_path": str(program("chromium", "apt install chromium"))}
    source = spider(BY_TOKEN, 8, ITEM.replace('}"', '}", browser=True'))
    project.write(site, source, f"PLAYWRIGHT_LAUNCH_OPTIONS = {options!r}")
    run = project.start(CONCURRENT_REQUESTS=1, RETRY_TIMES=0).wait(180)
    assert (numbers(run), len(club.left)) == (sorted({*range(9)} - {closed}), 3), run.log


@pytest.mark.parametrize("refusal", ["401", "redirect", "packed text", "one wall"])
def test_sitemaps_renew_the_session(serve, project, refusal):
    club = Club(1, REFUSALS[refusal])
    files = {
        "/a.xml": "<urlset><url><loc>/p/1</loc></url></urlset>",
        "/robots.txt": "Sitemap: /b.xml",
        "/b.xml": "<urlset><url><loc>/p/2</loc></url></urlset>",
    }
    club.public = lambda hit: {"/login": FORM, "/wall": "Please sign in", "/p/1": "<h1>1</h1>"}.get(hit.path)
    club.private = lambda hit: files.get(hit.path, "<h1>2</h1>")
    source = (
        spider(BY_TOKEN if refusal == "401" else BY_FORM, starts="[]")
        + ' sitemap_urls = [SITE + "/a.xml", SITE + "/robots.txt"]'
    )
    run = project.write(serve(club), source).crawl(CONCURRENT_REQUESTS=1)
    assert (numbers(run), run.stat("beans/sitemaps/failed")) == ([1, 2], 0), run.log


def test_logins_with_equal_arguments_are_equal_for_a_reload():
    same, again, other = (
        vars(Login("https://a.example/", json={}, token=Json(path))) for path in ("$.a", "$.a", "$.b")
    )
    assert same == again != other


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"json": "sesame"}, "json= should be a dict"),
        ({"json": {"p": b"sesame"}}, "can hold only strings"),
        ({"json": {"password": None}}, r"json\['password'\] is None"),
        ({"json": {}, "form": {"p": "sesame"}}, "both form= and json="),
        ({"json": {}, "token": "sesame"}, "token= should be the field"),
        ({"json": {}, "headers": {"A": "{token}"}}, "needs token="),
        ({"json": {}, "token": Json("$"), "headers": {"A": "sesame"}}, "no value of headers= has {token}"),
        ({"json": {}, "token": Json("$"), "headers": {"A": "{token}\nsesame"}}, "no line break"),
        ({"json": {}, "expired": " "}, "expired= should be a string that is not blank"),
    ],
)
def test_bad_token_login_is_refused_without_its_secrets(options, message):
    with pytest.raises(DeclarationError, match=message) as error:
        Login("https://shop.example/in", **options)
    assert "sesame" not in str(error.value)
