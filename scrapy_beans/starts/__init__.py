"""Start files, and the requests that one start entry stands for."""

from scrapy_beans.starts.entry import entry_requests
from scrapy_beans.starts.file import StartFile
from scrapy_beans.starts.sources import BadStarts

__all__ = ["BadStarts", "StartFile", "entry_requests"]
