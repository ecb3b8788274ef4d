"""The statements that put a batch of rows into one table."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from scrapy_beans.sinks.sql.table import SqlTable
from scrapy_beans.sinks.sql.values import ColumnType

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
