"""The example project, deployed to a real Scrapyd with `scrapyd-deploy`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.support.project import wait_for
from tests.support.servers import free_port
from tests.test_example_project import EXAMPLE, ITEMS, by_sku

pytestmark = [pytest.mark.timeout(240), pytest.mark.xdist_group("scrapyd")]

CONFIG = """\
[scrapyd]
bind_address = 127.0.0.1
http_port = {port}
poll_interval = 0.1
items_dir = items
jobs_dir = jobs
"""


def fetch(url, body=None, headers=None):
    with build_opener(ProxyHandler({})).open(Request(url, body, headers or {}), timeout=60) as reply:
        return reply.read().decode()


def answers(url, **options):
    try:
        return fetch(url, **options)
    except OSError:
        return None


@dataclass
class Job:
    log: str
    items: list


class Scrapyd:
    def __init__(self, folder):
        self.home, self.source, port = folder / "server", folder / "source", free_port()
        self.url = f"http://127.0.0.1:{port}/"
        self.env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        shutil.copytree(EXAMPLE, self.source, ignore=shutil.ignore_patterns(".scrapy", "build", "*.egg-info"))
        self.edit("scrapy.cfg", "http://127.0.0.1:6800/", self.url)
        self.home.mkdir()
        (self.home / "scrapyd.conf").write_text(CONFIG.format(port=port))
        self.process = subprocess.Popen(
            [sys.executable, "-m", "scrapyd", "--logfile", "scrapyd.log"],
            cwd=self.home,
            env=self.env,
            start_new_session=True,
        )

    def stop(self):
        """Ends its jobs too, which are in its process group."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def edit(self, name, old, new):
        path = self.source / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def deploy(self, version):
        command = [sys.executable, "-m", "scrapyd_client.deploy", "--version", version]
        run = subprocess.run(command, cwd=self.source, env=self.env, capture_output=True, text=True, timeout=120)
        assert '"status": "ok"' in run.stdout, run.stdout + run.stderr

    def post(self, action, **form):
        body = urlencode({"project": "teashop", **form}, doseq=True).encode()
        reply = json.loads(fetch(f"{self.url}{action}.json", body))
        assert reply["status"] == "ok", reply
        return reply

    def schedule(self, spider, **form):
        return self.post("schedule", spider=spider, **form)["jobid"]

    def finished(self, job):
        def entry():
            jobs = json.loads(fetch(f"{self.url}listjobs.json"))
            is_busy = any(each["id"] == job for each in jobs["pending"] + jobs["running"])
            return None if is_busy else next((each for each in jobs["finished"] if each["id"] == job), None)

        wait_for(entry, 120)
        log, items = (entry()[name] for name in ("log_url", "items_url"))
        assert log, (self.home / "scrapyd.log").read_text()
        lines = fetch(self.url + items.lstrip("/")).splitlines() if items else []
        return Job(fetch(self.url + log.lstrip("/")), [json.loads(line) for line in lines])

    def run(self, spider, **form):
        return self.finished(self.schedule(spider, **form))


@pytest.fixture(scope="module")
def scrapyd(tmp_path_factory):
    server = Scrapyd(tmp_path_factory.mktemp("scrapyd"))
    try:
        wait_for(lambda: answers(f"{server.url}daemonstatus.json"), 60)
        server.deploy("1")
        yield server
    finally:
        server.stop()


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo_shop import DemoShop

    with DemoShop() as opened:
        yield opened


def test_python_spider_fills_the_items_feed_and_keeps_its_state_on_the_server(scrapyd, shop):
    job = scrapyd.run("shop", shop=shop.url, jobid="first", _version="1")
    assert by_sku(job.items) == by_sku(ITEMS), job.log
    assert "'beans/verdict': 'healthy'" in job.log
    assert "WARNING" not in job.log
    assert list(scrapyd.home.glob(".scrapy/beans/shop/baselines/*.json"))
    assert list(scrapyd.home.glob("jobs/teashop/shop/first/*.sqlite*"))


def test_rule_file_is_read_from_the_egg_and_a_later_version_is_judged_by_its_baseline(scrapyd, shop):
    first = scrapyd.run("shop-rules", shop=shop.url, _version="1")
    assert by_sku(first.items) == by_sku(ITEMS), first.log
    assert "'beans/verdict': 'healthy'" in first.log
    assert "WARNING" not in first.log

    # An optional field that finds nothing breaks a crawl only if a baseline says that it used to.
    scrapyd.edit("teashop/spiders/shop.yaml", "{text: .rank, type: int}", '{text: .place, type: "int | None"}')
    scrapyd.deploy("2")
    second = scrapyd.run("shop-rules", shop=shop.url)
    assert [item["rank"] for item in second.items if "rank" in item] == [None] * 6
    assert "'beans/verdict': 'broken'" in second.log
    assert "Spider closed (beans_broken)" in second.log


def test_job_that_is_cancelled_resumes_under_the_same_id(scrapyd, shop):
    form = {"shop": shop.url, "jobid": "resumed", "_version": "1"}
    scrapyd.schedule("shop", setting="DOWNLOAD_DELAY=0.2", **form)
    wait_for(lambda: "/p/longjing" in shop.requested, 120)
    scrapyd.post("cancel", job="resumed")
    part = scrapyd.finished("resumed")
    assert "Spider closed (shutdown)" in part.log
    assert len(part.items) < len(ITEMS)

    scrapyd.schedule("shop", **form)
    wait_for(lambda: (scrapyd.home / "logs/teashop/shop/resumed.log").read_text().count("Spider closed") == 2, 120)
    whole = scrapyd.finished("resumed")
    assert by_sku(whole.items) == by_sku(ITEMS)
    assert shop.requested.count("/c/tea") == 1
