"""One bean's items as rows of its table and its child tables."""

import hashlib
import json
import reprlib
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from scrapy_beans.beans import Bean, exported_names, options_of, shape_of
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.errors import Rejected
from scrapy_beans.sinks.sink import Record, is_blank
from scrapy_beans.sinks.sql.table import KEY, PARENT, POSITION, SqlTable
from scrapy_beans.sinks.sql.values import ColumnType, Family, family_of

Row = tuple[Any, ...]


class Insert:
    """Of rows that hold the fields' columns and then the sink's own. With a `key`, they replace what is not `kept`."""

    def __init__(self, table: SqlTable, key: Sequence[str] = (), kept: Collection[str] = ()) -> None:
        database, quote = table.database, table.database.quote
        columns = [*(column.name for column in table.columns), *table.own_columns]
        names = [quote(name) for name in columns]
        into = f"INSERT INTO {quote(table.name)} ({', '.join(names)})"
        left = {quote(column.name) for column in table.columns if column.field in kept}
        upsert = (
            database.upsert([quote(name) for name in key], [name for name in names if name not in left]) if key else ""
        )
        self._row_by_row = f"{into} VALUES ({', '.join([database.mark] * len(names))}){upsert}"
        self._at_once = None
        if database.dialect == "postgresql":
            cells = ", ".join(_cell(n, table.types[name], database.engine.dialect) for n, name in enumerate(columns))
            self._at_once = f"{into} SELECT {cells} FROM jsonb_array_elements(CAST(%s AS jsonb)) AS cells{upsert}"

    def probe(self, connection: sa.Connection) -> None:
        """Insert no rows, where the database can, which fails if the role may not write."""
        if self._at_once is not None:
            self.run(connection, [])

    def run(self, connection: sa.Connection, rows: list[Row], *, may_collide: bool = False) -> None:
        """psycopg's work for each row would slow the crawl, but one statement cannot replace a row twice."""
        if self._at_once is None or may_collide:
            connection.exec_driver_sql(self._row_by_row, rows)
            return
        # As text, because JSON's numbers have no NaN and jsonb's no negative zero.
        texts = [[None if value is None else str(value) for value in row] for row in rows]
        connection.exec_driver_sql(self._at_once, (json.dumps(texts, ensure_ascii=False),))


def _cell(index: int, kind: ColumnType, dialect: sa.Dialect) -> str:
    # A cast to VARCHAR(n) would cut the text in silence.
    return (
        f"cells ->> {index}" if isinstance(kind, sa.String) else f"CAST(cells ->> {index} AS {kind.compile(dialect)})"
    )


_key_text = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class TableChanged(Exception):
    """A table is no longer as it was when the sink was opened."""


class Rows(NamedTuple):
    """Of one item: its own, and those for each child table."""

    own: Row
    children: list[list[Row]]
    kept: frozenset[str]
    """The fields that do not replace stored values."""


class Child:
    def __init__(self, table: SqlTable, field: str, shape: Shape) -> None:
        self.table, self.field, self.shape = table, field, shape
        if shape.kind not in (Kind.LIST, Kind.BEAN):
            table.refuse(f"{field} is neither a list nor a bean. Take it out of the option `children`")
        if table.exists and not table.has(PARENT):
            table.refuse(f"it is not a child table, having no column {PARENT}. Rename it")
        table.add_own(PARENT)
        table.add_own(POSITION)
        table.primary_key = [PARENT, POSITION]
        element = shape.element
        self.holds_beans = element.kind is Kind.BEAN
        for name in exported_names(element.type) if self.holds_beans else ["value"]:
            table.add_field(name, family_of(shape_of(element.type, name) if self.holds_beans else element))
        self.fields = {column.field for column in table.columns}
        quote = table.database.quote
        self.insert = Insert(table)
        self.delete = f"DELETE FROM {quote(table.name)} WHERE {quote(PARENT)} = {table.database.mark}"

    def rows(self, value: Any, parent: str) -> list[Row]:
        if value is None:
            return []
        elements = value if self.shape.kind is Kind.LIST else [value]
        if not isinstance(elements, list):
            raise Rejected(f"{self.table.name}: {reprlib.repr(value)} is not a list.")
        return [_row(self.table, self._data(each), parent, position) for position, each in enumerate(elements)]

    def _data(self, element: Any) -> dict[str, Any]:
        if not self.holds_beans:
            return {"value": element}
        if element is not None and not (isinstance(element, dict) and element.keys() <= self.fields):
            raise Rejected(f"{self.table.name}: {reprlib.repr(element)} does not have the fields of {self.shape}.")
        return element or {}


