"""PDF and DOCX documents, read as HTML."""

from scrapy_beans.parsing.documents.conversion import THREADS, format_of, to_html

__all__ = ["THREADS", "format_of", "to_html"]
