"""The tests that every frontier store must pass. Subclass a contract in your own tests, as docs/stores.md shows."""

import asyncio
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, cast
from uuid import uuid4

import pytest
from scrapy.settings import Settings

from scrapy_beans.frontier import (
    Capacity,
    Changes,
    Config,
    Done,
    Entry,
    FailedPage,
    Lease,
    Opening,
    OpenLane,
    Store,
    StoreReply,
)
from scrapy_beans.frontier.store import LONGEST_READ_AHEAD, SET_ASIDE_AT, STALLED_AFTER, SUSPECT_AT, Payload
from scrapy_beans.testing.store_model import FrontierModel, ModelEntry, ModelLane

__all__ = ["DurableStoreContract", "StoreContract"]


class StoreDriver:
    """Drives a store from synchronous code, on a clock that only the test moves."""

    def __init__(self, runner: asyncio.Runner, settings: Mapping[str, Any], spider: str = "shop") -> None:
        self.now = 1000.0
        self.run, self.settings, self.spider = runner.run, Settings(dict(settings)), spider
        self.open()

    def build(self) -> Store:
        store_class = cast(type[Store], Config.from_settings(self.settings).store)
        return store_class.from_settings(self.settings, self.spider, lambda: self.now)

    def open(self) -> Opening:
        self.store = self.build()
        self.opening = self.run(self.store.open())
        return self.opening

    def reopen(self, after: float = 0) -> Opening:
        self.run(self.store.close())
        self.now += after
        return self.open()

    def die(self) -> Opening:
        """Another worker takes over, once the leases have run out."""
        self.run(self.store.abandon())
        self.now += 100
        return self.open()

    def exchange(
        self,
        added: Iterable[Entry] = (),
        done: Iterable[Done | Lease] = (),
        capacity: Capacity | None = None,
        **others: Any,
    ) -> StoreReply:
        changes = Changes(list(added), [each if isinstance(each, Done) else Done(each) for each in done], **others)
        return self.run(self.store.exchange(changes, capacity or Capacity(100, 100)))

    def failures(self) -> list[FailedPage]:
        async def listed() -> list[FailedPage]:
            return [failure async for failure in self.store.failures()]

        return self.run(listed())

    def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        is_won = self.run(self.store.claim(key, owner, lease))
        if lease:
            (lease.claims.won if is_won else lease.claims.refused).add(key)
        return is_won

    def notes(self, prefix: str) -> dict[str, str]:
        return self.run(self.store.notes(prefix))


NewDriver: TypeAlias = Callable[..., StoreDriver]


def entry(name: str, parent: Lease | None = None, host: str = "h", **options: Any) -> Entry:
    """An entry whose path, payload and key are all `name`."""
    return Entry(f"http://{host}/{name}", name, host, name.encode(), parent, **options)


def failed(lease: Lease, reason: str = "HTTP 500", time: float = 1000.0) -> Done:
    name = str(lease.payload)
    failure = FailedPage(name.encode(), f"http://{lease.host}/{name}", lease.host, name, reason, time)
    return Done(lease, failure.key, failure=failure)


def names(reply: StoreReply) -> list[Payload]:
    return [lease.payload for lease in reply.leases]


def without(host: str) -> Capacity:
    return Capacity(100, 100, {host: 0})


def random_entry(rng: random.Random, parent: Lease | None) -> Entry:
    share, weight = rng.choice([("", 1), ("", 1), ("x", 3), ("y", 0.5)])
    options = {"priority": rng.choice([0, 0, 0, 2, -1]), "share": share, "weight": weight}
    made = entry(f"p{rng.randrange(150)}", parent, rng.choice("hhij"), revisit=rng.choice([0, 0, 20]), **options)
    return replace(made, key=None) if parent and rng.random() < 0.1 else made