class TableWriter:
    def __init__(
        self,
        name: str,
        bean: type[Bean],
        children: Collection[str],
        find: Callable[[str], SqlTable],
        extras: Mapping[str, Family],
        *,
        merge: bool,
    ) -> None:
        """`extras` are the fields that pipelines have added to the bean's."""
        self.table = table = find(name)
        self.key = table.layout.key = sorted(options_of(bean).key)
        self._merges = merge and bool(self.key)
        self.children = [Child(find(f"{name}_{field}"), field, shape_of(bean, field)) for field in children]
        self._unique = unique = self._unique_columns()
        self.is_hashed = unique == [KEY]
        needs_key = table.database.requires_primary_key and not table.exists
        if self.is_hashed or children or needs_key or (table.has(KEY) and KEY not in exported_names(bean)):
            table.add_own(KEY)
            table.primary_key = [KEY]
        for field in exported_names(bean):
            # A column from before the child table is kept up to date, or it would contradict it.
            if field not in children or table.has(field):
                table.add_field(field, family_of(shape_of(bean, field)))
        for field, family in extras.items():
            if field not in exported_names(bean):
                table.add_field(field, Family(table.layout.families.get(table.column_for(field), family)))
        self.fields = {column.field for column in table.columns} | set(children)
        self.tables = [table, *(child.table for child in self.children)]
        self.insert = Insert(table, unique)

    def rows(self, record: Record) -> Rows:
        """Raises `Rejected` for an item that would not be stored exactly."""
        data, key = record.data, self._key_values(record)
        if not self.is_hashed and None in key:
            raise Rejected(f"{self.table.name}: the key has a None, which the table's unique index cannot compare.")
        kept = record.failed if self.key else frozenset()
        blank = (
            {field for field in self.fields.difference(self.key) if is_blank(data.get(field))} if self._merges else ()
        )
        if blank:
            kept = kept.union(blank)
        if not self.table.own_columns:
            return Rows(_row(self.table, data), [], kept)
        identity = _identity(key) if key else uuid.uuid4().hex
        children = [
            [] if child.field in blank else child.rows(data.get(child.field), identity) for child in self.children
        ]
        return Rows(_row(self.table, data, identity), children, kept)

    def write(self, connection: sa.Connection, items: Sequence[Rows]) -> None:
        if self._unique and not self.table.database.keeps_unique(connection, self.table.name, self._unique):
            raise TableChanged(f"the table {self.table.name!r} has no unique index on {self._unique}")
        may_collide = self._may_collide(items)
        # One statement serves the items that keep the same fields.
        if self.is_hashed and any(item.kept for item in items):
            items = _grouped(items)
        for kept, group in groupby(items, lambda item: item.kept):
            self._write(connection, list(group), kept, may_collide=may_collide)

    def delete(self, connection: sa.Connection, records: Sequence[Record]) -> None:
        database = self.table.database
        identities = [(_identity(self._key_values(record)),) for record in records]
        # The children go first, since a user may have given them a foreign key.
        for child in self.children:
            connection.exec_driver_sql(child.delete, identities)
        matches = " AND ".join(f"{database.quote(name)} = {database.mark}" for name in self._unique)
        rows = f"FROM {database.quote(self.table.name)} WHERE {matches}"
        keys = identities if self.is_hashed else list(self._exact_keys(connection, rows, records))
        if keys:
            connection.exec_driver_sql(f"DELETE {rows}", keys)

    def _exact_keys(self, connection: sa.Connection, rows: str, records: Sequence[Record]) -> Iterator[Row]:
        """The keys that are stored as they are spelled. A user's own index may take another item's "A " for "a"."""
        table = self.table
        convert = {column.name: column.convert for column in table.columns}
        texts = [at for at, name in enumerate(self._unique) if isinstance(table.types[name], sa.String)]
        query = f"SELECT {', '.join(map(table.database.quote, self._unique))} {rows}{table.database.for_update}"
        for record in records:
            try:
                key = tuple(convert[table.column_for(field)](record.data[field]) for field in self.key)
            except (ValueError, TypeError, ArithmeticError):
                continue  # Its write was rejected for the same reason.
            stored = connection.exec_driver_sql(query, key).first()
            if stored and all(stored[at] == key[at] for at in texts):
                yield key

    def _key_values(self, record: Record) -> list[Any]:
        canonical = _canonical_key(record)
        return [canonical.get(field, record.data.get(field)) for field in self.key]

    def _write(
        self, connection: sa.Connection, items: Sequence[Rows], kept: frozenset[str], *, may_collide: bool
    ) -> None:
        keeps_children = any(child.field in kept for child in self.children)
        asked = (item.own[-1] for item in items if any(item.children) or not self._merges)
        stored = self._stored(connection, asked) if keeps_children else set()
        insert = Insert(self.table, self._unique, kept) if kept else self.insert
        # The parents go first: their locks keep two workers from mixing their children.
        insert.run(connection, [item.own for item in items], may_collide=may_collide)
        for index, child in enumerate(self.children):
            # Only the item that makes a row gives it the children of a failed field.
            sources = [item for item in reversed(items) if item.own[-1] not in stored] if child.field in kept else items
            # Having no children must not clear those that another worker has just stored.
            latest = {
                item.own[-1]: item.children[index] for item in sources if item.children[index] or not self._merges
            }
            if self.key and latest:
                connection.exec_driver_sql(child.delete, [(parent,) for parent in latest])
            if rows := [row for rows in latest.values() for row in rows]:
                child.insert.run(connection, rows)

    def _stored(self, connection: sa.Connection, identities: Iterable[str]) -> set[str]:
        database = self.table.database
        query = f"SELECT 1 FROM {database.quote(self.table.name)} WHERE {database.quote(KEY)} = {database.mark}"
        return {each for each in identities if connection.exec_driver_sql(query, (each,)).first()}

    def _may_collide(self, items: Sequence[Rows]) -> bool:
        """Only the database knows which keys a user's own index takes for one."""
        return len({item.own[-1] for item in items}) < len(items) if self.is_hashed else bool(self.key)

    def _unique_columns(self) -> list[str]:
        table = self.table
        if not table.exists:
            return [KEY] if self.key else []
        columns = [table.column_for(field) for field in self.key]
        is_hashed = table.is_unique([KEY])
        if columns and not is_hashed and table.is_unique(columns):
            return columns
        if table.recorded and table.recorded.key != self.key:
            table.refuse(f"its key is {table.recorded.key}, and the bean's is {self.key}. Use another table")
        if self.key and not is_hashed:
            table.refuse(f"the bean's key needs a primary key or a unique index on exactly {columns}. Add one")
        return [KEY] if self.key else []


