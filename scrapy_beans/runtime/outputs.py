"""The places that items go to, as far as the scheduler, the verdict and the rule files need to know them."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, Protocol
from weakref import WeakSet

from scrapy import Request

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError

STORAGE_ERROR = "beans_storage_error"
"""The `finish_reason` of a crawl whose frontier, feed or sink cannot be written."""
FEED_REJECTED = "beans_feed_rejected"
SINK_REJECTED = "beans_sink_rejected"
# Keys of `CrawlState.errors`. Both close the crawl with `STORAGE_ERROR`, but the exit status ranks them apart.
FEED_ERROR = "beans_feed_error"
SINK_ERROR = "beans_sink_error"

current_bean: ContextVar[Bean | None] = ContextVar("current_bean", default=None)
"""The bean that the current item was before the pipelines, which may have replaced it with a dict.

Scrapy passes nothing but the item from the pipelines to `item_scraped`. It runs both in one task, so that signal's
handlers can read this.
"""


class Opening(Enum):
    """How a worker found the crawl."""

    FRESH = auto()
    RESUMED = auto()
    """It was stopped before its end, or other workers are running it."""
    LATE = auto()
    """Other workers have only just finished it, so this one will do nothing."""


class Output(Protocol):
    """A feed, sink or file store that a durable frontier waits for before it counts a page as done."""

    def prepare(self, opening: Opening) -> None:
        """Called before `spider_opened`. Raise a `BeansError` to refuse the crawl."""

    async def flush(self) -> None:
        """Return once every item that was scraped before this call is safe. Calls never overlap.

        Raise if one cannot be made safe: the crawl then stops, and acknowledges no more pages.
        """


class DrivesOutputs:
    """Marks a scheduler that calls `prepare` and `flush` on each `Output`. Under any other, nothing does."""


class Outputs(list[Output]):
    """The crawl's outputs. Each adds itself when it is built."""

    def __init__(self) -> None:
        self.bean_checks: list[Callable[[Sequence[type[Bean]]], None]] = []
        """Each sees the item beans of a change, and raises a `BeansError` to refuse it. They may block."""
        self.closings: list[Callable[[], Awaitable[bool]]] = []
        """Each waits for an output to close, and returns whether it has all its items."""
        self.deleters: list[Callable[[type[Bean], Mapping[str, Mapping[str, Any]]], Awaitable[None]]] = []
        """Each removes a bean's gone items from a sink, and returns once that is committed. It raises if it cannot be.

        It is given each item's `Record.key`, with the key's values by field name. They work until `engine_stopped`.
        """
        self.outdated: WeakSet[Request] = WeakSet()
        """Offline, the pages whose kept replies may be older than what the sinks hold. No sink gets their items."""
        self.unsaved: dict[object, str] = {}
        """The batches whose items `flush` cannot make safe and a kill would lose, each with its feed's name."""

    async def are_complete(self) -> bool:
        """Wait for the last writes and uploads, and say whether all went well. For handlers of `spider_closed`."""
        return all([await closing() for closing in self.closings])


def sink_entries(setting: object) -> dict[str, Mapping[str, Any] | None]:
    """`BEANS_SINKS`, in any of its forms, as a dict of URL to options. Raises `SettingsError` for another form."""
    # The value is never quoted, since it may hold a password.
    forms = "BEANS_SINKS must be a URL, a list of URLs, or a dict of URL to a dict of options"
    if isinstance(setting, str):
        try:
            setting = json.loads(setting) if setting.lstrip().startswith(("[", "{")) else [setting.strip()]
        except ValueError as error:
            raise SettingsError(f"{forms}, and its JSON is broken: {error}.") from None
    if isinstance(setting, list | tuple) and all(isinstance(url, str) for url in setting):
        setting = dict.fromkeys(setting)
    if not isinstance(setting, Mapping) or not all(
        isinstance(url, str) and isinstance(options, Mapping | None) for url, options in setting.items()
    ):
        raise SettingsError(f"{forms}.")
    return dict(setting)
