"""The few pages that each bean last read well, which `scrapy beans repair` compares with those of today."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any, Self
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response, TextResponse
from scrapy.responsetypes import responsetypes

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, fields_of, options_of
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Outcome, Page
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.fields.given import NamedField
from scrapy_beans.fields.response import Header
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.verdict import Finding
from scrapy_beans.runtime.masking import SHORTEST, secrets_of
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import REDACTED, Secrets, masked, public_url, secret_spans

USUAL_PAGES = 3
MOST_OF_ONE_RUN = 5
MOST_PAGES = 8
LARGEST_PAGE = 3_000_000
SECONDS_BETWEEN_RENEWALS = 600
WINDOWS_BETWEEN_RENEWALS = 1.5
# A quoted or tagged URL that has room for a secret. A script's `;key=value` is not one.
_LINK = re.compile(r"""(?<=["'>])(?:https?:|[\w./\\%~-]*+(?:\?|;\w*sessionid=|\(S\())[^\s"'<>]{1,2000}""", re.I)
# For `_folded` text. With `re.I`, or a branch that begins with no plain letter, the search takes several times as long.
_TOKEN_NAME = re.compile(
    r"csrf(?:[_-]?(?:key|hash|value))?|xsrf(?:[_-]?(?:key|hash|value))?|nonce|token|jwt|passw(?:or)?d|authorization"
    r"|a(?:pi|ccess|uth)[_-]?key|form[_-]?key|private[_-]?key|secret(?:[_-]?key)?|sess(?:ion)?[_-]?(?:key|id)"
)
# What follows such a name in a script, in JSON or in a tag. The quotes may be escaped.
_QUOTE = r"""(?:\\*+["']|&quot;|&#0?3[49];)"""
_ASSIGNED = re.compile(rf"{_QUOTE}?\]?\s{{0,9}}[:=]\s{{0,9}}{_QUOTE}(?:Bearer |Basic )?((?:[\w.~+/=:|%$-]|\\/){{8,}})")
_FORM_TAG = re.compile(r"<(?:input|meta)\s[^<>]*+", re.I)
_ATTRIBUTE = re.compile(r"""\s([\w-]++)\s*+=\s*+("[^"]*+"|'[^']*+'|\S++)""")
_MOST_TOKENS_SOUGHT = 20


@dataclass(frozen=True)
class KeptPage:
    url: str
    fields: dict[str, int]
    """The fields that had a value on it, each with the digest of its declaration at that time."""
    is_flawless: bool = True
    """Whether it was read with no problem at all, such as a dropped row."""
    can_fetch: bool = True
    """Whether `url` is enough to get the page again. It is not for a POST, or if a secret was taken out of it."""
    day: str = ""
    content_type: str = ""
    text: str = ""

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> list[Self]:
        pages = [cls(**each) for each in data["pages"]]
        for each in pages:
            if not (isinstance(each.fields, dict) and {*map(type, (each.url, each.text, each.content_type))} == {str}):
                raise TypeError("a page is damaged")
        return pages

    def page(self) -> Page:
        return Page(self.text, self.url, headers={"Content-Type": self.content_type} if self.content_type else {})

    def response(self, request: Request) -> Response:
        headers = Headers({"Content-Type": f"{self.content_type or 'text/html'}; charset=utf-8"})
        kind = responsetypes.from_args(headers=headers)
        return (kind if issubclass(kind, TextResponse) else TextResponse)(
            self.url, headers=headers, body=self.text.encode(errors="replace"), request=request
        )


def kept_pages(archive: Archive, bean: str) -> list[KeptPage]:
    return archive.kept(bean, KeptPage.from_data) or []


def without_secrets(crawler: Crawler, bean: type[Bean], response: Response) -> KeptPage:
    """The page as the bean decodes it, with no header but its type. Raises `ReadError` if it has no text."""
    known = CrawlState.of(crawler).known_secrets()
    own = Secrets(secrets_of(response.request, response), shortest=SHORTEST)
    page = Page.of(response, encoding=response.meta.get(meta.ENCODING))._decoded_as(options_of(bean).encoding)
    url, text = (own.hide(known.hide(each, REDACTED), REDACTED) for each in (page.url, page.text))
    url, text = public_url(url), _without_tokens(_LINK.sub(_public_link, text))
    content_type = "text/html" if page._format else page.headers.get("Content-Type", "").partition(";")[0]
    is_get = response.request is None or response.request.method == "GET"
    return KeptPage(url, {}, True, is_get and url == page.url, date.today().isoformat(), content_type, text)


def _public_link(found: re.Match[str]) -> str:
    """A page's links may hold secrets that no request has carried yet."""
    link = found[0]
    if "=" in link or "@" in link or "(" in link:
        for secret in [link[start:end] for start, end in secret_spans(link) if end - start >= SHORTEST]:
            link = link.replace(secret, REDACTED)
    return link


def _folded(text: str) -> str:
    """In lower case, with each character still in its place, which `str.lower` does not promise."""
    return text.encode("ascii", "replace").lower().decode()


def _without_tokens(text: str) -> str:
    """A logged-in page has tokens for its forms and scripts, which the crawl has never sent."""
    ends = [name.end() for name in _TOKEN_NAME.finditer(_folded(text))]
    spans = [found.span(1) for end in ends if (found := _ASSIGNED.match(text, end))]
    for tag in _FORM_TAG.finditer(text):
        attributes = {each[1].lower(): each for each in _ATTRIBUTE.finditer(text, *tag.span())}
        names = " ".join(attributes[key][2] for key in ("name", "id", "type") if key in attributes)
        if (value := attributes.get("value") or attributes.get("content")) and _TOKEN_NAME.search(_folded(names)):
            is_quoted = value[2][0] in "\"'"
            spans.append((value.start(2) + is_quoted, value.end(2) - is_quoted))
    spans = [(start, end) for start, end in spans if end - start >= SHORTEST]
    # A token may stand again under another name. A word, such as a form's label, is not sought.
    tokens = [text[start:end] for start, end in spans if end - start >= 16 and re.search(r"\d", text[start:end])]
    return Secrets([*dict.fromkeys(tokens)][:_MOST_TOKENS_SOUGHT]).hide(masked(text, spans, REDACTED), REDACTED)


def fields_on_page(bean: type[Bean]) -> dict[str, int]:
    """The fields that select from the bean's own page, at any depth, each with the digest of its declaration."""
    names, beans = {f"{bean.__name__}.each"}, [bean]
    for each in beans:
        for step in BeanReader.of(each).steps:
            if step.needs.ajax_urls or isinstance(fields_of(each)[step.name], NamedField | Header):
                continue
            if step.place.selector or step.needs.nested:
                names.add(str(step.place))
            beans += [inner for inner in step.needs.nested if inner not in beans]
    return {name: digest for name, digest in Schema.of([bean]).declarations.items() if name in names}


def field_of(finding: Finding) -> str:
    """A finding about a field's links has the field's name and another word."""
    return finding.subject.partition(" ")[0]


class PageKeeper:
    """Samples the pages of a run in memory, and saves them when it is told that the run can be trusted."""

    def __init__(self, crawler: Crawler, archive: Archive) -> None:
        self._crawler, self._archive = crawler, archive
        self._samples: dict[str, _Sample] = {}
        self._waiting: dict[str, _Sample] = {}
        self._current: WeakKeyDictionary[type[Bean], _Sample] = WeakKeyDictionary()
        self._renewed_at, self._windows_then = time.monotonic(), 0.0
        crawler.signals.connect(self._page_read, signals.page_read)

    def _page_read(self, bean: type[Bean], outcome: Outcome, response: Response, request: Request) -> None:
        if (sample := self._current.get(bean)) is None:
            # A bean that is edited while the crawl runs is a new class, and starts a new sample.
            sample = self._current[bean] = self._samples[bean.__name__] = _Sample(fields_on_page(bean))
        if sample.is_complete or outcome.fatal or not outcome.made or len(response.body) > LARGEST_PAGE:
            return
        if meta.LINKS_ONLY in request.meta or not (fields := sample.fields_in(outcome)):
            return
        seen = KeptPage(response.url, fields, not outcome.problems)
        if not sample.wants(seen):
            return
        try:
            page = without_secrets(self._crawler, bean, response)
        except ReadError:
            return
        if len(page.text) <= LARGEST_PAGE:
            sample.add(replace(page, fields=fields, is_flawless=seen.is_flawless), response.url)

    def replace_pages(self, findings: Sequence[Finding], *, is_part: bool = False, accept: bool = False) -> None:
        """After a healthy run. If it `is_part` of a crawl, the other parts may have read most of a bean's pages."""
        self._replace(self._samples, findings, is_part=is_part, accept=accept)

    def fill_gaps(self) -> None:
        """For a run with no verdict yet. It adds pages for the fields that no kept page shows."""
        for name, sample in self._samples.items():
            if sample.has_changed:
                sample.has_changed = False
                old = kept_pages(self._archive, name)
                # A page that was read with other declarations is likely to be of an earlier design.
                current = [page for page in old if page.fields.items() <= sample.fields.items()]
                pages = _topped_up(_completed(current, sample.pages, sample.fields), sample.pages)
                self._save(name, old, _completed(pages, old, sample.fields))

    def renew(self, findings: Sequence[Finding], windows: float) -> None:
        """For a healthy endless crawl. A sample is trusted once the alarm has had time to go off, and has not."""
        is_due = time.monotonic() - self._renewed_at >= SECONDS_BETWEEN_RENEWALS
        if is_due and windows - self._windows_then >= WINDOWS_BETWEEN_RENEWALS:
            self._replace(self._waiting, findings, is_part=True, accept=False)
            self._waiting, self._samples = self._samples, {}
            self._current.clear()
            self._renewed_at, self._windows_then = time.monotonic(), windows

    def discard(self) -> None:
        """For an endless crawl that is broken. The pages that it read just before the alarm may be bad too."""
        self._waiting = {}
        for sample in self._samples.values():
            sample.is_trusted = sample.has_changed = False

    def pages_of(self, bean: str) -> list[KeptPage]:
        """The saved pages, and this run's for what they do not show. A first run may have saved none yet."""
        saved, sample = kept_pages(self._archive, bean), self._samples.get(bean)
        if sample is None:
            return saved
        return _completed(saved, sample.pages, sample.fields) if saved else list(sample.pages)

    def can_help(self, beans: Iterable[type[Bean]], findings: Sequence[Finding]) -> bool:
        """Whether something is broken that a kept page shows as it was."""
        broken = {field_of(finding) for finding in findings if finding.broken}
        for bean in beans:
            fields = broken & fields_on_page(bean).keys()
            is_turned_away = f"{bean.__name__}.only_if" in broken
            pages = kept_pages(self._archive, bean.__name__) if fields or is_turned_away else []
            if any(is_turned_away or fields & page.fields.keys() for page in pages):
                return True
        return False

    def _replace(self, samples: "dict[str, _Sample]", findings: Sequence[Finding], is_part: bool, accept: bool) -> None:
        fallen = {field_of(finding) for finding in findings if finding.change}
        for name, sample in samples.items():
            if not (sample.pages and sample.is_trusted):
                continue
            old = kept_pages(self._archive, name)
            if fallen & sample.fields.keys():
                pages = _completed(old, sample.pages, sample.fields)
            else:
                pages = sample.pages if accept else _completed(sample.pages, old, sample.fields)
            if is_part:
                pages = _topped_up(pages, [page for page in old if page.fields.items() <= sample.fields.items()])
            self._save(name, old, pages)

    def _save(self, name: str, old: list[KeptPage], pages: list[KeptPage]) -> None:
        if pages != old:
            self._archive.save_kept(name, {"pages": [*map(asdict, pages)]})


class _Sample:
    """One bean's pages of this run: the first few, and later ones until two pages show each field."""

    def __init__(self, fields: dict[str, int]) -> None:
        self.fields = fields
        self.pages: list[KeptPage] = []
        self.is_complete = not fields
        self.is_trusted = True
        self.has_changed = False
        self._scarce = set(fields)
        self._flawless = 0
        self._urls: set[str] = set()

    def fields_in(self, outcome: Outcome) -> dict[str, int]:
        """The fields that had a value, or none if the page cannot improve the sample."""
        gaps = Counter(f"{place.bean}.{place.field}" for place, _, _ in outcome.gaps)

        def is_shown(name: str) -> bool:
            bean, _, field = name.partition(".")
            return outcome.reads.get(bean, 0) > (0 if field == "each" else gaps[name])

        lacks_pages = len(self.pages) < USUAL_PAGES or (self._flawless < USUAL_PAGES and not outcome.problems)
        if lacks_pages or any(map(is_shown, self._scarce)):
            return {name: digest for name, digest in self.fields.items() if is_shown(name)}
        return {}

    def wants(self, page: KeptPage) -> bool:
        return page.url not in self._urls and page in self._best_with(page)

    def add(self, page: KeptPage, url: str) -> None:
        self._urls.add(url)
        self.pages = self._best_with(page)
        shown = Counter(name for each in self.pages for name in each.fields)
        self._scarce = {name for name in self.fields if shown[name] < 2}
        self._flawless = sum(each.is_flawless for each in self.pages)
        self.is_complete = not self._scarce and self._flawless >= USUAL_PAGES
        self.has_changed = self.is_trusted

    def _best_with(self, page: KeptPage) -> list[KeptPage]:
        pages = sorted([*self.pages, page], key=lambda each: not each.is_flawless)
        return _topped_up(_covering(pages, self.fields, MOST_OF_ONE_RUN), pages)


def _covering(pages: Sequence[KeptPage], fields: Iterable[str], most: int) -> list[KeptPage]:
    """Few pages that show each field once, and then twice. Of two that add as much, the earlier is taken."""
    chosen: list[KeptPage] = []
    shown, rest = dict.fromkeys(fields, 0), list(pages)
    for times in (1, 2):
        while rest and len(chosen) < most:
            gains = [sum(shown.get(name, times) < times for name in page.fields) for page in rest]
            if not max(gains):
                break
            chosen.append(rest.pop(gains.index(max(gains))))
            shown.update({name: shown[name] + 1 for name in chosen[-1].fields if name in shown})
    return chosen


def _completed(pages: list[KeptPage], others: Sequence[KeptPage], fields: Mapping[str, int]) -> list[KeptPage]:
    """The pages, and those of the others that show a field which they lack."""
    lacking = [name for name in fields if not any(name in page.fields for page in pages)]
    return pages + _covering(others, lacking, MOST_PAGES - len(pages))


def _topped_up(pages: list[KeptPage], others: Sequence[KeptPage]) -> list[KeptPage]:
    pages = list(pages)
    for other in others:
        if len(pages) < USUAL_PAGES and all(other.url != page.url for page in pages):
            pages.append(other)
    return pages
