from scrapy_beans import BeanSpider


class ShopRules(BeanSpider):
    """Crawls the demo shop by the rule file beside this module; `-a shop=URL` sets its variable."""

    name = "shop-rules"
    rule_files = ("shop.yaml",)
