"""What every store must do."""

import asyncio
import random
from dataclasses import replace

import pytest
from scrapy import Request

from scrapy_beans.config import Config
from scrapy_beans.engine.gate import Room
from scrapy_beans.scheduling.store import Changes, Done, Entry
from scrapy_beans.scheduling.stores.memory import MemoryStore
from tests.scheduling.model import Model


class Worker:
    """Drives a store by hand, on a clock that only the test moves."""

    def __init__(self, runner, build, config):
        self.now = 1000.0
        self.run = runner.run
        self.store = build(config, lambda: self.now)
        self.run(self.store.open())

    def exchange(self, added=(), done=(), room=None, starts_ended=False):
        done = [each if isinstance(each, Done) else Done(each) for each in done]
        changes = Changes(added=list(added), done=done, starts_ended=starts_ended)
        return self.run(self.store.exchange(changes, room or Room(100, 100)))


@pytest.fixture(params=["memory"])
def worker(request):
    workers = []
    with asyncio.Runner() as runner:
        yield lambda **config: workers.append(Worker(runner, MemoryStore, Config(**config))) or workers[-1]
        for each in workers:
            runner.run(each.store.close())


def entry(name, parent=None, host="h", **options):
    return Entry(Request(f"http://{host}/{name}"), host, name.encode(), parent and parent.lane, **options)


def names(reply):
    return [lease.request.url.rpartition("/")[2] for lease in reply.leases]


def test_the_next_start_enters_when_a_lane_has_nothing_left(worker):
    one = worker(lanes=1)
    (a,) = one.exchange([entry("a"), entry("b")]).leases
    (child,) = one.exchange([entry("a1", a)], done=[a]).leases
    assert names(one.exchange()) == []
    reply = one.exchange(done=[child])
    assert (reply.closed, names(reply), reply.finished) == (["http://h/a"], ["b"], False)
    assert one.exchange(done=reply.leases, starts_ended=True).finished


def test_a_full_host_is_skipped_and_keeps_its_order(worker):
    one = worker()
    (a,) = one.exchange([entry("a")]).leases
    links = [entry(name, a, host=name[0]) for name in ("x1", "x2", "y1", "x3", "y2")]
    assert names(one.exchange(links, room=Room(10, 5, {"x": 1}))) == ["x1", "y1", "y2"]
    assert names(one.exchange()) == ["x2", "x3"]


def test_a_share_that_was_idle_has_saved_up_no_turns(worker):
    one = worker()
    (a,) = one.exchange([entry("a")]).leases
    one.exchange([entry(f"x{n}", a, share="x") for n in range(8)], room=Room(5, 5))
    assert names(one.exchange([entry(f"y{n}", a, share="y") for n in range(3)])) == ["x5", "y0", "x6", "y1", "x7", "y2"]


def test_a_loop_waits_for_the_last_start_and_for_its_interval(worker):
    one = worker(loop=True, loop_interval=60)
    reply = one.exchange(done=one.exchange([entry("a")]).leases)
    assert (names(reply), reply.finished, reply.retry_in) == ([], False, 60)
    one.now += 60
    assert names(one.exchange()) == []
    assert names(one.exchange(starts_ended=True)) == ["a"]


def test_a_page_stays_claimed_until_its_start_runs_again(worker):
    one = worker(loop=True, loop_interval=60)
    a, b = one.exchange([entry("a"), entry("b")], starts_ended=True).leases
    one.exchange(done=one.exchange([entry("shared", a)], done=[a]).leases)
    assert len(one.exchange([entry("shared", b)]).duplicates) == 1
    one.now += 60
    assert names(one.exchange()) == ["a"]
    assert names(one.exchange([entry("shared", b), entry("a", b)])) == ["shared"]


def test_a_start_that_a_link_reached_first_still_loops(worker):
    one = worker(loop=True)
    (a,) = one.exchange([entry("a")]).leases
    (linked,) = one.exchange([entry("b", a), entry("b")], done=[a]).leases
    assert names(one.exchange(done=[linked], starts_ended=True)) == ["b", "a"]


def test_revisit_holds_back_a_looping_start_without_spinning(worker):
    one = worker(loop=True)
    (a,) = one.exchange([entry("a", revisit=30)], starts_ended=True).leases
    reply = one.exchange(done=[Done(a, [b"a"])])
    assert (names(reply), reply.skipped, reply.retry_in) == ([], 1, 30)
    one.now += 30
    assert names(one.exchange()) == ["a"]


def random_entry(rng, parent):
    share, weight = rng.choice([("", 1), ("", 1), ("x", 3), ("y", 0.5)])
    options = {"priority": rng.choice([0, 0, 0, 2, -1]), "share": share, "weight": weight}
    made = entry(f"p{rng.randrange(150)}", parent, rng.choice("hhij"), revisit=rng.choice([0, 0, 20]), **options)
    return replace(made, key=None) if parent and rng.random() < 0.1 else made


@pytest.mark.parametrize("seed", range(25))
def test_a_random_crawl_goes_as_the_model_says(worker, seed):
    rng = random.Random(seed)
    config = {"lanes": rng.randint(1, 5), "lane_concurrency": rng.choice([0, 0, 1, 3])}
    config |= {"loop": rng.random() < 0.5, "loop_interval": rng.choice([0, 5])}
    store, model = worker(**config), Model(Config(**config))
    held, duplicates, skipped, leased = {}, 0, 0, 0
    for step in range(120):
        store.now += rng.choice([0, 0, 1, 7])
        now, added, done, closed = store.now, [], [], []
        parents = [None] * (rng.randrange(3) if step < 20 else 0) + rng.sample(list(held), min(len(held), 2))
        for parent in parents:
            for _ in range(rng.randrange(3)):
                added.append(random_entry(rng, parent))
                model.add(added[-1], held.get(parent), now)
        for lease in [lease for lease in held if rng.random() < 0.6]:
            done.append(Done(lease, [lease.request.url.rpartition("/")[2].encode()] if config["loop"] else []))
            lane = held.pop(lease)
            if model.finish(lane, done[-1].visited, now):
                closed.append(lane.start.entry.request.url)
        model.ended |= step == 20
        model.open_lanes(now)
        room = (rng.randrange(6), rng.randint(1, 3), {"h": rng.randrange(3)})
        expected = list(model.lease(Room(*room[:2], dict(room[2]))))

        reply = store.exchange(added, done, Room(*room), starts_ended=step == 20)

        assert [lease.request.url for lease in reply.leases] == [each.request.url for _, each in expected]
        assert reply.closed == closed
        assert (reply.starts, reply.lanes) == (len(model.starts), len(model.lanes))
        assert reply.queued == sum(len(lane.waiting) for lane in model.lanes)
        held.update(zip(reply.leases, (lane for lane, _ in expected), strict=True))
        duplicates, skipped, leased = (
            duplicates + len(reply.duplicates),
            skipped + reply.skipped,
            leased + len(expected),
        )
    assert (duplicates, skipped) == (model.duplicates, model.skipped)
    assert leased > 10


def test_a_looping_start_takes_the_values_of_its_latest_link(worker):
    def start(price):
        made = entry("a")
        made.request.meta["price"] = price
        return made

    one = worker(loop=True)
    (first,) = one.exchange([start(1), start(2)], starts_ended=True).leases
    (second,) = one.exchange([start(3)], done=[first]).leases
    assert [first.request.meta["price"], second.request.meta["price"]] == [1, 3]
