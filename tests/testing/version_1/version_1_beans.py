from decimal import Decimal

from scrapy_beans import Ajax, Bean, Json, Param, Text


class Product(Bean, url="/p/{sku}"):
    sku: str = Param()
    title: str = Text("h1")
    price: Decimal = Ajax("/price", Json("$.amount"), json={"sku": "{sku}"})