def compare_with_model(worker: NewDriver, seed: int, stops: float) -> None:
    rng = random.Random(seed)
    config: dict[str, Any] = {"lanes": rng.randint(1, 5), "lane_concurrency": rng.choice([0, 0, 1, 3])}
    config |= {"loop": rng.random() < 0.5, "loop_interval": rng.choice([0, 5])}
    if rng.random() < 0.5:
        config["concurrency"], config["lanes"] = config["lanes"], None
    store = worker(**config)
    model = FrontierModel(Config.from_settings(store.settings))
    held: dict[Lease, tuple[ModelLane, ModelEntry]] = {}
    duplicates, skipped, leased, ends_at = 0, 0, 0, 20
    for step in range(120):
        store.now += rng.choice([0, 0, 1, 7])
        now, added, done, closed = store.now, [], [], []
        model.expire_visits(now)
        parents: list[Lease | None] = [None] * (rng.randrange(3) if step < ends_at else 0)
        parents += rng.sample(list(held), min(len(held), 2))
        for parent in parents:
            for _ in range(rng.randrange(3)):
                added.append(random_entry(rng, parent))
                model.add(added[-1], held[parent][0] if parent else None, now)
        for lease in [lease for lease in held if rng.random() < 0.6]:
            lane, waiting = held.pop(lease)
            visited = [waiting.entry.url.rpartition("/")[2].encode()]
            done.append(Done(lease, visited=visited, revisit=rng.choice([5, 20, math.inf])))
            if model.finish(lane, done[-1], now):
                closed.append(lane.start.entry.payload)
        model.ended |= step == ends_at
        model.open_lanes(now)
        capacity = (rng.randrange(6), rng.randint(1, 3), {"h": rng.randrange(3)})
        expected = list(model.lease_with_spare_lanes(Capacity(*capacity[:2], dict(capacity[2])), now))

        reply = store.exchange(added, done, Capacity(*capacity), starts_ended=step == ends_at)

        assert [(each.host, each.payload) for each in reply.leases] == [
            (each.entry.host, each.entry.payload) for _, each in expected
        ]
        assert [url.rpartition("/")[2] for url in reply.closed] == closed
        assert (reply.starts, reply.lanes) == (len(model.starts), len(model.lanes))
        assert reply.queued == sum(len(lane.waiting) for lane in model.lanes)
        held.update(zip(reply.leases, expected, strict=True))
        duplicates += len(reply.duplicates)
        skipped += reply.skipped
        leased += len(expected)
        if rng.random() < stops and not reply.finished:
            assert store.reopen() is Opening.RESUMED
            for lane, waiting in held.values():
                lane.take_back(waiting)
            store.now += STALLED_AFTER
            held, model.ended, ends_at = {}, False, max(ends_at, step + rng.randint(1, 3))
    assert (duplicates, skipped) == (model.duplicates, model.skipped)
    assert leased > 10


