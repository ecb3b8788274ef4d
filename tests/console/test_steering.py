"""Pause, Resume, Stop and added starts, in one worker and in several, and the page's ways with keys and fingers."""

import os
import signal
import socket
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.console.test_api import PAGE, SPIDER, WAITING
from tests.support.browser import QUIET
from tests.support.project import wait_for
from tests.support.servers import RedisServer, program
from tests.support.site import Reply, redirect

STOCKED = """
class Stock(Bean):
    left: str = Text("h2")

class Page(Bean, url="/p/{n}"):
    title: str = Text("h1")
    stock: Stock = Ajax("/stock/{n}")

class S(BeanSpider):
    name = "s"
    beans = [Page]
    start_urls = [f"{SITE}/p/{n}" for n in range(8)]
"""
DELAYED = {"BEANS_CONSOLE_PORT": 0, "DOWNLOAD_DELAY": 0.1, "CONCURRENT_REQUESTS_PER_DOMAIN": 8}


def state_becomes(api, state):
    wait_for(lambda: (status := api.get("status"))["state"] == state and not status["pausing"])


def outcomes(api):
    return [(row["state"], row["reason"]) for row in api.get("starts")]


@pytest.mark.parametrize("ending", ["resume", "stop", "ctrl-c"])
def test_a_paused_crawl_sends_nothing_and_loses_nothing(serve, project, ending):
    answering, refused = threading.Event(), []

    def answer(hit):
        if hit.path == "/p/0" and not refused:
            refused.append(answering.wait(20))
            return Reply(status=503)
        return PAGE

    site = serve(answer)
    run = project.write(site, STOCKED, 'JOBDIR = "job"').start(
        **DELAYED, CLOSESPIDER_TIMEOUT_NO_ITEM=2 * (ending == "resume")
    )
    api = Client(run)
    wait_for(lambda: "/p/0" in site.paths())
    status = api.post("pause")
    assert (status["state"], status["pausing"]) == ("paused", True)
    answering.set()
    state_becomes(api, "paused")
    sent = site.paths()
    time.sleep(4.2 if ending == "resume" else 0.5)
    assert site.paths() == sent and len(sent) < 16
    if ending == "resume":
        api.post("try", url=f"{site.url}/p/tried")
        assert site.paths() == [*sent, "/p/tried", "/stock/tried"]
    if ending == "stop":
        assert Client(project.scrapy("beans", "console")).get("status")["state"] == "paused"
    if ending == "ctrl-c":
        os.kill(run.process.pid, signal.SIGINT)
    else:
        api.post(ending)
    assert "ERROR" not in run.wait().log
    assert len(run.items + ([] if ending == "resume" else project.crawl().items)) == 8


def test_a_try_during_a_pause_leaves_no_held_request_with_an_ended_session(serve, project):
    logins, paused = [], threading.Event()

    def answer(hit):
        if hit.path.startswith("/p/"):
            paused.wait(20)
        if hit.path == "/login" and hit.method == "POST":
            logins.append(f"sid={len(logins)}x")
            reply = redirect("/home")
            reply.headers["Set-Cookie"] = logins[-1]
            return reply
        if hit.path == "/login":
            return '<form method="post"><input name="user"><input type="password" name="password"></form>'
        return f"<h1>{'member' if hit.headers.get('Cookie') == logins[-1] else 'guest'}</h1><h2>2</h2>"

    site = serve(answer)
    login = '    login = Login(SITE + "/login", form={"user": "me", "password": "secret-word"})\n'
    run = project.write(site, STOCKED + login).start(**DELAYED)
    api = Client(run)
    wait_for(lambda: site.paths("/p/"))
    api.post("pause")
    paused.set()
    state_becomes(api, "paused")
    for _ in range(2):
        api.post("try", url=f"{site.url}/p/tried")
    api.post("resume")
    assert [item["title"] for item in run.wait().items] == ["member"] * 8


def test_a_pause_does_not_count_as_idle_time(serve, project):
    run = project.write(serve(lambda hit: PAGE), SPIDER).start(**WAITING, MAX_IDLE_TIME_BEFORE_CLOSE=3)
    api = Client(run)
    wait_for(lambda: api.get("status")["items"] == 2)
    api.post("pause")
    time.sleep(3.2)
    api.post("resume")
    time.sleep(0.8)
    assert "Closing spider" not in run.log
    assert run.wait().code == 0


def test_a_pause_holds_rendered_pages_back(serve, project):
    program("chromium", "apt install chromium")
    paused = threading.Event()
    site = serve(lambda hit: paused.wait(20) and "<script>document.write('<h1>drawn</h1><h2>2</h2>')</script>")
    source = STOCKED.replace('url="/p/{n}"', 'url="/p/{n}", browser=True').replace("stock: Stock", "# ")
    run = project.write(site, source, f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}").start(
        **DELAYED | {"DOWNLOAD_DELAY": 0.5, "CONCURRENT_REQUESTS_PER_DOMAIN": 2}
    )
    api = Client(run)
    wait_for(lambda: site.paths("/p/"))
    api.post("pause")
    paused.set()
    state_becomes(api, "paused")
    sent = site.paths("/p/")
    time.sleep(1.5)
    assert site.paths("/p/") == sent and len(sent) < 8
    api.post("resume")
    assert [item["title"] for item in run.wait().items] == ["drawn"] * 8


