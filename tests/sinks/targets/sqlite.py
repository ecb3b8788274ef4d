from contextlib import contextmanager

import sqlalchemy as sa

from tests.sinks.sql_target import SqlTarget


class Server(SqlTarget):
    def __init__(self, folder):
        self.url = f"sqlite:///{folder}/items.db"
        self.bad_url = f"sqlite:///{folder}/items.db/not/a/folder.db"
        self.options = {"timeout": 1}
        self.engine = sa.create_engine(self.url)

    def refusable(self, name):
        self.sql(
            f'create trigger "refuse_{name}" before insert on "{name}" '
            "when new.text = 'refuse me' begin select raise(abort, 'not this text'); end"
        )
        return "refuse me"

    @contextmanager
    def outage(self):
        with self.engine.connect() as connection:
            connection.exec_driver_sql("begin immediate")
            yield

    def close(self):
        self.engine.dispose()
