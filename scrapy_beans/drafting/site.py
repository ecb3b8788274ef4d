"""A whole crawl from a few pages of a site: the item's bean, the lists that lead to it, and the start."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, get_args
from urllib.parse import urlsplit

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.drafting.ajax import ItemPages, ajax_fields
from scrapy_beans.drafting.candidates import proposals_for
from scrapy_beans.drafting.client import SiteClient
from scrapy_beans.drafting.example_rows import draft_rows, optional, values_in_row
from scrapy_beans.drafting.items import draft
from scrapy_beans.drafting.listings import ListLinks, addresses_of, links_to, urls_read
from scrapy_beans.drafting.next_pages import has_next_button, next_pages, total_of
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.drafting.selectors import past_struck
from scrapy_beans.drafting.source import arguments_of, make
from scrapy_beans.drafting.url_templates import (
    PAGING_NAME,
    fits,
    free_name,
    identity_of,
    kind_of,
    list_template,
    query_of,
    template_for,
)
from scrapy_beans.drafting.values import words_of
from scrapy_beans.errors import BeansError, ReadError
from scrapy_beans.extraction import FetchRequest, Outcome, Page, read_page
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.first import First
from scrapy_beans.fields.given import Param, Url
from scrapy_beans.fields.text import ElementField
from scrapy_beans.routing import compile_template, without_anchor

_OTHER_ITEMS = 2
_MOST_PAGERS_FETCHED = 6
_STABLE = 0.7
_IDS_ONLY = " If it has only their ids, draft that list alone, and add an Ajax field whose URL has the id."


async def draft_site(
    pages: Sequence[Page], values: Mapping[str, Any], name: str = "Item", client: SiteClient | None = None
) -> tuple[Draft, list[str]]:
    """The crawl, and notes for the user on what was checked and what was not found.

    With a `client`, the list's second page and two more of its items are downloaded to check the draft.
    """
    drafter = SiteDrafter(values, name, client)
    return await drafter.run(pages), drafter.notes


class SiteDrafter:
    """It searches the pages on a thread, so that the console answers meanwhile."""

    item_page: Page
    """The page that the item's bean was drafted from. `run` sets it."""

    def __init__(self, values: Mapping[str, Any], name: str, client: SiteClient | None) -> None:
        self._values, self._name, self._client = values, name, client
        self.notes: list[str] = []

    async def run(self, pages: Sequence[Page]) -> Draft:
        page, item = await asyncio.to_thread(self._item_page, pages)
        self.item_page = page
        if not page.url:
            self.notes.append("The file has no address, so the draft has no template and no start. Pass --url.")
            return item
        others = [each for each in pages if each is not page]
        lists = await self._lists(page, others)
        if not item.found and self._can_render(page):
            with suppress(BeansError):
                page, item = await self._shown_by_script(page, item, is_listed=bool(lists))
                self.item_page = page
        start = lists[-1].page if lists else page
        if options_of(item.bean).each and not lists:
            item = await self._rows(page, item)
        else:
            item = await self._item(page, item, lists[0] if lists else None, others, start)
        if lists:
            options = options_of(item.bean)
            key = {"key": next(iter(item.found))} if options.key else {}
            item = replace(item, bean=_with(item, url=list(options.url), **key, **_exclusion(lists, 0, start)))
        beans = [item.bean]
        for index in range(len(lists)):
            beans.insert(0, self._listing(lists, index, start, beans[0]))
        for each in others:
            self.notes.append(
                f"{each.url or 'A file'} is not followed: it has no list of links to pages like {page.url}."
                + _IDS_ONLY * (not each._is_markup)
            )
        if any(PAGING_NAME.fullmatch(key) and text not in ("0", "1") for key, text in query_of(start.url).items()):
            self.notes.append(
                f"The crawl starts at {start.url}. If that is not the list's first page, change the start."
            )
        # With no list, the crawl reads the items that were given.
        given = [each for each in pages if each not in others and not lists and not options_of(item.bean).each]
        return replace(item, listings=beans[:-1], starts=[_start_url(each) for each in given or [start]])

    def _draft(self, page: Page) -> Draft:
        if not self._values:
            return draft([page], None, self._name)
        whole = draft([page], [self._values], self._name)
        rows = draft_rows(page, self._values, self._name)
        if rows is None:
            return whole
        # A bean for the whole page can reach any row by its position, which says nothing for it.
        is_sure = all(getattr(each, "stability", 1) >= _STABLE for each in whole.found.values())
        return rows if values_in_row(rows) >= (len(whole.found) if is_sure else min(len(whole.found), 2)) else whole

    def _item_page(self, pages: Sequence[Page]) -> tuple[Page, Draft]:
        """A list may show the values too, and an item links back to its list, so several signs are weighed."""
        ranked = []
        for index, page in enumerate(pages):
            item = self._draft(page)
            linked = max(
                (len(links.urls) for each in pages if each is not page and (links := links_to(each, page))), default=0
            )
            is_one = not options_of(item.bean).each
            count = len(item.found) if self._values else 0
            ranked.append(
                (
                    (is_one and bool(item.found and (count or linked)), is_one and linked > 1, count, linked, index),
                    page,
                    item,
                )
            )
        return max(ranked, key=lambda each: each[0])[1:]

    async def _shown_by_script(self, page: Page, item: Draft, *, is_listed: bool) -> tuple[Page, Draft]:
        """For a page whose source has nothing. If it shows rows that come from an API, the crawl reads that API."""
        assert self._client
        rendered = await self._client.render(page.url)
        shown = await asyncio.to_thread(self._draft, rendered.page)
        if self._values and (is_listed or not options_of(shown.bean).each):
            return page, item
        for call in rendered.calls if self._values else ():
            with suppress(BeansError):
                if call.request.method == "GET" and draft_rows(call.reply, self._values, self._name):
                    reply = await self._client.get(call.request.url)
                    if (rows := draft_rows(reply, self._values, self._name)) and len(rows.found) >= len(shown.found):
                        self.notes.append(f"The page loads its rows from {reply.url}, so the crawl reads that.")
                        return reply, rows
        return rendered.page, replace(shown, bean=_with(shown, browser=True))

    def _can_render(self, page: Page) -> bool:
        return bool(
            self._client and self._client.can_render and page._is_markup and page._document.root.css_first("script")
        )

    async def _lists(self, target: Page, others: list[Page]) -> list["_List"]:
        """The list that links to the target, then the one that links to that list. They are taken out of `others`."""
        lists: list[_List] = []
        while True:
            unlike = [each for each in others if not _are_alike(each, target)]
            found = [(each, links) for each in unlike if (links := await asyncio.to_thread(links_to, each, target))]
            found += [
                (each, links)
                for each in others
                if not found and (links := links_to(each, target)) and len(links.urls) > 1
            ]
            if found:
                given, links = max(found, key=lambda pair: len(pair[1].urls))
                new = _List(given, links)
            elif not lists and unlike and (shown := await self._rendered_list(unlike[0], target)):
                given, new = unlike[0], shown
            else:
                return lists
            others.remove(given)
            paging, second = await self._paging(new.page, new.fields, new.options)
            new.options |= paging
            new.urls += urls_read(new.links.proposal, second) if second else []
            lists.append(new)
            target = new.page

    async def _rendered_list(self, page: Page, target: Page) -> "_List | None":
        if self._client and self._can_render(page):
            with suppress(BeansError):
                rendered = (await self._client.render(addresses_of(page)[0])).page
                if links := links_to(rendered, target):
                    return _List(rendered, links, browser=True)
        return None

    def _listing(self, lists: list["_List"], index: int, start: Page, target: type[Bean]) -> type[Bean]:
        own = lists[index]
        name = "Listing" if index == 0 else "Index" if index == 1 else f"Index{index}"
        name += "Page" * (name == self._name)
        self.notes.append(f"{name} follows {len(own.links.urls)} links on {own.page.url}.")
        # Routed by its URL, a later link that does not fit the target's template would be dropped.
        links = own.links.leading_to(target)
        if own.links_to_itself and not options_of(target).exclude:
            links = own.links.proposal
            self.notes.append(f"{name} links to itself, so it follows only links that fit a URL template.")
        if "[href^=" in getattr(links.field, "selector", ""):
            self.notes.append(f"Only their addresses set {name}'s links apart, so it misses any in another folder.")
        options = own.options | _exclusion(lists, index + 1, start)
        return make_bean(name, {"links": links}, url=_template_of(lists, index, start), emit=False, **options)

    async def _paging(
        self, page: Page, fields: Mapping[str, Proposal], options: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Page | None]:
        """The options `next` and `total`, and the second page. A pager is right if that page has new rows."""
        tried: list[str] = []
        for candidate in next_pages(page):
            bean = make_bean("List", fields, next=candidate.declared, **options)
            first = await _read_list(bean, page)
            url, rows = _next_url(first), _rows_of(first)
            if not url or url in tried or identity_of(url) in rows or len(tried) == _MOST_PAGERS_FETCHED:
                continue
            if urlsplit(url).hostname != urlsplit(page.url).hostname:
                continue
            total = total_of(page, first.rows or len(rows))
            if candidate.needs_total and not total:
                continue
            paging = {"next": candidate.declared, **({"total": total} if total else {})}
            if self._client is None:
                if candidate.is_guess:
                    continue
                self.notes.append(f"The next page is {url}. It was not downloaded.")
                return paging, None
            try:
                second = await self._download(url, bool(options.get("browser")))
            except BeansError as error:
                if not candidate.is_guess:
                    self.notes.append(f"The list's next page could not be checked: {error}")
                    return paging, None
                tried.append(url)
                continue
            later = await _read_list(bean, second)
            # A link that goes back from the second page was the next one only by its position.
            if _rows_of(later) - rows and identity_of(_next_url(later) or "") != identity_of(page.url):
                self.notes.append(f"The next page is {url}, and it has new rows.")
                return paging, second
            if not _rows_of(later) - rows:
                tried.append(url)
        first = read_offline(make_bean("List", fields, **options), page, None)
        total = total_of(page, first.rows or len(_rows_of(first)))
        if has_next_button(page):
            found = f"The pager on {page.url} is a form or a script. It is not followed"
        else:
            found = f"No next page was found on {page.url}"
        self.notes.append(f"{found}, so the crawl reads only that page of the list. For more, add `next` to its bean.")
        # With the total, the crawl says that it has read only a part of the list.
        return {"total": total} if total else {}, None

    async def _rows(self, page: Page, item: Draft) -> Draft:
        paging, second = await self._paging(page, item.found, _options(item.bean))
        found = dict(item.found)
        loose = make_bean("Row", {name: optional(each) for name, each in found.items()}, **_options(item.bean))
        rows = [row for each in (page, second) if each for row in read_offline(loose, each, None).beans]
        columns = {name: [getattr(row, name) for row in rows] for name in found}
        found |= {name: optional(found[name]) for name, column in columns.items() if None in column}
        # Other values may be unique on these pages by chance, and a sink would then overwrite rows.
        ids = (name for name in ("id", "uuid", "key", "sku", "slug", "url", "link") if name in columns)
        key = next((name for name in ids if len(set(map(str, columns[name])) - {"None"}) == len(rows)), None)
        if key:
            kinds = get_args(found[key].annotation)
            found[key] = replace(found[key], annotation=kinds[0]) if type(None) in kinds else found[key]
        self.notes.append(f"{self._name} reads {len(read_offline(loose, page, None).beans)} rows on {page.url}.")
        item = replace(item, found=found)
        return replace(item, bean=_with(item, url=list_template(page.url), **({"key": key} if key else {}), **paging))

    async def _item(self, page: Page, item: Draft, listing: "_List | None", others: list[Page], start: Page) -> Draft:
        linked = listing.urls if listing else []
        own = set(map(identity_of, addresses_of(page)))
        names = {**dict.fromkeys(item.found, ""), **self._values}
        alike = [each for each in others if _are_alike(each, page)]
        others[:] = [each for each in others if each not in alike]
        first = next((url for url in linked if identity_of(url) in own), page.url)
        template = template_for([first, *linked, *(each.url for each in alike if not linked)], names)
        templates = [template] if fits(template, page.url) else [template_for([page.url], names), template]
        unseen = [url for url in linked if identity_of(url) not in own]
        alike += await self._samples(unseen, _OTHER_ITEMS - len(alike), options_of(item.bean).browser is not None)

        params = compile_template(templates[0]).match(page.url) or {}
        keys: dict[str, Proposal] = {}
        if len(templates) == 1 and len(params) == 1:
            keys = {name: Proposal(str, Param(), "it is in the page's address") for name in params}
        elif not (key := next((name for name, value in self._values.items() if value == page.url), None)):
            keys = {free_name("url", names): Proposal(str, Url(), "the page's address")}
        else:
            keys = {key: Proposal(str, Url(), "the page's address")}
        in_address = {
            name: Proposal(str, Param(), "it is in the page's address") for name in params if name in item.reasons
        }
        unchecked = {name: each for name, each in item.found.items() if name not in keys}
        found = await asyncio.to_thread(self._checked, page, unchecked, alike, item)
        item = _adding(replace(item, found={**keys, **found}), {**in_address, **keys})
        if item.reasons and not options_of(item.bean).each:
            item = await self._loaded(item, templates[0], page, alike)
        order = [*keys, *(name for name in item.found if name not in self._values), *self._values]
        item = replace(item, found={name: item.found[name] for name in order if name in item.found})
        if listing:
            item = _adding(item, {name: _or_url(name, item) for name in keys.keys() & params.keys() - names.keys()})
        if not listing and not others:
            self.notes.append(
                "The crawl follows no links. To read all pages like this, also give a page that lists them."
            )
        urls = [_on_host(each, page, start) for each in templates]
        # The rows of one page share its address.
        key_option = {} if options_of(item.bean).each else {"key": next(iter(keys))}
        return replace(item, bean=_with(item, url=urls, **key_option))

    async def _samples(self, urls: list[str], count: int, in_browser: bool) -> list[Page]:
        """The last of the list and one from its middle, which are likelier to differ than two neighbours."""
        samples = []
        for url in islice(dict.fromkeys(urls[-1:] + urls[len(urls) // 2 :]), max(count, 0)) if self._client else ():
            try:
                samples.append(await self._download(url, in_browser))
            except BeansError as error:
                self.notes.append(f"Another item could not be checked: {error}")
        return samples

    async def _download(self, url: str, in_browser: bool) -> Page:
        assert self._client
        return (await self._client.render(url)).page if in_browser else await self._client.get(url)

    def _checked(self, page: Page, found: dict[str, Proposal], alike: list[Page], item: Draft) -> dict[str, Proposal]:
        """A field that other items lack is optional, unless a stable place has the value on all of them."""
        if options_of(item.bean).each:
            return found
        own_words = set(words_of(page.url)).difference(*(words_of(each.url) for each in alike))
        found = {name: _current(each, page, alike) for name, each in found.items()}
        for name, proposal in list(found.items()):
            is_guessed_title = name == "title" and not self._values and len(alike) > 1
            if is_guessed_title and all(proposal.read(each) == proposal.read(page) for each in alike):
                # It is the site's title, and not the item's.
                del found[name]
                continue
            if not (lacking := [each for each in alike if proposal.read(each) is None]):
                continue
            if not self._values and len(lacking) == len(alike) > 1:
                # Nobody asked for it, and it is peculiar to this one page.
                del found[name]
                continue
            spares = proposals_for(page, self._values[name], name) if name in self._values else []
            # A selector may be made from this item's own title or address, and then any that all share is better.
            is_own = not own_words.isdisjoint(words_of(getattr(proposal.field, "selector", "")))
            trusted = (each for each in spares[:10] if is_own or each.stability >= _STABLE)
            working = (each for each in trusted if None not in map(each.read, alike))
            if len(lacking) == len(alike) and (spare := next(working, None)):
                found[name] = spare
            else:
                found[name] = proposal if isinstance(proposal.read(page), list) else optional(proposal)
                self.notes.append(f"{self._name}.{name} has no value on {lacking[0].url}, so it is optional. Check it.")
        return found

    async def _loaded(self, item: Draft, template: str, page: Page, alike: list[Page]) -> Draft:
        """Look for the missing values in what the page's scripts load and show."""
        if not (self._client and self._can_render(page)):
            if self._client and page._is_markup and page._document.root.css_first("script"):
                self.notes.append("If a script loads a missing value, install the extra [browser] and draft again.")
            return item
        try:
            rendered = await self._client.render(page.url)
            other = (alike[0], await self._client.render(alike[0].url)) if alike and rendered.calls else None
        except BeansError as error:
            self.notes.append(f"The missing values were not looked for in a browser: {error}")
            return item
        pages, plain = ItemPages(template, page, rendered, other), item
        for name in item.missing:
            # A value that is in the source was refused for a reason that a request does not remove.
            if name in self._values and not proposals_for(page, self._values[name], name):
                taken = set(self._values)
                item = _adding(
                    item, await ajax_fields(name, self._values[name], pages, item.found, taken, self._client.fetch)
                )
        if not item.reasons:
            return item
        shown = await asyncio.to_thread(draft, [rendered.page], [self._values], self._name)
        if not any(name in shown.found for name in item.reasons):
            self.notes.append("The page was also rendered in a browser, and its requests were searched.")
            return item
        self.notes.append(f"{self._name} needs a browser: no request that works without one gives every value.")
        in_address = {
            name: each
            for name, each in item.found.items()
            if isinstance(each.field, Param | Url) and name in plain.found
        }
        loaded = {name: each for name, each in item.found.items() if name not in plain.found}
        if all(name in shown.found for name in loaded if name in self._values):
            loaded = {}
        self.item_page = rendered.page
        item = _adding(shown, {**loaded, **in_address})
        return replace(item, bean=_with(item, browser=True, url=template))


class _List:
    """A list page, with what its bean will have."""

    def __init__(self, page: Page, links: ListLinks, **options: Any) -> None:
        self.page, self.links, self.options = page, links, options
        self.fields = {"links": links.proposal}
        self.urls = list(links.urls)
        self.links_to_itself = identity_of(page.url) in map(identity_of, urls_read(links.proposal, page))


def _template_of(lists: list[_List], index: int, start: Page) -> str:
    page = lists[index].page
    return _on_host(list_template(page.url) if page is start else template_for(lists[index + 1].urls), page, start)


def _exclusion(lists: list[_List], index: int, start: Page) -> dict[str, Any]:
    """The option that keeps the bean which reads a list's links from reading the list too, if it links to itself."""
    if index == len(lists) or not lists[index].links_to_itself:
        return {}
    template = _template_of(lists, index, start)
    return {} if any(fits(template, url) for url in lists[index].links.urls) else {"exclude": template}


def _are_alike(one: Page, other: Page) -> bool:
    """Whether the addresses differ only in a last part that is below a shared first one."""
    kind = kind_of(one.url)
    return bool(one.url and kind[1]) and kind == kind_of(other.url) and fits(template_for([other.url]), one.url)


def _current(proposal: Proposal, page: Page, alike: list[Page]) -> Proposal:
    """Another item may be on sale, and show how the site marks a former price."""
    field = proposal.field
    if (
        not isinstance(field, ElementField)
        or not field.css
        or (css := past_struck(field.css, page, alike)) == field.css
    ):
        return proposal
    current = replace(proposal, field=make(type(field), arguments_of(field) | {"css": css}))
    return current if current.read(page) == proposal.read(page) else proposal


def _adding(item: Draft, fields: Mapping[str, Proposal]) -> Draft:
    reasons = {name: reason for name, reason in item.reasons.items() if name not in fields}
    return replace(item, found={**item.found, **fields}, reasons=reasons)


def _or_url(key: str, item: Draft) -> Proposal:
    """The key, with the address for a page that does not fit the template. A request needs the parameter itself."""
    if any(f"{{{key}}}" in str(vars(each.field)) for each in item.found.values() if isinstance(each.field, Ajax)):
        return item.found[key]
    return replace(item.found[key], field=First(Param(), Url()))


def _options(bean: type[Bean]) -> dict[str, Any]:
    """The options that say how the bean reads a page."""
    options = options_of(bean)
    given = {name: value for name in ("each", "decimal", "locale", "require_any") if (value := getattr(options, name))}
    return given | ({"browser": True} if options.browser else {})


def _with(item: Draft, **options: Any) -> type[Bean]:
    return make_bean(item.bean.__name__, item.found, **(_options(item.bean) | options))


def _start_url(page: Page) -> str:
    """Braces in a start would be read as a range."""
    return without_anchor(page.url).replace("{", "%7B").replace("}", "%7D")


def _on_host(template: str, page: Page, start: Page) -> str:
    """A crawl leaves its start's host only for one that a template names."""
    own = urlsplit(page.url)
    is_at_start = own.hostname == urlsplit(start.url).hostname
    return template if is_at_start else f"{own.scheme}://{own.netloc.rpartition('@')[2]}{template}"


async def _read_list(bean: type[Bean], page: Page) -> Outcome:
    async def refuse(request: FetchRequest) -> Page:
        raise ReadError("a draft's list has no requests of its own")

    return await read_page(bean, page, fetch=refuse, params={})


def _next_url(outcome: Outcome) -> str | None:
    return outcome.turn.next.request.url if outcome.turn and outcome.turn.next else None


def _rows_of(outcome: Outcome) -> set[object]:
    return {identity_of(link.url) for link in outcome.links} or (
        set(map(repr, outcome.beans)) if outcome.rows else set()
    )
