"""What differs between SQLite, PostgreSQL and MySQL."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql

from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.sinks.sql.values import ColumnType, Family

_LONGEST_NAME = 63
_NUMBERS: dict[Family, ColumnType] = {
    Family.BOOLEAN: sa.Boolean(),
    Family.INTEGER: sa.BigInteger(),
    Family.FLOAT: sa.Double(),
}


class Database(ABC):
    dialect: ClassVar[str]
    driver: ClassVar[str]
    types: ClassVar[dict[Family, ColumnType]]
    text: ClassVar[ColumnType] = sa.Text()
    reserved_columns: ClassVar[tuple[str, ...]] = ()
    largest_row: int | None = None
    requires_primary_key = False
    for_update: ClassVar[str] = " FOR UPDATE"
    """What follows a SELECT to lock its rows."""

    def __init__(self, url: sa.URL, timeout: int) -> None:
        self.timeout = timeout
        if "+" not in url.drivername:
            url = url.set(drivername=f"{self.dialect}+{self.driver}")
        arguments = {name: value for name, value in self.arguments(url).items() if name not in url.query}
        with needing("sql" if self.dialect == "sqlite" else self.dialect, f"The {self.dialect} sink"):
            self.engine = sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, hide_parameters=True)
        self.quote = self.engine.dialect.identifier_preparer.quote_identifier
        self.mark = "?" if self.engine.dialect.paramstyle == "qmark" else "%s"

    @abstractmethod
    def arguments(self, url: sa.URL) -> dict[str, Any]:
        """For the driver's `connect`."""

    @abstractmethod
    def begin(self, connection: sa.Connection) -> None:
        """The first thing in each transaction."""

    @abstractmethod
    def lock(self, connection: sa.Connection) -> None:
        """Keep other workers from changing tables until this connection closes."""

    @abstractmethod
    def refusal(self, error: Any) -> str | None:
        """The reason, if this error of the driver's is about a row and not about the database."""

    @abstractmethod
    def is_misfit(self, error: Any) -> bool:
        """Whether this error of the driver's says that a table, a column or an index is not as it was."""

    @abstractmethod
    def is_lasting(self, error: Any) -> bool:
        """Whether waiting cannot cure this error of the driver's, as with a missing privilege."""

    def keeps_unique(self, connection: sa.Connection, table: str, key: Sequence[str]) -> bool:
        """False if an upsert would now add a second row with the key. Most databases fail the statement instead."""
        return True

    def upsert(self, key: Sequence[str], columns: Sequence[str]) -> str:
        """What follows an INSERT to make it replace. The names are quoted."""
        changes = ", ".join(f"{name} = excluded.{name}" for name in columns)
        return f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"

    def type_for(self, family: Family) -> ColumnType:
        return self.types.get(family, self.text)

    def fold(self, column: str) -> str:
        """Equal for two names that the database takes for one."""
        return column.lower()

    def shorten(self, name: str) -> str:
        raw = name.encode()
        if len(raw) <= _LONGEST_NAME or self.dialect == "sqlite":
            return name
        return f"{raw[: _LONGEST_NAME - 9].decode(errors='ignore')}_{hashlib.sha256(raw).hexdigest()[:8]}"


