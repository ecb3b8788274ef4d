"""The example project, deployed to a real Scrapyd with `scrapyd-deploy`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.support.project import wait_for
from tests.support.servers import free_port
from tests.support.site import Reply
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


def fetch(url, body=None, headers=None, method=None):
    request = Request(url, body, headers or {}, method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return reply.read().decode()


def answers(url):
    try:
        return fetch(url)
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
            time.sleep(0.1)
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
    assert list(scrapyd.home.glob(".scrapy/beans/shop/projects/teashop/baselines/*.json"))
    assert (scrapyd.home / "jobs/teashop/shop/first/beans.sqlite3").exists()

    command = [sys.executable, "-m", "scrapy", "beans", "report", "shop", "--json"]
    report = subprocess.run(command, cwd=scrapyd.home, env=scrapyd.env, capture_output=True, timeout=60)
    assert json.loads(report.stdout)["runs"][-1]["verdict"] == "healthy"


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


def test_sinks_work_beside_the_items_feed_which_replaces_other_feeds(scrapyd, shop, serve):
    sink = serve(lambda hit: Reply(status=422 if json.loads(hit.body)["records"] else 200))
    settings = [f"BEANS_SINKS={sink.url}/", 'FEEDS={"own.jl": {"format": "jl"}}']
    job = scrapyd.run("shop", shop=shop.url, _version="1", setting=settings)
    (file,) = scrapyd.home.glob(".scrapy/beans/shop/set-aside/*.jsonl")
    assert by_sku(json.loads(line)["item"] for line in file.read_text().splitlines()) == by_sku(ITEMS)
    assert str(file) in job.log
    assert "Spider closed (beans_sink_rejected)" in job.log
    assert by_sku(job.items) == by_sku(ITEMS)
    assert not (scrapyd.home / "own.jl").exists()


def test_console_of_a_job_shows_the_eggs_rule_file_but_cannot_save_it(scrapyd, shop):
    port = free_port()
    settings = [f"BEANS_CONSOLE_PORT={port}", "BEANS_WAIT_FOR_STARTS=1"]
    job = scrapyd.schedule("shop-rules", shop=shop.url, _version="1", setting=settings)
    link, output = re.compile(rf"http://127.0.0.1:{port}/\?token=([\w-]+)"), scrapyd.home / "scrapyd.log"
    wait_for(lambda: link.search(output.read_text()), 60)
    api, token = f"http://127.0.0.1:{port}/api", link.search(output.read_text())[1]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    rules = json.loads(fetch(f"{api}/rules/shop.yaml", headers=headers))
    assert rules["text"] == (EXAMPLE / "teashop/spiders/shop.yaml").read_text()
    edit = json.dumps({"text": rules["text"] + "# edited\n", "version": rules["version"]}).encode()
    with pytest.raises(HTTPError) as refusal:
        fetch(f"{api}/rules/shop.yaml", edit, headers, "PUT")
    assert "read-only" in json.load(refusal.value)["error"]

    fetch(f"{api}/stop", b"{}", headers)
    assert token not in scrapyd.finished(job).log
