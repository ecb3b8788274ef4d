"""What a sink must do. Batching, retries and setting items aside are not its work."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError


@dataclass(frozen=True, slots=True)
class Record:
    """One item as `Sink.write` gets it: a snapshot from when it was scraped.

    Args:
        bean: The item's class.
        name: The name of its table, collection, index or topic.
        data: Its exported fields, as a JSON feed has them. Do not change it: a batch may be written again.
        key: One text for the values of the bean's `key`, or `None` if the bean has none.
        failed: The fields of `data` that could not be read in full. They should not replace the values of an item
            that is already stored under `key`.

    Example:
        ```python
        class Product(Bean, url="/p/{sku}", key="sku"):
            sku: str = Param()


        record = Record(Product, "product", {"sku": "k1"}, key="k1")
        ```
    """

    bean: type[Bean]
    name: str
    data: dict[str, Any]
    key: str | None
    failed: frozenset[str] = frozenset()


class Claim(NamedTuple):
    """A bean's claim to a table, collection or index.

    It keeps two beans of one name, declared in different places, from replacing each other's rows.
    """

    bean: str
    source: str
    """The module or rule file that declares the bean."""
    is_named: bool
    """Whether the option `names` chose the name, which lets the bean share it."""

    def owner(self, name: str, recorded: str | None) -> str:
        """The owner to record for `name`. Raises if it is another's."""
        if recorded not in (None, self.source) and not self.is_named:
            raise SettingsError(
                f"{name!r} holds the items of a bean from {recorded}, and {self.bean} from {self.source} would "
                f'overwrite them. Give the sink the option "names": {{"{self.bean}": "another_name"}}. '
                f'To share it, or if the file was renamed, give "names": {{"{self.bean}": "{name}"}}.'
            )
        return recorded or self.source


class Sink(ABC):
    """The base class for a place that items are written to. Subclass it, and name it in `BEANS_SINKS`.

    Only `write` is required. All methods may block: they run one at a time, on the sink's own thread.

    Args:
        url: The sink's URL in `BEANS_SINKS`.
        options: The options given there, apart from those that every sink takes.

    Example:
        ```python
        class Lines(Sink):
            def write(self, batch):
                with open(self.url.removeprefix("lines://"), "a") as file:
                    file.writelines(f"{record.name} {record.data}\\n" for record in batch)


        BEANS_SINKS = {"lines://items.txt": {"sink": Lines}}
        ```
    """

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

    def delete(self, batch: Sequence[Record]) -> Mapping[int, str] | None:
        """Remove what is stored under each record's `name` and `key`. Define it to allow the option `delete_gone`.

        `data` has only the fields of the key. An item that is not stored is no error. Return and raise as `write` does.
        """
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Called once, also after a failed `open`."""


def is_blank(value: object) -> bool:
    """Whether the option `merge` leaves the stored value alone: for None, [], and an object with only such values."""
    return all(map(is_blank, value.values())) if isinstance(value, dict) else value is None or value == []


def check_timeout(options: Mapping[str, Any]) -> None:
    """Clients take 0 or `None` to mean waiting for ever."""
    seconds = options["timeout"]
    if type(seconds) not in (int, float) or not 0.001 <= seconds < math.inf:
        raise SettingsError(f'"timeout" must be a number of seconds, 0.001 or more, not {seconds!r}.')


def check_dict(options: Mapping[str, Any], name: str) -> None:
    if not isinstance(options[name], Mapping):
        raise SettingsError(f'"{name}" must be a dict, not a {type(options[name]).__name__}.')
