"""Reading beans with no crawler."""

import asyncio
import logging
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from w3lib.url import canonicalize_url

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.errors import ExtractionError, ReadError
from scrapy_beans.extraction.file_store import store_file_of
from scrapy_beans.extraction.matches import arrived
from scrapy_beans.extraction.outcome import Outcome, Problem
from scrapy_beans.extraction.plan import plan_of, unknown_placeholder
from scrapy_beans.extraction.scope import Reading
from scrapy_beans.parsing.page import Fetch, FetchRequest, Page
from scrapy_beans.routing import query_params, view_of

logger = logging.getLogger(__name__)

B = TypeVar("B", bound=Bean)
Responses = Mapping[str, str | bytes | Page]

_URL_ALONE = re.compile(r"\s*+((?:[a-z]++://|www\.)[^\s<]++)\s*+", re.I)


def extract(bean: type[B], page: Any, *, url: str = "", responses: Responses | None = None) -> B:
    """Read one bean from a page. Nothing is downloaded.

    Args:
        bean: The bean class.
        page: The page, as `str`, `bytes`, a `Page` or a Scrapy response.
        url: The page's address, for relative links and URL parameters. A response brings its own.
        responses: The replies for `Ajax` fields, by URL.

    Raises:
        ExtractionError: If the page gives no bean, as when a required field is missing.

    Example:
        ```python
        class Product(Bean):
            title: str = Text("h1")

        assert extract(Product, "<h1>Tea</h1>").title == "Tea"
        ```
    """
    page = given_page(bean, page, url)
    return _one(bean, page, read_offline(bean, page, responses))


def extract_all(bean: type[B], page: Any, *, url: str = "", responses: Responses | None = None) -> list[B]:
    """Read a bean for each match of its `each` option. A row that is dropped is logged and left out.

    Args:
        bean: The bean class.
        page: The page, as `str`, `bytes`, a `Page` or a Scrapy response.
        url: The page's address, for relative links and URL parameters. A response brings its own.
        responses: The replies for `Ajax` fields, by URL.

    Example:
        ```python
        class Row(Bean, each="li"):
            name: str = Text("b")

        rows = extract_all(Row, "<li><b>Tea</b></li><li><b>Cup</b></li>")
        assert [row.name for row in rows] == ["Tea", "Cup"]
        ```
    """
    outcome = read_offline(bean, given_page(bean, page, url), responses)
    has_rows = options_of(bean).each is not None
    fatal = outcome.fatal
    _report(outcome, fatal if fatal and (fatal.field == "each" or not has_rows) else None)
    return cast(list[B], outcome.beans)


async def extract_async(bean: type[B], page: Any, *, fetch: Fetch, url: str = "") -> B:
    """Read one bean from a page, and make the requests of its `Ajax` fields.

    Args:
        bean: The bean class.
        page: The page, as `str`, `bytes`, a `Page` or a Scrapy response.
        url: The page's address, for relative links and URL parameters. A response brings its own.
        fetch: An async function from a `FetchRequest` to a `Page`. In a spider, use `fetcher(self.crawler)`.

    Raises:
        ExtractionError: If the page gives no bean, as when a required field is missing.

    Example:
        ```python
        async def parse(self, response):
            yield await extract_async(Product, response, fetch=fetcher(self.crawler))
        ```
    """
    page = given_page(bean, page, url)
    return _one(bean, page, await arrived(_start(bean, page, fetch, may_block=False)))


def given_page(bean: type[Bean], page: Any, url: str) -> Page:
    if isinstance(page, str) and (found := _URL_ALONE.fullmatch(page)):
        name = getattr(bean, "__name__", "")
        raise ExtractionError(
            f"{name}: {found[1]!r:.200} is a URL, and extract does not download. Pass the page's text or its response, "
            "with the address in url=, or see `scrapy beans try`. If a page's whole text is a URL, pass Page(text).",
            bean=name,
            url=found[1],
        )
    return as_page(page, url)


def as_page(page: Any, url: str) -> Page:
    if isinstance(page, str | bytes):
        return Page(page, url)
    if not isinstance(page, Page):
        if not hasattr(page, "body"):
            raise TypeError(f"A page is str, bytes, a Page or a Scrapy response, not {type(page).__name__}.")
        page = Page.of(page)
    assert isinstance(page, Page)
    return page._replace(url=url) if url and url != page.url else page


def _start(bean: type[Bean], page: Page, fetch: Fetch, *, may_block: bool) -> Any:
    plan = plan_of(bean)
    page = page._decoded_as(options_of(bean).encoding)
    encoding = page._encoding_of(page.url)
    params = query_params(page.url, encoding) if "?" in page.url else {}
    if page.url:
        params |= plan.reader.match(page.url, encoding) or {}
    if not plan.reader.templates:
        for place, name in plan.parameters:
            if name not in params:
                raise unknown_placeholder(place, name, [*bean.__bean__.fields, *params])
    reading = Reading(page, fetch, params, {}, (), plan.variable_names, may_block, encoding)
    if not may_block:
        reading.store_file = store_file_of(fetch)
    return plan.start(reading)


def read_offline(bean: type[Bean], page: Page, responses: Responses | None) -> Outcome:
    result = _start(bean, page, _replay(responses or {}), may_block=True)
    if isinstance(result, Outcome):
        return result
    # In a thread of its own, so that a loop that is running in this one, as in a callback, is no obstacle.
    with ThreadPoolExecutor(1) as thread:
        return cast(Outcome, thread.submit(asyncio.run, result).result())


def _replay(responses: Responses) -> Fetch:
    async def fetch(request: FetchRequest) -> Page:
        reply = responses.get(request.url)
        if reply is None:
            wanted = canonicalize_url(request.url), view_of(request.url)
            same = (body for url, body in responses.items() if (canonicalize_url(url), view_of(url)) == wanted)
            reply = next(same, None)
        if reply is None:
            raise ReadError("there is no reply for it", "Add the URL to responses=, or use extract_async.")
        return Page(reply, request.url) if isinstance(reply, str | bytes) else as_page(reply, "")

    return fetch


def _one(bean: type[B], page: Page, outcome: Outcome) -> B:
    _report(outcome, outcome.fatal)
    if outcome.beans:
        return cast(B, outcome.beans[0])
    name, options = bean.__name__, options_of(bean)
    selector = options.each or ""
    if outcome.declined_by:
        selector = options.only_if or ""
        field, fault = "only_if", f'"{selector}" matched nothing, so this is a page of another kind'
    elif outcome.left_out.get(name):
        field, fault = "when", f"it left out {'every row' if options.each else 'the bean'}"
    elif outcome.discarded:
        field, fault = "clean", "raised DropItem"
    else:
        field, fault = "each", f'"{selector}" matched nothing'
    where = f" (at {page.url})" if page.url else ""
    raise ExtractionError(f"{name}.{field}: {fault}{where}.", bean=name, field=field, selector=selector, url=page.url)


def _report(outcome: Outcome, fatal: Problem | None) -> None:
    """Log the problems, and raise the fatal one."""
    if outcome.stop is not None:
        raise outcome.stop
    for problem in outcome.problems:
        if problem is not fatal:
            logger.warning("%s", problem.message)
    if fatal:
        raise ExtractionError(
            fatal.message, bean=fatal.bean, field=fatal.field, selector=fatal.selector, url=fatal.url, text=fatal.text
        )
