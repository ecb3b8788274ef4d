"""A whole crawl into JSON Lines, beside the peers': `python -m benchmarks.crawls [FOLDER [real|tiny]]`."""

import sys
from importlib.util import find_spec

from benchmarks import contest, race
from benchmarks.agreement import OURS

PEERS = {
    "Scrapy with parsel": "parsel",
    "Scrapy with frostwork": "frostwork",
    "Crawlee": "crawlee",
    "Scrapling": "scrapling",
}


def main(folder: str | None = None, *kinds: str, rounds: int = 3) -> None:
    peers = {name: race.Contender(module) for name, module in PEERS.items() if find_spec(module)}
    sites = race.sites(folder, *kinds)

    def line(site: race.Site) -> list[str]:
        results = race.run(site, {OURS: race.Contender("beans")} | peers, rounds)
        ours = results[OURS].seconds
        cells = (contest.against(results[name].seconds, ours, results[name].agreed) for name in peers)
        return [site.label, f"{ours * 1000:.2f} ms", *cells]

    print(f"\nWhole crawls. {contest.LEGEND}")
    contest.table(["Crawl", OURS, *peers], map(line, sites))


if __name__ == "__main__":
    main(*sys.argv[1:])
