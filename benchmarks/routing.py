"""Finding a URL's template among 10, and among 1,000."""

from functools import partial
from random import Random

from benchmarks import contest
from scrapy_beans.routing import Router

# Each kind of template, and a URL that fits it.
KINDS = {
    "/section{n}/{{category}}/{{id:\\d+}}": "https://shop.example/section{n}/tea/{id}",
    "https://shop{n}.example/p/{{id}}": "https://shop{n}.example/p/{id}",
    "/item{n}-{{id}}.html": "https://shop.example/item{n}-{id}.html",
    "/index.php?page=list{n}&id={{id}}": "https://shop.example/index.php?id={id}&page=list{n}&utm=x",
    "/{{language}}/news{n}/{{id}}": "https://shop.example/en/news{n}/{id}",
}


def _trial(templates: int, count: int) -> contest.Trial:
    kinds = list(KINDS.items())
    router = Router((kinds[n % len(kinds)][0].format(n=n), n) for n in range(templates))
    numbers = Random(0).choices(range(templates), k=count)
    urls = [(kinds[n % len(kinds)][1].format(n=n, id=id_), n) for id_, n in enumerate(numbers)]
    return contest.per_call(partial(_route, router), lambda: urls)


def _route(router: Router[int], case: tuple[str, int]) -> str:
    url, wanted = case
    (match,) = router.match(url)
    return match.params["id"] if match.target == wanted else url


def measure(count: int = 5000, rounds: int = 15) -> dict[str, float]:
    return contest.medians({f"{templates:,}": _trial(templates, count) for templates in (10, 1000)}, rounds)


def main() -> None:
    costs = measure()
    rows = ([name, f"{cost * 1e6:.1f} µs", f"{cost / costs['10']:.2f}x"] for name, cost in costs.items())
    contest.table(["Templates", "CPU for each URL", "Against 10"], rows)
