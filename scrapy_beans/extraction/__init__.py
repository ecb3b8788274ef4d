"""Reading beans from pages: a page and an injected `fetch` go in; beans, links and problems come out."""

from scrapy_beans.extraction.extract import extract, extract_all, extract_async
from scrapy_beans.extraction.outcome import FoundLink, Outcome, Problem
from scrapy_beans.extraction.plan import Plan, plan_of, read_page
from scrapy_beans.extraction.scope import FieldObserver
from scrapy_beans.parsing.page import Fetch, FetchRequest, Page

__all__ = [
    "Fetch",
    "FetchRequest",
    "FieldObserver",
    "FoundLink",
    "Outcome",
    "Page",
    "Plan",
    "Problem",
    "extract",
    "extract_all",
    "extract_async",
    "plan_of",
    "read_page",
]
