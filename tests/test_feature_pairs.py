"""Real crawls with random features, in random trouble, never lose an item without saying so.

For a long run, give a range of seeds, or one seed: BEANS_PAIR_SEEDS=0-500 pytest tests/test_feature_pairs.py
A seed fixes the scenario but not the timing, so a failure may take a few tries to come again.
"""

import json
import os
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pprint import pformat
from urllib.parse import urlsplit

import pytest

from tests.support.relay import Relay
from tests.support.troubled_shop import Scenario, TroubledShop, manual_of, sizes_of

# Between them, these have every frontier, feature, sink, site fault and event.
QUICK_SEEDS = [1, 2, 9, 21, 31, 34, 38, 39, 40, 48]
OUTAGE_SECONDS = 0.7
SUCCESS, BROKEN = 0, 3


def seeds():
    first, _, last = os.environ.get("BEANS_PAIR_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else QUICK_SEEDS


class Crawl:
    """The processes, servers and outputs of one scenario."""

    def __init__(self, scenario, serve, project, redis):
        self.scenario, self.project, self.redis = scenario, project, redis
        self.shop = TroubledShop(scenario, self._cause)
        self.relays = {use: Relay(redis.port) for use in ("frontier", "sink")} if redis else {}
        self._workers, self._outages = [], []
        project.write(serve(self.shop), scenario.spider(), self._settings())

    def close(self):
        for relay in self.relays.values():
            relay.close()

    def run(self, workers=1):
        """The exit status of each worker."""
        self._workers = [self.project.start(("beans", "run", "s"), feed="items.jsonl") for _ in range(workers)]
        codes = {worker.wait().code for worker in self._workers}
        for outage in self._outages:
            outage.join()
        return codes

    def failed_paths(self):
        if self.scenario.frontier == "memory":
            urls = json.loads((self.project.root / "failed.json").read_text())
        else:
            lines = self.failed("--json").splitlines()
            urls = [json.loads(line)["url"] for line in lines if line.startswith("{")]
        return {urlsplit(url).path for url in urls}

    def failed(self, option):
        command = self.project.scrapy("beans", "failed", "s", option).wait()
        assert command.code == 0, command.log
        return command.log

    def missing(self):
        """The ways to each item that an output lacks, or has only with a wrong or absent value."""
        outputs = [self._read_feed(), *([self._read_sink()] if self.scenario.sink else [])]
        whole = [
            {("product" if "title" in item else "row", item["sku"]) for item in items if self._is_whole(item)}
            for items in outputs
        ]
        return {item: way for item, way in self.shop.owed().items() if not all(item in each for each in whole)}

    def _is_whole(self, item):
        if "title" not in item:
            return True
        sku, sizes = item["sku"], sizes_of(item["sku"])
        if "manual" in item and (self.project.root / "files" / item["manual"]["path"]).read_bytes() != manual_of(sku):
            return False
        return (item["title"], item["sizes"], item.get("stock", sizes[0])) == (f"Tea {sku}", sizes, sizes[0])

    def _read_feed(self):
        return self._workers[0].items

    def _read_sink(self):
        if self.scenario.sink == "redis":
            return [json.loads(item) for item in self.redis.client.lrange("items", 0, -1)]
        with closing(sqlite3.connect(self.project.root / "items.db")) as database:
            database.row_factory = sqlite3.Row
            rows = [dict(row) for table in ("row", "product") for row in database.execute(f'SELECT * FROM "{table}"')]
        return [row | {name: json.loads(row[name]) for name in ("sizes", "manual") if name in row} for row in rows]

    def _settings(self):
        scenario = self.scenario
        urls = {use: f"redis://127.0.0.1:{relay.port}" for use, relay in self.relays.items()}
        sinks = {"sqlite": {"sqlite:///items.db": {}}, "redis": {urls.get("sink"): {"items_key": "items"}}}
        settings = {
            "BEANS_FRONTIER": scenario.frontier,
            "JOBDIR": "job" if scenario.frontier == "disk" else None,
            "REDIS_URL": urls.get("frontier"),
            "BEANS_LEASE_SECONDS": 2,
            "BEANS_SINKS": sinks.get(scenario.sink, {}),
            "BEANS_LANES": scenario.lanes,
            "DEPTH_LIMIT": scenario.depth_limit,
            "FILES_STORE": "files",
            "RETRY_TIMES": 1,
        }
        return "".join(f"{name} = {value!r}\n" for name, value in settings.items())

    def _cause(self, event):
        """Runs while the site holds a request, so the crawl is under way."""
        if event in ("kill", "stop"):
            # The other pages get ahead meanwhile.
            time.sleep(0.2)
            process = self._workers[0].process
            process.kill() if event == "kill" else process.terminate()
            return
        outage = ExitStack()
        if event == "redis outage":
            outage.enter_context(self.relays["frontier"].cut())
        else:
            outage.enter_context(
                self.relays["sink"].cut() if self.scenario.sink == "redis" else self._locked_database()
            )
        self._outages.append(threading.Timer(OUTAGE_SECONDS, outage.close))
        self._outages[-1].start()

    @contextmanager
    def _locked_database(self):
        with closing(sqlite3.connect(self.project.root / "items.db", timeout=30, check_same_thread=False)) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield


def check(crawl):
    scenario = crawl.scenario
    is_stored = scenario.frontier != "memory"
    codes = crawl.run(scenario.workers)
    was_stopped = any(name in ("kill", "stop") for _, name in scenario.events)
    # The event may come only in the resumed run, or a worker may have started during an outage.
    for _ in range(2):
        if is_stored and not codes & {SUCCESS, BROKEN}:
            codes = crawl.run()
    assert codes & {SUCCESS, BROKEN} or (was_stopped and not is_stored), f"The crawl cannot finish: {codes}"
    if not (SUCCESS in codes or is_stored):
        assert was_stopped or scenario.faults, "A crawl of a sound site did not succeed"
        return
    failed = crawl.failed_paths()
    if SUCCESS in codes:
        lost = sorted(item for item, way in crawl.missing().items() if not way & failed)
        assert not lost, f"The crawl reported success, and lists only {failed} as failed. It lost {lost}"
    if is_stored:
        crawl.shop.mend()
        # With nothing to retry, another run would begin afresh and hide a loss.
        if failed:
            crawl.failed("--retry")
            crawl.run()
        lost = sorted(crawl.missing())
        assert not lost, f"The site was mended and {failed} retried. Still missing: {lost}"


@pytest.mark.parametrize("seed", seeds())
def test_every_item_is_delivered_or_its_loss_is_reported(seed, serve, project, request):
    scenario = Scenario.of(seed)
    redis = request.getfixturevalue("redis_server") if "redis" in (scenario.frontier, scenario.sink) else None
    with closing(Crawl(scenario, serve, project, redis)) as crawl:
        try:
            check(crawl)
        except Exception as error:
            error.add_note(f"BEANS_PAIR_SEEDS={seed}, with logs in {project.root}\n{pformat(scenario, width=120)}")
            raise
