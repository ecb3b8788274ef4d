"""`scrapy beans console`."""

import sqlite3
import time
from contextlib import closing

import pytest

from scrapy_beans.frontier.disk.database import FILE_NAME
from tests.console.api_client import Client
from tests.console.test_api import PAGE, SPIDER
from tests.support.project import wait_for
from tests.support.servers import RedisServer
from tests.support.site import redirect


@pytest.fixture
def redis_url(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    yield server.url
    server.kill()


def test_a_disk_crawl_is_shown_and_its_failures_run_again(serve, project):
    down = {"/p/2"}
    site = serve(lambda hit: None if hit.path in down else PAGE)
    project.write(site, SPIDER, 'JOBDIR = "job"').crawl()
    api = Client(project.scrapy("beans", "console"))
    status = api.get("status")
    assert [status[name] for name in ("state", "live", "items", "failed")] == ["stopped", False, 1, 1]
    assert {"retry", "try", "pause", "starts"} & set(status["can"]) == {"retry", "try"}
    assert [(day["items"], day["failed"]) for day in api.get("days")] == [(1, 1)]
    assert api.get("health")["fields"][0]["found"] == 1
    assert 'beans_failed{spider="s"} 1.0' in api.send("GET", "/metrics").text
    api.post("pause", 409)
    api.post("starts", 409, starts=[f"{site.url}/p/3"])
    down.clear()
    assert (api.post("retry"), api.get("status")["starts"]) == ({"queued": 1}, 1)
    assert len(project.crawl().items) == 1
    assert (api.get("status")["items"], api.get("failures")["total"]) == (2, 0)


@pytest.mark.parametrize("pragma", ["user_version", "journal_mode = WAL"], ids=["no bytes", "no tables"])
def test_a_frontier_that_is_still_being_made_is_shown_once_it_has_a_crawl(serve, project, pragma):
    project.write(serve(lambda hit: PAGE), SPIDER, 'JOBDIR = "job"')
    (project.root / "job").mkdir()
    with closing(sqlite3.connect(project.root / "job" / FILE_NAME)) as unfinished:
        unfinished.execute(f"PRAGMA {pragma}")
    api = Client(project.scrapy("beans", "console"))
    assert api.get("status")["state"] == "idle"
    project.crawl()
    assert [api.get("status")[name] for name in ("state", "items")] == ["stopped", 2]


def test_a_damaged_frontier_is_not_taken_for_an_empty_one(serve, project):
    project.write(serve(lambda hit: PAGE), SPIDER, 'JOBDIR = "job"')
    (project.root / "job").mkdir()
    (project.root / "job" / FILE_NAME).write_text("not a database" * 20)
    run = project.scrapy("beans", "console").wait()
    assert run.code == 1
    assert f"{FILE_NAME} is damaged" in run.log


def test_starts_reach_a_redis_worker_and_keep_to_its_hosts(serve, project, redis_url):
    other = serve(lambda hit: PAGE)
    away = other.url.replace("127.0.0.1", "localhost") + "/p/9"
    site = serve(lambda hit: redirect(away) if hit.path == "/p/away" else PAGE)
    project.write(site, SPIDER, f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_url!r}')
    project.start(BEANS_WAIT_FOR_STARTS=True)
    api = Client(project.scrapy("beans", "console"))
    wait_for(lambda: api.get("status")["items"] == 2)
    assert [api.get("status")[name] for name in ("state", "workers")] == ["running", 1]
    api.post("starts", 400, starts=[away])
    api.post("starts", 400, starts=[{"url": f"{site.url}/p/4", "method": "POST"}])
    assert api.post("starts", starts=[f"{site.url}/p/away", f"{site.url}/p/3"]) == {"added": 2}
    wait_for(lambda: api.get("status")["items"] == 3 and not api.get("lanes"))
    assert (site.paths("/p/away"), other.hits) == (["/p/away"], [])


def test_a_paused_worker_stays_alive_and_takes_nothing(serve, project, redis_url):
    site = serve(lambda hit: PAGE)
    project.write(site, SPIDER, f'BEANS_FRONTIER = "redis"\nREDIS_URL = {redis_url!r}')
    api = Client(project.start(BEANS_WAIT_FOR_STARTS=True, BEANS_CONSOLE_PORT=0, BEANS_LEASE_SECONDS=1))
    wait_for(lambda: api.get("status")["items"] == 2)
    api.post("pause")
    api.post("starts", starts=[f"{site.url}/p/3"])
    time.sleep(1.5)
    wait_for(lambda: api.get("lanes") == [{"url": f"{site.url}/p/3", "queued": 1, "leased": 0}])
    assert (api.get("status")["workers"], len(site.hits)) == (1, 2)
