"""Hand-written parsel, one query for each field."""

from datetime import date

from scrapy.http import HtmlResponse

from benchmarks.shop.plain import WEIGHT, Listing, PlainShop, Product, Row, money, number, prose


def detail(response: HtmlResponse, by_xpath: bool = False) -> Product:
    css = response.css
    return Product(
        sku=css(".product::attr(data-sku)").get(),
        canonical=response.urljoin(css("link[rel=canonical]::attr(href)").get()),
        title=css("h1.product-title::text").get().strip(),
        brand=css(".summary .brand::text").get().strip(),
        price=money(css(".offer .price::text").get()),
        old_price=money(css(".offer .old-price::text").get()),
        currency=css("meta[property='product:price:currency']::attr(content)").get(),
        rating=float(css(".rating::attr(data-rating)").get()),
        reviews=number(css(".review-count::text").get()),
        in_stock=bool(css(".in-stock")),
        picked=date.fromisoformat(css("time.picked::attr(datetime)").get()),
        grams=number((response.xpath(WEIGHT) if by_xpath else css(".specs .weight::text")).get()),
        description=prose(css("#description ::text").getall()),
        breadcrumbs=css(".breadcrumbs a::text").getall(),
        images=[response.urljoin(src) for src in css(".gallery img::attr(src)").getall()],
    )


def detail_by_xpath(response: HtmlResponse) -> Product:
    return detail(response, by_xpath=True)


def listing(response: HtmlResponse) -> Listing:
    rows = [
        Row(
            sku=card.attrib["data-sku"],
            name=card.css("a.name::text").get().strip(),
            url=response.urljoin(card.css("a.name::attr(href)").get()),
            image=response.urljoin(card.css("img.thumb::attr(src)").get()),
            price=money(card.css(".cost::text").get()),
            rating=float(card.css(".stars::attr(data-rating)").get()),
        )
        for card in response.css("li.card")
    ]
    following = response.css("a.next::attr(href)").get()
    return Listing(rows, following and response.urljoin(following))


class Shop(PlainShop):
    detail, listing = detail, listing
