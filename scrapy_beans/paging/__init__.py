"""Pagers, which say what request follows a page of a list."""

from scrapy_beans.paging.pagers import Cursor, NextLink, Offset, PageNumber, Submit

__all__ = ["Cursor", "NextLink", "Offset", "PageNumber", "Submit"]
