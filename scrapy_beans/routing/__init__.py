"""URL templates, the router that chooses among them, and ranges in start URLs."""

from scrapy_beans.routing.address import keep_query, query_params, view_of, without_anchor, without_session_id
from scrapy_beans.routing.ranges import expand_ranges
from scrapy_beans.routing.router import Match, Router
from scrapy_beans.routing.syntax import compile_template
from scrapy_beans.routing.template import UrlTemplate

__all__ = [
    "Match",
    "Router",
    "UrlTemplate",
    "compile_template",
    "expand_ranges",
    "keep_query",
    "query_params",
    "view_of",
    "without_anchor",
    "without_session_id",
]
