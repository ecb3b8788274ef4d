from typing import Any

from scrapy_beans import BeanSpider
from teashop.beans import GiftSet, Listing, Product


class Shop(BeanSpider):
    """Crawls the demo shop; `-a shop=URL` says where it is."""

    name = "shop"
    beans = (Listing, Product, GiftSet)

    def __init__(self, shop: str = "http://127.0.0.1:8765", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start_urls = [shop + "/c/tea", shop + "/api/gift-sets?page={1..2}"]
