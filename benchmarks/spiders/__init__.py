"""The same crawl, written for each contender. Each module is a program, which `benchmarks.race` runs.

A crawl follows the links of the site's own lists, and never those of a saved page. It writes an item for each page.
"""

import sys
import time
from typing import NamedTuple

HOST = "127.0.0.1"
FEED = "items.jsonl"
CONCURRENCY = 8


class Job(NamedTuple):
    start_url: str
    kind: str
    """`tiny` reads one field from each page, and `real` reads ten."""


class Stopwatch:
    """Starts when all the crawls are ready, so that they run together and their imports are left out."""

    def start(self) -> None:
        print("ready", flush=True)
        sys.stdin.readline()
        self._began = time.process_time()

    def stop(self) -> None:
        print(time.process_time() - self._began, flush=True)
