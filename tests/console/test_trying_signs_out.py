"""A tried page that ends a session which the crawl cannot open again."""

import pytest

from tests.console.api_client import Client
from tests.console.test_trying import RULES, SPIDER, WAITING, Shop, crawl, one_more_item, tried
from tests.support.project import wait_for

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


def test_the_other_workers_stop_too(serve, project, redis_server):
    site = serve(LeavingShop())
    (project.root / "shop.yaml").write_text(RULES)
    project.write(site, f"{SPIDER}    login = {LOGIN % ''}\n")
    runs = [project.start(**WAITING, BEANS_FRONTIER="redis", REDIS_URL=redis_server.url) for _ in range(2)]
    apis = [Client(run) for run in runs]
    wait_for(lambda: all(api.get("status")["workers"] == 2 for api in apis))
    apis[0].post("try", 502, url=f"{site.url}/p/leave")
    assert "Stopped with all the workers" in runs[1].wait().log
