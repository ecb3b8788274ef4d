"""Scrapy with parsel."""

from benchmarks.readers.with_parsel import fields
from benchmarks.spiders.on_scrapy import run_handwritten

if __name__ == "__main__":
    run_handwritten(real=fields, tiny=lambda response: {"heading": response.css("h1::text").get()})
