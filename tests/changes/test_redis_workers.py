"""Daily crawls whose workers share a frontier and a record of changes in Redis."""

import json
import sqlite3
import threading
from collections import Counter

import pytest

from tests.support.project import wait_for
from tests.support.site import Reply

SPIDER = """
class Listing(Bean, url="/list/{n}", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    price: int = Text(".price")
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], [SITE + "/list/0", SITE + "/list/1"]
"""
SETTINGS = """
BEANS_FRONTIER = "redis"
BEANS_LEASE_SECONDS = 3
BEANS_SINKS = {"sqlite:///items.db": {"delete_gone": True}}
CONCURRENT_REQUESTS = 2
RETRY_TIMES = 0
"""
SECOND_DAY = {("changed", f"k{n}"): 1 for n in range(0, 40, 2)} | {("gone", "k1"): 1, ("new", "k40"): 1}


class Shop:
    """Two lists of products. A worker is known by its user agent, and a test can hold back its pages."""

    def __init__(self, serve, project, redis_server):
        self.project, self.redis = project, redis_server
        self.prices, self.statuses = {f"k{n}": n for n in range(40)}, {}
        self.holds, self.held, self.released = lambda hit: False, [], threading.Event()
        self.site = serve(self.answer)
        project.write(self.site, SPIDER, f"{SETTINGS}REDIS_URL = {redis_server.url!r}")

    def answer(self, hit):
        if self.holds(hit):
            self.held.append(hit.headers["User-Agent"])
            self.released.wait(60)
        if hit.path in self.statuses:
            return Reply(status=self.statuses[hit.path])
        if hit.path.startswith("/list/"):
            return "".join(f'<a href="/p/{sku}">x</a>' for sku in list(self.prices)[int(hit.path[-1]) :: 2])
        return f'<p class="price">{self.prices[hit.path[3:]]}</p>'

    def next_day(self):
        """Sooner than BEANS_LEASE_SECONDS after the last crawl, a run would be a late worker of that one."""
        self.redis.client.delete(*self.redis.client.scan_iter("s:beans:*"))
        for log in self.project.root.glob("*.changes"):
            log.unlink()
        self.site.hits.clear()

    def change_prices(self):
        self.prices |= {f"k{n}": 100 for n in range(0, 41, 2)}
        del self.prices["k1"]

    def start(self, name="one", log=None):
        return self.project.start(("beans", "run", "s"), USER_AGENT=name, BEANS_CHANGES=f"{log or name}.changes")

    def start_two(self, log=None):
        """Both are at work on products when this returns, and wait for `released`."""
        self.held, self.released = [], threading.Event()
        self.holds = lambda hit: len(self.site.paths("/p/")) > 10
        workers = [self.start(name, log) for name in ("one", "two")]
        wait_for(lambda: set(self.held) == {"one", "two"})
        return workers

    def finish(self, *workers):
        self.released.set()
        for worker in workers:
            assert worker.wait().code == 0, worker.log[-3000:]

    def logged(self):
        lines = [json.loads(line) for log in self.project.root.glob("*.changes") for line in log.open()]
        return Counter((line["change"], line["key"]["sku"]) for line in lines)

    def stored(self):
        return dict(sqlite3.connect(self.project.root / "items.db").execute("select sku, price from product"))


@pytest.fixture
def shop(serve, project, redis_server):
    made = Shop(serve, project, redis_server)
    yield made
    made.released.set()


@pytest.fixture
def known_shop(shop):
    shop.finish(shop.start())
    shop.next_day()
    shop.change_prices()
    return shop


def test_two_workers_log_and_count_each_change_once_day_after_day(shop):
    shop.finish(*shop.start_two())
    assert shop.logged() == {("new", sku): 1 for sku in shop.prices}
    shop.next_day()
    shop.change_prices()
    workers = shop.start_two(log="both")
    shop.finish(*workers)
    assert (shop.logged(), shop.stored()) == (SECOND_DAY, shop.prices)
    assert any("Changes: new 1, changed 20, gone 1" in worker.log for worker in workers), workers[0].log[-3000:]
    shop.next_day()
    shop.finish(*shop.start_two())
    assert (shop.logged(), shop.stored()) == ({}, shop.prices)


def test_nothing_is_gone_while_another_worker_still_reads_a_list(known_shop):
    shop = known_shop
    shop.released = threading.Event()
    shop.holds = lambda hit: hit.path == "/list/1"
    workers = [shop.start("one"), shop.start("two")]
    wait_for(lambda: shop.held)
    wait_for(lambda: len(shop.site.paths("/p/")) == 20 and all("Spider opened" in each.log for each in workers))
    idle = workers[shop.held == ["one"]]
    idle.process.terminate()
    assert (idle.wait().log.count("Traceback"), [each for each in shop.logged() if each[0] == "gone"]) == (0, [])
    shop.finish(workers[shop.held != ["one"]])
    assert (shop.logged(), shop.stored()) == (SECOND_DAY, shop.prices)


@pytest.mark.parametrize("killed", ["one of two", "both"])
def test_a_kill_half_way_loses_no_change_and_makes_nothing_else_gone(known_shop, killed):
    shop = known_shop
    one, two = shop.start_two()
    one.process.kill()
    if killed == "both":
        two.process.kill()
        two = shop.start("three")
    shop.finish(two)
    assert (set(shop.logged()), shop.stored()) == (set(SECOND_DAY), shop.prices)
    assert "Changes: new 1, changed 20, gone 1" in two.log, two.log[-3000:]


def test_a_list_that_failed_for_a_worker_that_then_died_makes_nothing_gone(known_shop):
    shop = known_shop
    shop.statuses["/list/1"], shop.released = 503, threading.Event()
    shop.holds = lambda hit: len(shop.site.paths("/p/")) > 15
    one = shop.start("one")
    wait_for(lambda: shop.held)
    one.process.kill()
    shop.released.set()
    shop.start("two").wait()
    assert ({change for change, _ in shop.logged()} - {"new"}, set(shop.stored()) >= {"k1", "k2"}) == (
        {"changed"},
        True,
    )


def test_a_restart_of_redis_loses_no_change(known_shop):
    shop = known_shop
    workers = shop.start_two()
    shop.redis.kill()
    shop.released.set()
    wait_for(lambda: all("out of service" in worker.log for worker in workers))
    shop.redis.start()
    shop.finish(*workers)
    assert (shop.logged(), shop.stored()) == (SECOND_DAY, shop.prices)
