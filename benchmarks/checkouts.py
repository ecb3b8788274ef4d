"""This checkout's crawl against another's: `python -m benchmarks.checkouts OTHER_CHECKOUT [FOLDER [real|tiny]]`."""

import sys
from pathlib import Path

from benchmarks import contest, race
from benchmarks.agreement import OURS

OTHER = "the other checkout"


def main(other: str, folder: str | None = None, *kinds: str, rounds: int = 3) -> None:
    checkout = Path(other).expanduser().resolve()
    if not (checkout / "scrapy_beans" / "__init__.py").is_file():
        sys.exit(f"{other} is not a checkout of scrapy-beans: it has no scrapy_beans package.")
    contenders = {OURS: race.Contender("beans"), OTHER: race.Contender("beans", checkout)}

    def line(site: race.Site) -> list[str]:
        results = race.run(site, contenders, rounds)
        ours, theirs = results[OURS].seconds, results[OTHER].seconds
        agreed = f"{results[OTHER].agreed} of {len(site.bodies)}"
        return [site.label, f"{theirs * 1000:.3f} ms", f"{ours * 1000:.3f} ms", f"{ours / theirs - 1:+.1%}", agreed]

    sites = race.sites(folder, *kinds)
    contest.table(["CPU for each page", "The other checkout", "This one", "Change", "Equal items"], map(line, sites))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
