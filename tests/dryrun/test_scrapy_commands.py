"""Scrapy's own commands with a bean spider."""

import pytest
import redis

from scrapy_beans.addon import UNUSED_DUPEFILTER
from tests.support.browser import QUIET
from tests.support.servers import program
from tests.support.site import Reply, redirect

SOURCE = '''
class Log:
    def open_spider(self):
        open("pipeline.txt", "w").close()
    def process_item(self, item):
        item.title += "!"
        return item
class P(Bean, url="/p/{n}", headers={"X-Key": "1"}, pipelines=[Log]):
    title: str = Text("h1")
    more: str = Link("a", follow=True)
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/p/1", SITE + "/p/gone"]
    beans = [P]
    def own(self, response):
        """
        @url URL/p/1
        @returns items 1 1
        """
        yield {"title": response.css("h1::text").get()}
'''
OUTPUTS = """
JOBDIR = "job"
BEANS_SINKS = ["sqlite:///items.db"]
FEEDS = {"feed.jsonl": {"format": "jsonlines"}}
"""
ADDON = 'ADDONS = {"scrapy_beans.Addon": 0}\n'
COMMANDS = {
    "shell": (["--spider", "s", "URL/p/1", "-c", "response.text"], "<h1>/p/1</h1>"),
    "fetch": (["--spider", "s", "URL/p/1"], "<h1>/p/1</h1>"),
    "view": (["--spider", "s", "URL/p/1"], "Spider closed (finished)"),
    "parse": (["--spider", "s", "--nocolour", "URL/p/1"], "'title': '/p/1'"),
    "check": (["s"], "Ran 1 contract"),
}


def pages(hit):
    return None if hit.path == "/p/gone" else f"<h1>{hit.path}</h1><a href='/p/2'>next</a>"


def write(project, site, settings="", source=SOURCE):
    project.env |= {"BROWSER": "true", "TMPDIR": str(project.root.parent)}
    return project.write(site, source.replace("URL", site.url), settings)


def run(project, site, command, *more):
    arguments, shown = COMMANDS[command]
    result = project.scrapy(command, *(each.replace("URL", site.url) for each in arguments), *more).wait(30)
    assert result.code == 0 and shown in result.log and "ERROR" not in result.log, result.log
    return result


