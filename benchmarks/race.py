"""Running crawls of one site at once on one core, so that a machine's drift slows them all alike."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web

from benchmarks import agreement, contest, rig, sample
from benchmarks.agreement import OURS
from benchmarks.shop import pages
from benchmarks.spiders import FEED, HOST

CHECKOUT = Path(__file__).resolve().parent.parent
LINKS_IN_A_LIST = 50


class Contender(NamedTuple):
    module: str
    checkout: Path = CHECKOUT
    """Where it imports `scrapy_beans` from."""


class Site(NamedTuple):
    """A chain of lists, which link to `count` pages. The pages repeat `bodies`."""

    kind: str
    label: str
    bodies: Sequence[bytes]
    count: int

    async def answer(self, request: web.BaseRequest) -> web.Response:
        _, folder, number = request.path.split("/")
        body = self._list(int(number)) if folder == "list" else self.bodies[int(number) % len(self.bodies)]
        return web.Response(body=body, headers={"Content-Type": sample.CONTENT_TYPE})

    def _list(self, first: int) -> bytes:
        end = min(first + LINKS_IN_A_LIST, self.count)
        links = "".join(f'<a class="page" href="/page/{number}">{number}</a>' for number in range(first, end))
        following = f'<a class="next" href="/list/{end}">Next</a>' * (end < self.count)
        return f"<!DOCTYPE html><html><body>{following}{links}</body></html>".encode()

    def served(self) -> AbstractContextManager[str]:
        return rig.site(self.answer)


class Result(NamedTuple):
    seconds: float
    """CPU time for each page."""
    agreed: int
    """On how many of the site's different pages its items equal ours."""


def sites(folder: str | None, *kinds: str) -> list[Site]:
    saved = sample.load(folder)
    known = {
        "real": Site("real", str(saved), list(saved.bodies.values()), 900),
        "tiny": Site("tiny", "Tiny pages", [pages.tiny(number) for number in range(sample.SIZE)], 2000),
    }
    if unknown := set(kinds) - set(known):
        sys.exit(f"There is no crawl called {unknown.pop()}. Choose from {', '.join(known)}.")
    return [known[kind] for kind in kinds or known]


def run(site: Site, contenders: Mapping[str, Contender], rounds: int) -> dict[str, Result]:
    """The round in which we did neither best nor worst against the others."""
    with site.served() as url:
        runs = [_round(site, url, contenders) for _ in range(rounds)]
    runs.sort(key=lambda run: run[OURS].seconds / statistics.fmean(each.seconds for each in run.values()))
    return runs[len(runs) // 2]


def _round(site: Site, url: str, contenders: Mapping[str, Contender]) -> dict[str, Result]:
    with ExitStack() as stack:
        crawls = {name: stack.enter_context(_started(each, url, site.kind)) for name, each in contenders.items()}
        for name, (process, _) in crawls.items():
            _next_line(name, process)
        for process, _ in crawls.values():
            process.stdin.close()
        seconds = {name: float(_next_line(name, process)) for name, (process, _) in crawls.items()}
        items = {name: _items(name, feed, site) for name, (_, feed) in crawls.items()}
    agreed = {name: agreement.count(name, items[name], items[OURS]) for name in contenders}
    return {name: Result(seconds[name] / site.count, agreed[name]) for name in contenders}


@contextmanager
def _started(contender: Contender, url: str, kind: str) -> Iterator[tuple[subprocess.Popen[str], Path]]:
    with tempfile.TemporaryDirectory() as folder:
        # `python -m` looks in the working folder first.
        Path(folder, "scrapy_beans").symlink_to(contender.checkout / "scrapy_beans")
        with subprocess.Popen(
            [sys.executable, "-m", f"benchmarks.spiders.with_{contender.module}", f"{url}/list/0", kind],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(CHECKOUT), "no_proxy": HOST, "NO_PROXY": HOST},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                if hasattr(os, "sched_setaffinity"):  # Only Linux can pin a process.
                    os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
                yield process, Path(folder, FEED)
            finally:
                process.kill()


def _next_line(name: str, process: subprocess.Popen[str]) -> str:
    return process.stdout.readline() or sys.exit(f"The crawl of {name} failed, with the error above.")


def _items(name: str, feed: Path, site: Site) -> dict[str, Any]:
    """The item of each different page. Every page must have given one."""
    items = [json.loads(line) for line in feed.read_bytes().splitlines()]
    by_number = {int(item.pop("url").rpartition("/")[2]): item for item in items}
    if len(items) != site.count or len(by_number) != site.count:
        raise contest.Disagreement(f"{name} gave {len(items)} items for {len(by_number)} of {site.count} pages")
    return {f"page {number}": agreement.values(by_number[number]) for number in range(len(site.bodies))}
