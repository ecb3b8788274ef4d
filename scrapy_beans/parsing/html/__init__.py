"""HTML as a browser with scripts off sees it, and XML, queried by CSS or XPath."""

from scrapy_beans.parsing.html.css import compile_css
from scrapy_beans.parsing.html.document import Document, Node, Query
from scrapy_beans.parsing.html.parsing import parse_document, parse_fragment
from scrapy_beans.parsing.html.xpath import compile_xpath

__all__ = ["Document", "Node", "Query", "compile_css", "compile_xpath", "parse_document", "parse_fragment"]
