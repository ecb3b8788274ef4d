"""Serving the shop: a chain of list pages, each of which links to 50 products."""

from functools import cache

from aiohttp import web

from benchmarks.shop import pages

_DISTINCT_PRODUCTS = 1000


@cache
def _detail(number: int) -> bytes:
    return pages.detail(number)


def page_count(lists: int) -> int:
    return lists * (pages.ROWS + 1)


async def answer(lists: int, request: web.BaseRequest) -> web.Response:
    _, folder, number = request.path.split("/")
    body = pages.listing(int(number), lists - 1) if folder == "c" else _detail(int(number) % _DISTINCT_PRODUCTS)
    return web.Response(body=body, content_type="text/html", charset="utf-8")
