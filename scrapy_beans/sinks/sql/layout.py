"""The table in which a database remembers what its tables were made for."""

import json
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa

from scrapy_beans.errors import SettingsError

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
