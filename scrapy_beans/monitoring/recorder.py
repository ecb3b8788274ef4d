"""Turning what happens to each request into counts."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.config import Config
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction import Outcome
from scrapy_beans.extraction.paging import Turn
from scrapy_beans.monitoring.fields import Schema
from scrapy_beans.monitoring.keys import KeyConflicts
from scrapy_beans.monitoring.left_out import LeftOutCounter
from scrapy_beans.monitoring.links import LinkCheck
from scrapy_beans.monitoring.lists import count_cut, count_turn
from scrapy_beans.monitoring.run_counts import RunCounts
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import LEAST_IN_A_ROW, LEAST_WHILE_RUNNING
from scrapy_beans.runtime.attempts import Attempt
from scrapy_beans.runtime.masking import without_secrets_of
from scrapy_beans.runtime.outputs import current_bean
from scrapy_beans.runtime.registry import registry_for
from scrapy_beans.runtime.requests import host_of
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.runtime.state import CrawlState

LARGEST_PAGE = 2_000_000
FIRST_STARTS = 20


@dataclass(slots=True)
class _PageCounts:
    """What one attempt has counted so far."""

    counts: Counter[str] = field(default_factory=Counter)
    schemas: list[Schema] = field(default_factory=list)
    examples: list[tuple[str, str, str, str | bytes]] = field(default_factory=list)
    items: Counter[str] = field(default_factory=Counter)
    """`RunCounts` has these from Scrapy's stats. They are here only for a retry to take back."""
    gave_beans: bool = False
    declined: set[str] = field(default_factory=set)
    """The beans that said that the page is not theirs."""
    number: int = field(default_factory=count(1).__next__)