@pytest.fixture
def redis_url(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    yield server.url
    server.kill()


def test_all_workers_are_steered_and_the_next_run_is_not(serve, project, redis_url, open_console):
    site = serve(lambda hit: None if hit.path == "/p/gone" else PAGE)
    project.write(site, SPIDER, f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_url!r}\nBEANS_LEASE_SECONDS = 3')
    first, console = project.start(**WAITING), project.scrapy("beans", "console")
    one, outside, page = Client(first), Client(console), open_console(first)
    wait_for(lambda: one.get("status")["items"] == 2)
    page.get_by_label("Pause, Resume and Stop act on").select_option("All workers")
    page.get_by_role("button", name="Pause").click()
    state_becomes(outside, "paused")
    second = project.start(**WAITING)
    two = Client(second)
    state_becomes(two, "paused")
    outside.post("starts", starts=[f"{site.url}/p/{n}" for n in (3, 3, "gone")])
    time.sleep(0.6)
    assert (len(site.hits), outcomes(outside)) == (2, [("queued", "")] * 3)

    outside.post("pause", 400, workers="this")
    outside.post("resume")
    for api in (one, two):
        state_becomes(api, "running")
    wait_for(lambda: outcomes(outside) == [("read", ""), ("seen", ""), ("failed", "HTTP 404")])
    outside.post("starts/again")
    wait_for(lambda: outcomes(outside) == [("read", "")])
    assert site.paths("/p/3") == ["/p/3"] * 2
    two.post("pause")
    assert [api.get("status")["state"] for api in (one, two, outside)] == ["running", "paused", "running"]

    expect(page.locator("#about")).to_contain_text("2 workers")
    page.get_by_role("button", name="Stop…").click()
    page.get_by_role("button", name="Stop all 2 workers").click()
    assert [run.wait().code for run in (first, second)] == [0, 0]
    outside.post("stop", 409)
    for n in (4, 5):
        run = project.start(**WAITING)
        api = Client(run)
        api.post("starts", starts=[f"{site.url}/p/{n}"])
        wait_for(lambda api=api: outcomes(api) == [("read", "")])
        # A pause of all does not outlive its workers either.
        api.post("pause", workers="all")
        api.post("stop")
        run.wait()


def test_the_page_tells_what_became_of_starts_and_is_quick_by_keyboard(serve, project, open_console):
    site = serve(lambda hit: None if hit.path == "/p/gone" else PAGE)
    run = project.write(site, SPIDER.replace('SITE + "/p/2"', '*(f"{SITE}/p/{n}" for n in range(2, 40))')).start(
        **WAITING
    )
    page = open_console(run, viewport={"width": 390, "height": 800}, has_touch=True)
    expect(page.locator("#items summary")).to_have_count(39)
    starts, add = page.get_by_label("Add starts"), page.get_by_role("button", name="Add")
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "starts":
            break
    expect(starts).to_be_focused()

    starts.fill("{")
    add.click()
    expect(page.locator("#starts-note")).to_contain_text("Line 1 is not JSON")
    starts.fill("\n".join(f"{site.url}/p/{n}" for n in (2, "new", "gone")))
    expect(page.locator("#starts-note")).to_be_hidden()
    add.click()
    expect(page.locator("#starts-outcome")).to_contain_text("3 starts: 1 read, 1 already seen, 1 failed.")
    expect(page.locator("#starts-outcome")).to_contain_text(f"{site.url}/p/gone failed: HTTP 404")
    small = """[...document.querySelectorAll("button, nav a, a.url, summary, textarea, select, input")]
        .filter((node) => node.checkVisibility() && Math.min(node.offsetHeight, node.offsetWidth) < 44)
        .map((node) => node.outerHTML)"""
    assert page.evaluate(small) == []
    page.get_by_role("button", name="Fetch the seen pages again").press("Enter")
    expect(page.locator("#starts-outcome")).to_have_text("1 start: 1 read.")
    expect(page.locator(".card", has=starts)).to_be_focused()
    assert site.paths().count("/p/2") == 2
    page.clock.install()
    page.get_by_role("button", name="Retry all").click()
    expect(page.locator("#retry-note")).to_have_text("Queued 1 request again.")
    page.clock.fast_forward(21_000)
    for stale in ("#retry-note", "#starts-outcome"):
        expect(page.locator(stale)).to_be_hidden(timeout=8000)
    assert Client(run).post("starts", starts=[f"{site.url}/p/2"]) == {"added": 1, "seen": 1}

    page.locator("#skip").focus()
    page.locator("#skip").get_by_text("Recent items").press("Enter")
    for key in ("Tab", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#items summary").nth(1)).to_be_focused()


def test_a_lack_of_proxies_needs_attention_and_a_pause_does_not_use_up_the_wait(serve, project, open_console):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxies = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        run = project.write(serve(lambda hit: PAGE), SPIDER).start(**WAITING, BEANS_PROXIES=proxies, BEANS_PROXY_WAIT=2)
        api = Client(run)
        wait_for(lambda: api.get("proxies")[0]["hosts"])
        api.post("pause")
        page = open_console(run)
        expect(page.locator("#findings")).to_contain_text("No proxy is healthy. Pages wait for one")
        expect(page.locator("#proxies")).to_contain_text("1 strike at every host: it cannot be reached")
        time.sleep(2)
        assert api.post("resume")["state"] == "running"
        assert "No healthy proxy" in run.wait().log
