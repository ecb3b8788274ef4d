"""One table: how it compares with what a bean needs, and how it is made to fit."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, NoReturn

import sqlalchemy as sa

from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.sql.databases import Database
from scrapy_beans.sinks.sql.values import ColumnType, Convert, Family, converter, utc_offset

VERSION = 2
LAYOUTS = sa.Table(
    "beans_layout",
    sa.MetaData(),
    sa.Column("name", sa.String(255).with_variant(sa.String(255, collation="utf8mb4_bin"), "mysql"), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("layout", sa.Text, nullable=False),
    mysql_charset="utf8mb4",
)


@dataclass
class Layout:
    """What column types do not tell: the fields behind `_key`, and the family of values in each column."""

    key: list[str]
    families: dict[str, str] = field(default_factory=dict)
    owner: str | None = None
    """The module or rule file of its bean. Version 1 had none, and such a table goes to its next writer."""


def read_layouts(connection: sa.Connection) -> dict[str, Layout]:
    if not sa.inspect(connection).has_table(LAYOUTS.name):
        return {}
    newest = connection.scalar(sa.select(sa.func.max(LAYOUTS.c.version))) or VERSION
    if newest > VERSION:
        raise SettingsError(
            f"The database has layout version {newest}, and this scrapy-beans knows {VERSION}. Upgrade scrapy-beans."
        )
    return {row.name: Layout(**json.loads(row.layout)) for row in connection.execute(LAYOUTS.select())}


def write_layout(connection: sa.Connection, name: str, layout: Layout) -> None:
    LAYOUTS.create(connection, checkfirst=True)
    connection.execute(LAYOUTS.delete().where(LAYOUTS.c.name == name))
    connection.execute(LAYOUTS.insert().values(name=name, version=VERSION, layout=json.dumps(asdict(layout))))


KEY, PARENT, POSITION = "_key", "_parent", "_position"


class SqlColumn(NamedTuple):
    name: str
    field: str
    convert: Convert


class SqlTable:
    """Making one and adding fields only looks at the database. `apply` alters it."""

    def __init__(self, database: Database, inspector: sa.Inspector, layouts: Mapping[str, Layout], name: str) -> None:
        self.database, self.name = database, database.shorten(name)
        self.exists = inspector.has_table(self.name)
        self.recorded = layouts.get(self.name) if self.exists else None
        self.layout = Layout([], dict(self.recorded.families) if self.recorded else {})
        self.layout.owner = self.recorded.owner if self.recorded else None
        self.columns: list[SqlColumn] = []
        self.own_columns: list[str] = []
        self.primary_key: list[str] = []
        self.types: dict[str, ColumnType] = {}
        self._inspector = inspector
        self._found = {database.fold(c["name"]): c for c in inspector.get_columns(self.name)} if self.exists else {}
        self._missing: list[sa.Column[Any]] = []
        self._used: set[str] = set()

    def column_for(self, field: str) -> str:
        return self.database.shorten(f"{field}_" if field in self.database.reserved_columns else field)

    def has(self, field: str) -> bool:
        return self.database.fold(self.column_for(field)) in self._found

    def is_unique(self, columns: Sequence[str]) -> bool:
        indexes = self._inspector.get_indexes(self.name, include_auto_indexes=True)
        whole = [i for i in indexes if not any(o.endswith("_where") for o in i.get("dialect_options", {}))]
        groups: list[Sequence[str | None]] = [index["column_names"] for index in whole if index["unique"]]
        groups.append(self._inspector.get_pk_constraint(self.name)["constrained_columns"])
        fold = self.database.fold
        return any({fold(name or "") for name in group} == set(map(fold, columns)) for group in groups)

    def add_own(self, name: str) -> None:
        """Add a column that the sink fills itself."""
        self._claim(name, sa.Integer() if name == POSITION else sa.String(64))
        self.own_columns.append(name)

    def add_field(self, field: str, family: Family) -> None:
        name = self.column_for(field)
        kind = self._claim(name, self.database.type_for(family))
        convert = converter(family, kind, self.database.dialect)
        before = Family(self.layout.families.get(name, family)) if self.has(field) else family
        # A column that can no longer hold the old family has been converted by its owner.
        changed = before is not family and converter(before, kind, self.database.dialect) is not None
        if convert is None or changed:
            holds = f"holds {before} values" if changed else f"is {kind}"
            self.refuse(
                f"the column {name!r} {holds}, and the field has {family} values. "
                "Rename the field or the column, or use another table"
            )
        self.layout.families[name] = family
        self.columns.append(SqlColumn(name, field, convert))
        if family is Family.DATETIME and self.database.dialect != "sqlite" and isinstance(kind, sa.DateTime):
            offset = self.column_for(f"_{field}_offset")
            self._claim(offset, sa.Integer())
            self.columns.append(SqlColumn(offset, field, utc_offset))

    def check(self) -> None:
        """Refuse a table that would refuse every row, or could not take a batch back."""
        for name, column in self._found.items():
            is_filled = column["default"] is not None or any(map(column.get, ("autoincrement", "identity", "computed")))
            is_rowid = (
                self.database.dialect == "sqlite" and column.get("primary_key") and str(column["type"]) == "INTEGER"
            )
            if not (name in self._used or column["nullable"] or is_filled or is_rowid):
                self.refuse(f"no field fills the NOT NULL column {column['name']!r}. Give it a default, or allow NULL")
        if self.exists and self.database.dialect == "mysql":
            engine = self._inspector.get_table_options(self.name).get("mysql_engine")
            if engine in ("MyISAM", "Aria", "MEMORY"):
                self.refuse(f"its engine {engine} has no transactions. Change it to InnoDB")

    def apply(self, connection: sa.Connection) -> None:
        # First, because MySQL commits at each change of a table, and a crash must not leave one unrecorded.
        if self.layout != self.recorded:
            write_layout(connection, self.name, self.layout)
        table = sa.Table(self.name, sa.MetaData(), *self._missing, quote=True, mysql_engine="InnoDB")
        if not self.exists:
            if self.primary_key:
                table.append_constraint(sa.PrimaryKeyConstraint(*self.primary_key))
            table.create(connection)
            return
        for column in self._missing:
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {self.database.quote(self.name)} ADD COLUMN {definition}")

    def refuse(self, fault: str) -> NoReturn:
        raise SettingsError(f"Table {self.name!r}: {fault}. Nothing was altered.")

    def _claim(self, name: str, kind: ColumnType) -> ColumnType:
        folded = self.database.fold(name)
        if folded in self._used:
            self.refuse(f"the column {name!r} is needed twice. Rename the field")
        self._used.add(folded)
        if folded in self._found:
            found = self._found[folded]
            if found.get("computed") or found.get("identity", {}).get("always"):
                self.refuse(
                    f"the database generates the column {name!r}, so no field can fill it. "
                    "Rename the field, or make it a plain column"
                )
            kind = found["type"]
        else:
            self._missing.append(sa.Column(name, kind, quote=True, autoincrement=False))
        self.types[name] = kind
        return kind
