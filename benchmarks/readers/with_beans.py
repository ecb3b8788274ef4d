"""scrapy-beans."""

from typing import Any

from scrapy.http import HtmlResponse

from benchmarks.readers import JSON_LD, VARIABLE, XPATH
from scrapy_beans import Attr, Bean, Json, JsVar, Link, Text, extract


class Fields(Bean):
    title: str | None = Text("title")
    heading: str | None = Text("h1")
    language: str | None = Attr("html", "lang")
    description: str | None = Attr("meta[name=description]", "content")
    image: str | None = Attr("meta[property='og:image']", "content")
    canonical: str | None = Attr("link[rel=canonical]", "href")
    published: str | None = Attr("time", "datetime")
    author: str | None = Text(".author")
    sections: list[str] = Text("h2")
    pictures: list[str] = Attr("img", "src")


class Links(Bean):
    urls: list[str] = Link("a")


class Blocks(Bean):
    blocks: list[Any] = Json("$", css=JSON_LD)


class Titles(Bean):
    texts: list[str] = Text(xpath=XPATH)


class Variable(Bean):
    value: dict[str, Any] | None = JsVar(VARIABLE)


def fields(response: HtmlResponse) -> Fields:
    return extract(Fields, response)


def links(response: HtmlResponse) -> list[str]:
    return extract(Links, response).urls


def json_ld(response: HtmlResponse) -> list[Any]:
    return extract(Blocks, response).blocks


def xpath(response: HtmlResponse) -> list[str]:
    return extract(Titles, response).texts


def variable(response: HtmlResponse) -> Any:
    return extract(Variable, response).value
