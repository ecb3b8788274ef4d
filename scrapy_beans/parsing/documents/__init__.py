"""PDF and DOCX documents, read as HTML."""

from scrapy_beans.parsing.documents.conversion import THREADS, to_html
from scrapy_beans.parsing.documents.formats import format_of

__all__ = ["THREADS", "format_of", "to_html"]
