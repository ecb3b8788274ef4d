"""Leaving a page unfinished as the crawl closes, so that a durable frontier hands it out again."""

from contextvars import ContextVar
from typing import Protocol


class Interruptible(Protocol):
    """A leased page, or a file download that several pages wait for."""

    interrupted: bool


# The scheduler sets it as it gives a request to the engine, so it covers all that Scrapy then does for that page.
# It cannot be an argument, since Scrapy calls `enqueue_request` with no word of the page that caused the request.
# Nor can it be in the request's meta, which is lost when a middleware returns a fresh Request.
current_page: ContextVar[Interruptible | None] = ContextVar("beans_work", default=None)


class SharedWork:
    """Work that one page begins and others may wait for. Its requests are links of the page that began it."""

    def __init__(self) -> None:
        self.interrupted = False
        self.page = leased_page()


def leased_page() -> Interruptible | None:
    """The page that the caller runs for, even from within shared work."""
    work = current_page.get()
    return work.page if isinstance(work, SharedWork) else work


def interrupt() -> None:
    """Keep the current page from being acknowledged as done."""
    if work := current_page.get():
        work.interrupted = True


def is_interrupted() -> bool:
    work = current_page.get()
    return work is not None and work.interrupted
