from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response


def install(crawler: Crawler) -> None: ...


def page_fault(crawler: Crawler, request: Request, response: Response) -> str | None:
    """Why a page with a good status is not the one that was wanted, or `None`."""
    return None
