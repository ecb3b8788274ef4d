"""What the document stores share: the shapes of a bean's fields, and ids that survive a retry."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.beans.bean import shape_of
from scrapy_beans.beans.shapes import Shape
from scrapy_beans.errors import DeclarationError
from scrapy_beans.sinks.sink import Record

Id = TypeVar("Id")


def exported_shapes(bean: type[Bean]) -> dict[str, Shape]:
    return {name: _shape(bean, name) for name in exported_names(bean)}


def _shape(bean: type[Bean], name: str) -> Shape:
    try:
        return shape_of(bean, name)
    except (NameError, DeclarationError):
        # A plain attribute may name a type that is imported only for type checkers.
        return Shape.of(Any)


class DocumentIds(Generic[Id]):
    """A record's key, or else a new id. That is kept for its batch's next try, since a part may have been written."""

    def __init__(self, new: Callable[[], Id]) -> None:
        self._new = new
        # Holding the record keeps its `id()` from being reused.
        self._given: dict[int, tuple[Record, Id]] = {}

    def of(self, record: Record) -> str | Id:
        if record.key is not None:
            return record.key
        if id(record) not in self._given:
            self._given[id(record)] = record, self._new()
        return self._given[id(record)][1]

    def forget(self, batch: Sequence[Record]) -> None:
        for record in batch:
            self._given.pop(id(record), None)
