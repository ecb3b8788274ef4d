"""Secrets stay on their origin, and a start's cookies stay with that start."""

import json

import pytest

from scrapy_beans.routing.same_site import may_receive
from scrapy_beans.starts import StartFile
from tests.support.proxy import self_signed
from tests.support.site import Reply, redirect

KEY = "s3cret"


def shop(starts, field="", options='url="/p/{n}"', spider=""):
    return f"""
    class Page(Bean, {options}):
        title: str = Text("h1")
        {field}
    class S(BeanSpider):
        name, beans, start_urls = "s", [Page], {starts}
        {spider}
    """


def leaks(site):
    return [hit.path for hit in site.hits if KEY in f"{hit.target} {hit.headers} {hit.body}"]


@pytest.mark.parametrize(
    ("home", "url", "allowed"),
    [
        ("https://a.example/x", "https://www.a.example:443/y", True),
        ("http://a.example", "https://a.example", True),
        ("http://a.example:8080", "https://a.example:8443", True),
        ("https://a.example", "http://a.example", False),
        ("https://a.example", "https://a.example:8443", False),
        ("https://a.example", "https://cdn.a.example", False),
        ("https://a.example", "https://a.example@b.example", False),
    ],
)
def test_a_secret_has_one_origin(home, url, allowed):
    assert may_receive(home, url) is allowed


def test_no_redirect_takes_a_secret_of_a_start_or_a_field_elsewhere(serve, project):
    other = serve(lambda hit: "<h1>Other</h1>")
    answers = {
        "/p/1": redirect(other.url + "/p/1"),
        "/p/2": f'<meta http-equiv="refresh" content="0;url={other.url}/p/2">',
        "/p/3": Reply(status=307, headers={"Location": other.url + "/p/3"}),
        "/p/4": redirect("/p/5"),
    }
    site = serve(lambda hit: answers.get(hit.path, "<h1>Mug</h1>"))
    secrets = {"headers": {"X-Api-Key": KEY}, "cookies": {"sid": KEY}}
    starts = [{"url": f"{site.url}/p/{n}?key={KEY}", **secrets} for n in (1, 2, 4)]
    starts.append({"url": site.url + "/p/3", "form": {"token": KEY}})
    field = f'more: str = Ajax("/a", Text("h1"), headers={{"X-Token": "{KEY}"}})'
    run = project.write(site, shop(starts, field)).crawl()
    assert (sorted(other.paths()), leaks(other)) == (["/a", "/a", "/p/1", "/p/2"], [])
    sent = {hit.path: hit.headers for hit in site.hits}
    assert (sent["/p/5"]["X-Api-Key"], sent["/p/5"]["Cookie"], sent["/a"]["X-Token"]) == (KEY, f"sid={KEY}", KEY)
    assert run.stat("beans/frontier/failed") == 1


def test_no_page_sends_a_secret_elsewhere_by_base_next_or_referer(serve, project):
    other = serve(lambda hit: {"v": [2]})
    page = Reply(f'<base href="{other.url}/"><h1>Mug</h1>', headers={"Referrer-Policy": "unsafe-url"})
    site = serve(lambda hit: page if hit.path == "/p/1" else {"v": [1], "next": other.url + "/more"})
    fields = f"""a: list[int] = Ajax("/a", Json("$.v"), headers={{"X-Token": "{KEY}"}})
        b: list[int] = Ajax("/b", Json("$.v"), json={{"token": "{KEY}"}})
        c: list[int] = Ajax(SITE + "/c", Json("$.v"), form={{"token": "{KEY}"}}, next=Json("$.next"))"""
    run = project.write(site, shop([f"{site.url}/p/1?key={KEY}"], fields)).crawl()
    assert (other.paths(), leaks(other), other.hits[0].headers["Referer"]) == (["/a"], [], site.url + "/")
    assert run.items == [{"title": "Mug", "a": [2], "b": [], "c": []}]


def test_an_https_bean_keeps_its_secrets_from_http(serve, project):
    site = serve(lambda hit: "<h1>Mug</h1>")
    options = f'url=SITE.replace("http:", "https:") + "/p/{{n}}", cookies={{"sid": "{KEY}"}}'
    field = f'more: str = Ajax("/a", Text("h1"), headers={{"X-Token": "{KEY}"}})'
    project.write(site, shop([site.url + "/p/1"], field, options)).crawl()
    assert (site.paths(), leaks(site)) == (["/p/1", "/a"], [])


@pytest.mark.parametrize("way", ["redirect", "base"])
def test_a_login_page_cannot_send_the_password_elsewhere(serve, project, way):
    form = '<form action="/in" method="post"><input type="password" name="pw"></form>'
    other = serve(lambda hit: form)
    site = serve(lambda hit: redirect(other.url) if way == "redirect" else f'<base href="{other.url}">{form}')
    login = f'login = Login(SITE + "/in", form={{"pw": "{KEY}"}})'
    run = project.write(site, shop([site.url + "/p/1"], spider=login)).crawl()
    assert leaks(other) == []
    assert "beans_login_failed" in run.log


@pytest.mark.parametrize("login", ["", 'login = Login(SITE + "/me", cookies="sid=1")'], ids=["alone", "login"])
def test_a_starts_cookies_hold_for_its_links_and_calls(serve, project, login):
    def answer(hit):
        link = f'<a href="/p/{hit.path[3:]}">x</a>' if hit.path.startswith("/c/") else ""
        return f"<h1>{hit.headers['Cookie']}</h1>{link}"

    site = serve(answer)
    starts = [{"url": f"{site.url}/c/{region}", "cookies": {"r": region}} for region in ("eu", "us")]
    fields = 'call: str = Ajax("/api/x", Text("h1"))\n        links: list[str] = Link("a", follow=True)'
    source = shop(starts, fields, 'url="/{kind}/{n}", cookies={"r": "any"}', login)
    run = project.write(site, source).crawl(JOBDIR="job")
    session = "sid=1; " if login else ""
    expected = [(f"{session}r={region}",) * 2 for region in ("eu", "eu", "us", "us")]
    assert sorted((item["title"], item["call"]) for item in run.items) == expected


