"""What the shop's pages hold."""

import datetime as dt
from decimal import Decimal
from enum import Enum

from scrapy_beans import Ajax, Attr, Bean, Carried, Json, JsVar, Link, Nested, Param, Text


class Row(Bean):
    rank: int = Text(".rank")
    link: str = Link("a.name", follow=True, carry=("rank",))


class Listing(Bean, url="/c/{category}", emit=False):
    rows: list[Row] = Nested("li.product", required=True)
    next_page: str | None = Link("a.next", follow=True)


class Review(Bean):
    stars: int = Attr(None, "data-stars")
    written: dt.date = Text("time")
    body: str = Text("p")


class Vendor(Bean):
    """A Chinese page in GBK, which only its <meta> tag admits."""

    name: str = Text("h1")
    founded: dt.date = Text(".founded")  # 1998年3月12日
    yearly_kg: int = Text(".output")  # 年产 1.2万 公斤


class Availability(Enum):
    IN_STOCK = "In stock"
    SOLD_OUT = "Sold out"


class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    rank: int | None = Carried()
    title: str = Text("h1")
    grams: int = Text(".weight")  # Net weight: 1,000 g
    availability: Availability = Text(".availability")
    award: str | None = Text(".award")
    vendor_id: int = JsVar("pageConfig", "$.vendor.id", export=False)
    price: Decimal = Ajax("/api/price?sku={sku}&v={vendor_id}", Json("$.amount"))
    vendor: Vendor = Ajax("/vendors/{vendor_id}")
    reviews: list[Review] = Ajax("/p/{sku}/reviews", Nested(".review"), next=Link("a.next"))


class GiftSet(Bean, url="/api/gift-sets", each="$.results[*]", key="sku"):
    sku: str = Json("$.id")
    title: str = Json("$.name")
    price: Decimal = Json("$.price.amount")
    teas: list[str] = Json("$.contents[*].sku")