class Recorder:
    """Gathers a request's counts while it is in flight, and adds them to the run's when it ends."""

    def __init__(self, crawler: Crawler, run_counts: RunCounts) -> None:
        config = Config.from_settings(crawler.settings)
        assert has_beans(crawler.spider)
        self._crawler, self._spider = crawler, crawler.spider
        state = self._state = CrawlState.of(crawler)
        self._attempts, self._failures, self._run_counts = state.attempts, state.failures, run_counts
        self._resumes = config.is_durable
        self._pending: WeakKeyDictionary[Attempt, _PageCounts] = WeakKeyDictionary()
        self._schemas: WeakKeyDictionary[type[Bean], Schema] = WeakKeyDictionary()
        # A loop makes the same starts in every round.
        self._seen_starts: set[int] | None = set() if config.loop else None
        self._conflicts = KeyConflicts(is_endless=config.loop or config.wait_for_starts)
        self._next_milestone = 0
        self.ended = 0
        self.has_new_streak = False
        """Whether the last page made a run of misses long enough to change the running verdict, or ended one."""
        self.links = LinkCheck(self._spider, accepts=config.accept, is_endless=config.loop or config.wait_for_starts)
        self._left_out = LeftOutCounter(self._spider, is_endless=config.loop or config.wait_for_starts)
        self.pages: dict[str, bytes] = {}
        """For each subject, the page of its first example."""
        self.starts = 0
        self.starts_digest = 0
        """A sum, so that the order of the starts does not matter."""
        self.first_starts_digest: int | None = None
        """The same for the first few starts, once there are that many."""
        self.on_change: list[Callable[[], None]] = []
        """Called when a page fails or is mended, and whenever the crawl has grown by a tenth."""
        self._attempts.listeners.append(self._end)
        for handler, signal in (
            (self._page_read, signals.page_read),
            (self._page_unrouted, signals.page_unrouted),
            (self._link_filtered, signals.link_filtered),
            (self._list_turned, signals.list_turned),
            (self._list_cut_short, signals.list_cut_short),
            (self._hook_failed, signals.hook_failed),
            (self._ajax_failed, signals.ajax_failed),
            (self._response_received, scrapy_signals.response_received),
            (self._request_scheduled, scrapy_signals.request_scheduled),
            (self._request_dropped, scrapy_signals.request_dropped),
            (self._item_scraped, scrapy_signals.item_scraped),
            (self._item_dropped, scrapy_signals.item_dropped),
            (self._item_error, scrapy_signals.item_error),
        ):
            crawler.signals.connect(handler, signal)

    def _page(self, request: Request | None) -> _PageCounts | None:
        attempt = self._attempts.attempt(request)
        if attempt is None:
            return None
        if attempt not in self._pending:
            self._pending[attempt] = _PageCounts()
        return self._pending[attempt]

    def _page_read(self, bean: type[Bean], outcome: Outcome, response: Response, request: Request) -> None:
        if meta.LINKS_ONLY in request.meta:
            return
        if bean not in self._schemas:
            self._schemas[bean] = Schema.of([bean])
        schema, pending = self._schemas[bean], self._page(request)
        page = pending or _PageCounts()
        counts = page.counts
        self._left_out.count(bean, outcome, response.url, counts, page.examples)
        if outcome.declined_by:
            page.declined.add(bean.__name__)
            if pending is None:
                self._add_to_run(page, response.request)
            return
        # One download may hold all the pages of a script-driven pager, and each of those is a page.
        counts["readings/extra"] += bool(page.schemas) and page.schemas[0] is not schema
        page.schemas.append(schema)
        counts[f"pages/{bean.__name__}"] += 1
        for name, reads in outcome.reads.items():
            counts[f"reads/{name}"] += reads
        page.gave_beans |= bool(outcome.beans) and (schema.emits or not self._run_counts.schema.emits)
        if schema.emits:
            page.items.update({"items": len(outcome.beans), "items/scraped": len(outcome.beans)})
            counts["discarded"] += outcome.discarded + outcome.left_out.get(bean.__name__, 0)
        if outcome.gaps or outcome.problems:
            _count_problems(outcome, page)
        if self._run_counts.is_current(schema):
            self._run_counts.tally.sample(outcome.made)
        registry = registry_for(self._crawler, request)
        for loss in self.links.check(bean, schema, outcome, response, counts, page.examples, registry):
            self._failures.note(request, loss)
        if pending is None:
            # The user's code has fetched this page itself, so it has no ending to wait for.
            self._add_to_run(page, response.request)

    def _list_turned(self, turn: Turn, request: Request) -> None:
        attempt = self._attempts.attempt(request)
        earlier = attempt.earlier["counts"] if attempt and attempt.earlier else {}
        with self._counting(request) as page:
            count_turn(turn, page.counts, page.examples, earlier)

    def _list_cut_short(self, request: Request, name: str, reason: str = "") -> None:
        with self._counting(request) as page:
            count_cut(name, request.url, reason or self._failures.reason(request) or "", page.counts, page.examples)

    @contextmanager
    def _counting(self, request: Request) -> Iterator[_PageCounts]:
        """The page's counts, which a retry takes back. A sitemap's request is no page, and counts at once."""
        pending = self._page(request)
        page = pending or _PageCounts()
        yield page
        if pending is None and page.counts:
            self._add_to_run(page, request)
            for listener in self.on_change:
                listener()

    def _page_unrouted(self, response: Response) -> None:
        if page := self._page(response.request):
            page.counts["responses/unrouted"] += 1
            page.examples.append(("responses", response.url, "", response.body))

    def _link_filtered(self, request: Request, response: Response) -> None:
        page = self._page(response.request)
        self._count_ignored(request, page.counts if page else self._run_counts.tally.counts)

    def _count_ignored(self, request: Request, counts: Counter[str]) -> None:
        counts["ignored"] += 1
        with suppress(DeclarationError):
            counts.update(f"ignored/{route.bean.__name__}" for route in self._spider.bean_registry.routes_of(request))

    def _hook_failed(self, bean: type[Bean], hook: str, request: Request, error: Exception) -> None:
        name = f"{bean.__name__}.{hook}"
        # A hook that runs before the download raises before there is an attempt.
        page = self._page(request)
        counts = page.counts if page else request.meta.setdefault(meta.HOOK_COUNTS, {})
        counts[f"code/{name}/failed"] = counts.get(f"code/{name}/failed", 0) + 1
        self._run_counts.tally.example(name, request.url, without_secrets_of(request, repr(error)))

    def _item_scraped(self, item: Any, response: Any) -> None:
        bean = item if isinstance(item, Bean) else current_bean.get()
        if bean is None or not options_of(type(bean)).key:
            return
        request = getattr(response, "request", None)
        page, name = self._page(request), type(bean).__name__
        source = request and (request.url, request.body, request.meta.get(meta.VARIANT))
        if key := self._conflicts.check(bean, item, source, page.number if page else 0):
            (page.counts if page else self._run_counts.tally.counts)[f"key_conflicts/{name}"] += 1
            self._run_counts.tally.example(f"{name} key", request.url if request else "", key)

    def _item_dropped(self, response: Any) -> None:
        if page := self._page(getattr(response, "request", None)):
            page.items.update({"items/scraped": -1, "items/dropped": 1})

    def _item_error(self, response: Any, failure: Failure) -> None:
        request = getattr(response, "request", None)
        page = self._page(request)
        (page.counts if page else self._run_counts.tally.counts).update(("items/failed", "items"))
        if page:
            page.items.subtract(("items", "items/scraped"))
        seen = without_secrets_of(request, repr(failure.value))
        self._run_counts.tally.example("items", getattr(response, "url", ""), seen)

    def _end(self, attempt: Attempt) -> None:
        page = self._pending.pop(attempt, None) or _PageCounts()
        # A download that the closing crawl called off was not skipped on purpose.
        if attempt.interrupted and (self._resumes or attempt.ignored):
            return
        request, counts = attempt.request, page.counts
        counts.update(request.meta.pop(meta.HOOK_COUNTS, {}))
        if attempt.earlier:
            self._run_counts.subtract(attempt.earlier)
        if meta.LINKS_ONLY in request.meta and not attempt.reason:
            # The page was counted when it was first read.
            return
        if attempt.ignored and not attempt.reason:
            self._count_ignored(request, counts)
        elif page.declined and not (page.schemas or attempt.reason):
            counts.update(["requests", "ignored", *(f"ignored/{bean}" for bean in page.declined)])
        else:
            counts["requests"] += 1
        if attempt.response is not None:
            self._count_host(request, "successes" if attempt.response.status < 400 else "http_errors")
            counts["responses"] += not attempt.download_failed
        elif attempt.download_failed:
            self._count_host(request, "exceptions")
        if attempt.reason:
            counts["requests/failed"] += 1
            counts["requests/failed_reading"] += bool(page.schemas or counts["responses/unrouted"])
            counts["requests/partial"] += page.gave_beans
            body = attempt.response.body if attempt.response else b""
            page.examples.append(("requests", request.url, attempt.reason, body))
        self.has_new_streak = False
        if attempt.reason or self._run_counts.streaks:
            self._count_streaks(page, attempt)
        self._add_to_run(page, request)
        if attempt.reason or self._state.rereading:
            attempt.counted = self._run_counts.to_store(request.url, counts + (+page.items), page.schemas)
        self.ended += 1
        has_short_list = any(name.startswith("lists/") and name.endswith(("/cut", "/missing")) for name in counts)
        if (
            attempt.reason
            or attempt.earlier
            or has_short_list
            or self.has_new_streak
            or self.ended >= self._next_milestone
        ):
            self._next_milestone = self.ended + self.ended // 10
            for listener in self.on_change:
                listener()

    def _add_to_run(self, page: _PageCounts, request: Request | None) -> None:
        tally = self._run_counts.add(page.counts, page.schemas)
        for subject, url, seen, body in page.examples:
            if body and not tally.examples.get(subject):
                kept = body[:LARGEST_PAGE]
                self.pages[subject] = kept.encode(errors="replace") if isinstance(kept, str) else kept
            tally.example(subject, url, seen and without_secrets_of(request, seen))

    def _count_streaks(self, page: _PageCounts, attempt: Attempt) -> None:
        """Count the pages in a row on which a required field had no value, and mark those deep in such a run."""
        streaks = self._run_counts.streaks
        for each in (each for schema in page.schemas if self._run_counts.is_current(schema) for each in schema.fields):
            if not (each.required and (health := each.health(Tally(page.counts))).tries):
                continue
            mark = f"fields/{each.name}/in_a_row"
            if health.found:
                self.has_new_streak |= streaks.pop(each.name, 0) >= LEAST_WHILE_RUNNING
            elif attempt.earlier:
                # Retried pages come one after another, however scattered they were.
                page.counts[mark] = attempt.earlier["counts"].get(mark, 0)
            else:
                streaks[each.name] += 1
                self.has_new_streak |= streaks[each.name] == LEAST_WHILE_RUNNING
                page.counts[mark] = int(streaks[each.name] >= LEAST_IN_A_ROW)

    def _response_received(self, response: Response, request: Request) -> None:
        if meta.is_field_request(request.meta):
            self._count_host(request, "successes" if response.status < 400 else "http_errors")

    def _ajax_failed(self, request: Request) -> None:
        self._count_host(request, "exceptions")

    def _count_host(self, request: Request, kind: str) -> None:
        self._run_counts.tally.host(host_of(request) or "(none)")[kind] += 1

    def _request_scheduled(self, request: Request) -> None:
        values = request.meta
        if "is_start_request" in values and not ("redirect_times" in values or "retry_times" in values):
            digest = int.from_bytes(sha256(request.url.encode() + request.body).digest()[:8])
            if self._seen_starts is not None:
                if digest in self._seen_starts:
                    return
                self._seen_starts.add(digest)
            self.starts += 1
            # A sitemap's entries are the site's to change. Runs are compared by the sitemap's own URL.
            self.starts_digest += 0 if meta.LASTMOD in values else digest
            if self.starts == FIRST_STARTS:
                self.first_starts_digest = self.starts_digest

    def _request_dropped(self, request: Request | None) -> None:
        if request is None:
            return
        if earlier := request.meta.pop(meta.COUNTED, None):
            self._run_counts.subtract(earlier)
        if sources := request.meta.get("redirect_urls"):
            tally = self._run_counts.tally
            tally.counts["redirects"] += 1
            tally.redirected(request.url.partition("#")[0])
            tally.example("redirects", sources[0])


def _count_problems(outcome: Outcome, page: _PageCounts) -> None:
    counts = page.counts
    said: dict[str, str] = {}
    for problem in outcome.problems:
        name = f"{problem.bean}.{problem.field}"
        if problem.cause in ("code", "require_any"):
            subject = name if problem.cause == "code" else f"{problem.bean}.require_any"
            counts[f"code/{subject}/failed"] += 1
            page.examples.append((subject, problem.url, problem.message, b""))
        if not problem.missing:
            counts[f"fields/{name}/failed"] += 1
            counts[f"fields/{name}/not_found"] += problem.cause == "not_found"
            said.setdefault(name, problem.message)
    shown = set()
    for place, gap, source in outcome.gaps:
        name = str(place)
        counts[f"fields/{name}/{gap}"] += 1
        if gap != "unread" and name not in shown:
            shown.add(name)
            page.examples.append((name, source.url, said.get(name, ""), source.body))
    page.examples += [(f"{each.bean}.{each.field}", each.url, each.message, b"") for each in outcome.problems]
