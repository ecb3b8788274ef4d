"""Parquet feeds. A column gets the type that holds all its values exactly."""

import json
import logging
from collections.abc import Callable, Iterable
from decimal import Context, Decimal
from itertools import islice
from typing import IO, Any, NamedTuple

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.feeds.columns import Column, ColumnType, as_text, json_text
from scrapy_beans.feeds.table import Table, WholeFileExporter

logger = logging.getLogger(__name__)

_PRECISION = 38
"""Parquet allows more digits, but DuckDB reads such a column as floats, and Spark refuses it."""
_USUAL_SCALE = 9
"""Whatever the values need, so that the files of different days agree: a reader of several rounds to the first's."""
_GROUP_BYTES = 32 << 20
_BATCH_CELLS = 200_000
"""Short rows can fill a great many cells, if each has other keys."""


class ArrowColumn(NamedTuple):
    type: Any
    convert: Callable[[Any], Any] | None = None
    """For the values, if pyarrow cannot take them as they are."""

    def cell(self, value: Any) -> Any:
        return value if value is None or self.convert is None else self.convert(value)


class ParquetExporter(WholeFileExporter):
    """All types of item share one table."""

    def __init__(
        self, file: IO[bytes], *, beans: Iterable[type[Bean]] = (), compression: str = "snappy", **options: Any
    ) -> None:
        super().__init__(file, **options)
        if len(set(self._chosen.values())) < len(self._chosen):
            raise SettingsError('two of its "fields" have the same title. Give each its own')
        self._table = Table("", self._spool, self._chosen)
        for bean in beans:
            self._table.item.declare_item(bean)
        self._compression = compression
        import pyarrow as pa
        from pyarrow.parquet import write_table

        # Tried now, since at the end it would cost every row.
        try:
            write_table(pa.table({"n": [1]}), pa.BufferOutputStream(), compression=compression)
        except (pa.ArrowException, OSError, TypeError) as error:
            raise SettingsError(
                f'its compression is {compression!r}. Use "snappy", "zstd", "gzip" or "none"'
            ) from error

    @classmethod
    def require_library(cls) -> None:
        with needing("parquet", "The feed format parquet"):
            import pyarrow.parquet  # noqa: F401

    def export_item(self, item: Any) -> None:
        self._table.item.declare_item(type(item))
        column = self._table.item.field
        self._table.add({name: column(name).add(value) for name, value in self._values(item).items()})

    def write_tables(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        # Readers refuse a file with no column.
        titles = self._table.titles or {"item": "item"}
        columns = {title: self._table.item.field(name) for name, title in titles.items()}
        arrow = {column.name: _arrow_column(column) for column in columns.values()}
        schema = pa.schema([(title, arrow[column.name].type) for title, column in columns.items()])
        long_integers = [
            field.name for field in schema if field.type == "int64" and columns[field.name].largest > 2**53
        ]
        if long_integers:
            schema = schema.with_metadata(_pandas_metadata(long_integers))
        with ParquetWriter(file, schema, compression=self._compression) as writer:
            group: list[Any] = []
            size = 0
            for chunk in self._table.chunks():
                while rows := list(islice(chunk, 1 + _BATCH_CELLS // len(arrow))):
                    cells = [[column.cell(row.get(name)) for row in rows] for name, column in arrow.items()]
                    group.append(pa.record_batch(cells, schema=schema))
                    size += group[-1].nbytes
                    if size >= _GROUP_BYTES:
                        writer.write_table(pa.Table.from_batches(group))
                        group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))
        for column in columns.values():
            _warn_of_escapes(column)


def _pandas_metadata(titles: list[str]) -> dict[str, str]:
    """Has pandas read these columns as nullable integers. One null would make it round them all to floats."""
    kind = {"pandas_type": "int64", "numpy_type": "Int64", "metadata": None}
    columns = [{"name": title, "field_name": title, **kind} for title in titles]
    return {"pandas": json.dumps({"index_columns": [], "columns": columns})}


def _arrow_column(column: Column) -> ArrowColumn:
    import pyarrow as pa

    kind = column.type
    if column.is_mixed:
        held = " and ".join(sorted(each.value for each in column.seen))
        _warn_of_text(column, f"{held}. Give the field one type, or each bean its own feed with item_classes")
    if kind is ColumnType.JSON:
        return ArrowColumn(pa.string(), json_text)
    if kind is ColumnType.TEXT:
        return ArrowColumn(pa.string(), None if column.seen <= {kind} else as_text)
    if kind in (ColumnType.LIST, ColumnType.MAP, ColumnType.STRUCT):
        return _nested(column)
    if column.is_out_of_range:
        _warn_of_text(column, f"one of its {kind.value} that Parquet's type for them cannot hold")
        return ArrowColumn(pa.string(), as_text)
    if kind is ColumnType.DECIMAL or (kind is ColumnType.INTEGER and column.largest >= 2**63):
        return _decimal(column)
    types = {
        ColumnType.BYTES: pa.binary(),
        ColumnType.BOOLEAN: pa.bool_(),
        ColumnType.INTEGER: pa.int64(),
        ColumnType.FLOAT: pa.float64(),
        ColumnType.DATE: pa.date32(),
        ColumnType.DATETIME: pa.timestamp("us"),
        ColumnType.INSTANT: pa.timestamp("us", "UTC"),
        ColumnType.TIME: pa.time64("us"),
        ColumnType.DURATION: pa.duration("us"),
    }
    return ArrowColumn(types[kind])


def _decimal(column: Column) -> ArrowColumn:
    import pyarrow as pa

    room = _PRECISION - max(0, Decimal(column.largest).adjusted() + 1)
    if column.scale > room:
        _warn_of_text(column, f"numbers that need over {_PRECISION} digits between them. Round them to keep a number")
        return ArrowColumn(pa.string(), as_text)
    scale = 0 if column.type is ColumnType.INTEGER else min(room, max(column.scale, _USUAL_SCALE))
    # This only adds or drops zeros, of which pyarrow takes no more than the type has room for.
    step, context = Decimal(f"1e-{scale}"), Context(prec=_PRECISION)
    return ArrowColumn(pa.decimal128(_PRECISION, scale), lambda number: context.quantize(number, step))


def _nested(column: Column) -> ArrowColumn:
    import pyarrow as pa

    if column.type is ColumnType.STRUCT:
        fields = {name: _arrow_column(field) for name, field in column.fields.items()}
        return ArrowColumn(
            pa.struct([(name, field.type) for name, field in fields.items()]),
            lambda values: {name: fields[name].cell(value) for name, value in values.items()},
        )
    element = _arrow_column(column.element)
    if column.type is ColumnType.LIST:
        return ArrowColumn(pa.list_(element.type), element.convert and (lambda values: list(map(element.cell, values))))
    return ArrowColumn(
        pa.map_(pa.string(), element.type), lambda values: [(key, element.cell(each)) for key, each in values.items()]
    )


def _warn_of_escapes(column: Column) -> None:
    if column.escaped:
        logger.warning(
            "%s: %d of the values had a lone surrogate, which UTF-8 cannot hold. It is written as text, like \\ud83d.",
            column.name,
            column.escaped,
        )
    for part in column.parts:
        _warn_of_escapes(part)


def _warn_of_text(column: Column, reason: str) -> None:
    logger.warning(
        "The Parquet column %s is written as text, so that no value changes: it has %s.", column.name, reason
    )
