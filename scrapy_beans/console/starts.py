"""The starts that were last added through this console, and what has become of them."""

from uuid import uuid4

from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.console.view import CrawlView, Data
from scrapy_beans.monitoring.added_starts import StartOutcome


class StartBatch:
    def __init__(self, crawl: CrawlView, requests: list[Request]) -> None:
        self.crawl, self._id = crawl, uuid4().hex
        self._requests = {f"{self._id}/{place}": request for place, request in enumerate(requests)}

    async def add(self) -> Data:
        marked = [each.replace(meta=each.meta | {meta.ADDED: name}) for name, each in self._requests.items()]
        await self.crawl.add_starts(marked)
        seen = len(await self._seen())
        return {"added": len(marked)} | ({"seen": seen} if seen else {})

    async def rows(self) -> list[Data]:
        outcomes = await self.crawl.start_outcomes(self._id)
        return [
            {"url": each.url} | outcomes.get(name, StartOutcome())._asdict() for name, each in self._requests.items()
        ]

    async def again(self) -> "StartBatch":
        """Those that were seen already, under keys of their own. `dont_filter` would let a redirect leave the site."""
        seen = await self._seen()
        return StartBatch(self.crawl, [each.replace(meta=each.meta | {meta.VARIANT: self._id}) for each in seen])

    async def _seen(self) -> list[Request]:
        rows = await self.rows()
        return [request for request, row in zip(self._requests.values(), rows, strict=True) if row["state"] == "seen"]