def files(project):
    found = (path for path in project.root.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_sends_the_headers_and_writes_nothing(project, serve, command):
    site = serve(pages)
    before = files(write(project, site, OUTPUTS + "BEANS_LOOP = True"))
    run(project, site, command)
    assert [(hit.path, hit.headers["X-Key"]) for hit in site.hits] == [("/p/1", "1")]
    assert files(project) == before


def test_commands_leave_a_stored_crawl_as_it_is(project, serve):
    site = serve(pages)
    write(project, site, OUTPUTS).scrapy("crawl", "s").wait()
    before = files(project)
    for command in COMMANDS:
        run(project, site, command, "-s", "JOBDIR=job")
    assert files(project) == before
    assert "/p/gone" in project.scrapy("beans", "failed", "s").wait().log


@pytest.mark.parametrize("command", [["fetch"], ["shell", "-c", "response.text"]])
def test_the_addon_keeps_a_plain_spiders_command_from_the_outputs(project, serve, command):
    site = serve(pages)
    before = files(write(project, site, ADDON + OUTPUTS))
    assert "<h1>/p/1</h1>" in project.scrapy(*command, site.url + "/p/1").wait(30).log
    assert files(project) == before


def test_parse_writes_the_feed_that_its_command_line_names(project, serve):
    site = serve(pages)
    result = write(project, site, OUTPUTS).crawl(("parse", "--spider", "s", "-d", "2", site.url + "/p/1"))
    assert [item["title"] for item in result.items] == ["/p/1!", "/p/2!"]
    assert not any((project.root / name).exists() for name in ("feed.jsonl", "items.db", "job"))


@pytest.mark.parametrize("settings", ["", ADDON, "TWISTED_REACTOR_ENABLED = False"])
def test_the_shell_fetches_a_page_again(project, serve, settings):
    site = serve(pages)
    code = f"[fetch(scrapy.Request('{site.url}/p/1')), fetch(scrapy.Request('{site.url}/p/1')), response.status]"
    result = write(project, site, settings).scrapy("shell", "--spider", "s", "-c", code).wait(30)
    assert "[None, None, 200]" in result.log and UNUSED_DUPEFILTER not in result.log, result.log
    assert [hit.headers["X-Key"] for hit in site.hits] == ["1", "1"]


def members(hit):
    if hit.path == "/login" and hit.method == "GET":
        return "<form method=post><input name=user><input type=password name=pw></form>"
    if hit.path == "/login":
        return redirect("/home", **{"Set-Cookie": "in=1"}) if b"pw=right" in hit.body else Reply(status=403)
    return pages(hit) if hit.headers["Cookie"] == "in=1" else Reply(status=401)


LOGIN = '    login = Login(SITE + "/login", form={"user": "u", "pw": "%s"}, expect="/home")\n'


@pytest.mark.parametrize("command", ["shell", "fetch", "parse", "check"])
def test_a_command_logs_in_first(project, serve, command):
    site = serve(members)
    run(write(project, site, source=SOURCE + LOGIN % "right"), site, command)
    assert site.paths() == ["/login", "/login", "/home", "/p/1"]


def test_the_shell_ends_when_the_login_fails(project, serve):
    site = serve(members)
    write(project, site, source=SOURCE + LOGIN % "wrong")
    result = project.scrapy("shell", "--spider", "s", site.url + "/p/1", "-c", "1").wait(30)
    assert result.code == 1 and "failed" in result.log and "/p/1" not in site.paths(), result.log


def test_parse_reads_ajax_fields_and_needs_no_start_file(project, serve):
    site = serve(pages)
    source = """
class P(Bean, url="/p/{n}"):
    other: str = Ajax("/api/{n}", Text("h1"))
class S(BeanSpider):
    name, beans, start_file = "s", [P], "not-made-yet.txt"
"""
    result = write(project, site, source=source).scrapy("parse", "--spider", "s", "--nocolour", site.url + "/p/1")
    assert "{'other': '/api/1'}" in result.wait().log, result.log


def test_a_command_takes_no_start_from_a_shared_frontier(project, serve, redis_server):
    site = serve(pages)
    write(project, site, f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_server.url!r}\nBEANS_WAIT_FOR_STARTS = True')
    with redis.from_url(redis_server.url) as client:
        client.rpush("s:start_urls", site.url + "/p/9")
        for command in COMMANDS:
            run(project, site, command)
        assert client.keys() == [b"s:start_urls"]
    assert set(site.paths()) == {"/p/1"}


def test_the_shell_sends_the_headers_after_a_redirect(project, serve):
    site = serve(lambda hit: redirect("/p/1") if hit.path == "/old" else pages(hit))
    write(project, site).scrapy("shell", "--spider", "s", site.url + "/old", "-c", "1").wait(30)
    assert [(hit.path, hit.headers["X-Key"]) for hit in site.hits] == [("/old", None), ("/p/1", "1")]


def test_contracts_of_one_url_all_run(project, serve):
    site = serve(pages)
    contract = '''
    async def parse(self, response):
        """
        @url URL/p/1
        @returns items 1 1
        @scrapes title
        """
        async for output in super().parse(response):
            yield output
'''
    result = write(project, site, source=SOURCE + contract).scrapy("check", "s").wait()
    assert result.code == 0 and "Ran 3 contracts" in result.log, result.log


@pytest.mark.parametrize("command", ["shell", "fetch"])
def test_a_command_renders_a_browser_beans_page(project, serve, command):
    program("chromium", "apt install chromium")
    site = serve(lambda hit: "<h1></h1><script>document.querySelector('h1').append(location.pathname)</script>")
    source = SOURCE.replace("pipelines=[Log]", "browser=True")
    run(write(project, site, f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}", source), site, command)