def test_a_required_list_cut_at_the_default_limit_gives_no_item(serve, project):
    site = serve(lambda hit: "<h1>Mug</h1>" if hit.path == "/p/1" else {"v": [1], "next": f"/{len(site.hits)}"})
    field = 'v: list[int] = Ajax("/a", Json("$.v"), next=Json("$.next"), required=True)'
    run = project.write(site, shop([site.url + "/p/1"], field)).crawl()
    assert run.items == []
    assert "the list goes on after 100 pages" in run.log


def test_a_bad_line_is_not_quoted(tmp_path):
    url = "https://shop.example/"
    entries = [{"url": url, name: KEY} for name in ("headers", "cookies", "form", "json", "method", "encoding")]
    lines = [*map(json.dumps, entries), f'{{"url": "{KEY}"', f"{url} {KEY}", KEY, f"https://u:{KEY}/@shop.example"]
    (tmp_path / "s.jsonl").write_text("\n".join([json.dumps({"url": url}), *lines]))
    messages = []
    assert len(list(StartFile(tmp_path / "s.jsonl").requests(messages.append))) == 1
    assert (len(messages), [each for each in messages if KEY in each]) == (10, [])


def test_a_redirect_of_a_link_a_call_or_a_file_tells_another_origin_no_secret_by_referer(serve, project):
    other = serve(lambda hit: "<h1>Other</h1>")
    page = Reply(f'<h1>Mug</h1><a href="/p/2">x</a><img src="/f.png"><img src="{other.url}/g.png">')
    page.headers["Referrer-Policy"] = "unsafe-url"
    site = serve(lambda hit: page if hit.path == "/p/1" else redirect(other.url + hit.path))
    fields = """call: str = Ajax(SITE + "/a", Text("h1"))
        links: list[str] = Link("a", follow=True)
        files: list[StoredFile] = Image("img", download=True)"""
    start = {"url": f"{site.url}/p/1?key={KEY}", "cookies": {"sid": KEY}}
    run = project.write(site, shop([start], fields)).crawl(FILES_STORE="files")
    assert (set(other.paths()), leaks(other)) == ({"/a", "/f.png", "/g.png", "/p/2"}, []), run.log


@pytest.fixture
def serve_tls(serve, tmp_path):
    def start(answer):
        site, context = serve(answer), self_signed(tmp_path / "site.pem")
        accept = site.get_request
        site.get_request = lambda: (context.wrap_socket((pair := accept())[0], server_side=True), pair[1])
        site.url = site.url.replace("http:", "https:")
        return site

    return start


def test_secrets_move_up_to_https_and_never_back_down(serve, serve_tls, project):
    def answer(hit):
        return redirect(plain.url + "/down") if hit.path == "/b" else "<h1>Mug</h1>"

    secure = serve_tls(answer)
    plain = serve(lambda hit: "<h1>Down</h1>" if hit.path == "/down" else redirect(secure.url + hit.path))
    start = {"url": plain.url + "/p/1", "headers": {"X-Start": KEY}, "cookies": {"r": "eu"}}
    fields = f"""a: str = Ajax("/a", Text("h1"), form={{"token": "{KEY}"}})
        b: str = Ajax("/b", Text("h1"), headers={{"X-Token": "{KEY}"}})"""
    run = project.write(plain, shop([start], fields, f'url="/p/{{n}}", headers={{"X-Bean": "{KEY}"}}')).crawl()
    assert run.items == [{"title": "Mug", "a": "Mug", "b": "Down"}]
    sent = {hit.path: hit for hit in secure.hits}
    assert [sent["/p/1"].headers[name] for name in ("X-Start", "X-Bean", "Cookie")] == [KEY, KEY, "r=eu"]
    assert (sent["/a"].body, sent["/b"].headers["X-Token"]) == (f"token={KEY}".encode(), KEY)
    assert (plain.paths(), leaks(plain)) == (["/p/1", "/down"], ["/p/1"])


def test_a_starts_cookies_hold_for_its_files(serve, project):
    site = serve(lambda hit: f'<h1>Mug</h1><img src="/f/{hit.path[3:]}.png">')
    starts = [{"url": f"{site.url}/p/{region}", "cookies": {"r": region}} for region in ("eu", "us")]
    project.write(site, shop(starts, 'photo: StoredFile = Image("img", download=True)')).crawl(FILES_STORE="files")
    sent = {hit.path: hit.headers["Cookie"] for hit in site.hits if hit.path.startswith("/f/")}
    assert sent == {"/f/eu.png": "r=eu", "/f/us.png": "r=us"}


def test_the_cache_gives_a_start_no_reply_to_anothers_cookies(serve, project):
    site = serve(lambda hit: f"<h1>{hit.headers['Cookie']}</h1>")
    starts = [{"url": f"{site.url}/p/1", "cookies": {"r": region}} for region in ("eu", "us")]
    project.write(site, shop(starts, 'call: str = Ajax("/api/x", Text("h1"))'))
    for _ in range(2):
        items = project.crawl(HTTPCACHE_ENABLED=True).items
        assert sorted((item["title"], item["call"]) for item in items) == [("r=eu", "r=eu"), ("r=us", "r=us")]
    assert len(site.hits) == 4
