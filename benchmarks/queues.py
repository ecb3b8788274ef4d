"""The worker's peak memory, and the cost of a request, with 10,000 and 1,000,000 queued in each durable store.

The store is driven directly. Each request is leased, gives one new link and four duplicates, and is done, so the
queue keeps its length. Other lengths may be given as arguments.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha1
from tempfile import TemporaryDirectory

from scrapy import Spider
from scrapy.settings import Settings

from benchmarks import rig
from scrapy_beans.frontier import build_store
from scrapy_beans.frontier.store import Changes, Done, Entry, Lease
from scrapy_beans.runtime.limiter import Capacity
from tests.support.servers import RedisServer

MEASURED = 8000
PER_EXCHANGE = 8
FILLING = 1000
# Which host the nth request is on, given whether it is part of the backlog.
SHAPES: dict[str, Callable[[int, bool], str]] = {
    "one host": lambda n, backlog: "shop.example",
    "a full host": lambda n, backlog: "full.example" if backlog else "shop.example",
    "many hosts": lambda n, backlog: f"shop{n % 100_000}.example",
}


def entry(n: int, host: str, parent: Lease | None) -> Entry:
    url = f"https://{host}/products/{n}"
    return Entry(url, f'{{"url":"{url}","meta":"{"x" * 120}"}}', host, sha1(b"%d" % n).digest(), parent)


async def drive(settings: dict[str, str], shape: str, queued: int) -> tuple[float, float, float]:
    store, host = build_store(Settings(settings), Spider("queues")), SHAPES[shape]

    async def exchange(changes: Changes, total: int) -> list[Lease]:
        return (await store.exchange(changes, Capacity(total, total, {"full.example": 0}))).leases

    await store.open()
    (root,) = await exchange(Changes([entry(-1, "shop.example", None)], starts_ended=True), 1)
    for first in range(0, queued, FILLING):
        await exchange(Changes([entry(n, host(n, True), root) for n in range(first, min(queued, first + FILLING))]), 0)
    n = queued + PER_EXCHANGE
    leases = await exchange(Changes([entry(m, host(m, False), root) for m in range(queued, n)]), PER_EXCHANGE)
    wall = cpu = 0.0
    for _ in range(MEASURED // PER_EXCHANGE):
        changes = Changes(done=[Done(lease, b"k") for lease in leases])
        for lease in leases:
            known = [n * prime % queued for prime in (7, 7919, 104_729, 1_299_709)]
            changes.added += [entry(m, host(m, False), lease) for m in (n, *known)]
            n += 1
        began, used = time.perf_counter(), time.process_time()
        leases = await exchange(changes, PER_EXCHANGE)
        wall, cpu = wall + time.perf_counter() - began, cpu + time.process_time() - used
        assert len(leases) == PER_EXCHANGE
    await store.close()
    return wall / MEASURED * 1000, cpu / MEASURED * 1000, rig.peak_mb()


def measure(settings: dict[str, str], shape: str, queued: int) -> tuple[float, float, float]:
    return asyncio.run(drive(settings, shape, queued))


@contextmanager
def empty_store(frontier: str) -> Iterator[dict[str, str]]:
    with TemporaryDirectory() as folder:
        if frontier == "disk":
            yield {"BEANS_FRONTIER": frontier, "JOBDIR": folder}
            return
        server = RedisServer(folder)
        try:
            yield {"BEANS_FRONTIER": frontier, "REDIS_URL": server.url}
        finally:
            server.kill()


if __name__ == "__main__":
    for frontier in ("disk", "redis"):
        for shape in SHAPES:
            for queued in [int(each) for each in sys.argv[1:]] or [10_000, 1_000_000]:
                with empty_store(frontier) as settings:
                    wall, cpu, peak = rig.start(measure, settings, shape, queued).result()
                print(
                    f"{frontier:5} {shape:11} {queued:9,} queued   {wall:.3f} ms a request   "
                    f"{cpu:.3f} ms of the worker's CPU   peak {peak:4.0f} MB",
                    flush=True,
                )