class StoreContract:
    """What every store must do. Name the subclass `Test...`, and give it a `store_settings` fixture."""

    @pytest.fixture
    def store_settings(self) -> dict[str, Any]:
        """`BEANS_FRONTIER`, and the settings that the store needs. Each test has a spider name of its own."""
        raise NotImplementedError("Define a store_settings fixture that returns {'BEANS_FRONTIER': YourStore, ...}.")

    @pytest.fixture
    def worker(self, store_settings: dict[str, Any]) -> Iterator[NewDriver]:
        workers: list[StoreDriver] = []

        def build(concurrency: int = 16, **config: Any) -> StoreDriver:
            ours = {f"BEANS_{name.upper()}": value for name, value in config.items()}
            workers.append(
                StoreDriver(runner, store_settings | ours | {"CONCURRENT_REQUESTS": concurrency}, uuid4().hex)
            )
            return workers[-1]

        with asyncio.Runner() as runner:
            yield build
            for each in workers:
                runner.run(each.store.close())

    def test_an_overview_shows_lanes_starts_and_the_latest_failures(self, worker: NewDriver) -> None:
        one = worker(lanes=2)
        a, b = one.exchange([entry("a"), entry("b"), entry("c")]).leases
        x, y, _ = one.exchange([entry(name, a) for name in "xyzw"], [a], Capacity(3, 3)).leases
        one.exchange(done=[failed(x, "first", 1000.0), failed(y, "second", 1001.0)], capacity=Capacity(0, 0))
        overview = one.run(one.store.overview(failures=1))
        assert list(overview.lanes) == [OpenLane("http://h/a", 1, 1), OpenLane("http://h/b", 0, 1)]
        assert (overview.starts, overview.workers, overview.failed) == (1, 1, 2)
        assert [failure.reason for failure in overview.failures] == ["second"]
        assert [failure.reason for failure in one.run(one.store.overview(failures=9)).failures] == ["second", "first"]
        assert list(one.run(one.store.overview()).failures) == []
        assert names(one.exchange(done=[b])) == ["w", "c"]

    def test_the_next_start_enters_when_a_lane_has_nothing_left(self, worker: NewDriver) -> None:
        one = worker(lanes=1)
        (a,) = one.exchange([entry("a"), entry("b")]).leases
        (child,) = one.exchange([entry("a1", a)], done=[a]).leases
        assert names(one.exchange()) == []
        reply = one.exchange(done=[child])
        assert (reply.closed, names(reply), reply.finished) == (["http://h/a"], ["b"], False)
        assert one.exchange(done=reply.leases, starts_ended=True).finished

    def test_a_full_host_is_skipped_and_keeps_its_order(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        links = [entry(name, a, host=name[0]) for name in ("x1", "x2", "y1", "x3", "y2")]
        assert names(one.exchange(links, capacity=Capacity(10, 5, {"x": 1}))) == ["x1", "y1", "y2"]
        assert names(one.exchange()) == ["x2", "x3"]

    def test_lanes_that_a_host_has_stalled_make_way_for_the_starts_of_others(self, worker: NewDriver) -> None:
        one = worker(concurrency=2)
        starts = [entry(name, host=name[0]) for name in ("s1", "s2", "s3", "f1", "f2", "f3")]
        assert names(one.exchange(starts, capacity=without("s"))) == []
        one.now += STALLED_AFTER
        reply = one.exchange(capacity=without("s"))
        assert (names(reply), reply.lanes, reply.wants_starts) == (["f1", "f2"], 4, False)
        reply = one.exchange(done=reply.leases, capacity=without("s"))
        assert (names(reply), reply.starts, reply.wants_starts) == (["f3"], 1, True)
        assert names(one.exchange(done=reply.leases)) == ["s1", "s2"]

    def test_a_number_of_lanes_that_was_set_is_never_exceeded(self, worker: NewDriver) -> None:
        one = worker(lanes=1)
        one.exchange([entry("s", host="s"), entry("f", host="f")], capacity=without("s"))
        one.now += 60
        reply = one.exchange(capacity=without("s"))
        assert (names(reply), reply.lanes, reply.wants_starts) == ([], 1, False)

    def test_spare_lanes_have_a_limit(self, worker: NewDriver) -> None:
        one = worker(concurrency=1)
        reply = one.exchange([entry(f"a{n}") for n in range(9)], capacity=without("s"))
        for n in range(9):
            one.now += STALLED_AFTER
            links = [entry(f"s{n}", lease, host="s") for lease in reply.leases]
            reply = one.exchange(links, reply.leases, without("s"))
        assert reply.lanes == 4

    def test_the_starts_read_for_spare_lanes_have_a_limit(self, worker: NewDriver) -> None:
        one = worker(concurrency=1)
        one.exchange([entry(f"p{n}") for n in range(LONGEST_READ_AHEAD)], capacity=without("h"))
        one.now += STALLED_AFTER
        assert one.exchange(capacity=without("h")).wants_starts
        assert not one.exchange([entry("last")], capacity=without("h")).wants_starts

    def test_a_stalled_lane_does_not_hold_up_the_next_round_of_another_host(self, worker: NewDriver) -> None:
        one = worker(concurrency=1, loop=True)
        reply = one.exchange([entry("f", host="f"), entry("s", host="s")], capacity=without("s"), starts_ended=True)
        assert names(one.exchange(done=reply.leases, capacity=without("s"))) == []
        one.now += STALLED_AFTER
        assert names(one.exchange(capacity=without("s"))) == ["f"]

    def test_a_share_that_was_idle_has_saved_up_no_turns(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        one.exchange([entry(f"x{n}", a, share="x") for n in range(8)], capacity=Capacity(5, 5))
        assert names(one.exchange([entry(f"y{n}", a, share="y") for n in range(3)])) == [
            "x5",
            "y0",
            "x6",
            "y1",
            "x7",
            "y2",
        ]

    def test_a_loop_waits_for_the_last_start_and_for_its_interval(self, worker: NewDriver) -> None:
        one = worker(loop=True, loop_interval=60)
        reply = one.exchange(done=one.exchange([entry("a")]).leases)
        assert (names(reply), reply.finished, reply.retry_in) == ([], False, 60)
        one.now += 60
        assert names(one.exchange()) == []
        assert names(one.exchange(starts_ended=True)) == ["a"]

    def test_a_page_stays_claimed_until_its_start_runs_again(self, worker: NewDriver) -> None:
        one = worker(loop=True, loop_interval=60)
        a, b = one.exchange([entry("a"), entry("b")], starts_ended=True).leases
        one.exchange(done=one.exchange([entry("shared", a)], done=[a]).leases)
        assert len(one.exchange([entry("shared", b)]).duplicates) == 1
        one.now += 60
        assert names(one.exchange()) == ["a"]
        assert names(one.exchange([entry("shared", b), entry("a", b)])) == ["shared"]

    def test_a_start_that_a_link_reached_first_still_loops(self, worker: NewDriver) -> None:
        one = worker(loop=True)
        (a,) = one.exchange([entry("a")]).leases
        (linked,) = one.exchange([entry("b", a), entry("b")], done=[a]).leases
        assert names(one.exchange(done=[linked], starts_ended=True)) == ["b", "a"]

    def test_revisit_holds_back_a_looping_start_without_spinning(self, worker: NewDriver) -> None:
        one = worker(loop=True)
        (a,) = one.exchange([entry("a", revisit=30)], starts_ended=True).leases
        reply = one.exchange(done=[Done(a, visited=[b"a"])])
        assert (names(reply), reply.skipped, reply.retry_in) == ([], 1, 30)
        one.now += 30
        assert names(one.exchange()) == ["a"]

    def test_forgetting_the_visits_begins_a_round_in_which_nothing_is_held_back(self, worker: NewDriver) -> None:
        one = worker(loop=True)
        (a,) = one.exchange([entry("a", revisit=30)], starts_ended=True).leases
        (b,) = one.exchange([entry("b", a, revisit=30)], done=[Done(a, visited=[b"a"], revisit=30)]).leases
        assert names(one.exchange(done=[Done(b, visited=[b"b"], revisit=30)])) == []
        (a,) = one.exchange(forgets_visits=True).leases
        assert names(one.exchange([entry("b", a, revisit=30)])) == ["b"]

    @pytest.mark.parametrize("seed", range(25))
    def test_a_random_crawl_goes_as_the_model_says(self, worker: NewDriver, seed: int) -> None:
        compare_with_model(worker, seed, stops=0)

    def test_a_looping_start_takes_the_values_of_its_latest_connection(self, worker: NewDriver) -> None:
        def start(price: int) -> Entry:
            return replace(entry("a"), payload=f"price {price}")

        one = worker(loop=True)
        (first,) = one.exchange([start(1), start(2)], starts_ended=True).leases
        (second,) = one.exchange([start(3)], done=[first]).leases
        assert [first.payload, second.payload] == ["price 1", "price 3"]

    def test_what_is_said_of_a_lease_no_longer_held_is_ignored(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        one.exchange([entry("b", a)], done=[a])
        reply = one.exchange([entry("late", a)], done=[failed(a)])
        assert (names(reply), reply.closed, reply.lanes, reply.queued, one.failures()) == ([], [], 1, 0, [])

    def test_failures_are_listed_oldest_first_replaced_and_forgotten(self, worker: NewDriver) -> None:
        one = worker()
        a, b, c, a_again, c_again = one.exchange([replace(entry(name), key=None) for name in "abcac"]).leases
        one.exchange(done=[failed(a, "HTTP 500", 1), failed(b, "HTTP 404", 2), failed(c, "HTTP 503", 3)])
        last = failed(a_again, "timed out", 4)
        one.exchange(done=[last, Done(c_again, key=b"c")])
        assert [(each.url, each.reason) for each in one.failures()] == [
            ("http://h/b", "HTTP 404"),
            ("http://h/a", "timed out"),
        ]
        assert one.failures()[1] == last.failure

    def test_every_failure_is_counted_once_and_retried(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        links = [replace(entry(f"p{n}", a), key=None) for n in (*range(1200), 0, 1)]
        *pages, again, mended = one.exchange(links, capacity=Capacity(2000, 2000)).leases
        assert one.exchange(done=map(failed, pages)).failed == 1200
        assert one.exchange(done=[failed(again), Done(mended, key=b"p1")]).failed == 1199
        assert one.run(one.store.retry_failures()) == 1199
        assert one.exchange().failed == 0

    def test_a_failure_is_retried_as_a_start_that_does_not_loop(self, worker: NewDriver) -> None:
        one = worker(loop=True, loop_interval=10)
        (a,) = one.exchange([entry("a")], starts_ended=True).leases
        (b,) = one.exchange([entry("b", a)], done=[a]).leases
        one.exchange(done=[failed(b)])
        assert (one.run(one.store.retry_failures()), one.failures()) == (1, [])
        reply = one.exchange()
        assert names(reply) == ["b"]
        assert one.exchange(done=reply.leases).closed == ["http://h/b"]
        one.now += 10
        assert names(one.exchange()) == ["a"]

    def test_notes_are_replaced_by_name_and_found_by_a_literal_prefix(self, worker: NewDriver) -> None:
        one = worker()
        one.exchange(notes={"f*_%:a": "1", "f*_%:é": "2", "feed:c": "3", "F*_%:d": "4"})
        one.exchange(notes={"f*_%:a": "5"})
        assert one.notes("f*_%:") == {"f*_%:a": "5", "f*_%:é": "2"}

    def test_a_key_is_its_first_owners_and_is_apart_from_the_keys_of_entries(self, worker: NewDriver) -> None:
        one = worker()
        one.exchange([entry("a")])
        assert [one.claim(b"a", owner) for owner in (b"\0\xff", b"\0", b"\0\xff")] == [True, False, True]
        assert one.claim(b"b", b"\0")
        assert names(one.exchange([entry("b")])) == ["b"]

    def test_a_page_that_dropped_an_item_is_done_only_when_the_first_copy_is_safe(self, worker: NewDriver) -> None:
        one = worker()
        a, b = one.exchange([entry("a"), entry("b")], starts_ended=True).leases
        assert (one.claim(b"item", b"a", a), one.claim(b"item", b"b", b)) == (True, False)
        reply = one.exchange(done=[b])
        assert ([done.lease for done in reply.deferred], reply.closed) == ([b], [])
        reply = one.exchange(done=[*reply.deferred, a])
        assert (reply.deferred, reply.finished, one.claim(b"item", b"c")) == ([], True, False)

    def test_pages_that_dropped_each_others_items_do_not_wait_for_ever(self, worker: NewDriver) -> None:
        one = worker()
        a, b = one.exchange([entry("a"), entry("b")], starts_ended=True).leases
        asks = [(b"x", b"a", a), (b"y", b"b", b), (b"y", b"a", a), (b"x", b"b", b)]
        assert [one.claim(*ask) for ask in asks] == [True, True, False, False]
        assert one.exchange(done=[*one.exchange(done=[a]).deferred, b]).finished

    def test_a_failed_page_keeps_only_the_claims_of_the_items_that_it_delivered(self, worker: NewDriver) -> None:
        one = worker()
        a, b = one.exchange([entry("a"), entry("b")]).leases
        assert (one.claim(b"given", b"a", a), one.claim(b"lost", b"a", a)) == (True, True)
        assert not one.claim(b"lost", b"b", b)
        a.claims.undelivered[1] = ("the item", [b"lost"])
        assert one.exchange(done=[b, failed(a)]).leases == [b]
        assert (one.claim(b"given", b"b", b), one.claim(b"lost", b"b", b)) == (False, True)

    def test_a_loop_forgets_a_claim_that_a_whole_round_has_not_asked_for(self, worker: NewDriver) -> None:
        one = worker(loop=True)
        (a,) = one.exchange([entry("a")], starts_ended=True).leases
        assert (one.claim(b"stays", b"first", a), one.claim(b"goes", b"first", a)) == (True, True)
        for _ in range(4):
            (a,) = one.exchange(done=[a]).leases
            assert not one.claim(b"stays", b"other", a)
        assert one.claim(b"goes", b"other", a)

    def test_what_a_retried_page_led_to_is_fetched_in_later_rounds(self, worker: NewDriver) -> None:
        one = worker(loop=True, loop_interval=10)
        (a,) = one.exchange([entry("a")], starts_ended=True).leases
        one.exchange(done=[failed(a)])
        one.run(one.store.retry_failures())
        (retried,) = one.exchange().leases
        one.exchange(done=one.exchange([entry("b", retried)], done=[retried]).leases)
        one.now += 10
        (a,) = one.exchange().leases
        assert names(one.exchange([entry("b", a)])) == ["b"]

    def test_of_claims_made_at_once_one_wins(self, worker: NewDriver) -> None:
        one = worker()

        async def race() -> list[bool]:
            return await asyncio.gather(*(one.store.claim(b"item", bytes([n])) for n in range(20)))

        assert sorted(one.run(race())) == [False] * 19 + [True]


class DurableStoreContract(StoreContract):
    """What a durable store must do besides: resume after a stop or a death, and begin afresh after the finish."""

    def test_the_store_says_that_it_is_durable(self, worker: NewDriver) -> None:
        assert worker().store.durable

    def test_an_overview_from_outside_is_the_workers_own(self, worker: NewDriver) -> None:
        one = worker(lanes=1)
        (a,) = one.exchange([entry("a"), entry("b")], hosts=["h"]).leases
        one.exchange([entry("x", a), entry("y", a)], capacity=Capacity(0, 0))
        outside = one.build()
        one.run(outside.attach())
        overview = one.run(outside.overview())
        one.run(outside.close())
        assert (list(overview.lanes), overview.starts, overview.hosts) == ([OpenLane("http://h/a", 2, 1)], 1, ["h"])

    @pytest.mark.parametrize("seed", range(100, 115))
    def test_a_random_crawl_goes_on_as_the_model_says_after_each_stop(self, worker: NewDriver, seed: int) -> None:
        compare_with_model(worker, seed, stops=0.1)

    @pytest.mark.parametrize("end", [StoreDriver.die, StoreDriver.reopen])
    def test_the_claims_of_a_page_that_was_never_done_lapse(
        self, worker: NewDriver, end: Callable[[StoreDriver], Opening]
    ) -> None:
        one = worker()
        a, b = one.exchange([entry("a"), entry("b")]).leases
        assert (one.claim(b"safe", b"a", a), one.claim(b"unsafe", b"b", b)) == (True, True)
        one.exchange(done=[a])
        end(one)
        _, c = one.exchange([entry("c")]).leases
        assert (one.claim(b"safe", b"c", c), one.claim(b"unsafe", b"c", c)) == (False, True)

    def test_claims_outlast_a_death_and_a_retry_but_not_the_crawl(self, worker: NewDriver) -> None:
        one = worker()
        one.exchange([entry("a")])
        assert one.claim(b"item", b"a")
        assert (one.die(), one.claim(b"item", b"b")) == (Opening.RESUMED, False)
        assert one.exchange(done=map(failed, one.exchange().leases), starts_ended=True).finished
        assert one.run(one.store.retry_failures()) == 1
        assert (one.reopen(after=100), one.claim(b"item", b"b")) == (Opening.RESUMED, False)
        assert one.exchange(done=one.exchange().leases, starts_ended=True).finished
        assert (one.reopen(after=100), one.claim(b"item", b"b")) == (Opening.FRESH, True)

    def test_hosts_notes_and_failures_outlast_a_stop(self, worker: NewDriver) -> None:
        one = worker()
        a, _ = one.exchange([entry("a"), entry("b")], hosts=["h", "i"], notes={"n": "1"}).leases
        one.exchange(done=[failed(a)], hosts=["h"])
        one.reopen()
        reply = one.exchange()
        assert (sorted(reply.hosts), reply.failed, one.notes("")) == (["h", "i"], 1, {"n": "1"})
        assert [each.url for each in one.failures()] == ["http://h/a"]

    def test_cookies_outlast_a_death_and_come_once(self, worker: NewDriver) -> None:
        one = worker()
        one.exchange([entry("a")], cookies={"kept": "1", "changed": "1", "deleted": "1", "rewritten": "1"})
        assert one.exchange(cookies={"changed": "é", "deleted": None, "unknown": None}).cookies == {}
        one.die()
        assert one.exchange(cookies={"rewritten": "2"}).cookies == {"kept": "1", "changed": "é"}
        assert one.exchange().cookies == {}

    def test_a_failed_page_is_retried_with_the_cookies_of_its_finished_crawl(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")], cookies={"currency": "EUR"}, starts_ended=True).leases
        assert one.exchange(done=[failed(a)]).finished
        one.run(one.store.retry_failures())
        one.reopen(after=100)
        assert one.exchange().cookies == {"currency": "EUR"}

    def test_leases_given_back_keep_their_place_and_count_no_death(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        one.exchange([entry(name, a) for name in "bcd"], done=[a], capacity=Capacity(2, 2))
        for _ in range(SET_ASIDE_AT + 1):
            assert one.reopen() is Opening.RESUMED
            assert names(one.exchange(capacity=Capacity(2, 2))) == ["b", "c"]

    def test_a_request_that_kills_its_workers_goes_alone_and_is_then_set_aside(self, worker: NewDriver) -> None:
        one = worker()
        (a,) = one.exchange([entry("a")]).leases
        reply = one.exchange([entry("innocent", a), entry("poison", a)], done=[a])
        for _ in range(SUSPECT_AT):
            assert names(reply) == ["innocent", "poison"]
            assert one.die() is Opening.RESUMED
            reply = one.exchange()
        assert names(reply) == ["innocent"]
        assert names(one.exchange([entry("other")])) == []
        reply = one.exchange(done=reply.leases)
        for _ in range(SET_ASIDE_AT - SUSPECT_AT):
            assert (names(reply), reply.set_aside) == (["poison"], [])
            one.die()
            reply = one.exchange(starts_ended=True)
        assert (names(reply), reply.set_aside, reply.closed) == (["other"], ["http://h/poison"], ["http://h/a"])
        assert [(each.key, each.url, each.payload) for each in one.failures()] == [
            (b"poison", "http://h/poison", "poison")
        ]
        reply = one.exchange(done=reply.leases)
        assert (reply.finished, reply.set_aside) == (True, [])

    def test_a_finished_crawl_is_forgotten_but_for_its_visits(self, worker: NewDriver) -> None:
        one = worker()
        assert one.opening is Opening.FRESH
        starts = [entry("a", revisit=3600), entry("b")]
        a, b = one.exchange(starts, starts_ended=True, hosts=["h"], notes={"n": "1"}).leases
        assert one.exchange(done=[Done(a, visited=[b"a"]), failed(b)]).finished
        assert one.reopen(after=100) is Opening.FRESH
        reply = one.exchange(starts)
        assert (names(reply), reply.skipped, reply.duplicates, reply.hosts) == (["b"], 1, [], [])
        assert (one.failures(), reply.failed, one.notes("")) == ([], 0, {})

    def test_a_finished_crawl_outlives_a_worker_that_never_gets_to_work(self, worker: NewDriver) -> None:
        one = worker()
        assert one.reopen() is Opening.FRESH
        a, b = one.exchange([entry("a"), entry("b")], starts_ended=True, hosts=["h"], notes={"n": "1"}).leases
        assert one.exchange(done=[a, failed(b)]).finished
        assert (one.reopen(after=100), one.notes("")) == (Opening.FRESH, {})
        assert (one.die(), one.reopen()) == (Opening.FRESH, Opening.FRESH)
        one.run(one.store.close())
        one.store = one.build()
        one.run(one.store.attach())
        assert (one.notes(""), one.run(one.store.retry_failures())) == ({"n": "1"}, 1)
        assert one.reopen() is Opening.RESUMED
        reply = one.exchange([entry("a"), entry("b")])
        assert (names(reply), len(reply.duplicates), reply.hosts, one.notes("")) == (["b"], 2, ["h"], {"n": "1"})

    def test_a_claim_made_before_the_first_exchange_belongs_to_the_new_crawl(self, worker: NewDriver) -> None:
        one = worker()
        assert (one.claim(b"item", b"a"), one.exchange(starts_ended=True).finished) == (True, True)
        assert (one.reopen(after=100), one.claim(b"item", b"b")) == (Opening.FRESH, True)
        assert (names(one.exchange([entry("a")])), one.claim(b"item", b"c")) == (["a"], False)

    def test_a_crawl_whose_starts_never_ended_is_unfinished(self, worker: NewDriver) -> None:
        one = worker()
        one.exchange(done=one.exchange([entry("a")]).leases)
        assert one.reopen(after=100) is Opening.RESUMED
        assert names(one.exchange([entry("a"), entry("b")])) == ["b"]

    def test_a_retry_after_the_finish_resumes_the_crawl(self, worker: NewDriver) -> None:
        one = worker()
        a, b = one.exchange([entry("a"), entry("b")], starts_ended=True).leases
        assert one.exchange(done=[a, failed(b)]).finished
        one.run(one.store.close())
        one.store = one.build()
        one.run(one.store.attach())
        assert [each.url for each in one.failures()] == ["http://h/b"]
        assert one.run(one.store.retry_failures()) == 1
        assert one.reopen(after=100) is Opening.RESUMED
        reply = one.exchange([entry("a"), entry("b")], starts_ended=True)
        assert (names(reply), len(reply.duplicates)) == (["b"], 2)
        assert one.exchange(done=reply.leases).finished
