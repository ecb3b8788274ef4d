"""A draft as the console asks for it and shows it."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from scrapy_beans.beans.bean import HOOKS
from scrapy_beans.console.json_api import ApiError, member
from scrapy_beans.console.view import CrawlView, Data
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction.scope import is_web_url

MOST_URLS = 5
MOST_VALUES = 200


@dataclass(frozen=True)
class WantedDraft:
    urls: list[str]
    values: dict[str, list[str]]
    bean: str


def read_wanted(body: dict[str, Any]) -> WantedDraft:
    from scrapy_beans.drafting.items import check_name  # Drafting is slow to import, and few crawls need it.

    body = {"values": [], "bean": "Item"} | body
    urls, pairs, bean = member(body, "urls", list), member(body, "values", list), member(body, "bean", str)
    if not 0 < len(urls) <= MOST_URLS:
        raise ApiError(400, f"Give from 1 to {MOST_URLS} URLs.")
    if len(pairs) > MOST_VALUES or not all(isinstance(pair, dict) for pair in pairs):
        raise ApiError(400, f'Give up to {MOST_VALUES} values, each an object with "name" and "value".')
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, value = (member(pair, key, str).strip() for key in ("name", "value"))
        if not name:
            raise ApiError(400, f"The value {value!r:.80} has no name. Give it one, such as title.")
        if not value:
            raise ApiError(400, f"{name:.80} has no value. Give the text that the page shows.")
        values.setdefault(name, []).append(value)
    try:
        check_name(bean, "an item", reserved=())
        for name in values:
            check_name(name, "a field", reserved=HOOKS)
    except ValueError as error:
        raise ApiError(400, str(error)) from None
    return WantedDraft([*dict.fromkeys(map(_checked_url, urls))], values, bean)


def _checked_url(given: object) -> str:
    url = given.strip() if isinstance(given, str) else ""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise ApiError(400, f"{url!r:.200} cannot be requested ({error}).") from None
    if not is_web_url(url) or not parts.hostname or "\\" in parts.netloc:
        raise ApiError(400, f"{given!r:.200} is not an http or https URL.")
    if "@" in parts.netloc:
        raise ApiError(
            400,
            "Take the user and the password out of the URL, and start the console with "
            "-s HTTPAUTH_USER=... -s HTTPAUTH_PASS=... -s HTTPAUTH_DOMAIN=HOST.",
        )
    return url


async def draft_for(crawl: CrawlView, wanted: WantedDraft) -> tuple[str | None, Data]:
    """The rule file, or None if no field was found, and what to show beside it."""
    from scrapy_beans.drafting.client import SAVE_IT
    from scrapy_beans.drafting.site_job import draft_crawl
    from scrapy_beans.drafting.url_templates import secret_names

    async with crawl.fetching(spider_needed=False) as crawler:
        try:
            result = await draft_crawl(crawler, wanted.urls, wanted.values, wanted.bean)
        except BeansError as error:
            raise ApiError(502, str(error).replace(SAVE_IT, "").strip()) from error
        except ValueError as error:
            raise ApiError(400, str(error)) from error
        outcome = None if result.is_empty else await result.read_item_page()
    draft, url = result.draft, result.item_page.url
    item = outcome.beans[0] if outcome and outcome.beans else None
    notes = [note.replace(SAVE_IT, "").strip() for note in result.notes] + [
        f"The address has a credential, which the draft leaves out. Start the console with -a {name}=... to keep it."
        for name in secret_names(draft.starts)
    ]
    return None if result.is_empty else draft.yaml(), {
        "url": url,
        "file": _file_name(url),
        "fields": [
            {"name": name, "value": getattr(item, name, None), "evidence": each.evidence}
            for name, each in draft.found.items()
        ],
        "missing": [{"name": name, "reason": reason} for name, reason in draft.reasons.items()],
        "problems": [problem.message for problem in outcome.problems[:3]] if outcome else [],
        "notes": notes,
    }


def _file_name(url: str) -> str:
    """The spider is named after its file, so the file is named after the site."""
    label = (urlsplit(url).hostname or "").removeprefix("www.").partition(".")[0]
    return f"{label if re.fullmatch('[a-z][a-z0-9-]*', label) else 'site'}.yaml"
