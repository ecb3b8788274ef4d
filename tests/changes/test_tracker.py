"""`BEANS_CHANGES` in real crawls: what is logged as new or changed, and that nothing is lost."""

import json
import sqlite3
import threading
import time
from collections import Counter

import pytest

from scrapy_beans.changes.record import BATCH
from tests.support.project import meddling, wait_for
from tests.support.site import Reply

SPIDER = """
class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    price: Decimal = Text("b")
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list"]
    beans = [Listing, Product]
"""
PRICE = '    price: Decimal = Text("b")\n'
RECORD = ".scrapy/beans/s/changes.sqlite"


class Shop:
    def __init__(self):
        self.prices = {f"k{n}": f"{n}.50" for n in range(3)}
        self.stock = 5
        self.on_hit = lambda hit: None

    def __call__(self, hit):
        self.on_hit(hit)
        if hit.path == "/list":
            return "".join(f'<a href="/p/{sku}">x</a>' for sku in self.prices)
        if hit.path == "/stock":
            return Reply(status=500) if self.stock is None else {"left": self.stock}
        return f"<b>{self.prices[hit.path[3:]]}</b>" if hit.path[3:] in self.prices else None


@pytest.fixture
def shop(serve, project):
    made = Shop()
    made.site = serve(made)
    made.write = lambda source, settings="": project.write(made.site, source, f"RETRY_TIMES = 0\n{settings}")
    made.write(SPIDER)
    return made


@pytest.fixture(params=["memory", "disk", "redis"])
def frontier(request):
    if request.param == "redis":
        url = request.getfixturevalue("redis_server").url
        return {"BEANS_FRONTIER": "redis", "REDIS_URL": url, "BEANS_LEASE_SECONDS": 1}
    return {"JOBDIR": "job"} if request.param == "disk" else {}


def lines(project, name="changes.jsonl"):
    path = project.root / name
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def crawl(project, *arguments, **settings):
    """The lines that one more crawl logs."""
    earlier = len(lines(project))
    run = project.crawl(("crawl", "s", *arguments), BEANS_CHANGES="changes.jsonl", **settings)
    assert "Dumping Scrapy stats" in run.log and "Traceback" not in run.log, run.log[-3000:]
    return lines(project)[earlier:]


def wait_a_lease(frontier):
    """Until then, a worker takes itself for a late one of the crawl that has just finished."""
    time.sleep(frontier.get("BEANS_LEASE_SECONDS", 0))


def summary(found):
    return sorted((line["key"]["sku"], line["change"]) for line in found)


ALL_NEW = [("k0", "new"), ("k1", "new"), ("k2", "new")]


def test_new_and_changed_items_are_logged_and_signalled(shop, project, frontier):
    shop.write(
        SPIDER
        + """
    async def start(self):
        self.crawler.signals.connect(self.changed, item_changed)
        async for request in super().start():
            yield request
    async def changed(self, change, bean, key, item, before):
        print("SIGNAL", change, bean, key, item, before, flush=True)
"""
    )
    assert summary(crawl(project, **frontier)) == ALL_NEW
    wait_a_lease(frontier)
    shop.prices |= {"k1": "9.00", "k2": "2.5", "k3": "1"}
    changed, new = sorted(crawl(project, **frontier), key=lambda line: line["change"])
    assert list(changed) == ["time", "change", "bean", "key", "item", "before"]
    assert changed.pop("time").endswith("+00:00") and new.pop("time")
    item = {"sku": "k1", "price": "9.00"}
    before = {"price": "1.50"}
    assert changed == {"change": "changed", "bean": "Product", "key": {"sku": "k1"}, "item": item, "before": before}
    assert new == {"change": "new", "bean": "Product", "key": {"sku": "k3"}, "item": {"sku": "k3", "price": "1"}}
    run = project.runs[-1]
    assert f"SIGNAL changed Product {changed['key']} {item} {before}" in run.log
    assert (run.log.count("SIGNAL"), len(run.items)) == (2, 4)
    assert (run.stat("beans/changes/new"), run.stat("beans/changes/changed")) == (1, 1)
    record = project.root / RECORD
    assert not record.exists() if "REDIS_URL" in frontier else record.stat().st_mode & 0o777 == 0o600


