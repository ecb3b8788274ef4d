import json
import stat

import pytest

from scrapy_beans.crawling.rule_files.sharing import restore, withhold
from scrapy_beans.errors import DeclarationError
from scrapy_beans.secrets import Passwords, hide_credentials

SECRET = "s3cr3t-4f9a27c1"
SPIDER = f"""
class Product(Bean, url="/p/{{sku}}"):
    title: str = Text("h1")
    session: str = Text("i")
    echo: str = Ajax("/a/{{session}}", Json("$.v"))
class S(BeanSpider):
    name, beans, start_urls = "s", [Product], [SITE + "/p/1?jwt=hush-one", SITE + "/p/down?pass=hush-two"]
    login = Login(SITE + "/me", cookies={{"session": "{SECRET}"}})
"""
RULES = """\
variables: {pw: hush1}
login: {url: "http://h/me", form: {user: me, word: "${pw}"}, cookies: {s: hush2}}
# password: hush3
sinks:
  postgresql://me:hush4@db/shop: {}
beans:
  P:
    url: /p/{n}
    key: t
    headers: {Authorization: Bearer hush5}
    fields:
      t: {ajax: "/a?api_key=hush6&token={n}", text: h1}
"""


def answer(hit):
    if hit.path == "/p/down":
        return None
    return json.dumps({"v": SECRET}) if hit.path.startswith("/a/") else f"<h1>/x?key=kept</h1><i>{SECRET}</i>"


@pytest.mark.parametrize(
    "url",
    ["http://h/?jwt=%s", "http://h/?a=1&pass=%s", "https://%s@h/", "http://h/(S(%s))/p", "http://h/p;jsessionid=%s"],
)
def test_sinks_and_reports_hide_the_same(url):
    assert hide_credentials(url % "abc") == Passwords(url % "abc", {}).safe_url == url % "***"


def test_the_log_and_the_failed_pages_hold_no_secret_but_items_keep_their_values(serve, project):
    source = SPIDER.replace('session: str = Text("i")', "").replace(
        'echo: str = Ajax("/a/{session}", Json("$.v"))', 'n: int | None = Text("i")'
    )
    log = project.write(serve(answer), source, "JOBDIR = 'job'").crawl(LOG_LEVEL="DEBUG").log
    assert "/p/1?jwt=***>" in log and "/x?key=kept" in log
    assert "hush-" not in log and SECRET not in log
    assert [stat.S_IMODE(path.stat().st_mode) for path in project.root.glob(".scrapy/beans/s/pages/*")] == [0o600]
    for options in ((), ("--json",)):
        listed = project.scrapy("beans", "failed", "s", *options).wait().log
        assert "/p/down?pass=***" in listed and "hush-" not in listed


def test_a_dry_run_and_a_fixture_hide_a_cookie_that_pages_repeat(serve, project):
    site = serve(answer)
    project.write(site, SPIDER)
    for command in ("try", "fixture"):
        run = project.scrapy("beans", command, f"{site.url}/p/1?jwt=hush-one").wait()
        assert run.code == 0, run.log
        assert SECRET not in run.log and "hush-" not in run.log
    saved = {path.name: path.read_text() for path in project.root.glob("tests/fixtures/*/*")}
    assert json.loads(saved["expected.json"])["items"][0]["echo"] == "REDACTED"
    assert SECRET not in str(saved)


def test_shared_rules_hold_no_secret_and_each_worker_fills_in_its_own():
    shared, _ = withhold(RULES.replace("text: h1", "text: h2").encode(), "s.yaml")
    assert b"hush" not in shared
    own = RULES.replace("hush2", "mine")
    expected = (
        own.replace("text: h1", "text: h2").replace("# password: hush3", "#").replace("Bearer hush5", '"Bearer hush5"')
    )
    assert restore(shared, own.encode(), "s.yaml").decode() == expected


def test_a_worker_refuses_beans_whose_secret_it_lacks():
    shared, _ = withhold(RULES.replace("hush5", "newer").encode(), "s.yaml")
    with pytest.raises(DeclarationError, match="line 10: the beans use a secret"):
        restore(shared, RULES.encode(), "s.yaml")


@pytest.mark.parametrize("indent", [None, "\t"])
def test_shared_json_rules_hold_no_secret(indent):
    rules = {"login": {"url": "http://h/", "cookies": {"s": 'hush "1"'}}, "beans": {"P": {"url": "/\x7f"}}}
    own = json.dumps(rules, indent=indent, separators=(",", ":"), ensure_ascii=False).encode()
    shared, _ = withhold(own.replace(b'"P"', b'"Q"'), "s.json")
    assert b"hush" not in shared
    assert restore(shared, own, "s.json") == own.replace(b'"P"', b'"Q"')


@pytest.mark.parametrize("place", ["before_download", "after_download", "middleware", "callback"])
def test_a_traceback_hides_the_secrets_of_a_start(serve, project, place):
    source = f"""
    def fail(place, request):
        if place == "{place}":
            raise ValueError(f"refused {{request.headers}} {{request.cookies}} {{request.meta}}")
    class Middleware:
        def process_request(self, request):
            fail("middleware", request)
    class Product(Bean, url="/p/{{sku}}"):
        title: str = Text("h1")
        before_download = staticmethod(lambda request: fail("before_download", request))
        after_download = staticmethod(lambda response: fail("after_download", response.request))
    class S(BeanSpider):
        name, beans = "s", [Product]
        custom_settings = {{"DOWNLOADER_MIDDLEWARES": {{Middleware: 100}}}}
        async def start(self):
            callback = self.own if "{place}" == "callback" else None
            secrets = {{"headers": {{"X-Api-Key": "hush-one"}}, "cookies": {{"sid": "hush-two"}}}}
            yield scrapy.Request(SITE + "/p/1", callback, **secrets)
        def own(self, response):
            fail("callback", response.request)
    """
    log = project.write(serve(answer), source).crawl(LOG_LEVEL="DEBUG", JOBDIR="job").log
    log += project.scrapy("beans", "failed", "s", "-sJOBDIR=job").wait().log
    assert "ValueError: refused {b'X-Api-Key': [b'***']" in log
    assert [line for line in log.splitlines() if "hush-" in line] == []


@pytest.mark.parametrize("place", ["field", "pipeline"])
def test_the_report_hides_the_secrets_of_a_start(serve, project, place):
    source = f"""
    class Refuse:
        def process_item(self, item):
            raise ValueError(f"refused {{item.title}}")
    class Product(Bean, url="/p/{{sku}}", pipelines=[Refuse]):
        title: {"int" if place == "field" else "str"} = Text("h1")
    class S(BeanSpider):
        name, beans = "s", [Product]
        async def start(self):
            yield scrapy.Request(SITE + "/p/1", headers={{"X-Api-Key": "hush-one"}})
    """
    log = project.write(serve(lambda hit: "<h1>key hush-one</h1>"), source).crawl().log
    report = log.partition("is BROKEN")[2]
    assert "key ***" in report
    assert "hush-one" not in report
