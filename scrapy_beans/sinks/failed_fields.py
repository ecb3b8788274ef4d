"""Which fields of an item hold only a default or a part of their value, and so must not replace a stored one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.bean import failures_of, holds_failure
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.steps import Step
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.sinks.documents import exported_shapes
from scrapy_beans.sinks.sink import Record


def failed_fields(item: Bean) -> Iterator[str]:
    """The exported fields that failed and have not been set since, and those that hold a bean with such a field."""
    yield from (name for name in failures_of(item) if name in item.__bean__.exported)
    for name in _nesting_fields(type(item)):
        if holds_failure(getattr(item, name)):
            yield name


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
