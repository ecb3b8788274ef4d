"""Scrapy with frostwork."""

from frostwork import Page

from benchmarks.readers.with_frostwork import fields
from benchmarks.spiders.on_scrapy import run_handwritten

HEADING = Page().field("heading", "h1::text")

if __name__ == "__main__":
    run_handwritten(real=fields, tiny=lambda response: HEADING.extract_response(response).to_dict())