class Sqlite(Database):
    dialect, driver = "sqlite", "pysqlite"
    for_update = ""
    types: ClassVar = _NUMBERS | {Family.INTEGER: sa.Integer()}

    def arguments(self, url: sa.URL) -> dict[str, Any]:
        if url.database in (None, "", ":memory:"):
            raise SettingsError("This SQLite database would be lost at the end. Name a file: sqlite:///items.db.")
        return {"timeout": self.timeout, "isolation_level": None}

    def begin(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock(self, connection: sa.Connection) -> None:
        """`begin` has locked the whole file."""

    def refusal(self, error: Any) -> str | None:
        is_refusal = getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_CONSTRAINT", "SQLITE_TOOBIG", "SQLITE_MISMATCH")
        )
        return str(error) if is_refusal else None

    def is_misfit(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_ERROR", "SQLITE_READONLY_DBMOVED")

    def is_lasting(self, error: Any) -> bool:
        lasting = ("SQLITE_READONLY", "SQLITE_PERM", "SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_CORRUPT")
        name: str = getattr(error, "sqlite_errorname", "")
        return name.startswith(lasting)


class Postgresql(Database):
    dialect, driver = "postgresql", "psycopg"
    types: ClassVar = _NUMBERS | {
        Family.DECIMAL: sa.Numeric(),
        Family.DATE: sa.Date(),
        Family.DATETIME: sa.DateTime(timezone=True),
        Family.JSON: postgresql.JSONB(),
    }
    reserved_columns = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    _REFUSED_LOGIN = re.compile("does not exist|authentication failed|permission denied|not permitted|pg_hba.conf")

    def arguments(self, url: sa.URL) -> dict[str, Any]:
        silence = {"tcp_user_timeout": self.timeout * 1000, "keepalives_idle": self.timeout}
        return {"connect_timeout": self.timeout, "client_encoding": "utf8", **silence}

    def begin(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {self.timeout * 1000}")
        connection.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")

    def lock(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int.from_bytes(b'beans')})")

    def refusal(self, error: Any) -> str | None:
        # Bad data, a constraint, a limit on size, a trigger's RAISE.
        return str(error) if self._state(error).startswith(("22", "23", "54", "P0001")) else None

    def is_misfit(self, error: Any) -> bool:
        # A name or a type that does not fit, a missing schema, a view.
        state = self._state(error)
        return state.startswith(("42", "3F", "0A", "55000")) and state != "42501"

    def is_lasting(self, error: Any) -> bool:
        if state := self._state(error):
            # All but a connection, a failover, a deadlock, resources, a lock, a shutdown or a fault of the system.
            return not state.startswith(("08", "25", "26", "40", "53", "55", "57", "58", "XX"))
        # A connection that is refused has no code.
        return bool(self._REFUSED_LOGIN.search(str(error)))

    def _state(self, error: Any) -> str:
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""

    def fold(self, column: str) -> str:
        return column


class Mysql(Database):
    dialect, driver = "mysql", "pymysql"
    # JSON is text too, because MySQL's own JSON type rounds long integers.
    text = mysql.LONGTEXT(charset="utf8mb4", collation="utf8mb4_bin")
    types: ClassVar = _NUMBERS | {
        Family.BOOLEAN: mysql.TINYINT(1),
        Family.DECIMAL: sa.Numeric(65, 30),
        Family.DATE: sa.Date(),
        Family.DATETIME: mysql.DATETIME(fsp=6),
    }
    _SET_MODE = (
        "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00'"
    )
    _BAD_VALUE = frozenset({1048, 1264, 1265, 1267, 1292, 1366, 1367, 1406, 3140, 3157, 3988})
    _BROKEN_CONSTRAINT = frozenset({1062, 1216, 1217, 1451, 1452, 1644, 3819, 4025})
    # An unknown database, column or table, a new column with no default, a view.
    _MISFIT = frozenset({1046, 1049, 1054, 1146, 1364, 1288, 1356, 1471})
    # A login or a privilege that is refused, bad syntax, a generated column, a missing primary key or definer.
    _LASTING = frozenset({1044, 1045, 1130, 1142, 1143, 1227, 1370, 1698, 1820, 1862, 3118, 4151}) | {
        1059,
        1064,
        1117,
        1118,
        1166,
        1173,
        1305,
        1442,
        1449,
        1906,
        3105,
        3750,
    }
    _SUBQUERY_OF_TWO_ROWS = 1242

    def __init__(self, url: sa.URL, timeout: int) -> None:
        super().__init__(url, timeout)
        # Ahead of SQLAlchemy's own listener, which reads the mode to learn how names are quoted.
        sa.event.listen(self.engine, "connect", self._set_mode, insert=True)

    def _set_mode(self, connection: Any, _: object) -> None:
        with connection.cursor() as cursor:
            cursor.execute(self._SET_MODE)

    def arguments(self, url: sa.URL) -> dict[str, Any]:
        if not url.database:
            raise SettingsError("The URL names no database. End it with one, as in mysql://user@host/shop.")
        return {"charset": "utf8mb4"} | {f"{step}_timeout": self.timeout for step in ("connect", "read", "write")}

    def begin(self, connection: sa.Connection) -> None:
        # Again, since the driver may have reconnected by itself.
        connection.exec_driver_sql(self._SET_MODE)

    def lock(self, connection: sa.Connection) -> None:
        asked = f"SELECT GET_LOCK('scrapy_beans', {self.timeout}), @@max_allowed_packet"
        locked, packet = connection.exec_driver_sql(asked).one()
        if not locked:
            raise TimeoutError("Another crawl is still changing the tables. Try again.")
        # The server hangs up on a longer statement, which would look like an outage for ever.
        self.largest_row = packet * 9 // 10
        asked = "SHOW VARIABLES WHERE Variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
        self.requires_primary_key = any(value == "ON" for _, value in connection.exec_driver_sql(asked))

    def refusal(self, error: Any) -> str | None:
        code = error.args[0] if error.args else None
        if code == self._SUBQUERY_OF_TWO_ROWS:
            return "a unique index of the table takes it for a row with another key"
        return str(error) if code in self._BAD_VALUE | self._BROKEN_CONSTRAINT else None

    def is_misfit(self, error: Any) -> bool:
        return bool(error.args) and error.args[0] in self._MISFIT

    def is_lasting(self, error: Any) -> bool:
        return bool(error.args) and error.args[0] in self._LASTING

    def keeps_unique(self, connection: sa.Connection, table: str, key: Sequence[str]) -> bool:
        indexes: dict[str, set[str]] = {}
        for row in connection.exec_driver_sql(f"SHOW INDEX FROM {self.quote(table)} WHERE Non_unique = 0", ()):
            indexes.setdefault(row.Key_name, set()).add(self.fold(row.Column_name or ""))
        return set(map(self.fold, key)) in indexes.values()

    def upsert(self, key: Sequence[str], columns: Sequence[str]) -> str:
        # MySQL replaces on any unique index, and by collation. The subquery fails if that found another key's row.
        same = " AND ".join(f"CAST({name} AS BINARY) = CAST(VALUES({name}) AS BINARY)" for name in key)
        guard = f"{key[0]} = IF({same}, {key[0]}, (SELECT NULL UNION ALL SELECT NULL))"
        changes = [f"{name} = VALUES({name})" for name in columns if name not in key]
        return f" ON DUPLICATE KEY UPDATE {', '.join([guard, *changes])}"


def database_at(address: str, timeout: int) -> Database:
    url = sa.make_url(address)
    scheme, plus, driver = url.drivername.lower().partition("+")
    kinds: dict[str, type[Database]] = {"sqlite": Sqlite, "postgresql": Postgresql, "postgres": Postgresql}
    kind = (kinds | {"mysql": Mysql, "mariadb": Mysql})[scheme]
    return kind(url.set(drivername=kind.dialect + plus + driver), timeout)
