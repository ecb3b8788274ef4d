"""The frontier in SQLite, in `JOBDIR`."""

from scrapy_beans.scheduling.stores.disk.store import DiskStore

__all__ = ["DiskStore"]
