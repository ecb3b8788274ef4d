"""From a page's bytes to its values: `python -m benchmarks.real_pages [FOLDER [ROW ...]]`."""

import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from scrapy.http import HtmlResponse

from benchmarks import agreement, contest, sample
from benchmarks.agreement import OURS
from benchmarks.readers import VARIABLE
from scrapy_beans.parsing.script import variables

Reader = Callable[[HtmlResponse], Any]


class Row(NamedTuple):
    label: str
    compared: Callable[[Any], Any] = agreement.values
    pages_contain: str = ""


ROWS = {
    "fields": Row("Ten CSS fields"),
    "links": Row("All links, made absolute", agreement.addresses),
    "json_ld": Row("The JSON-LD blocks", agreement.blocks),
    "xpath": Row("One XPath"),
    "variable": Row("One script variable", pages_contain=VARIABLE),
}
CONTENDERS = {OURS: "beans", "parsel": "parsel", "frostwork": "frostwork", "Scrapling": "scrapling"}
URL = "https://site.example/saved/page"


def readers(row: str) -> dict[str, Reader]:
    """The row's function for each contender that is installed."""
    installed = {name: module for name, module in CONTENDERS.items() if name == OURS or find_spec(module)}
    return {name: getattr(import_module(f"benchmarks.readers.with_{each}"), row) for name, each in installed.items()}


def outputs(row: str, read: Reader, bodies: Mapping[str, bytes]) -> dict[str, Any]:
    return {page: ROWS[row].compared(read(sample.response(URL, body))) for page, body in bodies.items()}


def _ended_workers_seconds() -> float:
    """A process's CPU time is counted only once it has ended, so each round pays to start a worker if it needs one."""
    variables._WORKER.stop()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _round(contenders: Mapping[str, Reader], bodies: Mapping[str, bytes], first: int) -> dict[str, float]:
    """Mean CPU seconds for a page. Contenders take turns page by page, and each pays to free what it has built."""
    names, seconds = list(contenders), dict.fromkeys(contenders, 0.0)
    workers = _ended_workers_seconds()
    gc.collect()
    gc.freeze()
    for turn, body in enumerate(bodies.values(), first):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            # In a crawl, the cache of split URLs does not hold a page's links because a rival has just read it.
            urlsplit.cache_clear()
            pending = [sample.response(URL, body)]
            began = time.process_time()
            contenders[name](pending.pop())
            gc.collect()
            # glibc merges small freed blocks only when a larger one is asked for, so the next contender would pay.
            bytes(4096)
            seconds[name] += time.process_time() - began
    gc.unfreeze()
    seconds[OURS] += _ended_workers_seconds() - workers
    return {name: total / len(bodies) for name, total in seconds.items()}


def cells(row: str, bodies: Mapping[str, bytes], rounds: int) -> dict[str, str]:
    contenders = readers(row)
    found = {name: outputs(row, read, bodies) for name, read in contenders.items()}
    agreed = {name: agreement.count(name, found[name], found[OURS]) for name in contenders}
    with_values = sum(output is not None for output in found[OURS].values())
    if not with_values:
        return {OURS: "No page has one"}
    runs = [_round(contenders, bodies, first) for first in range(rounds)]
    costs = {name: statistics.median(run[name] for run in runs) for name in contenders}
    peers = {name: contest.against(costs[name], costs[OURS], agreed[name]) for name in contenders}
    return peers | {OURS: f"{costs[OURS] * 1000:.2f} ms", "Pages with values": f"{with_values} of {len(bodies)}"}


def main(folder: str | None = None, *rows: str, rounds: int = 5) -> None:
    if unknown := set(rows) - set(ROWS):
        sys.exit(f"There is no row called {unknown.pop()}. Choose from {', '.join(ROWS)}.")
    print(f"\nReading {sample.load(folder)}. {contest.LEGEND}")
    columns = ["Pages with values", *CONTENDERS]

    def line(row: str) -> list[str]:
        found = cells(row, sample.load(folder, ROWS[row].pages_contain).bodies, rounds)
        return [ROWS[row].label, *(found.get(column, "") for column in columns)]

    contest.table(["Work", *columns], map(line, rows or ROWS))


if __name__ == "__main__":
    main(*sys.argv[1:])
