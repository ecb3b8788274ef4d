"""The shop's beans and spider."""

from datetime import date
from decimal import Decimal

from scrapy_beans import Attr, Bean, BeanSpider, Exists, Image, Link, Nested, Text


class Product(Bean, url="/p/{number}"):
    sku: str = Attr(".product", "data-sku")
    canonical: str = Link("link[rel=canonical]")
    title: str = Text("h1.product-title")
    brand: str = Text(".summary .brand")
    price: Decimal = Text(".offer .price")
    old_price: Decimal | None = Text(".offer .old-price")
    currency: str = Attr("meta[property='product:price:currency']", "content")
    rating: float = Attr(".rating", "data-rating")
    reviews: int = Text(".review-count")
    in_stock: bool = Exists(".in-stock")
    picked: date = Attr("time.picked", "datetime")
    grams: int = Text(".specs .weight")
    description: str = Text("#description")
    breadcrumbs: list[str] = Text(".breadcrumbs a")
    images: list[str] = Image(".gallery img")


class Row(Bean):
    sku: str = Attr(None, "data-sku")
    name: str = Text("a.name")
    url: str = Link("a.name", follow=True)
    image: str = Image("img.thumb")
    price: Decimal = Text(".cost")
    rating: float = Attr(".stars", "data-rating")


class Listing(Bean, url="/c/{number}"):
    rows: list[Row] = Nested("li.card")
    next_page: str | None = Link("a.next", follow=True)


class Shop(BeanSpider):
    name = "shop"
    beans = (Listing, Product)

    def __init__(self, site: str) -> None:
        super().__init__(start_urls=[site + "/c/0"])
