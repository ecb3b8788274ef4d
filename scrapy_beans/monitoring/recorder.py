"""Turning a crawl's signals into counts."""

from hashlib import sha256
from typing import Any

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from twisted.python.failure import Failure

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean, options_of
from scrapy_beans.engine.origins import host_of
from scrapy_beans.extraction import Outcome
from scrapy_beans.monitoring.tally import Tally

LARGEST_PAGE = 2_000_000


class Recorder:
    def __init__(self, crawler: Crawler, *, loops: bool) -> None:
        self._spider: Any = crawler.spider
        # A loop makes the same starts in every round.
        self._seen_starts: set[int] | None = set() if loops else None
        self.tally = Tally()
        self.pages: dict[str, bytes] = {}
        """For each subject, the page of its first example."""
        self.starts = 0
        self.starts_digest = 0
        """A sum, so that the order of the starts does not matter."""
        for handler, signal in (
            (self._page_read, signals.page_read),
            (self._page_unrouted, signals.page_unrouted),
            (self._hook_failed, signals.hook_failed),
            (self._request_failed, signals.request_failed),
            (self._ajax_failed, signals.ajax_failed),
            (self._response_received, scrapy_signals.response_received),
            (self._request_scheduled, scrapy_signals.request_scheduled),
            (self._request_dropped, scrapy_signals.request_dropped),
            (self._item_error, scrapy_signals.item_error),
        ):
            crawler.signals.connect(handler, signal)

    def _page_read(self, bean: type[Bean], outcome: Outcome) -> None:
        counts = self.tally.counts
        counts[f"pages/{bean.__name__}"] += 1
        for name, reads in outcome.reads.items():
            counts[f"reads/{name}"] += reads
        self._count_links(bean, outcome)
        said: dict[str, str] = {}
        gaps = {(place.bean, place.field) for place, _, _ in outcome.gaps} if outcome.problems else ()
        for problem in outcome.problems:
            name = f"{problem.bean}.{problem.field}"
            if problem.dropped and (problem.bean, problem.field) not in gaps:
                counts[f"code/{name}/failed"] += 1
            elif problem.dropped and problem.missing and "require_any" in problem.message:
                counts[f"code/{problem.bean}.require_any/failed"] += 1
                self.tally.example(f"{problem.bean}.require_any", problem.url, problem.message)
            if not problem.missing:
                counts[f"fields/{name}/failed"] += 1
                said.setdefault(name, problem.message)
        for place, gap, page in outcome.gaps:
            name = str(place)
            counts[f"fields/{name}/{gap}"] += 1
            if gap != "unread":
                self._example(name, page.url, said.get(name, ""), page.body)
        for problem in outcome.problems:
            self.tally.example(f"{problem.bean}.{problem.field}", problem.url, problem.message)

    def _count_links(self, bean: type[Bean], outcome: Outcome) -> None:
        """Routing takes time, so a field's links are counted only while the report could have to show them."""
        counts = self.tally.counts
        if outcome.beans and options_of(bean).emit:
            counts["emitted"] = 1
        for link in outcome.links:
            routed = f"links/{link.source}/routed"
            if routed in counts and "emitted" in counts:
                continue
            if self._spider.catalog.routes(link.url, link.bean):
                counts[routed] += 1
            else:
                counts[f"links/{link.source}/unrouted"] += 1
                self.tally.example(f"{link.source} links", link.url)

    def _example(self, subject: str, url: str, seen: str, body: str | bytes) -> None:
        if subject not in self.tally.examples:
            kept = body[:LARGEST_PAGE]
            self.pages[subject] = kept.encode(errors="replace") if isinstance(kept, str) else kept
        self.tally.example(subject, url, seen)

    def _page_unrouted(self, response: Response) -> None:
        self.tally.counts["responses/unrouted"] += 1
        self._example("responses", response.url, "", response.body)

    def _hook_failed(self, bean: type[Bean], hook: str, request: Request, error: Exception) -> None:
        name = f"{bean.__name__}.{hook}"
        self.tally.counts[f"code/{name}/failed"] += 1
        self.tally.example(name, request.url, repr(error))

    def _response_received(self, response: Response, request: Request) -> None:
        if request.callback is not NO_CALLBACK:
            self.tally.counts["requests"] += 1
            self.tally.counts["responses"] += 1
        elif meta.AJAX not in request.meta:
            return
        self._count_host(request, "successes" if response.status < 400 else "http_errors")

    def _request_failed(self, request: Request, response: Response | None, reason: str) -> None:
        counts = self.tally.counts
        counts["requests/failed"] += 1
        if response is None:
            counts["requests"] += 1
            self._count_host(request, "exceptions")
        else:
            counts["responses"] -= 1
        self._example("requests", request.url, reason, response.body if response else b"")

    def _ajax_failed(self, request: Request) -> None:
        self._count_host(request, "exceptions")

    def _count_host(self, request: Request, kind: str) -> None:
        self.tally.host(host_of(request) or "(none)")[kind] += 1

    def _request_scheduled(self, request: Request) -> None:
        values = request.meta
        if "is_start_request" in values and not ("redirect_times" in values or "retry_times" in values):
            digest = int.from_bytes(sha256(request.url.encode() + request.body).digest()[:8])
            if self._seen_starts is not None:
                if digest in self._seen_starts:
                    return
                self._seen_starts.add(digest)
            self.starts += 1
            self.starts_digest += digest

    def _request_dropped(self, request: Request) -> None:
        if sources := request.meta.get("redirect_urls"):
            self.tally.counts["redirects"] += 1
            self.tally.redirected(request.url.partition("#")[0])
            self.tally.example("redirects", sources[0])

    def _item_error(self, response: Any, failure: Failure) -> None:
        self.tally.counts["items/failed"] += 1
        self.tally.example("items", getattr(response, "url", ""), repr(failure.value))
