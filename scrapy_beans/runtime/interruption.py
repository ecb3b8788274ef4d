"""Leaving a page unfinished as the crawl closes, so that a durable frontier hands it out again."""

from contextvars import ContextVar
from typing import Protocol


class Work(Protocol):
    interrupted: bool


# The scheduler sets it as it hands out a page, so it covers the page's Ajax calls and files too.
current_work: ContextVar[Work | None] = ContextVar("beans_work", default=None)


def interrupt() -> None:
    """Keep the page on whose behalf the caller runs from being acknowledged."""
    if work := current_work.get():
        work.interrupted = True


def is_interrupted() -> bool:
    work = current_work.get()
    return work is not None and work.interrupted
