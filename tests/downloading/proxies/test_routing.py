import socket
from base64 import b64encode
from contextlib import ExitStack

import pytest

from tests.support.project import wait_for
from tests.support.proxy import ForwardingProxy, with_tls
from tests.support.site import Reply, redirect

LOGIN = "ann:s3cret@/x"
SPIDER = """
class Page(Bean, url="/p/{n}", expect=["Mug"]):
    n: int = Param()
    via: str = Text("p")
    ajax_via: str | None = Ajax("/api/{n}", Json("$.via"))
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/p/{1..8}"]
    beans = [Page]
"""
PAGES = [1, 2, 3, 4, 5, 6, 7, 8]


def shop(hit):
    via = hit.headers.get("Via", "none")
    return {"via": via} if hit.path.startswith("/api") else f"<h1>Mug</h1><p>{via}"


def numbers(*runs):
    return sorted(item["n"] for run in runs for item in run.items)


@pytest.fixture
def proxy():
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(ForwardingProxy(*args, **kwargs))


@pytest.fixture
def dead():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_bad_proxies_use_no_retries_and_nothing_goes_direct(serve, project, proxy, dead):
    site, hijacker = serve(shop), serve(lambda hit: "<p>Log in")
    pool = [dead, hijacker.url, proxy(LOGIN).address, proxy(name="a").address, proxy(name="b").address]
    project.env.update(no_proxy="*", http_proxy=f"http://{dead}")
    run = project.write(site, SPIDER).crawl(BEANS_PROXIES=",".join(pool), RETRY_TIMES=0, ROBOTSTXT_OBEY=True)
    assert numbers(run) == PAGES
    assert {(item["via"], item["ajax_via"]) for item in run.items} == {("a", "a"), ("b", "b")}
    assert {hit.headers["Via"] for hit in site.hits} == {"a", "b"}
    assert run.stat("beans/proxies/cooled") == 3


def test_a_page_that_is_bad_everywhere_fails_once_and_cools_no_proxy(serve, project, proxy):
    site = serve(lambda hit: "<p>Gone" if hit.path == "/p/1" else shop(hit))
    run = project.write(site, SPIDER).crawl(BEANS_PROXIES=f"{proxy().address},{proxy().address}", RETRY_TIMES=1)
    assert numbers(run) == PAGES[1:]
    assert len(site.paths("/p/1")) == 3
    assert (run.stat("beans/frontier/failed"), run.stat("beans/proxies/cooled")) == (1, 0)


def test_tunnels_log_in_and_a_dead_host_is_a_failure(serve, project, proxy, dead):
    site, good = with_tls(serve(shop), project.root), proxy(LOGIN)
    project.write(site, SPIDER.replace('8}"]', f'8}}", "https://{dead}/p/9"]'))
    run = project.crawl(BEANS_PROXIES=f"ann:wrong@{good.address},{LOGIN}@{good.address}", RETRY_TIMES=0)
    assert numbers(run) == PAGES
    assert set(good.forwarded) == {f"CONNECT 127.0.0.1:{site.server_port}", f"CONNECT {dead}"}
    assert not any("Proxy-Authorization" in hit.headers for hit in site.hits)
    assert (run.stat("beans/frontier/failed"), run.stat("beans/proxies/cooled")) == (1, 1)


def test_no_proxy_closes_the_crawl_and_a_resume_loses_nothing(serve, project, proxy, dead):
    site = serve(shop)
    project.write(site, SPIDER, 'JOBDIR = "job"\nROBOTSTXT_OBEY = True')
    first = project.crawl(BEANS_PROXIES=dead, BEANS_PROXY_WAIT=0.2)
    assert "'finish_reason': 'beans_no_proxy'" in first.log
    assert not site.hits
    assert numbers(project.crawl(BEANS_PROXIES=proxy().address)) == PAGES


