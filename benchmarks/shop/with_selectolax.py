"""Hand-written selectolax, the parser under scrapy-beans. It checks no encoding, `<base>`, number or absent field."""

from datetime import date
from urllib.parse import urljoin

from scrapy.http import HtmlResponse
from selectolax.lexbor import LexborHTMLParser

from benchmarks.shop.plain import Listing, Product, Row, money, number, prose


def detail(response: HtmlResponse) -> Product:
    tree, url = LexborHTMLParser(response.body), response.url
    first = tree.css_first
    old_price = first(".offer .old-price")
    return Product(
        sku=first(".product").attrs["data-sku"],
        canonical=urljoin(url, first("link[rel=canonical]").attrs["href"]),
        title=first("h1.product-title").text().strip(),
        brand=first(".summary .brand").text().strip(),
        price=money(first(".offer .price").text()),
        old_price=old_price and money(old_price.text()),
        currency=first("meta[property='product:price:currency']").attrs["content"],
        rating=float(first(".rating").attrs["data-rating"]),
        reviews=number(first(".review-count").text()),
        in_stock=first(".in-stock") is not None,
        picked=date.fromisoformat(first("time.picked").attrs["datetime"]),
        grams=number(first(".specs .weight").text()),
        description=prose([first("#description").text()]),
        breadcrumbs=[link.text() for link in tree.css(".breadcrumbs a")],
        images=[urljoin(url, image.attrs["src"]) for image in tree.css(".gallery img")],
    )


def listing(response: HtmlResponse) -> Listing:
    tree, url = LexborHTMLParser(response.body), response.url
    rows = [
        Row(
            sku=card.attrs["data-sku"],
            name=card.css_first("a.name").text().strip(),
            url=urljoin(url, card.css_first("a.name").attrs["href"]),
            image=urljoin(url, card.css_first("img.thumb").attrs["src"]),
            price=money(card.css_first(".cost").text()),
            rating=float(card.css_first(".stars").attrs["data-rating"]),
        )
        for card in tree.css("li.card")
    ]
    following = tree.css_first("a.next")
    return Listing(rows, following and urljoin(url, following.attrs["href"]))
