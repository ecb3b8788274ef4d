"""Scrapy's ItemLoader."""

from datetime import date

from itemloaders.processors import Compose, Identity, MapCompose, TakeFirst
from scrapy.http import HtmlResponse
from scrapy.loader import ItemLoader

from benchmarks.shop.plain import WEIGHT, Listing, PlainShop, Product, Row, money, number, prose


class Loader(ItemLoader):
    default_item_class = dict
    default_output_processor = TakeFirst()
    title_in = brand_in = name_in = MapCompose(str.strip)
    price_in = old_price_in = MapCompose(money)
    rating_in = MapCompose(float)
    reviews_in = grams_in = MapCompose(number)
    picked_in = MapCompose(date.fromisoformat)
    in_stock_out = Compose(bool)
    description_out = Compose(prose)
    breadcrumbs_out = images_out = Identity()


def detail(response: HtmlResponse, by_xpath: bool = False) -> Product:
    loader, absolute = Loader(response=response), MapCompose(response.urljoin)
    loader.add_css("sku", ".product::attr(data-sku)")
    loader.add_css("canonical", "link[rel=canonical]::attr(href)", absolute)
    loader.add_css("title", "h1.product-title::text")
    loader.add_css("brand", ".summary .brand::text")
    loader.add_css("price", ".offer .price::text")
    loader.add_css("old_price", ".offer .old-price::text")
    loader.add_css("currency", "meta[property='product:price:currency']::attr(content)")
    loader.add_css("rating", ".rating::attr(data-rating)")
    loader.add_css("reviews", ".review-count::text")
    loader.add_css("in_stock", ".in-stock")
    loader.add_css("picked", "time.picked::attr(datetime)")
    if by_xpath:
        loader.add_xpath("grams", WEIGHT)
    else:
        loader.add_css("grams", ".specs .weight::text")
    loader.add_css("description", "#description ::text")
    loader.add_css("breadcrumbs", ".breadcrumbs a::text")
    loader.add_css("images", ".gallery img::attr(src)", absolute)
    return Product(**loader.load_item())


def detail_by_xpath(response: HtmlResponse) -> Product:
    return detail(response, by_xpath=True)


def listing(response: HtmlResponse) -> Listing:
    rows, absolute = [], MapCompose(response.urljoin)
    for card in response.css("li.card"):
        loader = Loader(selector=card)
        loader.add_value("sku", card.attrib["data-sku"])
        loader.add_css("name", "a.name::text")
        loader.add_css("url", "a.name::attr(href)", absolute)
        loader.add_css("image", "img.thumb::attr(src)", absolute)
        loader.add_css("price", ".cost::text")
        loader.add_css("rating", ".stars::attr(data-rating)")
        rows.append(Row(**loader.load_item()))
    following = response.css("a.next::attr(href)").get()
    return Listing(rows, following and response.urljoin(following))


class Shop(PlainShop):
    detail, listing = detail, listing