def test_a_page_whose_ajax_finds_no_proxy_comes_again_whole(serve, project, proxy):
    failing = proxy()

    def answer(hit):
        failing.login = LOGIN
        return shop(hit)

    project.write(serve(answer), SPIDER, 'JOBDIR = "job"')
    first = project.crawl(BEANS_PROXIES=failing.address, BEANS_PROXY_WAIT=0.2)
    second = project.crawl(BEANS_PROXIES=proxy().address)
    assert first.items == []
    assert numbers(second) == PAGES


def test_credentials_are_in_no_log_and_no_stored_request(serve, project, proxy):
    def answer(hit):
        if hit.path == "/p/1":
            return Reply(status=503)
        return redirect("/p/9") if hit.path == "/p/2" else shop(hit)

    project.write(serve(answer), SPIDER, f'BEANS_PROXIES = ["{LOGIN}@{proxy(LOGIN).address}"]')
    run = project.crawl(JOBDIR="job", LOG_LEVEL="DEBUG", HTTPCACHE_ENABLED=True)
    assert numbers(run) == [3, 4, 5, 6, 7, 8, 9]
    kept = b"".join(file.read_bytes() for file in project.root.rglob("*") if file.is_file() and file.suffix != ".py")
    assert b"_scheme_proxy" in kept
    for secret in (b"s3cret", b64encode(LOGIN.encode()), b"Proxy-Authorization"):
        assert secret not in kept


def test_a_requests_own_proxy_wins(serve, project, proxy):
    own = f"""
    async def start(self):
        yield scrapy.Request(SITE + "/p/1", meta={{"proxy": "http://{proxy(name="own").address}"}})
    """
    run = project.write(serve(shop), SPIDER + own).crawl(BEANS_PROXIES=proxy().address)
    assert run.items == [{"n": 1, "via": "own", "ajax_via": "own"}]


def test_a_file_may_change_during_the_crawl(serve, project, proxy, dead):
    (project.root / "list.txt").write_text(dead)
    run = project.write(serve(shop), SPIDER).start(BEANS_PROXIES="list.txt")
    wait_for(lambda: "cools down" in run.log)
    (project.root / "list.txt").write_text(f"ann:s3cret\n{proxy().address}")
    assert numbers(run.wait()) == PAGES
    assert "line 1 is not a proxy" in run.log
    assert "s3cret" not in run.log


def test_a_redis_list_may_fill_during_the_crawl(serve, project, proxy, redis_server):
    run = project.write(serve(shop), SPIDER).start(BEANS_PROXIES=f"{redis_server.url}/0?key=pool")
    wait_for(lambda: "holds no proxy" in run.log)
    redis_server.client.rpush("pool", f"{proxy(LOGIN).address}:{LOGIN}")
    assert numbers(run.wait()) == PAGES


def test_beans_try_goes_through_the_pool(serve, project, proxy, dead):
    site = serve(shop)
    project.write(site, SPIDER, f'BEANS_PROXIES = ["{dead}", "{proxy(name="a").address}"]')
    run = project.scrapy("beans", "try", site.url + "/p/1").wait()
    assert run.code == 0, run.log
    assert [hit.headers["Via"] for hit in site.hits] == ["a", "a"]


def test_a_run_with_no_healthy_proxy_fails_and_says_why(serve, project, dead):
    project.write(serve(shop), SPIDER, f'BEANS_PROXIES = ["{dead}"]\nBEANS_PROXY_WAIT = 0.2')
    run = project.scrapy("beans", "run", "s").wait()
    assert run.code == 1
    assert "no proxy was healthy for BEANS_PROXY_WAIT seconds" in run.log


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_bad_list_is_refused_before_any_request(serve, project, command):
    site = serve(shop)
    run = project.write(site, SPIDER, "BEANS_PROXIES = ['ann:s3cret']").scrapy("beans", command, "s").wait()
    assert "BEANS_PROXIES: line 1 is not a proxy" in run.log
    assert run.code != 0
    assert site.hits == []
