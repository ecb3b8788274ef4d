"""What only the Redis store does: many workers, pushed starts and outages."""

import asyncio
import json
import signal
import time
from pathlib import Path
from threading import Timer

import pytest
import redis

from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.frontier.redis import RedisStore
from scrapy_beans.frontier.store import Done
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.testing.store_contract import StoreDriver, entry, failed, names
from tests.support.servers import free_port

NO_CAPACITY = Capacity(0, 0)
SAMPLE = Path(__file__).with_name("redis_version_1.json")


class WorkerGroup:
    """Workers on one server and one clock."""

    def __init__(self, runner, server):
        self.runner, self.server, self.now, self.stores = runner, server, 1000.0, []

    def join(self, real_time=False, **settings):
        group = self

        class Member(StoreDriver):
            def build(self):
                group.stores.append(RedisStore.from_settings(self.settings, "shop", None if real_time else group.time))
                return group.stores[-1]

        return Member(self.runner, {"BEANS_FRONTIER": "redis", "REDIS_URL": self.server.url, **settings})

    def time(self):
        return self.now

    def outlive(self, *survivors):
        """Lets a lease run out, and returns the last survivor's reply."""
        for _ in range(3):
            self.now += 25
            replies = [each.exchange(capacity=NO_CAPACITY) for each in survivors]
        return replies[-1]


@pytest.fixture
def group(redis_server):
    with asyncio.Runner() as runner:
        group = WorkerGroup(runner, redis_server)
        yield group
        for store in group.stores:
            runner.run(store.abandon())


def later(seconds, action):
    timer = Timer(seconds, action)
    timer.start()
    return timer


def finish_a_crawl(worker):
    assert worker.exchange(done=worker.exchange([entry("a")], starts_ended=True).leases).finished


def test_workers_share_lanes_and_hosts_and_each_adds_lanes(group):
    one = group.join(BEANS_LANES=1)
    (a,) = one.exchange([entry(name) for name in "abc"], hosts=["h"]).leases
    one.exchange([entry("a1", a)], done=[a], capacity=NO_CAPACITY)
    two = group.join(BEANS_LANES=1)
    reply = two.exchange([entry("a")])
    assert (two.opening, names(reply), reply.lanes, reply.hosts) == (Opening.RESUMED, ["a1", "b"], 2, ["h"])
    assert two.exchange().hosts == []


def test_a_dead_workers_leases_return_and_its_late_word_is_ignored(group):
    one, two = group.join(), group.join()
    (old,) = one.exchange([entry("a")]).leases
    assert group.outlive(two).queued == 1
    (new,) = one.exchange().leases
    reply = one.exchange([entry("stale", old)], done=[old])
    assert (names(reply), reply.lanes, reply.forgot) == ([], 1, False)
    assert one.exchange(done=[new]).closed == ["http://h/a"]


def test_a_worker_that_reads_starts_holds_the_finish_back_until_it_dies(group):
    one, _ = group.join(), group.join()
    assert not one.exchange(starts_ended=True).finished
    assert group.outlive(one).finished


def test_a_blocked_event_loop_is_no_death_but_a_lost_worker_is(group):
    one, two = (group.join(real_time=True, BEANS_LEASE_SECONDS=1) for _ in range(2))
    one.exchange([entry("a")])
    time.sleep(1.3)
    assert names(two.exchange()) == []
    one.run(one.store.abandon())
    time.sleep(1.3)
    assert names(two.exchange()) == ["a"]


def test_a_restart_longer_than_a_lease_is_waited_out_and_kills_nobody(group, caplog):
    one, two = group.join(), group.join()
    (a,) = one.exchange([entry("a")]).leases
    group.server.kill()
    group.now += 500
    restart = later(0.4, group.server.start)
    reply = two.exchange()
    restart.join()
    assert (names(reply), reply.forgot) == ([], False)
    assert one.exchange(done=[a]).closed == ["http://h/a"]
    assert caplog.text.count("out of service") in (1, 2)


def test_a_frozen_server_kills_nobody(group):
    one, two = (group.join(real_time=True, BEANS_LEASE_SECONDS=1) for _ in range(2))
    (a,) = one.exchange([entry("a")]).leases
    group.server.process.send_signal(signal.SIGSTOP)
    later(1.3, lambda: group.server.process.send_signal(signal.SIGCONT))
    assert names(two.exchange()) == []
    assert one.exchange(done=[a]).closed == ["http://h/a"]


