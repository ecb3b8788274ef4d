"""JSON and JSONP with every digit kept, queried by JSONPath."""

from scrapy_beans.parsing.json.parsing import parse_json, parse_loose_json, plain
from scrapy_beans.parsing.json.path import compile_path

__all__ = ["compile_path", "parse_json", "parse_loose_json", "plain"]
