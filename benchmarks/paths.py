"""JSONPath on data that is already parsed, with both sides compiled beforehand."""

import jsonpath_ng.ext

from benchmarks import contest
from scrapy_beans.parsing.json import compile_path

DATA = {
    "data": {
        "shop": {"name": "Tea", "vendor": {"id": 7}},
        "items": [
            {"sku": f"T{n}", "price": {"amount": n, "currency": "USD"}, "tags": ["green", "leaf", f"lot {n}"]}
            for n in range(50)
        ],
    }
}
PATHS = {
    "Keys": "$.data.shop.vendor.id",
    "Index": "$.data.items[3].price.amount",
    "Wildcard, 50 matches": "$.data.items[*].price.amount",
    "Two wildcards, 150 matches": "$.data.items[*].tags[*]",
}


def measure(path: str, count: int = 1000, rounds: int = 15) -> dict[str, float]:
    theirs, ours = jsonpath_ng.ext.parse(path), compile_path(path)
    finders = {"jsonpath-ng": lambda data: [match.value for match in theirs.find(data)], "scrapy-beans": ours.find}
    return contest.medians(
        {name: contest.per_call(each, lambda: [DATA] * count) for name, each in finders.items()}, rounds
    )


def _row(work: str) -> list[str]:
    theirs, ours = measure(PATHS[work]).values()
    return [work, f"`{PATHS[work]}`", f"{theirs * 1e6:.1f} µs", f"{ours * 1e6:.2f} µs ({theirs / ours:.0f}x)"]


def main() -> None:
    contest.table(["Work", "Path", "jsonpath-ng", "scrapy-beans"], map(_row, PATHS))
