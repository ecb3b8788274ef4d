"""Fetching a picture's style sheets and images through the crawl, so that the browser never asks the site."""

import asyncio
import re
from base64 import b64encode
from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response, TextResponse
from scrapy.http.request import NO_CALLBACK

from scrapy_beans import meta
from scrapy_beans.console.bounds import Bounds
from scrapy_beans.console.picture import Picture, clean_css
from scrapy_beans.console.view import CrawlView
from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.state import CrawlState

MOST_SHEETS, MOST_IMAGES = 16, 24
SHEET_BYTES, IMAGE_BYTES = 2_000_000, 500_000
SECONDS = 8
_AT_ONCE = 3
_IMAGE_TYPE = re.compile(r"image/(?:png|jpeg|gif|webp|avif)")
# Any other address may count a visit or act on the session, as <img src="/logout"> would.
_IMAGE_URL = re.compile(r"[^?#]*\.(?:png|jpe?g|gif|webp|avif)(?:[?#]|$)", re.I)


async def fetch_files(crawl: CrawlView, picture: Picture) -> dict[str, Any]:
    """The text of each style sheet and the `data:` URL of each image that came in time, with the nodes they are for."""
    bounds = crawl.bounds
    sheets = _within(bounds, list(picture.sheets.values()))[:MOST_SHEETS]
    images = _within(bounds, list(filter(_IMAGE_URL.match, picture.images.values())))[:MOST_IMAGES]
    pending = iter([*((url, SHEET_BYTES) for url in sheets), *((url, IMAGE_BYTES) for url in images)])
    replies: dict[str, Response] = {}

    async def download(crawler: Crawler) -> None:
        for url, size in pending:
            values = {meta.CONSOLE_TRIED: bounds, "download_maxsize": size, "dont_retry": True}
            # The picture does without a file that fails, whatever the reason.
            with suppress(Exception):
                replies[url] = await CrawlState.of(crawler).limiter.download(Request(url, NO_CALLBACK, meta=values))

    if sheets or images:
        async with crawl.fetching() as crawler:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(download(crawler) for _ in range(_AT_ONCE))), SECONDS)
    return await asyncio.to_thread(_files, picture, {url: each for url, each in replies.items() if each.status == 200})


def _within(bounds: Bounds, urls: list[str]) -> list[str]:
    allowed = []
    for url in dict.fromkeys(urls):
        with suppress(DeclarationError, ValueError):
            bounds.check(Request(url))
            allowed.append(url)
    return allowed


def _files(picture: Picture, replies: dict[str, Response]) -> dict[str, Any]:
    sheets, images = [], []
    for url, reply in replies.items():
        kind = (reply.headers.get("Content-Type") or b"").decode("latin-1").partition(";")[0].strip().lower()
        if kind == "text/css" and isinstance(reply, TextResponse):
            sheets.append({"nodes": _nodes(picture.sheets, url), "text": clean_css(reply.text)})
        elif _IMAGE_TYPE.fullmatch(kind):
            data = f"data:{kind};base64,{b64encode(reply.body).decode()}"
            images.append({"nodes": _nodes(picture.images, url), "data": data})
    return {"sheets": sheets, "images": images, "missing_sheets": len({*picture.sheets.values()}) - len(sheets)}


def _nodes(urls: dict[int, str], url: str) -> list[int]:
    return [node for node, each in urls.items() if each == url]
