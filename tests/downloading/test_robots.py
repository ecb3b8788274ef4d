"""robots.txt is checked for the user agent that is sent."""

import pytest

from tests.support.site import Reply, redirect

SPIDER = """
class Page(Bean, url="/p/{n}", headers=%(bean)r):
    n: str = Param()
    open: str | None = Ajax("/open/api/{n}", Text("h1"))
    shut: str | None = Ajax("/shut/api/{n}", Text("h1"))
    picture: StoredFile | None = File("a", download=True)
class S(BeanSpider):
    name, beans = "s", [Page]
    async def start(self):
        for n in ("ok", "shut", "moved", "busy"):
            yield scrapy.Request(f"{SITE}/p/{n}", headers=%(request)r)
"""
ROBOTS = "User-agent: teabot\nDisallow: /p/shut\nDisallow: /shut/\n\nUser-agent: *\nDisallow: /\n"


def shop(hit):
    if hit.path == "/robots.txt":
        return ROBOTS
    if hit.path == "/p/moved":
        return redirect("/shut/page")
    return Reply(status=503) if hit.path == "/p/busy" else '<h1>Mug</h1><a href="/shut/file.txt">'


def fetched(site):
    return sorted((hit.path, hit.headers["User-Agent"]) for hit in site.hits if hit.path != "/robots.txt")


@pytest.mark.parametrize(
    ("own", "bean", "pool"),
    [
        ("teabot", None, None),
        (None, "teabot", None),
        (None, None, "teabot"),
        ("teabot", "b", "c"),
        (None, "teabot", "c"),
    ],
)
def test_pages_calls_files_retries_and_redirects_are_checked_for_the_agent_sent(serve, project, own, bean, pool):
    site = serve(shop)
    source = SPIDER % {"request": {"User-Agent": own} if own else {}, "bean": {"user-agent": bean} if bean else {}}
    project.write(site, source, f"BEANS_USER_AGENTS = {pool and [pool]!r}")
    run = project.crawl(ROBOTSTXT_OBEY=True, RETRY_TIMES=1, FILES_STORE="store")
    paths = ["/open/api/ok", "/p/busy", "/p/busy", "/p/moved", "/p/ok"]
    assert fetched(site) == [(path, "teabot") for path in paths]
    assert run.stat("robotstxt/forbidden") == 4


def test_a_redirect_or_call_to_another_bean_is_checked_for_that_beans_agent(serve, project):
    source = """
    class Stock(Bean, headers={"User-Agent": "teabot"}):
        title: str = Text("h1")
    class Tea(Stock, url="/tea/{n}"):
        pass
    class Page(Bean, url="/p/{n}", headers={"User-Agent": "mugbot"}):
        open: Stock | None = Ajax("/open")
        shut: Stock | None = Ajax("/shut")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/1", SITE + "/p/2", SITE + "/p/3"], [Page, Tea]
    """
    answers = {
        "/robots.txt": "User-agent: teabot\nDisallow: /shut\nDisallow: /tea/3",
        "/p/2": redirect("/tea/2"),
        "/p/3": redirect("/tea/3"),
    }
    site = serve(lambda hit: answers.get(hit.path, "<h1>Mug</h1>"))
    project.write(site, source).crawl(ROBOTSTXT_OBEY=True)
    pages = [("/p/1", "mugbot"), ("/p/2", "mugbot"), ("/p/3", "mugbot")]
    assert fetched(site) == [("/open", "teabot"), *pages, ("/tea/2", "teabot")]


def test_robotstxt_user_agent_wins(serve, project):
    site = serve(shop)
    project.write(site, SPIDER % {"request": {}, "bean": {"User-Agent": "mugbot"}})
    project.crawl(ROBOTSTXT_OBEY=True, ROBOTSTXT_USER_AGENT="teabot", RETRY_TIMES=0, FILES_STORE="store")
    assert fetched(site) == [(path, "mugbot") for path in ("/open/api/ok", "/p/busy", "/p/moved", "/p/ok")]


@pytest.mark.parametrize("bean", [{}, {"Accept-Language": "de"}])
@pytest.mark.parametrize("name", ["User-Agent", "user-agent"])
def test_an_agent_among_the_default_headers_is_the_one_checked(serve, project, name, bean):
    site = serve(shop)
    project.write(site, SPIDER % {"request": {}, "bean": bean}, f"DEFAULT_REQUEST_HEADERS = {{{name!r}: 'teabot'}}")
    project.crawl(ROBOTSTXT_OBEY=True, RETRY_TIMES=0, FILES_STORE="store")
    assert fetched(site) == [(path, "teabot") for path in ("/open/api/ok", "/p/busy", "/p/moved", "/p/ok")]
