"""Items as rows in SQLite, PostgreSQL and MySQL."""

from scrapy_beans.sinks.sql.sink import SqlSink

__all__ = ["SqlSink"]
