"""The frontier in SQLite, in `JOBDIR`."""

from scrapy_beans.frontier.disk.store import DiskStore

__all__ = ["DiskStore"]
