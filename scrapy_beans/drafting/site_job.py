"""Drafting a crawl through a crawler of its own, for `scrapy beans draft` and for the console."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from scrapy.crawler import Crawler

from scrapy_beans.beans import Bean
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.downloading import browser
from scrapy_beans.drafting.client import SiteClient
from scrapy_beans.drafting.result import Draft
from scrapy_beans.errors import SettingsError
from scrapy_beans.extraction import Outcome, Page, plan_of, read_page
from scrapy_beans.fields.given import Param, Url


class AnyPage(Bean, url="*", emit=False):
    url: str = Url()


class DraftSpider(BeanSpider):
    """Downloads with the project's settings. Its browser starts only if a page is rendered."""

    name = "draft"
    beans = (AnyPage,)
    can_render = False

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        with suppress(SettingsError):
            browser.enable(crawler)
            spider.can_render = True
        return spider


@dataclass(frozen=True)
class SiteDraft:
    draft: Draft
    notes: list[str]
    is_empty: bool
    """Whether none of the given values was found or, if none was given, nothing but the page's address."""
    item_page: Page
    client: SiteClient

    async def read_item_page(self) -> Outcome:
        """What the drafted bean makes of it, `Ajax` fields included."""
        bean, page = self.draft.bean, self.item_page
        params = plan_of(bean).reader.match(page.url, page._encoding_of(page.url)) or {}
        return await read_page(bean, page, fetch=self.client.fetch, params=params)


async def draft_crawl(
    crawler: Crawler, sources: Sequence[str | Page], values: Mapping[str, Sequence[str]], name: str
) -> SiteDraft:
    """A source is a URL or a saved page. A field with several values is a list."""
    from scrapy_beans.drafting.site import SiteDrafter  # Slow to import, and no crawl needs it.

    client = SiteClient(crawler, can_render=isinstance(crawler.spider, DraftSpider) and crawler.spider.can_render)
    pages = [await client.get(each) if isinstance(each, str) else each for each in sources]
    # Whoever passes a saved page may not be able, or may not want, to reach its site.
    is_online = all(isinstance(each, str) for each in sources)
    examples = {field: list(given) if len(given) > 1 else given[0] for field, given in values.items()}
    drafter = SiteDrafter(examples, name, client if is_online else None)
    draft = await drafter.run(pages)
    is_empty = not (values.keys() & draft.found.keys() if values else _has_content(draft))
    return SiteDraft(draft, drafter.notes, is_empty, drafter.item_page, client)


def _has_content(draft: Draft) -> bool:
    fields = (field for each in draft.found.values() for field in getattr(each.field, "fields", [each.field]))
    return any(not isinstance(field, Param | Url) for field in fields)
