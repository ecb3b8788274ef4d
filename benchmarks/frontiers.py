"""A crawl's CPU on each store, and two Redis workers against one on a slow site."""

import asyncio
import statistics
import tempfile
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks import rig
from scrapy_beans import Bean, BeanSpider, Link, Param
from tests.support.servers import RedisServer

PAGES, SLOW_PAGES, ROUNDS = 2000, 1600, 3


def _page(request: web.BaseRequest, pages: int) -> web.Response:
    n = int(request.path.rpartition("/")[2])
    links = "".join(f'<a href="/n/{child}">x</a>' for child in range(8 * n + 1, min(8 * n + 9, pages)))
    return web.Response(text=f"<h1>{n}</h1>{links}", content_type="text/html")


async def quick(request: web.BaseRequest) -> web.Response:
    return _page(request, PAGES)


async def slow(request: web.BaseRequest) -> web.Response:
    await asyncio.sleep(0.1)
    return _page(request, SLOW_PAGES)


class Page(Bean, url="/n/{n}"):
    n: int = Param()
    links: list[str] = Link("a", follow=True, export=False)


class Tree(BeanSpider):
    name = "tree"
    beans = (Page,)

    def __init__(self, site: str) -> None:
        super().__init__(start_urls=[site + "/n/0"])


def cpu(server: RedisServer, folder: Path) -> None:
    stores: dict[str, dict[str, Any]] = {"memory": {}, "disk": {"JOBDIR": str(folder / "job")}, "redis": _redis(server)}
    costs: dict[str, list[float]] = {name: [] for name in stores}
    with rig.site(quick) as url:
        for _ in range(ROUNDS):
            for name, settings in stores.items():
                server.client.flushall()
                figures = rig.crawl(Tree, url, FEEDS={folder / "items.jsonl": {"format": "jsonl"}}, **settings).result()
                assert figures.items == PAGES
                costs[name].append(figures.cpu / PAGES)
    for name, each in costs.items():
        cost = statistics.median(each)
        print(f"{name:7} {cost * 1000:.2f} ms a page   {cost / statistics.median(costs['memory']):.2f} x memory")


def workers(server: RedisServer) -> None:
    seconds = []
    with rig.site(slow) as url:
        for count in (1, 2):
            server.client.flushall()
            runs = [run.result() for run in [rig.crawl(Tree, url, **_redis(server)) for _ in range(count)]]
            assert sum(run.items for run in runs) == SLOW_PAGES
            seconds.append(max(run.seconds for run in runs))
    print(f"one worker {seconds[0]:.1f} s   two {seconds[1]:.1f} s   {seconds[0] / seconds[1]:.2f} x")


def _redis(server: RedisServer) -> dict[str, Any]:
    return {"BEANS_FRONTIER": "redis", "REDIS_URL": server.url}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        redis = RedisServer(scratch)
        try:
            cpu(redis, Path(scratch))
            workers(redis)
        finally:
            redis.kill()
