"""The bean that an item was before the pipelines, which may have replaced it with a dict."""

from contextvars import ContextVar

from scrapy_beans.beans import Bean

current_bean: ContextVar[Bean | None] = ContextVar("current_bean", default=None)
"""Scrapy runs an item's pipelines and sends its `item_scraped` from one task, so that signal's handlers can read it."""
