"""Scrapy's `spider.state`, kept whole through a kill or a refused start."""

import pickle
from pathlib import Path

from scrapy import Spider
from scrapy.extensions.spiderstate import SpiderState

from scrapy_beans.runtime.atomic_write import write_whole


class SafeSpiderState(SpiderState):
    """Scrapy empties the file before it writes, and does so even for a spider that never opened."""

    def spider_closed(self, spider: Spider) -> None:
        if hasattr(spider, "state"):
            write_whole(Path(self.statefn), pickle.dumps(spider.state, protocol=4), private=True)