def _identity(key: list[Any]) -> str:
    return hashlib.sha256(_key_text(key).encode()).hexdigest()[:32]


def _grouped(items: Sequence[Rows]) -> list[Rows]:
    """Items that keep the same fields side by side, as far as those of one key stay in their order."""
    seen = Counter[str]()

    def place(item: Rows) -> tuple[int, list[str]]:
        seen[item.own[-1]] += 1
        return seen[item.own[-1]], sorted(item.kept)

    return sorted(items, key=place)


def _canonical_key(record: Record) -> dict[str, Any]:
    """By field, from `record.key`, which spells equal values alike. `data` has 1.50 and 1.5 as they came."""
    if record.key is None:
        return {}
    fields = options_of(record.bean).key
    if len(fields) > 1:
        return dict(zip(fields, json.loads(record.key), strict=True))
    [field] = fields
    return {field: record.key if isinstance(record.data[field], str) else json.loads(record.key)}


def _row(table: SqlTable, data: dict[str, Any], *own: object) -> Row:
    values = []
    for _, field, convert in table.columns:
        value = data.get(field)
        try:
            values.append(None if value is None else convert(value))
        except (ValueError, TypeError, ArithmeticError) as error:
            raise Rejected(f"{table.name}.{field}: cannot store {reprlib.repr(value)}: {error}.") from error
    if limit := table.database.largest_row:
        texts = [value for value in values if isinstance(value, str)]
        if sum(map(len, texts)) * 4 > limit and sum(map(_escaped_size, texts)) > limit:
            raise Rejected(f"{table.name}: the row is too long for the server. Raise its max_allowed_packet.")
    return (*values, *own)


def _escaped_size(text: str) -> int:
    return len(text.encode()) + sum(map(text.count, "\0\n\r\x1a\\'\""))
