"""What the disk store does beyond the contract: its file, its lock and its cost."""

import asyncio
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.store import FailedPage
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.testing.store_contract import StoreDriver, entry, failed, names

HOLDER = """
import asyncio, sys
from scrapy_beans.testing.store_contract import StoreDriver, entry
worker = StoreDriver(asyncio.Runner(), {"BEANS_FRONTIER": "disk", "JOBDIR": sys.argv[1]})
print(len(worker.exchange([entry("a")]).leases), flush=True)
input()
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "beans.sqlite3"


@pytest.fixture
def worker(tmp_path):
    stores = []

    class Tidy(StoreDriver):
        def build(self):
            stores.append(super().build())
            return stores[-1]

    with asyncio.Runner() as runner:
        yield lambda spider="shop", **more: Tidy(runner, {"BEANS_FRONTIER": "disk", "JOBDIR": tmp_path} | more, spider)
        for store in stores:
            runner.run(store.close())


@pytest.fixture
def stopped(worker):
    one = worker()
    one.exchange([entry(f"p{n}") for n in range(500)])
    one.run(one.store.close())
    return one


def alter(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_second_process_is_refused_until_the_first_is_killed(worker, tmp_path):
    command, root = [sys.executable, "-c", HOLDER, tmp_path], Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"1\n"
        with pytest.raises(FrontierError, match="is in use by a running crawl"):
            worker()
        first.kill()
    second = worker()
    assert (second.opening, names(second.exchange())) == (Opening.RESUMED, ["a"])


def test_a_command_may_read_beside_a_running_crawl_but_not_retry(worker):
    one = worker()
    a, _ = one.exchange([entry("a"), entry("b")]).leases
    one.exchange(done=[failed(a, "bad \udcff byte")])
    running, one.store = one.store, one.build()
    one.run(one.store.attach())
    assert [each.reason for each in one.failures()] == ["bad \\udcff byte"]
    with pytest.raises(FrontierError, match="is in use by a running crawl"):
        one.run(one.store.retry_failures())
    one.run(one.store.close())
    one.store = running
    assert (names(one.exchange()), len(one.failures())) == ([], 1)


def test_a_command_does_not_make_a_crawl_where_there_is_none(stopped, tmp_path):
    stopped.settings["JOBDIR"] = tmp_path / "typo"
    with pytest.raises(FrontierError, match=r"No crawl is stored in .*typo"):
        stopped.run(stopped.build().attach())
    assert not (tmp_path / "typo").exists()


def test_another_spiders_folder_is_refused(stopped, worker):
    with pytest.raises(FrontierError, match="a crawl of the spider 'shop', not of 'news'"):
        worker("news")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: alter(file, "PRAGMA user_version = 3"), "format version 3, and this release reads up to .* 2"),
        (lambda file: alter(file, "PRAGMA application_id = 7"), "not written by scrapy-beans"),
        (lambda file: file.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-8192]), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-8192] + b"\xff" * 8192), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_left_alone(stopped, worker, file, spoil, message):
    spoil(file)
    before = file.read_bytes()
    with pytest.raises(FrontierError, match=message):
        worker()
    assert file.read_bytes() == before


def test_a_jobdir_that_is_a_file_is_refused(stopped, worker, file):
    with pytest.raises(FrontierError, match="cannot be used"):
        worker(JOBDIR=file)


def test_a_queue_of_scrapys_own_gets_a_warning(stopped, tmp_path, caplog):
    (tmp_path / "requests.queue").mkdir()
    (tmp_path / "requests.queue" / "active.json").write_text("[]")
    stopped.reopen()
    assert caplog.records == []
    (tmp_path / "requests.queue" / "0").mkdir()
    stopped.reopen()
    assert "holds requests queued by Scrapy's own scheduler" in caplog.text


def test_a_full_disk_leaves_the_crawl_as_the_last_good_exchange_did(worker, tmp_path):
    one = worker()
    (a,) = one.exchange([entry("a")]).leases
    links = [entry(f"p{n}", a) for n in range(3000)]
    with files_limited_to((tmp_path / "beans.sqlite3-wal").stat().st_size + 5000):
        with pytest.raises(FrontierError, match="Check that the disk has room"):
            one.exchange(links, done=[a])
        with pytest.raises(FrontierError, match="Check that the disk has room"):
            one.exchange()
        one.run(one.store.close())
    assert one.open() is Opening.RESUMED
    (a,) = one.exchange().leases
    reply = one.exchange([entry(link.payload, a) for link in links], capacity=Capacity(0, 1))
    assert (a.payload, reply.queued, reply.duplicates) == ("a", 3000, [])


def test_a_request_that_cannot_be_stored_is_a_clear_error(worker):
    with pytest.raises(FrontierError, match="A request cannot be kept"):
        worker().exchange([entry("a", priority=2**70)])


def test_a_run_that_stored_nothing_leaves_nothing_to_resume(worker):
    assert worker().reopen() is Opening.FRESH


def test_a_loop_that_is_resumed_without_looping_finishes(worker):
    one = worker(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=60)
    a, _ = one.exchange([entry("a"), entry("b")]).leases
    one.exchange(done=[a])
    one.settings["BEANS_LOOP"] = False
    one.reopen()
    reply = one.exchange(starts_ended=True)
    assert (names(reply), one.exchange(done=reply.leases).finished) == (["b"], True)


def test_idle_exchanges_and_duplicates_write_nothing(worker, tmp_path):
    one = worker()
    (a,) = one.exchange([entry("a")], starts_ended=True).leases
    one.exchange([entry("b", a)], capacity=Capacity(5, 5, {"h": 0}))
    before = (tmp_path / "beans.sqlite3-wal").read_bytes()
    one.exchange(capacity=Capacity(5, 5, {"h": 0}))
    one.exchange([entry("a"), entry("b", a)], capacity=Capacity(0, 5))
    assert (tmp_path / "beans.sqlite3-wal").read_bytes() == before


@pytest.mark.parametrize("host", ["full", "h", "h{}"])
def test_the_work_for_a_request_does_not_grow_with_the_queue(worker, monkeypatch, host):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1 if "isolation_level" in options else 0)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    one, costs = worker(), []
    (a,) = one.exchange([entry("a")]).leases
    for size in (20, 2000):
        one.exchange([entry(f"{size}-{n}", a, host.format(n)) for n in range(size)], capacity=Capacity(0, 1))
        steps.clear()
        (lease,) = one.exchange([entry(f"next{size}", a)], capacity=Capacity(1, 1, {"full": 0})).leases
        one.exchange(done=[lease], capacity=Capacity(0, 1))
        costs.append(len(steps))
    assert 0 < costs[1] < costs[0] * 1.2


def test_a_crawl_stored_in_version_1_becomes_private_and_keeps_cookies(worker, file):
    alter(file, Path(__file__).with_name("disk_version_1.sql").read_text("utf-8"))
    file.chmod(0o644)
    one = worker()
    assert one.exchange(cookies={"currency": "EUR"}).cookies == {}
    assert {path.stat().st_mode & 0o777 for path in file.parent.glob("beans.sqlite3*")} == {0o600}
    one.reopen()
    assert one.exchange().cookies == {"currency": "EUR"}


def test_a_crawl_stored_in_version_1_opens_whole(worker, file):
    alter(file, Path(__file__).with_name("disk_version_1.sql").read_text(encoding="utf-8"))
    one = worker(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=500, BEANS_LANES=2)
    assert (one.opening, one.notes("")) == (Opening.RESUMED, {"feed": "é"})
    assert (one.claim(b"item", b"b"), one.claim(b"item", b"a")) == (False, True)
    assert one.failures() == [FailedPage(b"broken", "http://h/broken", "h", "broken", "HTTP 500", 1000)]
    reply = one.exchange(starts_ended=True)
    assert (names(reply), reply.hosts, reply.retry_in) == (["suspect"], ["h"], 500)
    assert (reply.starts, reply.lanes, reply.queued) == (1, 2, 5)
    (suspect,) = reply.leases
    reply = one.exchange([entry("claimed", suspect), entry("x3", suspect, share="x")], done=[suspect])
    assert (names(reply), len(reply.duplicates)) == (["b", "urgent", "y1", "x1", "x2", "x3"], 1)
    one.now += 500
    reply = one.exchange(done=reply.leases)
    assert (reply.closed, names(reply)) == (["http://h/b", "http://h/a"], ["waiting", "resting"])
    reply = one.exchange([entry("claimed", reply.leases[1], revisit=501), entry("claimed", reply.leases[1])])
    assert (reply.skipped, names(reply)) == (1, ["claimed"])
