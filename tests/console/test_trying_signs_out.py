"""A tried page that ends a session which the crawl cannot open again."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.console.api_client import Client
from tests.console.test_trying import RULES, SPIDER, WAITING, Shop, crawl, one_more_item, tried
from tests.support.project import wait_for
from tests.support.site import Reply

LOGIN = 'Login(SITE + "/home", cookies={"k": "given"}%s)'


class LeavingShop(Shop):
    def __call__(self, hit):
        if hit.path == "/p/leave" and "k=given" in hit.headers.get("Cookie", ""):
            self.sessions.clear()
        return super().__call__(hit)


@pytest.mark.parametrize("expect", ["", ', expect="member"'])
def test_the_crawl_stops_and_says_why(serve, project, expect):
    site = serve(LeavingShop())
    run, api = crawl(project, site, LOGIN % expect)
    assert tried(api, f"{site.url}/p/1")["user"] == one_more_item(api, site)["user"] == "member"
    assert "has signed the crawl out" in api.post("try", 502, url=f"{site.url}/p/leave")["error"]
    assert "/p/leave has signed the crawl out" in run.wait().log
    assert "'finish_reason': 'beans_login_failed'" in run.log
    assert {item["user"] for item in run.items} == {"member"}


@pytest.mark.parametrize("moment", ["try", "check"])
def test_a_cancelled_try_is_checked_too(serve, project, moment):
    shop, reached, cancelled, checked = LeavingShop(), threading.Event(), threading.Event(), threading.Event()

    def answer(hit):
        is_check = hit.path == "/home" and site.paths("/p/leave")
        if is_check if moment == "check" else hit.path == "/p/leave":
            reached.set()
            cancelled.wait(60)
            # Time for a check that does not wait for the tried page to overtake it.
            checked.wait(0.5)
        reply = shop(hit)
        if is_check:
            checked.set()
        return reply

    site = serve(answer)
    run, api = crawl(project, site, LOGIN % ', expect="member"')
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.post, "try", 502, url=f"{site.url}/p/leave", id="a")
        wait_for(reached.is_set)
        assert api.post("try/cancel", id="a")["cancelled"]
        cancelled.set()
        assert "has signed the crawl out" in waiting.result()["error"]
    assert "'finish_reason': 'beans_login_failed'" in run.wait().log


def test_the_crawl_goes_on_after_tries_that_fail_or_cannot_be_checked(serve, project):
    shop, statuses = Shop(), []

    def answer(hit):
        is_down = hit.path == "/home" and statuses and statuses.pop(0) == 503
        return Reply(status=503) if is_down else shop(hit)

    site = serve(answer)
    run, api = crawl(project, site, LOGIN % ', expect="member"', RETRY_ENABLED=False)
    # The login's page is fetched for the try's own login, before the try, and after it.
    statuses[:] = 200, 503, 503
    assert "could not be checked" in api.post("try", 502, url=f"{site.url}/p/1")["error"]
    statuses[:] = 200, 200, 503
    assert tried(api, f"{site.url}/p/1")["user"] == "member"
    api.post("try", 502, url=f"{site.url}/p/loop")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.post, "try", 409, url=f"{site.url}/p/slow", id="a")
        wait_for(lambda: site.paths("/p/slow"))
        api.post("try/cancel", id="a")
        shop.slow.set()
        waiting.result()
    assert one_more_item(api, site)["user"] == "member"
    assert "signed the crawl out" not in run.log


def test_the_other_workers_stop_too(serve, project, redis_server):
    site = serve(LeavingShop())
    (project.root / "shop.yaml").write_text(RULES)
    project.write(site, f"{SPIDER}    login = {LOGIN % ''}\n")
    runs = [project.start(**WAITING, BEANS_FRONTIER="redis", REDIS_URL=redis_server.url) for _ in range(2)]
    apis = [Client(run) for run in runs]
    wait_for(lambda: all(api.get("status")["workers"] == 2 for api in apis))
    apis[0].post("try", 502, url=f"{site.url}/p/leave")
    assert "Stopped with all the workers" in runs[1].wait().log
