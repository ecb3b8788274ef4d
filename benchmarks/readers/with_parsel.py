"""Hand-written parsel, one query for each field."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from parsel import Selector

from benchmarks.readers import JSON_LD, XPATH, assigned_json, json_blocks, leads_to_a_page

if TYPE_CHECKING:  # Crawls that do not use Scrapy import this module too.
    from scrapy.http import HtmlResponse


def fields(page: HtmlResponse | Selector) -> dict[str, Any]:
    css = page.css
    return {
        "title": css("title::text").get(),
        "heading": css("h1").xpath("normalize-space()").get(),
        "language": css("html::attr(lang)").get(),
        "description": css("meta[name=description]::attr(content)").get(),
        "image": css("meta[property='og:image']::attr(content)").get(),
        "canonical": css("link[rel=canonical]::attr(href)").get(),
        "published": css("time::attr(datetime)").get(),
        "author": css(".author").xpath("normalize-space()").get(),
        "sections": css("h2").xpath("normalize-space()").getall(),
        "pictures": css("img::attr(src)").getall(),
    }


def links(response: HtmlResponse) -> list[str]:
    return [response.urljoin(href) for href in response.css("a::attr(href)").getall() if leads_to_a_page(href)]


def json_ld(response: HtmlResponse) -> list[Any]:
    return json_blocks(response.css(f"{JSON_LD}::text").getall())


def xpath(response: HtmlResponse) -> list[str]:
    return response.xpath(XPATH).getall()


def variable(response: HtmlResponse) -> Any:
    return assigned_json(response.css("script::text").getall())
