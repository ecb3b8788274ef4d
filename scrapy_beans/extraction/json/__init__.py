"""JSON and JSONP with every digit kept, queried by JSONPath."""

from scrapy_beans.extraction.json.parsing import parse_json, plain
from scrapy_beans.extraction.json.path import compile_path

__all__ = ["compile_path", "parse_json", "plain"]
