"""What the peers share: their items, conversions and spider."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, ClassVar

from scrapy import Request, Spider
from scrapy.http import HtmlResponse

WEIGHT = "//table[@class='specs']//th[.='Weight']/following-sibling::td/text()"
_DIGITS = re.compile(r"\d+")


@dataclass(kw_only=True)
class Product:
    sku: str
    canonical: str
    title: str
    brand: str
    price: Decimal
    old_price: Decimal | None = None
    currency: str
    rating: float
    reviews: int
    in_stock: bool = False
    picked: date
    grams: int
    description: str
    breadcrumbs: list[str]
    images: list[str]


@dataclass
class Row:
    sku: str
    name: str
    url: str
    image: str
    price: Decimal
    rating: float


@dataclass
class Listing:
    rows: list[Row]
    next_page: str | None = None


def money(text: str | None) -> Decimal | None:
    return Decimal(text.lstrip("$").replace(",", "")) if text else None


def number(text: str) -> int:
    return int(_DIGITS.search(text)[0])


def prose(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


class PlainShop(Spider):
    name = "shop"
    detail: ClassVar[Callable[[HtmlResponse], Product]]
    listing: ClassVar[Callable[[HtmlResponse], Listing]]

    def __init__(self, site: str) -> None:
        super().__init__(start_urls=[site + "/c/0"])

    def parse(self, response: HtmlResponse) -> Iterator[Any]:
        yield from self.follow(type(self).listing(response))

    def parse_product(self, response: HtmlResponse) -> Iterator[Product]:
        yield type(self).detail(response)

    def follow(self, listing: Listing) -> Iterator[Any]:
        for row in listing.rows:
            yield Request(row.url, self.parse_product)
        if listing.next_page:
            yield Request(listing.next_page, self.parse)
        yield listing
