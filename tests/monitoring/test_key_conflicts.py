from itertools import count

import pytest

SHOP = """
class Plain:
    def process_item(self, item):
        return {"sku": item.sku, "price": item.price}
class Product(Bean, url="/p/{n}", key="sku"):
    sku: str = Text("h1")
    price: Decimal = Text("b")
class S(BeanSpider):
    name, beans, start_urls = "s", [Product], [SITE + "/p/{0..%d}"]
"""
AGAIN = """
    async def parse(self, response):
        async for item in super().parse(response):
            yield item
        if not response.meta.get("again"):
            yield scrapy.Request(response.url, dont_filter=True, meta={"again": True})
"""


@pytest.mark.parametrize("settings", ["", 'ITEM_PIPELINES = {"spiders.Plain": 1}'], ids=["bean", "dict"])
def test_items_with_one_key_and_other_values_are_counted_and_named(serve, project, settings):
    pages = [("mug", "1.50"), ("mug", "2.50"), ("pot", "3.5"), ("pot", "3.50")]
    site = serve(lambda hit: "<h1>{}</h1><b>{}</b>".format(*pages[int(hit.path[3:])]))
    run = project.write(site, SHOP % 3, settings).crawl()
    assert (len(run.items), run.stat("beans/key_conflicts/Product")) == (4, 1)
    assert "Product key: 1 of its items had an earlier item's key" in run.log
    assert "sku='mug'" in run.log


@pytest.mark.parametrize(("extra", "settings"), [(AGAIN, ""), ("", "BEANS_LOOP = True\nCLOSESPIDER_ITEMCOUNT = 4")])
def test_a_page_that_changed_before_it_was_read_again_is_no_conflict(serve, project, extra, settings):
    prices = count()
    site = serve(lambda hit: f"<h1>{hit.path}</h1><b>{next(prices)}</b>")
    run = project.write(site, SHOP % 1 + extra, settings).crawl(BEANS_LOOP_INTERVAL=0)
    assert (len(run.items) >= 4, run.stat("beans/key_conflicts/Product")) == (True, 0)
