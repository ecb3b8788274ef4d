"""The public names are promised for ever, so adding or losing one is a decision."""

import re
from pathlib import Path

import pytest

import scrapy_beans

DOCS = Path(__file__).parents[1] / "docs"
FIELDS = {
    *("Attr", "Exists", "File", "Html", "Image", "Link", "Nested", "Text"),
    *("Json", "JsVar", "Regex"),
    *("Carried", "Const", "CurrentRequest", "Param", "Trail", "Url"),
    *("Ajax", "Custom", "First"),
}
ERRORS = {"BeansError", "DeclarationError", "ExtractionError", "FrontierError", "SettingsError"}
READING = {"Bean", "Context", "FetchRequest", "Page", "extract", "extract_all", "extract_async"}
CRAWLING = {"Addon", "BeanSpider", "crawl_broken", "fetcher", "lane_closed"}
DOWNLOADING = {"Browser", "Click", "Fill", "Login", "Script", "Scroll", "StoredFile", "Wait"}
PIPELINES = {"Printer", "Record", "Rejected", "Sink", "Unique"}
PUBLIC = PIPELINES | DOWNLOADING | FIELDS | ERRORS | READING | CRAWLING


def test_these_are_the_public_names():
    assert sorted(scrapy_beans.__all__) == sorted(PUBLIC)


def test_star_import_gives_every_name():
    namespace = {}
    exec("from scrapy_beans import *", namespace)
    assert set(namespace) - {"__builtins__"} == PUBLIC


def test_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'scrapy_beans' has no attribute 'Txet'"):
        _ = scrapy_beans.Txet


def test_every_error_is_a_beans_error():
    assert {name for name in ERRORS if issubclass(getattr(scrapy_beans, name), scrapy_beans.BeansError)} == ERRORS


def test_manual_explains_every_name():
    prose = [re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8")) for page in DOCS.rglob("*.md")]
    quoted = " ".join(span for page in prose for span in re.findall(r"`([^`]+)`", page))
    assert PUBLIC - set(re.findall(r"\w+", quoted)) == set()
