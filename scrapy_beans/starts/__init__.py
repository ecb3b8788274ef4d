"""Start files, and the requests that one start entry stands for."""

from scrapy_beans.starts.bad import BadStarts
from scrapy_beans.starts.entry import entry_requests
from scrapy_beans.starts.file import StartFile

__all__ = ["BadStarts", "StartFile", "entry_requests"]