def test_each_set_of_starts_arguments_and_depth_has_its_own_record(shop, project):
    crawl(project)
    assert summary(crawl(project, "-a", "colour=red")) == summary(crawl(project, DEPTH_LIMIT=5)) == ALL_NEW
    shop.write(SPIDER.replace('[SITE + "/list"]', '[{"url": SITE + "/p/k1"}]'))
    assert summary(crawl(project)) == [("k1", "new")]
    shop.write(SPIDER.replace('[SITE + "/list"]', '[{"url": SITE + "/p/k1"}, {"url": SITE + "/p/k2"}]'))
    assert summary(crawl(project)) == [("k1", "new"), ("k2", "new")]
    shop.write(SPIDER)
    shop.prices["k0"] = "7"
    project.crawl(("crawl", "s", "-a", "_job=17"), BEANS_CHANGES="logs/%(name)s.jsonl")
    assert summary(lines(project, "logs/s.jsonl")) == [("k0", "changed")]


def test_a_start_file_counts_by_its_starts_and_not_its_name_or_order(shop, project):
    shop.write(SPIDER.replace('[SITE + "/list"]', "[]"))
    for name, skus, new in (("a.txt", "01", 2), ("b.txt", "10", 0), ("b.txt", "012", 3)):
        (project.root / name).write_text("".join(f"{shop.site.url}/p/k{n}\n" for n in skus))
        assert len(crawl(project, "-a", f"start_file={name}")) == new


def test_a_default_for_a_failed_fetch_is_no_change_and_keeps_the_known_value(shop, project):
    shop.write(SPIDER.replace(PRICE, PRICE + '    left: int = Ajax("/stock", Json("$.left"), default=0)\n'))
    crawl(project)
    shop.stock, shop.prices["k1"] = None, "9"
    (line,) = crawl(project)
    assert (line["item"], line["before"]) == ({"sku": "k1", "price": "9", "left": 5}, {"price": "1.50"})
    shop.stock = 4
    assert [line["before"] for line in crawl(project)] == [{"left": 5}] * 3


def test_what_tells_of_the_run_and_an_edit_of_the_bean_are_no_change(shop, project):
    fields = """
    sent: str = Header("Date", default="")
    trail: list[str] = Trail()
    seen: dt.datetime = Custom(lambda context: dt.datetime.now(dt.UTC))
    row: str = dataclasses.field(default_factory=lambda: os.urandom(8).hex())
"""
    pipeline = """
class Stamp:
    def process_item(self, item):
        return {"sku": item.sku, "price": item.price, "seen": item.seen, "row": item.row, "at": time.time()}
"""
    source = "import dataclasses, time\n" + SPIDER.replace(PRICE, PRICE + fields) + pipeline
    shop.write(source.replace("sent:", "removed:"))
    assert summary(crawl(project)) == ALL_NEW
    shop.write(source, 'ITEM_PIPELINES = {"spiders.Stamp": 900}')
    assert crawl(project) == []
    shop.prices["k1"] = "9"
    assert [line["before"] for line in crawl(project)] == [{"price": "1.50"}]


@pytest.mark.parametrize("price", ["Decimal('1.50')", "None"])
def test_an_item_is_compared_as_it_left_the_pipelines(shop, project, price):
    extension, settings = meddling(f"item.price = {price}")
    crawl(project)
    shop.write(SPIDER + extension, settings)
    shop.prices |= {"k1": "9", "k2": "2.5"}
    assert [(line["item"]["price"], line["before"]) for line in crawl(project)] == [("9", {"price": "1.50"})]
    assert sorted(item["price"] for item in project.runs[-1].items) == ["0.50", "2.5", "9"]


def test_a_key_with_two_values_does_not_flap(shop, project):
    shop.write(SPIDER.replace("Param()", 'Const("same")'))
    shop.prices = {"a": "1", "b": "2"}
    found = crawl(project, CONCURRENT_REQUESTS=1)
    shop.prices = {"b": "2", "a": "1"}
    assert crawl(project, CONCURRENT_REQUESTS=1) == []
    logged, other = found[-1]["item"]["price"], found[0]["item"]["price"]
    shop.prices = {"a": other, "b": other}
    assert [(line["before"], line["item"]["price"]) for line in crawl(project)] == [({"price": logged}, other)]