@pytest.mark.parametrize(("option", "broken"), [("maxmemory", 1), ("min-replicas-to-write", 1)])
def test_a_server_that_refuses_writes_is_waited_for(group, caplog, option, broken):
    one, client = group.join(), group.server.client
    client.config_set(option, broken)
    client.script_flush()
    later(0.4, lambda: client.config_set(option, 0))
    reply = one.exchange([entry("a")])
    assert (names(reply), reply.duplicates, caplog.text.count("out of service")) == (["a"], [], 1)


def test_a_primary_turned_replica_is_waited_for(group, caplog):
    one, client = group.join(), group.server.client
    client.replicaof("127.0.0.1", group.server.port)
    later(0.3, lambda: client.replicaof("NO", "ONE"))
    assert (names(one.exchange([entry("a")])), caplog.text.count("out of service")) == (["a"], 1)


def test_a_replica_that_has_lost_its_primary_is_waited_for(group, caplog):
    one, client = group.join(), group.server.client
    client.config_set("replica-serve-stale-data", "no")
    client.replicaof("127.0.0.1", group.server.port)
    later(0.3, lambda: client.replicaof("NO", "ONE"))
    assert (names(one.exchange([entry("a")])), caplog.text.count("Link with MASTER is down")) == (["a"], 1)


def test_any_key_that_is_evicted_is_mended_or_named(group):
    def crawl_part_way():
        client.flushall()
        one = group.join(BEANS_LANES=1, BEANS_LOOP=True, BEANS_LOOP_INTERVAL=60)
        starts = [entry("rests"), entry("a"), entry("waits")]
        (first,) = one.exchange(starts, hosts=["h"], notes={"n": "1"}, cookies={"c": "1"}).leases
        one.claim(b"safe", b"rests", first)
        (a,) = one.exchange(done=[Done(first, visited=[b"rests"], revisit=5)]).leases
        bad, held = one.exchange([entry(name, a) for name in ("bad", "held", "queued")], [a], Capacity(2, 2)).leases
        one.exchange(done=[failed(bad)], capacity=NO_CAPACITY)
        one.claim(b"pending", b"held", held)
        return one, held

    client, mended = group.server.client, set()
    indexes = {"asked_by", "note_names", "seen_by", "waiting_by_host"}
    crawl_part_way()
    kinds = {key.decode().split(":")[2] for key in client.scan_iter()}
    for kind in kinds:
        one, held = crawl_part_way()
        (key,) = client.keys(f"shop:beans:{kind}") or client.keys(f"shop:beans:{kind}:*")
        client.delete(key)
        try:
            reply = one.exchange(done=[held])
        except FrontierError as error:
            said = str(error)
        else:
            mended.add(kind)
            assert names(reply)[-1] == "queued"
            assert names(one.exchange(done=reply.leases)) == ["waits"]
            continue
        assert f"has lost {key.decode()}, so" in said
        with pytest.raises(FrontierError, match="has lost"):
            group.join()
    assert len(kinds) == 30
    assert mended == {"expiries", "replies", "turns", "visits", "workers"} | indexes


def test_a_finished_crawl_that_has_lost_a_key_begins_afresh(group):
    one = group.join()
    finish_a_crawl(one)
    one.run(one.store.close())
    group.server.client.delete("shop:beans:seen")
    group.now += 100
    assert names(group.join().exchange([entry("a")])) == ["a"]


def test_a_page_is_read_again_if_the_worker_with_the_first_copy_of_its_item_dies(group):
    one, two = group.join(), group.join()
    (a,), (b,) = one.exchange([entry("a")]).leases, two.exchange([entry("b")]).leases
    assert (one.claim(b"item", b"a", a), two.claim(b"item", b"b", b)) == (True, False)
    deferred = two.exchange(done=[b]).deferred
    group.outlive(two)
    assert names(two.exchange(done=deferred)) == ["b", "a"]
    assert two.claim(b"item", b"b", b)


def test_a_long_loop_keeps_nothing_of_past_rounds_cookies_or_workers(group):
    client, sizes = group.server.client, []
    for day in range(8):
        group.now += 100_000
        one = group.join(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=60)
        (a,) = one.exchange([entry("a")], starts_ended=True, cookies={f"c{day}": "1"}).leases
        (page,) = one.exchange([entry(f"p{day}", a)], done=[a], cookies={f"c{day}": None}).leases
        one.claim(b"item%d" % day, b"page", page)
        one.exchange(done=[Done(page, visited=[b"p%d" % day], revisit=5)])
        one.run(one.store.abandon())
        count = {b"hash": client.hlen, b"zset": client.zcard, b"set": client.scard, b"list": client.llen}
        sizes.append(sum(count[client.type(key)](key) for key in client.scan_iter()))
    assert sizes[3:] == [sizes[3]] * 5


