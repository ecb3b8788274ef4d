"""What the record of changes does on disk and on Redis alike, and what only the one on Redis must do."""

import asyncio

import pytest
import redis
from scrapy.settings import Settings

from scrapy_beans.changes.disk import DiskRecord
from scrapy_beans.changes.record import BATCH, Update
from scrapy_beans.changes.redis import RedisRecord
from scrapy_beans.errors import BeansError
from scrapy_beans.frontier.redis.store import RedisStore
from scrapy_beans.frontier.store import Changes
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from tests.support.project import wait_for

only_redis = pytest.mark.parametrize("kind", ["redis"])


class Worker:
    """A record whose methods are called without `await`."""

    def __init__(self, runner, record):
        self.run, self.record = runner.run, record

    def __getattr__(self, name):
        return lambda *arguments: self.run(getattr(self.record, name)(*arguments))

    def scan(self, table):
        async def batches():
            return [batch async for batch in self.record.scan(table)]

        return self.run(batches())

    def drain(self, table):
        lines = []
        while batch := self.pending(table):
            lines += batch
            self.delivered(table)
        return lines


@pytest.fixture(params=["disk", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def join(kind, request, tmp_path):
    url = kind == "redis" and request.getfixturevalue("redis_server").url
    workers = []

    def join(spider="shop", **settings):
        if url:
            record = RedisRecord(Settings({"REDIS_URL": url, "BEANS_LEASE_SECONDS": 60} | settings), spider)
        else:
            record = DiskRecord(tmp_path / spider)
        workers.append(Worker(runner, record))
        workers[-1].open()
        return workers[-1]

    with asyncio.Runner() as runner:
        yield join
        for worker in workers:
            worker.close()


def new(name, page=""):
    return Update(name, None, "1", page, "new", f"new {name}")


def test_an_update_is_made_only_if_the_entry_is_as_expected(join):
    one = join()
    one.put("t", {"a": "1", "b": "1", "c": "1", "d": "1", "e": "1"})
    updates = [
        Update("a", "1", "2", change="changed", line="changed a"),
        Update("b", "0", "2", change="changed", line="changed b"),
        Update("c", "1", None, change="gone", line="gone c"),
        Update("d", "1", "3"),
        new("e"),
        new("f"),
        Update("g", "1", None, change="gone", line="gone g"),
    ]
    assert sorted(one.write("t", updates, 1)) == ["b", "e", "g"]
    assert one.read("t", list("abcdefg")) == {"a": "2", "b": "1", "d": "3", "e": "1", "f": "1"}
    assert one.drain("t") == ["changed a", "gone c", "new f"]
    assert one.counts(1) == {"new": 1, "changed": 1, "gone": 1}


def test_an_empty_record_and_empty_calls_give_empty_answers(join):
    one = join()
    one.put("t", {})
    one.delivered("t")
    one.drop("t")
    assert (one.read("t", []), one.read("t", ["a"]), one.on_pages("t", []), one.on_pages("t", ["p"])) == ({},) * 4
    assert (one.write("t", [], 1), one.pending("t"), any(one.scan("t")), any(one.counts(1).values())) == ([], [], 0, 0)


def test_text_comes_back_as_it_was(join):
    one, entries = join(), {"007": "", "1e3": "null", "a b/\\": '["\\u00e9\\ud800", 12345678901234567890]\n'}
    line = '{"name": "龙井 \u2028 \U0001f375"}\n'
    one.write("t", [Update(name, None, entry, "p", "new", line) for name, entry in entries.items()], 1)
    assert (one.read("t", list(entries)), one.scan("t"), one.on_pages("t", ["p"])) == (entries, [entries], entries)
    assert (one.drain("t"), one.write("t", [new("007")], 1)) == ([line] * 3, ["007"])


def test_entries_are_found_by_their_last_page(join):
    one = join()
    one.write("t", [*(new(name, "p") for name in "abcde"), new("f", "p2"), new("g")], 1)
    one.write("t", [Update("b", "1", "2", "q"), Update("c", "1", None), Update("e", "0", "2", "q")], 1)
    one.put("t", {"d": "2"})
    assert (one.on_pages("t", ["p"]), one.on_pages("t", ["q", "p2"])) == ({"a": "1", "e": "1"}, {"b": "2", "f": "1"})


def test_tables_spiders_and_crawls_are_kept_apart(join):
    one, other, last = join(), join("other"), 2**53 - 1
    one.write("t", [new("a", "p")], last)
    one.write("t:*", [new("b", "p"), new("c")], last - 1)
    assert (sorted(one.tables()), other.tables(), other.read("t", ["a"])) == (["t", "t:*"], [], {})
    assert (one.counts(last)["new"], one.counts(last - 1)["new"]) == (1, 2)
    one.drop("t")
    one.put("t", {"a": "2"})
    assert (one.scan("t"), one.on_pages("t", ["p"]), one.on_pages("t:*", ["p"])) == ([{"a": "2"}], {}, {"b": "1"})
    assert (one.drain("t"), one.drain("t:*")) == (["new a"], ["new b", "new c"])


def test_a_large_table_is_handed_over_in_batches_while_it_is_emptied(join):
    one, names = join(), [f"k{n}" for n in range(20 * BATCH)]
    assert one.write("t", [new(name, name) for name in names], 1) == []
    assert len(one.read("t", names)) == len(one.on_pages("t", names)) == len(names)
    assert len(one.pending("t")) == BATCH
    assert one.drain("t") == [f"new {name}" for name in names]

    async def empty():
        async for batch in one.record.scan("t"):
            assert len(batch) < 2 * BATCH
            await one.record.write("t", [Update(name, "1", None, change="gone") for name in batch], 2)

    one.run(empty())
    assert (one.counts(2)["gone"], any(one.scan("t"))) == (len(names), False)


def test_lines_stay_until_they_are_delivered(join):
    one = join()
    one.write("t", [new("a")], 1)
    assert one.pending("t") == ["new a"]
    one.close()
    two = join()
    assert (two.read("t", ["a"]), two.counts(1)["new"], two.pending("t")) == ({"a": "1"}, 1, ["new a"])
    two.write("t", [new("b")], 1)
    two.delivered("t")
    two.delivered("t")
    assert two.pending("t") == ["new b"]


def test_workers_that_meet_the_same_items_log_and_count_each_once(join):
    workers, names, log = [join() for _ in range(3)], [f"k{n}" for n in range(60)], []

    async def work(record):
        for name in names:
            await record.write("t", [new(name)], 1)
            while lines := await record.pending("t"):
                log.extend(lines)
                await record.delivered("t")

    async def together():
        await asyncio.gather(*(work(worker.record) for worker in workers))

    workers[0].run(together())
    assert (log, workers[1].counts(1)["new"]) == ([f"new {name}" for name in names], 60)


@only_redis
def test_the_lines_of_a_worker_go_to_another_only_once_it_is_dead(join, redis_server):
    one, two = join(BEANS_LEASE_SECONDS=1), join(BEANS_LEASE_SECONDS=1)
    one.write("t", [new("a")], 1)
    one.pending("t")
    for _ in range(2):
        assert two.run(two.record._connection.call("pending", table="t", count=BATCH)) is None
        # A sign of life from the first worker ends the count of its silence.
        wait_for(lambda: not redis_server.client.exists("shop:beans_changes:awaited"))
    one.record._connection.renewing = False
    assert two.drain("t") == ["new a"]
    two.write("t", [new("b")], 1)
    one.delivered("t")
    assert two.drain("t") == ["new b"]


@only_redis
def test_a_change_whose_reply_is_lost_is_logged_once(join):
    class Lossy(redis.Redis):
        is_lost = False

        def parse_response(self, connection, command, **options):
            answer = super().parse_response(connection, command, **options)
            if Lossy.is_lost and command.startswith("EVAL"):
                Lossy.is_lost = False
                raise redis.ConnectionError("lost")
            return answer

    def lose_reply(call, *arguments):
        Lossy.is_lost = True
        return call(*arguments)

    one = join(REDIS_PARAMS={"redis_cls": Lossy})
    lose_reply(one.write, "t", [new("a")], 1)
    assert lose_reply(one.pending, "t") == ["new a"]
    lose_reply(one.write, "t", [new("b")], 1)
    lose_reply(one.delivered, "t")
    assert (one.drain("t"), one.counts(1)) == (["new b"], {"new": 2})


@only_redis
def test_a_write_waits_out_an_outage_until_the_crawl_gives_up(join, redis_server):
    one = join()
    one.write("t", [new("a")], 1)
    redis_server.kill()

    async def write_during_outage():
        write = asyncio.create_task(one.record.write("t", [new("a"), new("b")], 1))
        await asyncio.sleep(0.2)
        await asyncio.to_thread(redis_server.start)
        return await write

    assert (one.run(write_during_outage()), one.drain("t")) == (["a"], ["new a", "new b"])
    redis_server.kill()
    one.record.give_up()
    with pytest.raises(BeansError, match="Stopped waiting for Redis"):
        one.write("t", [new("c")], 1)
    with pytest.raises(BeansError, match="Cannot use Redis"):
        join()


@only_redis
def test_a_full_redis_makes_a_write_wait(join, redis_server):
    one = join()
    one.write("t", [new("a", "p")], 1)
    redis_server.client.config_set("maxmemory", 1)

    async def write_when_full():
        write = asyncio.create_task(one.record.write("t", [Update("a", "1", None, "", "gone", "gone a")], 1))
        assert not (await asyncio.wait([write], timeout=0.3))[0]
        redis_server.client.config_set("maxmemory", 0)
        return await write

    assert (one.run(write_when_full()), one.drain("t")) == ([], ["new a", "gone a"])


@only_redis
def test_the_record_outlives_a_new_crawl_and_a_dropped_one(join, redis_server):
    one = join()
    one.write("t", [new("a")], 1)
    for starts in (1, 2):
        store = RedisStore.from_settings(Settings({"REDIS_URL": redis_server.url}), "shop")
        store.starts_digest = starts
        assert one.run(store.open()) is Opening.FRESH
        assert one.run(store.exchange(Changes(starts_ended=True), Capacity(1, 1))).finished
        one.run(store.close())
    redis_server.client.delete(*redis_server.client.scan_iter("shop:beans:*"))
    assert (one.read("t", ["a"]), one.drain("t")) == ({"a": "1"}, ["new a"])


@only_redis
@pytest.mark.parametrize("key", ["shop:beans_changes:entries:t", "shop:beans_changes:lines:t"])
def test_an_evicted_key_is_an_error_and_not_an_empty_table(join, redis_server, key):
    one = join()
    one.write("t", [new("a")], 1)
    redis_server.client.delete(key)
    with pytest.raises(BeansError, match=f"has lost {key}.*noeviction"):
        one.scan("t")


@only_redis
def test_a_later_format_is_refused(join, redis_server):
    join().put("t", {"a": "1"})
    assert redis_server.client.hincrby("shop:beans_changes:record", "format") == 2
    with pytest.raises(BeansError, match="has format version 2, and this release reads version 1"):
        join()


@only_redis
def test_a_user_who_may_use_only_the_frontier_is_told_the_acl(join, redis_server):
    redis_server.client.execute_command("ACL SETUSER crawler on >pw +@all ~shop:beans:*")
    url = redis_server.url.replace("//", "//crawler:pw@")
    with pytest.raises(BeansError, match=r"~shop:beans_changes:\*"):
        join(REDIS_URL=url)
    redis_server.client.execute_command("ACL SETUSER crawler ~shop:beans_changes:*")
    assert join(REDIS_URL=url).write("t", [new("a", "p")], 1) == []
