"""`SchemaOrg` against a `Json` path that is written for one site's JSON-LD. Each call parses the page too."""

import json
from decimal import Decimal

from benchmarks import contest
from scrapy_beans import Bean, Json, SchemaOrg, extract

LIMIT = 1.3
BLOCK = 'script[type="application/ld+json"]'
GRAPH = [
    {
        "@type": "Organization",
        "@id": "#shop",
        "name": "Tea &amp; Co",
        "logo": {"@type": "ImageObject", "url": "/l.png"},
    },
    {"@type": "Brand", "@id": "#brand", "name": "West Lake"},
    {
        "@type": "Product",
        "@id": "#product",
        "name": "Dragon Well",
        "sku": "T1",
        "brand": {"@id": "#brand"},
        "offers": [{"@type": "Offer", "price": "18.50", "seller": {"@id": "#shop"}}],
        "review": [
            {"@type": "Review", "author": {"name": f"Buyer {n}"}, "reviewBody": "Good. " * 20} for n in range(20)
        ],
    },
]


class NameByPath(Bean):
    name: str = Json("$.@graph[2].name", css=BLOCK)


class NameByType(Bean):
    name: str = SchemaOrg("Product", "$.name")


class ProductByPath(NameByPath):
    sku: str = Json("$.@graph[2].sku", css=BLOCK)
    brand: str = Json("$.@graph[1].name", css=BLOCK)
    price: Decimal = Json("$.@graph[2].offers[0].price", css=BLOCK)


class ProductByType(NameByType):
    sku: str = SchemaOrg("Product", "$.sku")
    brand: str = SchemaOrg("Product", "$.brand.name")
    price: Decimal = SchemaOrg("Product", "$.offers.price")


CASES = {"One field": (NameByPath, NameByType), "Four fields, one by reference": (ProductByPath, ProductByType)}


def page_of(cards: int) -> bytes:
    """Bytes, as a response has. A page that is given as text is always parsed whole."""
    card = '<li class="card"><a href="/p/1"><img src="/1.jpg" alt="Tea"><b>Green tea</b></a> <i>4.50</i></li>'
    return (
        f'<!doctype html><script type="application/ld+json">{json.dumps({"@graph": GRAPH})}</script><ul>{card * cards}'
    ).encode()


def measure(case: str, page: bytes, count: int = 40, rounds: int = 15) -> dict[str, float]:
    def trial(bean: type[Bean]) -> contest.Trial:
        def values(item: Bean) -> list[object]:
            return [getattr(item, name, None) for name in ("name", "sku", "brand", "price")]

        return contest.per_call(lambda each: extract(bean, each), lambda: [page] * count, values)

    return contest.medians(dict(zip(("Json", "SchemaOrg"), map(trial, CASES[case]), strict=True)), rounds)


def _row(case: str, page: bytes) -> list[str]:
    by_path, by_type = measure(case, page).values()
    ratio = f"{by_type / by_path:.2f}x" + (f", over the limit of {LIMIT}x" if by_type > LIMIT * by_path else "")
    return [case, f"{len(page) / 1000:.0f} kB", f"{by_path * 1e6:.0f} µs", f"{by_type * 1e6:.0f} µs ({ratio})"]


def main() -> None:
    rows = (_row(case, page_of(cards)) for cards in (0, 1000) for case in CASES)
    contest.table(["Work", "Page", "`Json(css=...)`", "`SchemaOrg`"], rows)