def test_an_exchange_whose_reply_is_lost_happens_once(group):
    class Lossy(redis.Redis):
        calls = 0

        def parse_response(self, connection, command, **options):
            answer = super().parse_response(connection, command, **options)
            Lossy.calls += command.startswith("EVAL")
            if command.startswith("EVAL") and Lossy.calls in (2, 4):
                raise redis.ConnectionError("lost")
            return answer

    group.server.client.rpush("shop:start_urls", "p")
    one = group.join(REDIS_PARAMS={"redis_cls": Lossy})
    reply = one.exchange([entry("a")])
    assert (one.opening, names(reply), reply.duplicates, reply.pushed) == (Opening.FRESH, ["a"], [], [b"p"])
    assert (one.exchange(done=reply.leases).closed, Lossy.calls) == (["http://h/a"], 5)


def test_giving_up_ends_a_call_to_a_server_that_hangs(group):
    one = group.join()
    group.server.process.send_signal(signal.SIGSTOP)
    later(0.1, one.store.give_up)
    with pytest.raises(FrontierError, match=r"Stopped waiting for Redis at 127\.0\.0\.1"):
        one.exchange()
    one.run(one.store.close())


def test_a_server_that_lost_everything_is_rejoined(group):
    one = group.join()
    (old,) = one.exchange([entry("a")], starts_ended=True, hosts=["h"], notes={"n": "1"}).leases
    group.server.client.flushall()
    reply = one.exchange([entry("a1", old)])
    assert (reply.forgot, reply.finished, names(reply)) == (True, False, [])
    (new,) = one.exchange([entry("a")], starts_ended=True).leases
    assert not one.exchange(done=[old]).finished
    assert (one.exchange(done=[new]).finished, one.notes("")) == (True, {"n": "1"})


def test_a_server_with_older_data_gives_the_lost_work_again(group):
    one, client = group.join(), group.server.client
    (a,) = one.exchange([entry("a")], starts_ended=True).leases
    snapshot = {key: client.dump(key) for key in client.keys()}  # noqa: SIM118
    (b,) = one.exchange([entry("b", a)], done=[a]).leases
    client.flushall()
    for key, value in snapshot.items():
        client.restore(key, 0, value)
    reply = one.exchange(done=[b])
    assert (reply.forgot, names(reply)) == (True, ["a"])
    assert names(one.exchange([entry("b", reply.leases[0])])) == ["b"]


def test_a_bad_address_or_password_is_named_without_the_password(group):
    port = free_port()
    with pytest.raises(FrontierError, match=f"Cannot use Redis at 127.0.0.1:{port}") as unreachable:
        group.join(REDIS_URL=f"redis://:sesame@127.0.0.1:{port}")
    with pytest.raises(SettingsError, match="percent-encoded") as malformed:
        group.join(REDIS_URL="redis://:sesame/@127.0.0.1")
    group.server.client.config_set("requirepass", "other")
    with pytest.raises(FrontierError, match="refused the password") as refused:
        group.join(REDIS_URL=group.server.url.replace("//", "//:sesame@"))
    assert "sesame" not in f"{unreachable.value}{malformed.value}{refused.value}"


def test_a_server_that_may_forget_is_warned_of(group, caplog):
    group.join()
    assert caplog.records == []
    group.server.client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")
    group.join()
    assert "persistence off" in caplog.text
    assert "noeviction" in caplog.text


def test_a_worker_is_late_only_just_after_the_finish_and_alone(group):
    one = group.join()
    finish_a_crawl(one)
    two = group.join()
    assert two.opening is Opening.RESUMED
    for each in (one, two):
        each.run(each.store.close())
    late = group.join()
    assert (late.opening, late.exchange([entry("a")]).finished) == (Opening.LATE, True)
    waiting = group.join(BEANS_WAIT_FOR_STARTS=True)
    assert (waiting.opening, names(waiting.exchange([entry("a")]))) == (Opening.RESUMED, [])
    waiting.run(waiting.store.close())
    group.server.client.rpush("shop:start_urls", "p")
    assert group.join().opening is Opening.FRESH


def test_a_new_crawl_is_begun_by_whichever_of_its_workers_gets_to_work(group):
    one = group.join()
    finish_a_crawl(one)
    one.run(one.store.close())
    group.now += 100
    refused, admitted = group.join(), group.join()
    assert (refused.opening, admitted.opening) == (Opening.FRESH, Opening.RESUMED)
    refused.run(refused.store.close())
    assert names(admitted.exchange([entry("a")])) == ["a"]
    assert len(group.join().exchange([entry("a")]).duplicates) == 1


