"""The sink: it checks all tables before it alters any, and writes a batch in one transaction."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

import sqlalchemy as sa

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.errors import Rejected, SettingsError
from scrapy_beans.sinks.merging import parts_of
from scrapy_beans.sinks.sink import Record, Sink
from scrapy_beans.sinks.sql.databases import Database, database_at
from scrapy_beans.sinks.sql.table import LAYOUTS, SqlTable, read_layouts
from scrapy_beans.sinks.sql.values import Family, family_of_value
from scrapy_beans.sinks.sql.writer import Rows, TableChanged, TableWriter

logger = logging.getLogger(__name__)


class SqlSink(Sink):
    """A table for each bean, with a typed column for each field."""

    options: ClassVar[Mapping[str, Any]] = {"children": (), "merge": False, "timeout": 30.0}

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._database: Database | None = None
        self._writers: dict[tuple[str, type[Bean]], TableWriter] = {}
        self._latest: dict[str, TableWriter] = {}
        self._beans: dict[str, type[Bean]] = {}
        self._extras: dict[str, dict[str, Family]] = {}
        self._unstorable: dict[tuple[str, str], str] = {}

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        self._database = self._database or database_at(self.url, self._timeout())
        try:
            with self._sorting_errors():
                self._open(beans, self._extras)
        except (TableChanged, Rejected) as error:
            raise SettingsError(str(error)) from None

    def _open(self, beans: Mapping[str, type[Bean]], extras: Mapping[str, Mapping[str, Family]]) -> None:
        children, database = self._children(beans), self._database
        assert database is not None
        with database.engine.connect() as connection:
            connection.detach()  # So that it really closes, which frees the lock.
            database.begin(connection)
            database.lock(connection)
            find = partial(SqlTable, database, sa.inspect(connection), read_layouts(connection))
            writers = {
                name: TableWriter(name, bean, children[name], find, extras.get(name, {}), merge=self.options["merge"])
                for name, bean in beans.items()
            }
            for name in writers.keys() & self._claims.keys():
                for table in writers[name].tables:
                    table.layout.owner = self._claims[name].owner(name, table.layout.owner)
            tables = [table for writer in writers.values() for table in writer.tables]
            _check(tables)
            for table in tables:
                table.apply(connection)
            for writer in writers.values():
                for insert in (writer.insert, *(child.insert for child in writer.children)):
                    insert.probe(connection)
            connection.commit()
        self._latest |= writers
        self._beans |= beans
        # Items of a bean that has just been replaced may still be on their way.
        self._writers |= {(name, beans[name]): writer for name, writer in writers.items()}

    def write(self, batch: Sequence[Record]) -> Mapping[int, str]:
        return self._mending_tables(partial(self._write, batch))

    def delete(self, batch: Sequence[Record]) -> Mapping[int, str]:
        return self._mending_tables(partial(self._delete, batch))

    def _mending_tables(self, commit: Callable[[], Mapping[int, str]]) -> Mapping[int, str]:
        assert self._database is not None
        try:
            return commit()
        except TableChanged as change:
            logger.warning("The database was changed during the crawl (%s). What is missing is made again.", change)
        # A pooled connection may hold a file that was deleted, or statements prepared for the old table.
        self._database.engine.dispose()
        try:
            self.open(self._beans)
            return commit()
        except TableChanged as change:
            raise SettingsError(f"The tables were changed, and cannot be mended: {change}") from None

    def _write(self, batch: Sequence[Record]) -> Mapping[int, str]:
        assert self._database is not None
        self._add_extras(batch)
        refused: dict[int, str] = {}
        accepted: dict[TableWriter, list[Rows]] = defaultdict(list)
        for index, record in enumerate(batch):
            try:
                writer = self._writer_of(record)
                self._check_columns(record, writer)
                rows = writer.rows(record)
            except (Rejected, ValueError) as error:  # Python will not even print an int of 4300 digits.
                refused[index] = str(error)
            else:
                accepted[writer].append(rows)
        with self._sorting_errors(), self._database.engine.begin() as connection:
            self._database.begin(connection)
            for writer, items in accepted.items():
                writer.write(connection, items)
        return refused

    def _delete(self, batch: Sequence[Record]) -> Mapping[int, str]:
        assert self._database is not None
        with self._sorting_errors(), self._database.engine.begin() as connection:
            self._database.begin(connection)
            for writer, records in groupby(batch, self._writer_of):
                writer.delete(connection, list(records))
        return {}

    def _writer_of(self, record: Record) -> TableWriter:
        return self._writers.get((record.name, record.bean)) or self._latest[record.name]

    def _add_extras(self, batch: Sequence[Record]) -> None:
        """Give a column to each field that a pipeline added, typed by its first value."""
        for record in batch:
            if record.data.keys() <= record.bean.__bean__.exported.keys():
                continue
            for field, value in record.data.items():
                known = self._extras.get(record.name, {})
                is_known = field in known or field in record.bean.__bean__.exported
                if value is None or is_known or (record.name, field) in self._unstorable:
                    continue
                extras = self._extras | {record.name: known | {field: family_of_value(value)}}
                try:
                    with self._sorting_errors():
                        self._open(self._beans, extras)
                except (SettingsError, Rejected, TableChanged, sa.exc.ArgumentError) as error:
                    self._unstorable[record.name, field] = str(error)
                else:
                    self._extras = extras

    def _check_columns(self, record: Record, writer: TableWriter) -> None:
        if homeless := sorted(field for field in record.data.keys() - writer.fields if record.data[field] is not None):
            why = self._unstorable.get((record.name, homeless[0]), "")
            raise Rejected(
                f"{record.name}: the table has no columns for {homeless} of {record.bean.__name__}. {why}".strip()
            )

    @contextmanager
    def _sorting_errors(self) -> Iterator[None]:
        """Tell a refused row a changed table and a lasting fault from an outage."""
        assert self._database is not None
        try:
            yield
        except sa.exc.DBAPIError as error:
            if reason := self._database.refusal(error.orig):
                raise Rejected(reason) from error
            if self._database.is_misfit(error.orig):
                raise TableChanged(str(error.orig).partition("\n")[0]) from error
            if self._database.is_lasting(error.orig):
                raise SettingsError(f"The database refuses, and waiting would not help: {error.orig}") from None
            # After a failover, a pooled connection may lead to a server that now only reads.
            self._database.engine.dispose()
            raise

    def close(self) -> None:
        if self._database is not None:
            self._database.engine.dispose()

    def _timeout(self) -> int:
        timeout = self.options["timeout"]
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise SettingsError(f"The option timeout is {timeout!r}. Give a number of seconds above 0.")
        return math.ceil(timeout)

    def _children(self, beans: Mapping[str, type[Bean]]) -> dict[str, list[str]]:
        asked = self.options["children"]
        if not isinstance(asked, list | tuple | set) or not all("." in str(each) for each in asked):
            raise SettingsError(f'The option children is {asked!r}. Give a list such as ["product.reviews"].')
        children: dict[str, list[str]] = {name: [] for name in beans}
        for each in sorted(set(map(str, asked))):
            owner, _, field = each.rpartition(".")
            names = [
                name for name, bean in beans.items() if owner in (name, *(part.__name__ for part in parts_of(bean)))
            ]
            if not names:
                _report_stray(each, beans)
            for name in names:
                if field not in exported_names(beans[name]):
                    raise SettingsError(f"The option children names {each!r}, but {owner} exports no such field.")
                children[name].append(field)
        return children


def _report_stray(entry: str, beans: Mapping[str, type[Bean]]) -> None:
    """One setting serves all spiders, so the table may be another's, unless it is nearly one that has the field."""
    owner, _, field = entry.rpartition(".")
    known = {
        spelling.lower(): spelling
        for name, bean in beans.items()
        if field in exported_names(bean)
        for spelling in (bean.__name__, name)
    }
    fault = f"The option children names {entry!r}, but this spider has no table or bean {owner!r}."
    if close := get_close_matches(owner.lower(), known, n=1, cutoff=0.65):
        meant = f"{known[close[0]]}.{field}"
        raise SettingsError(f"{fault} Write {meant!r}, or move the entry to the custom_settings of its own spider.")
    logger.warning("%s The entry is not used. The tables are %s.", fault, sorted(beans))


def _check(tables: Sequence[SqlTable]) -> None:
    taken = {LAYOUTS.name}
    for table in tables:
        if table.name.lower() in taken:
            table.refuse("its name is needed twice. Rename a bean or a field")
        taken.add(table.name.lower())
        table.check()
