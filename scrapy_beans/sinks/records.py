"""Items as records, and the names that they are stored under."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from itemadapter import ItemAdapter

from scrapy_beans.beans import Bean, exported_names, options_of, shape_of
from scrapy_beans.beans.bean import failures_of, holds_failure
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.extraction.bean_reader import BeanReader, Step
from scrapy_beans.pipelines.data import canonical_data, json_data
from scrapy_beans.sinks.documents import exported_shapes
from scrapy_beans.sinks.sink import Record


def failed_fields(item: Bean) -> list[str]:
    """The exported fields that failed and have not been set since, and those that hold a bean with such a field."""
    failed = failures_of(item)
    if failed:
        failed = [name for name in failed if name in item.__bean__.exported]
    for name in _nesting_fields(type(item)):
        if holds_failure(getattr(item, name)):
            failed.append(name)
    return failed


def with_broken_fields(record: Record, broken: frozenset[str]) -> Record:
    """The record, with each "Bean.field" of `broken` counted as failed where it has only its default."""
    if not broken or record.key is None:
        return record
    names = set(_broken_fields(record.bean, record.data, broken)).difference(options_of(record.bean).key)
    return replace(record, failed=record.failed | names)


def _broken_fields(bean: type[Bean], data: dict[str, Any], broken: frozenset[str]) -> Iterator[str]:
    affected: set[str] = set()
    nesting = _nesting_fields(bean)
    for step in BeanReader.of(bean).steps:
        if (
            (str(step.place) in broken and is_unfilled(step, data))
            or affected.intersection(step.inputs)
            or (step.name in nesting and _holds_broken(nesting[step.name], data.get(step.name), broken))
        ):
            affected.add(step.name)
            if step.name in bean.__bean__.exported:
                yield step.name


def is_unfilled(step: Step, data: dict[str, Any]) -> bool:
    return step.name not in data or (step.default is not None and data[step.name] == json_data(step.default()))


def _holds_broken(shape: Shape, value: Any, broken: frozenset[str]) -> bool:
    if isinstance(value, list):
        return any(_holds_broken(shape.element, each, broken) for each in value)
    if isinstance(value, dict) and shape.kind is Kind.DICT:
        return any(_holds_broken(shape.inner[1], each, broken) for each in value.values())
    return isinstance(value, dict) and shape.kind is Kind.BEAN and any(_broken_fields(shape.type, value, broken))


class _NestingFields(dict[str, Shape]):
    """The exported fields of a bean that can hold other beans."""


def _nesting_fields(bean: type[Bean]) -> _NestingFields:
    compiled = bean.__bean__.compiled
    if _NestingFields not in compiled:
        shapes = exported_shapes(bean)
        compiled[_NestingFields] = _NestingFields({name: shape for name, shape in shapes.items() if _nests(shape)})
    fields: _NestingFields = compiled[_NestingFields]
    return fields


def _nests(shape: Shape) -> bool:
    return shape.kind is Kind.BEAN or any(map(_nests, shape.inner))


_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def outline(bean: type[Bean], within: tuple[type[Bean], ...] = ()) -> object:
    """Equal for two versions of a bean whose records have the same key, fields and types."""

    def of_shape(shape: Shape) -> object:
        if shape.kind is Kind.BEAN:
            return None if shape.type in (*within, bean) else outline(shape.type, (*within, bean))
        return shape.kind, shape.type if shape.kind is Kind.SCALAR else list(map(of_shape, shape.inner))

    return options_of(bean).key, {name: of_shape(shape_of(bean, name)) for name in exported_names(bean)}


def record_of(item: Any, name: str, original: Bean | None = None) -> Record:
    """A snapshot: later changes to the item do not reach it.

    `original` is the bean as it entered the pipelines, which may give back a copy or another kind of item.
    """
    data = json_data(item)
    if isinstance(item, Bean):
        bean, failed = type(item), frozenset(failed_fields(item))
    else:
        assert original is not None
        bean, failed = type(original), frozenset()
    if original is not None:
        failed |= {
            field
            for field in failed_fields(original)
            if field not in data or data[field] == json_data(getattr(original, field))
        }
    if not failed:
        return Record(bean, name, data, _key(bean, item, data))
    # With a default in the place of a value, the key may be another item's.
    key_fields = options_of(bean).key
    is_unknown = any(
        is_unfilled(step, data) for step in BeanReader.of(bean).steps if step.name in failed & {*key_fields}
    )
    return Record(bean, name, data, None if is_unknown else _key(bean, item, data), failed.difference(key_fields))


def keyless_reason(record: Record) -> str | None:
    """Why the record cannot be stored by its key. All such items would replace one another."""
    fields = options_of(record.bean).key
    if not fields:
        return None
    if record.data.get(fields[0]) is None and all(record.data.get(field) is None for field in fields):
        return f"Its key ({', '.join(fields)}) has no value."
    return f"Its key ({', '.join(fields)}) is not known in full." if record.key is None else None


def _key(bean: type[Bean], item: Any, data: dict[str, Any]) -> str | None:
    fields = options_of(bean).key
    read = item.__getattribute__ if isinstance(item, Bean) else ItemAdapter(item).get
    # Most keys are one text, which has only one spelling.
    if len(fields) == 1 and fields[0] in data and type(text := read(fields[0])) is str:
        return text
    if not fields or not all(field in data for field in fields):
        return None
    values = [canonical_data(read(field)) for field in fields]
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return json.dumps(values[0] if len(values) == 1 else values, separators=(",", ":"), sort_keys=True)
