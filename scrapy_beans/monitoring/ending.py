"""How a crawl ended, for the exit status and the console alike."""

from dataclasses import dataclass
from typing import Literal, Self

from scrapy.crawler import Crawler

from scrapy_beans.runtime.feed_exporter import has_failed_batch
from scrapy_beans.runtime.outputs import FEED_ERROR, FEED_REJECTED, SINK_ERROR, SINK_REJECTED, STORAGE_ERROR
from scrapy_beans.runtime.state import CrawlState

BROKEN = "beans_broken"
FEED_NOT_STORED = "a feed could not be stored"
_BAD_STARTS = "the spider's starts could not all be read"
# The close reasons that fail a run, with their words.
_FAULTS = {
    STORAGE_ERROR: "the frontier or an output could not be written",
    "beans_feed_disabled": "Scrapy disabled the feeds, so no item could be saved",
    "beans_login_failed": "the login failed",
    SINK_REJECTED: "a sink rejected most of a bean's items",
    "beans_no_proxy": "no proxy was healthy for BEANS_PROXY_WAIT seconds",
    "closespider_errorcount": "the crawl reached CLOSESPIDER_ERRORCOUNT",
    "memusage_exceeded": "the crawl went over MEMUSAGE_LIMIT_MB",
    "start_error": _BAD_STARTS,
}


@dataclass(frozen=True, slots=True)
class Ending:
    kind: Literal["finished", "stopped", "broken", "failed", "lost"]
    left: int | None = None
    """How many pages and starts wait in the frontier."""
    why: str | None = None
    """A clause that names the fault, or the limit that stopped the crawl."""

    @classmethod
    def of(cls, reason: str, fault: str, left: int | None, *, is_broken: bool) -> Self:
        if fault:
            return cls("failed", left, fault)
        if is_broken or reason == BROKEN:
            return cls("broken", left)
        if reason == "finished":
            # Failures may have been queued again since.
            return cls("stopped" if left else "finished", left)
        if reason.startswith("closespider_"):
            return cls("stopped", left, f"the crawl reached {reason.upper()}")
        return cls("stopped", left, None if reason == "shutdown" else f'the crawl was closed as "{reason}"')


def fault_of(crawler: Crawler, reason: str) -> str:
    """The clause for what has failed the run, if anything. A broken verdict comes before all but a feed's fault."""
    state = CrawlState.of(crawler)
    errors = state.errors
    if FEED_ERROR in errors:
        return errors[FEED_ERROR]
    if crawler.spider and has_failed_batch(state.stats):
        return FEED_NOT_STORED
    if FEED_REJECTED in errors:
        return errors[FEED_REJECTED]
    if state.is_broken or reason == BROKEN:
        return ""
    if fault := errors.get(STORAGE_ERROR) or errors.get(SINK_ERROR) or _FAULTS.get(reason) or errors.get(reason):
        return fault
    if reason.startswith("beans_"):
        return f"the crawl ended with {reason}"
    return next(iter(errors.values()), _BAD_STARTS if state.starts_raised else "")