def test_a_loop_logs_each_change_once_as_it_happens(shop, project, frontier):
    project.start(BEANS_CHANGES="changes.jsonl", BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.1, **frontier)
    wait_for(lambda: len(lines(project)) == 3)
    for count, price in enumerate(("9", "1.50"), start=4):
        shop.prices["k1"] = price
        wait_for(lambda count=count: len(lines(project)) >= count)
    assert [line["before"] for line in lines(project)[3:]] == [{"price": "1.50"}, {"price": "9"}]


def test_a_page_that_revisit_skips_keeps_its_entry(shop, project):
    shop.write(SPIDER.replace('key="sku"', 'key="sku", revisit=dt.timedelta(hours=1)'))
    assert summary(crawl(project, JOBDIR="job")) == ALL_NEW
    shop.prices["k1"] = "9"
    assert crawl(project, JOBDIR="job") == []
    assert summary(crawl(project)) == [("k1", "changed")]


def test_a_kill_loses_no_change_and_the_resume_is_the_same_crawl(shop, project, frontier):
    shop.prices = {f"k{n}": "1" for n in range(60)}
    crawl(project, **frontier)
    wait_a_lease(frontier)
    shop.prices = dict.fromkeys(shop.prices, "2")
    shop.site.hits.clear()
    killed = threading.Event()
    shop.on_hit = lambda hit: len(shop.site.hits) >= 40 and killed.wait(60)
    run = project.start(BEANS_CHANGES="changes.jsonl", **frontier)
    wait_for(lambda: len(shop.site.hits) >= 40)
    run.process.kill()
    assert run.wait().code == -9
    killed.set()
    with open(project.root / "changes.jsonl", "a") as log:
        log.write('{"time": "20')
    crawl(project, **frontier)
    assert summary(lines(project)[60:]) == sorted((sku, "changed") for sku in shop.prices)
    if frontier:
        assert project.runs[-1].stat("beans/changes/changed") == 60


def test_lines_that_were_written_just_before_a_kill_are_not_written_again(shop, project):
    dying = """
    async def start(self):
        self.crawler.signals.connect(self.die, item_changed)
        yield scrapy.Request(SITE + "/list")
    def die(self):
        os._exit(9)
"""
    shop.write(SPIDER + dying)
    assert project.crawl(BEANS_CHANGES="changes.jsonl").code == 9
    assert lines(project)
    shop.write(SPIDER)
    crawl(project)
    assert summary(lines(project)) == ALL_NEW


def test_several_workers_log_each_change_once(shop, project, redis_server):
    settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "CONCURRENT_REQUESTS": 2}
    shop.prices = {f"k{n}": "1" for n in range(40)}
    crawl(project, **settings)
    redis_server.client.delete(*redis_server.client.keys("s:beans:*"))
    shop.prices = dict.fromkeys(shop.prices, "2")
    both_run, asked = threading.Event(), []

    def hold_until_both_ask(hit):
        if hit.path != "/list":
            asked.append(hit)
            if len(asked) > settings["CONCURRENT_REQUESTS"]:
                both_run.set()
            both_run.wait(60)

    shop.on_hit = hold_until_both_ask
    runs = [project.start(BEANS_CHANGES="changes.jsonl", **settings) for _ in range(2)]
    assert [run.wait().stat("beans/changes/changed") for run in runs] == [40, 40]
    assert all(run.items for run in runs)
    assert Counter(line["change"] for line in lines(project)) == {"new": 40, "changed": 40}


def test_items_that_cannot_be_tracked_get_one_warning_for_each_cause(shop, project):
    others = """
class Note(Bean, url="/p/{sku}"):
    text: str = Text("b")
class Offer(Bean, url="/p/{sku}", key="code"):
    code: str | None = Text("i")
"""
    plain = """
    async def parse(self, response):
        yield {"url": response.url}
        async for output in super().parse(response):
            yield output
"""
    shop.write(others + SPIDER.replace("Product]", "Product, Note, Offer]") + plain)
    assert summary(crawl(project)) == ALL_NEW
    run = project.runs[-1]
    for cause in ("Note has no key", "Its key (code) has no value", "an item is a dict"):
        assert run.log.count(cause) == 1
    assert (run.stat("beans/changes/untracked"), len(run.items)) == (10, 13)


