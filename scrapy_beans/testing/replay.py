"""Reading a fixture's pages again, offline."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.errors import BeansError, ReadError
from scrapy_beans.extraction import FetchRequest, Outcome, Page, plan_of, read_page
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.routing import query_params
from scrapy_beans.secrets import public_url
from scrapy_beans.testing.digests import digest
from scrapy_beans.testing.folder import Fixture


def replay(fixture: Fixture, folder: Path) -> dict[str, list[Any]]:
    """What the bean makes of the fixture today. Raises `BeansError` if it is dropped or asks for an unsaved reply."""
    bean = _import(fixture.bean, folder)
    unsaved: list[str] = []
    replies: dict[str, list[Page]] = {}
    for reply in fixture.replies:
        replies.setdefault(reply.digest, []).append(reply.page)

    async def fetch(request: FetchRequest) -> Page:
        if not (pages := replies.get(digest(request, fixture.version))):
            unsaved.append(f"{request.method} {public_url(request.url)}")
            raise ReadError("no reply is saved")
        # Requests that look alike get their replies in the order in which they were made.
        return pages.pop(0) if len(pages) > 1 else pages[0]

    reading = read_page(bean, fixture.page, fetch=fetch, params=_params(bean, fixture), carried=fixture.carried)
    # In a thread, so that an event loop which another test has left running is no obstacle.
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, reading).result()
    if unsaved:
        raise BeansError(f"{folder} has no reply for {unsaved[0]} with these headers and body. Save the fixture again.")
    if outcome.fatal:
        raise BeansError(f"{folder}: {outcome.fatal.message}")
    return summary(outcome)


def summary(outcome: Outcome) -> dict[str, list[Any]]:
    return {
        "items": json_data(outcome.beans),
        "links": [public_url(link.url) for link in outcome.links],
        "problems": sorted(f"{problem.bean}.{problem.field}" for problem in outcome.problems),
    }


def _params(bean: type[Bean], fixture: Fixture) -> dict[str, str]:
    """From today's template. The saved ones serve a bean that was forced on a URL which it does not fit."""
    url = fixture.page.url
    if not url:
        return fixture.params
    encoding = options_of(bean).encoding or fixture.page._encoding_of(url)
    matched = plan_of(bean).reader.match(url, encoding)
    if matched is None and fixture.routed:
        raise BeansError(f"{bean.__name__}'s URL template no longer fits {url}. Mend it, or save the fixture again.")
    return {**query_params(url, encoding), **(fixture.params if matched is None else matched)}


def _import(name: str, folder: Path) -> type[Bean]:
    root = next((each for each in folder.resolve().parents if (each / "scrapy.cfg").is_file()), None)
    if root and str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        bean: type[Bean] = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BeansError(f'{folder}: cannot import {name} ({error}). If it has moved, correct "bean" there.') from None
    return bean
