"""What the targets of the three SQL databases share."""

import datetime as dt
import json
import os
import subprocess
import tempfile
from decimal import Decimal

import sqlalchemy as sa

from tests.sinks.target import Target
from tests.support.project import wait_for
from tests.support.relay import Relay
from tests.support.servers import free_port


class SqlTarget(Target):
    engine: sa.Engine

    def sql(self, statement):
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    def quote(self, name):
        return self.engine.dialect.identifier_preparer.quote_identifier(name)

    def read(self, name):
        if not sa.inspect(self.engine).has_table(name):
            return []
        families = json.loads(dict(self.sql("select name, layout from beans_layout"))[name])["families"]
        with self.engine.connect() as connection:
            rows = connection.exec_driver_sql(f"select * from {self.quote(name)}").mappings().all()
        return [{field: self._data(row, field, family) for field, family in families.items()} for row in rows]

    def refusable(self, name):
        self.sql(f"alter table {self.quote(name)} add check (text <> 'refuse me')")
        return "refuse me"

    def _data(self, row, field, family):
        value, dialect = row[field], self.engine.dialect.name
        if isinstance(value, Decimal):
            return f"{value:f}".rstrip("0").rstrip(".") if dialect == "mysql" else f"{value:f}"
        if isinstance(value, dt.datetime):
            moment, offset = value.astimezone(dt.UTC) if value.tzinfo else value, row[f"_{field}_offset"]
            if offset is None:
                return moment.replace(tzinfo=None).isoformat()
            return moment.replace(tzinfo=dt.UTC).astimezone(dt.timezone(dt.timedelta(seconds=offset))).isoformat()
        if isinstance(value, dt.date):
            return value.isoformat()
        if value is not None and family == "json" and dialect != "postgresql":
            return json.loads(value)
        return bool(value) if value is not None and family == "boolean" else value


class SqlServer(SqlTarget):
    """Its folder is not pytest's, which the server's own user may not enter and is too deep for a socket."""

    def prepare(self):
        self.home, self.port = tempfile.TemporaryDirectory(prefix="beans-sql-"), free_port()
        self.identity = {"cwd": self.home.name, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            os.chown(self.home.name, 65534, 65534)
            self.identity |= {"user": 65534, "group": 65534}

    def start(self, command, scheme, driver, login, database):
        self.process = subprocess.Popen(command, **self.identity)
        self.relay = Relay(self.port)
        self.engine = sa.create_engine(f"{scheme}+{driver}://{login}@127.0.0.1:{self.port}/{database}")
        self.url = f"{scheme}://{login}@127.0.0.1:{self.relay.port}/{database}"
        self.bad_url = f"{scheme}://beans:hunter2@127.0.0.1:{self.relay.port}/{database}"
        try:
            wait_for(self._answers)
        except BaseException:
            self.close()
            raise

    def outage(self):
        return self.relay.cut()

    def close(self):
        self.engine.dispose()
        self.relay.close()
        self.process.send_signal(self.stop_signal)
        self.process.wait()
        self.home.cleanup()

    def _answers(self):
        assert self.process.poll() is None, "the server has exited"
        try:
            return self.sql("select 1")
        except sa.exc.OperationalError:
            return False
