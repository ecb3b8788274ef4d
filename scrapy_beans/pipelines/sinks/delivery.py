from scrapy.crawler import Crawler


def install(crawler: Crawler) -> None: ...
