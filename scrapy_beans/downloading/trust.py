"""Which hosts may be sent a bean's cookies and private headers."""

from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.engine.origins import asker_of, first_url, home_of, same_site
from scrapy_beans.engine.readers import all_beans
from scrapy_beans.extraction import plan_of
from scrapy_beans.extraction.page_reader import PageReader
from scrapy_beans.routing.address import parse_address
from scrapy_beans.routing.template import PartsTemplate


class Trust:
    """Only hosts that the spider's author wrote down: never one that a page or a redirect chose."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._learn()
        crawler.signals.connect(self._learn, signals.beans_changed)

    def _learn(self) -> None:
        urls = {url for bean in all_beans(self._crawler) for url in plan_of(bean).ajax_urls}
        self._ajax_urls = [url for url in urls if (host := urlsplit(url).netloc) and "{" not in host]

    def allows(self, bean: type[Bean], request: Request) -> bool:
        templates = PageReader.of(bean).templates
        origins = [
            each.origin for each in templates if isinstance(each, PartsTemplate) and each.origin and _names_host(each)
        ]
        address = parse_address(request.url)
        if any(host.match(address.host) is not None and port.match(address.port) is not None for host, port in origins):
            return not (request.url.startswith("http:") and first_url(request).startswith("https:"))
        if origins and len(origins) == len(templates):
            return False
        if same_site(home_of(request), request.url):
            return True
        return request.meta.get(meta.AJAX_BEAN) is bean and self._is_declared_ajax(request)

    def _is_declared_ajax(self, request: Request) -> bool:
        first, asker = first_url(request), asker_of(request)
        scheme = urlsplit(asker.url if asker else first).scheme
        urls = (f"{scheme}:{url}" if url.startswith("//") else url for url in self._ajax_urls)
        return same_site(first, request.url) and any(same_site(url, first) for url in urls)


def _names_host(template: PartsTemplate) -> bool:
    return template.origin is not None and bool(template.origin[0].literal.strip("."))
