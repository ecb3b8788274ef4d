"""frostwork, which matches all its selectors in one scan and builds no tree."""

from datetime import date
from urllib.parse import urljoin

from frostwork import Page
from scrapy.http import HtmlResponse

from benchmarks.shop.plain import WEIGHT, Listing, PlainShop, Product, Row, money, number, prose


def _product(weight: str) -> Page:
    return (
        Page()
        .field("sku", ".product::attr(data-sku)")
        .field("canonical", "link[rel=canonical]::attr(href)")
        .field("title", "h1.product-title::text")
        .field("brand", ".summary .brand::text")
        .field("price", ".offer .price::text")
        .field("old_price", ".offer .old-price::text")
        .field("currency", "meta[property='product:price:currency']::attr(content)")
        .field("rating", ".rating::attr(data-rating)")
        .field("reviews", ".review-count::text")
        .field("in_stock", ".in-stock::attr(class)")
        .field("picked", "time.picked::attr(datetime)")
        .field("grams", weight)
        .field_all("description", "#description ::text")
        .field_all("breadcrumbs", ".breadcrumbs a::text")
        .field_all("images", ".gallery img::attr(src)")
    )


PRODUCT, PRODUCT_BY_XPATH = _product(".specs .weight::text"), _product(WEIGHT)
ROW = {
    "sku": "li.card::attr(data-sku)",
    "name": "a.name::text",
    "url": "a.name::attr(href)",
    "image": "img.thumb::attr(src)",
    "price": ".cost::text",
    "rating": ".stars::attr(data-rating)",
}
LISTING = Page().many("rows", "li.card", ROW).field("next_page", "a.next::attr(href)")


# `response.urljoin` would decode the page to look for a <base>, which these pages lack.
def detail(response: HtmlResponse, page: Page = PRODUCT) -> Product:
    found = page.extract_response(response).to_dict()
    return Product(
        sku=found["sku"],
        canonical=urljoin(response.url, found["canonical"]),
        title=found["title"].strip(),
        brand=found["brand"].strip(),
        price=money(found["price"]),
        old_price=money(found["old_price"]),
        currency=found["currency"],
        rating=float(found["rating"]),
        reviews=number(found["reviews"]),
        in_stock=bool(found["in_stock"]),
        picked=date.fromisoformat(found["picked"]),
        grams=number(found["grams"]),
        description=prose(found["description"]),
        breadcrumbs=found["breadcrumbs"],
        images=[urljoin(response.url, src) for src in found["images"]],
    )


def detail_by_xpath(response: HtmlResponse) -> Product:
    return detail(response, PRODUCT_BY_XPATH)


def listing(response: HtmlResponse) -> Listing:
    found, url = LISTING.extract_response(response).to_dict(), response.url
    rows = [
        Row(
            sku=row["sku"],
            name=row["name"].strip(),
            url=urljoin(url, row["url"]),
            image=urljoin(url, row["image"]),
            price=money(row["price"]),
            rating=float(row["rating"]),
        )
        for row in found["rows"]
    ]
    return Listing(rows, found["next_page"] and urljoin(url, found["next_page"]))


class Shop(PlainShop):
    detail, listing = detail, listing
