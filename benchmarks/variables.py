"""From a page's bytes to a script variable: `python -m benchmarks.variables [FOLDER [NAME]]`.

FOLDER holds saved UTF-8 pages, plain or gzipped. Those whose inline scripts assign JSON to NAME are read. With no
folder, the pages are made up.
"""

import gzip
import json
import re
import resource
import sys
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

from scrapy.http import HtmlResponse

from benchmarks import contest
from benchmarks.shop import pages
from scrapy_beans import Bean, JsVar, extract
from scrapy_beans.parsing.script import variables

HEADERS = {"Content-Type": "text/html; charset=utf-8"}
TRACKER = "<script>(function (w, d) { w.queue%d = []; d.addEventListener('load', go) })(window, document)</script>"


def made_up(name: str) -> list[bytes]:
    def scripts(number: int) -> str:
        settings = {"id": number, "labels": {f"label{each}": f"Text {each}" for each in range(100)}}
        return "".join(TRACKER % each for each in range(20)) + f"<script>var {name} = {json.dumps(settings)};</script>"

    return [pages.detail(number) + scripts(number).encode() for number in range(20)]


def saved(folder: Path, name: str) -> list[bytes]:
    files = sorted(path for path in folder.rglob("*") if path.name.endswith((".html", ".html.gz")))
    bodies = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
    return [body for body in bodies if name.encode() in body and with_parsel(_response(body), name) is not None]


def with_parsel(response: HtmlResponse, name: str) -> Any:
    scripts = response.xpath("//script[not(@src)][not(@type) or @type='text/javascript']/text()")
    found = scripts.re_first(rf"\b{re.escape(name)}\s*=\s*(\{{.*\}});", replace_entities=False)
    return found and json.loads(found, parse_float=Decimal)


def _response(body: bytes) -> HtmlResponse:
    return HtmlResponse("https://shop.example/", body=body, headers=HEADERS)


def _ended_workers_seconds() -> float:
    """A process's CPU time is counted only once it has ended, so each round pays to start a worker if it needs one."""
    variables._WORKER.stop()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(bodies: list[bytes], name: str, rounds: int = 5) -> dict[str, float]:
    class Settings(Bean):
        value: dict[str, Any] = JsVar(name)

    def trial(read: Callable[[HtmlResponse], Any]) -> contest.Trial:
        def run() -> tuple[float, Any]:
            before = _ended_workers_seconds()
            seconds, outputs = contest.per_call(read, lambda: [_response(body) for body in bodies], _as_floats)()
            return seconds + (_ended_workers_seconds() - before) / len(bodies), outputs

        return run

    readers = {
        "parsel": lambda response: with_parsel(response, name),
        "scrapy-beans": lambda response: extract(Settings, response).value,
    }
    return contest.medians({label: trial(read) for label, read in readers.items()}, rounds)


def _as_floats(value: Any) -> Any:
    return json.loads(json.dumps(value, default=float))


def main(folder: str | None = None, name: str = "wprm_public") -> None:
    bodies = saved(Path(folder), name) if folder else made_up(name)
    if not bodies:
        sys.exit(f"No page in {folder} assigns JSON to {name}.")
    costs = measure(bodies, name)
    cells = [f"{cost * 1000:.2f} ms ({costs['parsel'] / cost:.1f}x)" for cost in costs.values()]
    contest.table(["Work", "parsel and a regex", "scrapy-beans"], [[f"{name}, {len(bodies)} pages", *cells]])


if __name__ == "__main__":
    main(*sys.argv[1:3])
