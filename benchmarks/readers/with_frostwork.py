"""frostwork, which matches all its selectors in one scan and builds no tree."""

from typing import Any
from urllib.parse import urljoin

from frostwork import Page
from scrapy.http import HtmlResponse

from benchmarks.readers import JSON_LD, XPATH, assigned_json, json_blocks, leads_to_a_page

FIELDS = (
    Page()
    .field("title", "title::text")
    .field("heading", "normalize-space(//h1)")
    .field("language", "html::attr(lang)")
    .field("description", "meta[name=description]::attr(content)")
    .field("image", "meta[property='og:image']::attr(content)")
    .field("canonical", "link[rel=canonical]::attr(href)")
    .field("published", "time::attr(datetime)")
    .one("author", ".author", {"text": (".//text()", "join", "")})
    .many("sections", "h2", {"text": (".//text()", "join", "")})
    .field_all("pictures", "img::attr(src)")
)
LINKS = Page().field("base", "base::attr(href)").field_all("hrefs", "a::attr(href)")
BLOCKS = Page().field_all("texts", f"{JSON_LD}::text")
TITLES = Page().field_all("texts", XPATH)
SCRIPTS = Page().field_all("texts", "script::text")


def fields(response: HtmlResponse) -> dict[str, Any]:
    found = FIELDS.extract_response(response).to_dict()
    author = found["author"] and found["author"]["text"]
    return found | {"author": author, "sections": [section["text"] for section in found["sections"]]}


def links(response: HtmlResponse) -> list[str]:
    found = LINKS.extract_response(response).to_dict()
    base = urljoin(response.url, found["base"] or "")
    return [urljoin(base, href) for href in found["hrefs"] if leads_to_a_page(href)]


def json_ld(response: HtmlResponse) -> list[Any]:
    return json_blocks(BLOCKS.extract_response(response).get_all("texts"))


def xpath(response: HtmlResponse) -> list[str]:
    return TITLES.extract_response(response).get_all("texts")


def variable(response: HtmlResponse) -> Any:
    return assigned_json(SCRIPTS.extract_response(response).get_all("texts"))
