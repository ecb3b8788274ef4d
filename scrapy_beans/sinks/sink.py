"""What a sink must do. Batching, retries and setting items aside are not its work."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from scrapy_beans.beans import Bean
from scrapy_beans.sinks.owners import Claim


@dataclass(frozen=True, slots=True)
class Record:
    """One item, as it was when it was scraped."""

    bean: type[Bean]
    name: str
    """Of its table, collection, index or topic."""
    data: dict[str, Any]
    """Its exported fields as JSON data, as a JSON feed has them. Sinks share it, so do not change it."""
    key: str | None
    """One text for the values of the bean's `key`; `None` if the bean has none."""
    failed: frozenset[str] = frozenset()
    """The fields of `data` that could not be read in full. An item that is stored under `key` keeps its own."""


class Sink(ABC):
    """A place for items. All its methods may block: they run one at a time, on a thread of its own."""

    options: ClassVar[Mapping[str, Any]] = {}
    """The options that it takes beside the common ones, with their defaults. An instance has the values given."""

    _claims: Mapping[str, Claim] = {}
    """By name, for the beans of `open`. It is set before each call."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url = url
        vars(self)["options"] = {**self.options, **options}

    def open(self, beans: Mapping[str, type[Bean]]) -> None:  # noqa: B027
        """Connect, and make a place for each bean under its name. Any exception stops the crawl before it begins.

        It is called again, with all the beans, if they change during the crawl.
        """

    @abstractmethod
    def write(self, batch: Sequence[Record]) -> Mapping[int, str] | None:
        """Commit the batch, in order, and return the reason for each record that was refused, by its index.

        Raise `Rejected` if something in it was refused and nothing was written: its halves are then tried apart.
        Raise `SettingsError` if the destination no longer fits the beans, which stops the crawl.
        Any other exception is an outage, and the batch comes again.
        """

    def close(self) -> None:  # noqa: B027
        """Called once, also after a failed `open`."""
