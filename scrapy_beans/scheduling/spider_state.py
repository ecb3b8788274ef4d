"""Scrapy's `spider.state`, kept whole through a kill or a refused start."""

from pathlib import Path

from scrapy import Spider
from scrapy.extensions.spiderstate import SpiderState


class SafeSpiderState(SpiderState):
    """Scrapy empties the file before it writes, and does so even for a spider that never opened."""

    _draft = ""

    def spider_closed(self, spider: Spider) -> None:
        if hasattr(spider, "state"):
            final, self._draft = self.statefn, ".new"
            super().spider_closed(spider)
            Path(self.statefn).replace(final)

    @property
    def statefn(self) -> str:
        return super().statefn + self._draft