@pytest.mark.parametrize(
    ("source", "log", "message"),
    [
        (SPIDER.replace(', key="sku"', ""), "changes.jsonl", "needs a bean with a key, and Product has none"),
        (SPIDER, "spiders.py/changes.jsonl", "changes.jsonl cannot be written"),
        (SPIDER, "True", "must be the path of a local file"),
        (SPIDER, "./items0.jsonl", "is also a feed"),
    ],
    ids=["no key", "unwritable", "no path", "a feed"],
)
def test_what_cannot_work_is_refused_before_the_first_request(shop, project, source, log, message):
    shop.write(source)
    run = project.crawl(BEANS_CHANGES=log)
    assert message in run.log
    assert run.code and not shop.site.hits


@pytest.mark.parametrize("fault", ["has version 2", "Delete it to begin a new record"])
def test_a_record_that_cannot_be_read_stops_the_crawl_before_the_first_request(shop, project, fault):
    record = project.root / RECORD
    record.parent.mkdir(parents=True)
    if "version" in fault:
        sqlite3.connect(record).execute("PRAGMA user_version = 2").connection.close()
    else:
        record.write_text("not a database" * 20)
    run = project.crawl(("beans", "run", "s"), BEANS_CHANGES="changes.jsonl")
    assert fault in run.log and "Traceback" not in run.log
    assert run.code and not shop.site.hits


def test_dry_and_offline_runs_leave_the_record_and_the_log_alone(shop, project):
    project.crawl(BEANS_REVALIDATE=True)
    shop.write(SPIDER, 'BEANS_CHANGES = "changes.jsonl"')
    assert "1.50" in project.scrapy("beans", "try", "--spider", "s", f"{shop.site.url}/p/k1").wait().log
    assert "1.50" in project.scrapy("parse", "--spider", "s", f"{shop.site.url}/p/k1").wait().log
    assert len(project.crawl(("beans", "run", "s", "--offline")).items) == 3
    assert not (project.root / RECORD).exists() and not (project.root / "changes.jsonl").exists()


def rows(project):
    database = sqlite3.connect(project.root / "items.db")
    found = sorted(sku for (sku,) in database.execute("SELECT sku FROM product"))
    database.close()
    return found


SINK = json.dumps({"sqlite:///items.db": {"delete_gone": True}})


def test_a_row_is_deleted_only_when_no_other_record_holds_it(shop, project):
    for colour in ("red", "blue"):
        crawl(project, "-a", f"colour={colour}", BEANS_SINKS=SINK)
    del shop.prices["k1"]
    for colour, left in (("red", ["k0", "k1", "k2"]), ("blue", ["k0", "k2"])):
        (line,) = crawl(project, "-a", f"colour={colour}", BEANS_SINKS=SINK)
        assert (line["change"], line["item"], rows(project)) == ("gone", {"sku": "k1", "price": "1.50"}, left)


def test_another_key_makes_no_item_gone(shop, project):
    crawl(project)
    shop.write(SPIDER.replace('key="sku"', 'key=("sku", "price")'))
    assert summary(crawl(project)) == ALL_NEW


def test_items_do_not_pile_up_while_the_record_is_slow(serve, project):
    source = """
from scrapy_beans.changes.disk import DiskRecord
write, batches = DiskRecord.write, []
async def slow_write(self, table, updates, crawl):
    batches.append(len(updates))
    for _ in range(3000):
        await asyncio.sleep(0)
    return await write(self, table, updates, crawl)
DiskRecord.write = slow_write
class Product(Bean, url="/rows", each="$[*]", key="sku"):
    sku: str = Json("$.sku")
class S(BeanSpider):
    name, beans, start_urls = "s", [Product], [SITE + "/rows"]
    def closed(self, reason):
        print("LARGEST", max(batches), flush=True)
"""
    project.write(serve(lambda hit: [{"sku": f"k{n}"} for n in range(8 * BATCH)]), source)
    assert len(crawl(project, CONCURRENT_ITEMS=10)) == 8 * BATCH
    assert int(project.runs[-1].log.split("LARGEST")[1].split()[0]) <= 2 * BATCH + 10
