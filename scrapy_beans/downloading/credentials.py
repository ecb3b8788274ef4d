"""Keeping the secrets of requests and beans to the origins that they were written for."""

import logging
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from tldextract import TLDExtract

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.extraction import plan_of
from scrapy_beans.extraction.plan import PageReader
from scrapy_beans.routing.address import parse_address
from scrapy_beans.routing.same_site import is_downgrade, is_private, may_receive, origin_of
from scrapy_beans.routing.template import PartsTemplate
from scrapy_beans.runtime.failures import RequestFailed
from scrapy_beans.runtime.registry import all_beans, readers_of
from scrapy_beans.runtime.requests import asker_of, first_url, home_of
from scrapy_beans.runtime.spider import has_beans

logger = logging.getLogger(__name__)

# With no URLs, it uses the list of public suffixes that it was installed with.
_split_host = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def site_of(url: str) -> str:
    """The registered domain, which a site's API shares on whatever subdomain or port."""
    host = _split_host(url)
    if host.suffix or host.ipv4 or host.ipv6:
        return f"{host.domain}.{host.suffix}"
    # An ending that is not public, such as .internal, is taken for a suffix of one label.
    return f"{host.subdomain.rpartition('.')[2]}.{host.domain}"


class CredentialPolicy:
    """Allows secrets only to hosts that the spider's author wrote down, not to one that a page or redirect chose."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._collect_ajax_urls()
        crawler.signals.connect(self._collect_ajax_urls, signals.beans_changed)

    def _collect_ajax_urls(self) -> None:
        urls = {url for bean in all_beans(self._crawler) for url in plan_of(bean).ajax_urls}
        self._ajax_urls = [url for url in urls if (host := urlsplit(url).netloc) and "{" not in host]

    def allows(self, bean: type[Bean], request: Request) -> bool:
        """Whether the request may have the bean's cookies and private headers."""
        if naming := _templates_naming(bean, request.url):
            return _keeps_scheme(naming, request)
        templates = PageReader.of(bean).templates
        if templates and all(isinstance(each, PartsTemplate) and _names_host(each) for each in templates):
            return False
        if may_receive(home_of(request), request.url):
            return True
        return request.meta.get(meta.AJAX_BEAN) is bean and self._is_declared_ajax(request)

    def allows_call(self, request: Request, asker: Request) -> bool:
        """Whether a field's request may have its secrets, given how the crawl came to the page that makes it."""
        if not may_receive(asker.url, request.url) or self._is_declared_ajax(request):
            return True
        naming = [each for bean in readers_of(self._crawler, asker) for each in _templates_naming(bean, asker.url)]
        return _keeps_scheme(naming, asker) if naming else may_receive(first_url(asker), asker.url)

    def _is_declared_ajax(self, request: Request) -> bool:
        first, asker = first_url(request), asker_of(request)
        scheme = urlsplit(asker.url if asker else first).scheme
        urls = (f"{scheme}:{url}" if url.startswith("//") else url for url in self._ajax_urls)
        return may_receive(first, request.url) and any(may_receive(url, first) for url in urls)


class OwnOriginMiddleware:
    """A request that a redirect has led to another origin loses its private headers, and fails if it has a body.

    Scrapy removes only `Authorization` and `Cookie`, and repeats the body after a 307 or 308. This comes before the
    hooks and the project's default headers, which then apply to the new URL. A plain spider's own requests are
    left as Scrapy has them.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._policy = CredentialPolicy(crawler)
        self._has_beans = has_beans(crawler.spider)
        self._has_warned = False

    def process_request(self, request: Request) -> None:
        if earlier := request.meta.get("redirect_urls"):
            is_ours = self._has_beans or meta.AJAX in request.meta
            if is_ours and request.meta.get(meta.CHECKED_REDIRECTS) != len(earlier):
                if not may_receive(earlier[-1], request.url):
                    self._withhold(request, "If that address is to have them, request it directly.")
                request.meta[meta.CHECKED_REDIRECTS] = len(earlier)
        elif (
            (asker := asker_of(request))
            and (request.body or _private_headers(request))
            and not self._policy.allows_call(request, asker)
        ):
            self._withhold(request, "If that address is to have them, name it in the bean's `url` or the Ajax URL.")

    def _withhold(self, request: Request, advice: str) -> None:
        place = origin_of(request.url)
        if request.body:
            raise RequestFailed(f"its body and private headers are not sent to another origin, {place}. {advice}")
        names = _private_headers(request)
        for name in names:
            del request.headers[name]
        # The jar and the project's defaults put theirs back.
        defaults = {name.title() for name in self._crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")}
        if lost := sorted(set(names) - defaults - {"Cookie"}):
            self._crawler.stats.inc_value("beans/options/withheld")
            if not self._has_warned:
                self._has_warned = True
                logger.warning("The headers %s were not sent to %s. %s", ", ".join(lost), place, advice)


def _private_headers(request: Request) -> list[str]:
    """The private headers that would reach the site: not the proxy's, nor those that our middlewares take off."""
    names = (name.decode("latin-1") for name in request.headers)
    return [name for name in names if is_private(name) and not name.startswith(("Proxy-", "X-Beans-"))]


def _names_host(template: PartsTemplate) -> bool:
    return template.origin is not None and bool(template.origin[0].literal.strip("."))


def _templates_naming(bean: type[Bean], url: str) -> list[PartsTemplate]:
    """The bean's templates that spell out the URL's host and port."""
    address = parse_address(url)
    return [
        each
        for each in PageReader.of(bean).templates
        if isinstance(each, PartsTemplate) and each.origin and _names_host(each)
        if each.origin[0].match(address.host) is not None and each.origin[1].match(address.port) is not None
    ]


def _keeps_scheme(templates: list[PartsTemplate], request: Request) -> bool:
    """A template fits both schemes, but one that says https keeps its secrets from http."""
    if is_downgrade(first_url(request), request.url):
        return False
    return not all(is_downgrade(each.source, request.url) for each in templates)
