"""Start files, and the requests that one start entry stands for."""

from scrapy_beans.crawling.start_files.bad import BadStarts
from scrapy_beans.crawling.start_files.entry import entry_requests
from scrapy_beans.crawling.start_files.file import StartFile

__all__ = ["BadStarts", "StartFile", "entry_requests"]