def test_a_start_pushed_to_a_finished_crawl_begins_another(group):
    one = group.join(BEANS_WAIT_FOR_STARTS=True)
    finish_a_crawl(one)
    group.server.client.rpush("shop:start_urls", "a")
    reply = one.exchange()
    assert (reply.pushed, reply.finished) == ([b"a"], False)
    assert names(one.exchange([entry("a")])) == ["a"]


@pytest.mark.parametrize("as_zset", [False, True])
def test_pushed_starts_keep_their_order_and_bytes_through_a_death(group, as_zset):
    starts, client = [b"z", b"\xff\x00", "é".encode()], group.server.client
    if as_zset:
        client.zadd("in:shop", dict(zip(starts, (3, 2.5, 1), strict=True)))
    else:
        client.rpush("in:shop", *starts)
    settings = {"REDIS_START_URLS_KEY": "in:%(name)s", "REDIS_START_URLS_AS_ZSET": as_zset}
    one, two = group.join(**settings), group.join(**settings, REDIS_DECODE_RESPONSES=True)
    assert (one.exchange(capacity=NO_CAPACITY).pushed, one.exchange(starts_ended=True).pushed) == ([], starts)
    assert not two.exchange(starts_ended=True).finished
    group.outlive(two)
    assert two.exchange().pushed == starts


def test_a_set_of_starts_is_taken_in_parts_and_only_if_the_settings_say_set(group):
    group.server.client.sadd("shop:start_urls", *range(150))
    with pytest.raises(FrontierError, match="shop:start_urls is a set, where a list"):
        group.join()
    one = group.join(REDIS_START_URLS_AS_SET=True)
    assert [len(one.exchange().pushed) for _ in range(3)] == [100, 50, 0]


def test_batches_larger_than_luas_stack_pass(group):
    one, hosts = group.join(), [f"h{n}" for n in range(8500)]
    (a,) = one.exchange([entry("a")]).leases
    reply = one.exchange([entry(host, a, host) for host in hosts], capacity=Capacity(9000, 1), hosts=hosts)
    assert (names(reply), reply.hosts) == (hosts, hosts)
    one.exchange(done=[failed(lease, "bad \ud800") for lease in reply.leases[:1100]])
    assert [(each.host, each.reason) for each in one.failures()] == [(host, "bad \ud800") for host in hosts[:1100]]
    assert (one.run(one.store.retry_failures()), one.failures()) == (1100, [])


def test_a_worker_gets_each_change_to_the_cookies_once_and_the_last_write_wins(group):
    one, two = group.join(), group.join()
    one.exchange(cookies={"a": "1", "b": "1", "c": "1"})
    assert two.exchange().cookies == {"a": "1", "b": "1", "c": "1"}
    one.exchange(cookies={"a": None, "b": "2"})
    assert two.exchange(cookies={"b": "3"}).cookies == {"a": None}
    assert (one.exchange().cookies, two.exchange().cookies) == ({"b": "3"}, {})


def test_a_newer_format_is_refused_untouched(group):
    group.server.client.hset("shop:beans:crawl", "format", 3)
    with pytest.raises(FrontierError, match="format version 3, and this release reads version 2"):
        group.join()
    assert group.server.client.keys() == [b"shop:beans:crawl"]


def test_the_sample_of_version_1_opens_whole(group):
    for command in json.loads(SAMPLE.read_text()):
        group.server.client.execute_command(*command)
    group.now = 2000
    one = group.join(BEANS_LANES=2, BEANS_LOOP=True)
    assert (one.opening, one.notes("")) == (Opening.RESUMED, {"feed": "out.jsonl"})
    assert (one.claim(b"item", b"b"), one.claim(b"item", b"a")) == (False, True)
    assert [(each.url, each.reason, each.time) for each in one.failures()] == [("http://h/bad", "HTTP 500", 1000)]
    reply = one.exchange([entry("a")], starts_ended=True)
    assert (reply.hosts, reply.pushed, len(reply.duplicates)) == (["h"], [b"pushed"], 1)
    assert names(reply) == ["b", "urgent", "held", "queued"]
    links = [entry("bad", reply.leases[0]), entry("alias", reply.leases[0], revisit=3600)]
    reply = one.exchange(links, done=[Done(lease) for lease in reply.leases])
    assert (len(reply.duplicates), reply.skipped, names(reply)) == (1, 1, ["c", "rested"])
