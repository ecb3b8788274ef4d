"""web-poet's page objects, which scrapy-poet injects."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any, ClassVar

from scrapy.http import HtmlResponse
from scrapy_poet import Addon, DummyResponse
from web_poet import HttpResponse, HttpResponseHeaders, WebPage, field

from benchmarks.shop.plain import WEIGHT, Listing, PlainShop, Product, Row, money, number, prose


class ProductPage(WebPage[Product]):
    @field
    def sku(self) -> str:
        return self.css(".product::attr(data-sku)").get()

    @field
    def canonical(self) -> str:
        return self.urljoin(self.css("link[rel=canonical]::attr(href)").get())

    @field
    def title(self) -> str:
        return self.css("h1.product-title::text").get().strip()

    @field
    def brand(self) -> str:
        return self.css(".summary .brand::text").get().strip()

    @field
    def price(self) -> Decimal:
        return money(self.css(".offer .price::text").get())

    @field
    def old_price(self) -> Decimal | None:
        return money(self.css(".offer .old-price::text").get())

    @field
    def currency(self) -> str:
        return self.css("meta[property='product:price:currency']::attr(content)").get()

    @field
    def rating(self) -> float:
        return float(self.css(".rating::attr(data-rating)").get())

    @field
    def reviews(self) -> int:
        return number(self.css(".review-count::text").get())

    @field
    def in_stock(self) -> bool:
        return bool(self.css(".in-stock"))

    @field
    def picked(self) -> date:
        return date.fromisoformat(self.css("time.picked::attr(datetime)").get())

    @field
    def grams(self) -> int:
        return number(self.css(".specs .weight::text").get())

    @field
    def description(self) -> str:
        return prose(self.css("#description ::text").getall())

    @field
    def breadcrumbs(self) -> list[str]:
        return self.css(".breadcrumbs a::text").getall()

    @field
    def images(self) -> list[str]:
        return [self.urljoin(src) for src in self.css(".gallery img::attr(src)").getall()]


class ProductPageByXPath(ProductPage):
    @field
    def grams(self) -> int:
        return number(self.xpath(WEIGHT).get())


class ListingPage(WebPage[Listing]):
    @field
    def rows(self) -> list[Row]:
        return [
            Row(
                sku=card.attrib["data-sku"],
                name=card.css("a.name::text").get().strip(),
                url=self.urljoin(card.css("a.name::attr(href)").get()),
                image=self.urljoin(card.css("img.thumb::attr(src)").get()),
                price=money(card.css(".cost::text").get()),
                rating=float(card.css(".stars::attr(data-rating)").get()),
            )
            for card in self.css("li.card")
        ]

    @field
    def next_page(self) -> str | None:
        following = self.css("a.next::attr(href)").get()
        return following and self.urljoin(following)


def _item(page: WebPage[Any]) -> Any:
    """No field waits, so the coroutine needs no event loop."""
    try:
        page.to_item().send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a field waited")


def _input(response: HtmlResponse) -> HttpResponse:
    return HttpResponse(response.url, response.body, headers=HttpResponseHeaders.from_bytes_dict(response.headers))


def detail(response: HtmlResponse) -> Product:
    return _item(ProductPage(_input(response)))


def detail_by_xpath(response: HtmlResponse) -> Product:
    return _item(ProductPageByXPath(_input(response)))


def listing(response: HtmlResponse) -> Listing:
    return _item(ListingPage(_input(response)))


class Shop(PlainShop):
    custom_settings: ClassVar[dict[str, Any]] = {"ADDONS": {Addon: 300}}

    def parse(self, response: HtmlResponse, page: ListingPage) -> Iterator[Any]:
        yield from self.follow(_item(page))

    def parse_product(self, response: DummyResponse, page: ProductPage) -> Iterator[Product]:
        yield _item(page)
