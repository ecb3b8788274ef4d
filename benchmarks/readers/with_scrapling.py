"""Scrapling's parser, which is built on lxml."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapling.parser import Selector

from benchmarks.readers import JSON_LD, XPATH, assigned_json, json_blocks, leads_to_a_page

if TYPE_CHECKING:  # Crawls that do not use Scrapy import this module too.
    from scrapy.http import HtmlResponse


def _parsed(response: HtmlResponse) -> Selector:
    return Selector(response.body, url=response.url, encoding=response.encoding)


def _text(element: Selector | None) -> str | None:
    return None if element is None else element.get_all_text(separator=" ", strip=True)


def fields_of(page: Selector) -> dict[str, Any]:
    css = page.css
    return {
        "title": css("title::text").get(),
        "heading": _text(css("h1").first),
        "language": css("html::attr(lang)").get(),
        "description": css("meta[name=description]::attr(content)").get(),
        "image": css("meta[property='og:image']::attr(content)").get(),
        "canonical": css("link[rel=canonical]::attr(href)").get(),
        "published": css("time::attr(datetime)").get(),
        "author": _text(css(".author").first),
        "sections": [_text(section) for section in css("h2")],
        "pictures": css("img::attr(src)").getall(),
    }


def fields(response: HtmlResponse) -> dict[str, Any]:
    return fields_of(_parsed(response))


def links(response: HtmlResponse) -> list[str]:
    page = _parsed(response)
    return [page.urljoin(href) for href in page.css("a::attr(href)").getall() if leads_to_a_page(href)]


def json_ld(response: HtmlResponse) -> list[Any]:
    return json_blocks(_parsed(response).css(f"{JSON_LD}::text").getall())


def xpath(response: HtmlResponse) -> list[str]:
    return _parsed(response).xpath(XPATH).getall()


def variable(response: HtmlResponse) -> Any:
    return assigned_json(_parsed(response).css("script::text").getall())
