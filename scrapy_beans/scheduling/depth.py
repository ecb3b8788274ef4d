"""Making `DEPTH_LIMIT` count along the shortest path to a page, whichever path the crawl took first."""

import asyncio
from collections.abc import Iterable
from hashlib import sha1
from typing import Any

from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.utils.datatypes import LocalCache

from scrapy_beans import meta
from scrapy_beans.frontier.store import Entry, Lease, Store
from scrapy_beans.scheduling.entries import EntryFactory

_CLAIMS_AT_ONCE = 16


class DepthTracker:
    """A duplicate that is nearer to a start than the page was at first is fetched again, for its links alone.

    The depth at which a page was first queued is kept in the store, as the owner of a claim.
    """

    def __init__(self, limit: int, store: Store, entries: EntryFactory, *, loop: bool) -> None:
        self.limit = limit
        self._store, self._entries, self._loop = store, entries, loop
        self._shortest: LocalCache[bytes, int] = LocalCache(50_000)

    async def record(self, accepted: Iterable[Entry]) -> None:
        deep = []
        for entry in accepted:
            if entry.key and entry.request and meta.LINKS_ONLY not in entry.request.meta:
                self._shortest[entry.key] = depth = entry.request.meta.get("depth", 0)
                if depth:
                    deep.append((entry.key, depth, entry.parent))
        for first in range(0, len(deep), _CLAIMS_AT_ONCE):
            await asyncio.gather(*(self._claim(*each) for each in deep[first : first + _CLAIMS_AT_ONCE]))

    async def second_reading(self, duplicate: Entry) -> Entry | None:
        key, request = duplicate.key, duplicate.request
        if key is None or request is None or meta.LINKS_ONLY in request.meta:
            return None
        depth = request.meta.get("depth", 0)
        if depth >= self._shortest.get(key, self.limit):
            return None
        earlier = self._shortest[key] if key in self._shortest else await self._first_depth(key, duplicate.parent)
        self._shortest[key] = min(depth, earlier)
        if earlier <= depth:
            return None
        request = request.copy()
        request.meta.update({meta.LINKS_ONLY: depth, meta.FOLLOWED: self.limit - earlier})
        return self._entries.entry(request, duplicate.parent, unique=True)

    async def _first_depth(self, key: bytes, parent: Lease | None) -> int:
        """Find the stored depth by claiming with each in turn, as only the owner wins. A start has no claim: 0."""
        for depth in range(self.limit):
            if await self._claim(key, depth, parent):
                return depth
        return self.limit

    async def _claim(self, key: bytes, depth: int, parent: Lease | None) -> bool:
        # A loop lets go only of the claims that were made under a lease.
        claimed, lease = sha1(b"depth" + key).digest(), parent if self._loop else None
        is_won = await self._store.claim(claimed, str(depth).encode(), lease)
        if is_won and lease:
            lease.claims.won.add(claimed)
        return is_won


class LinksOnlyMiddleware(BaseSpiderMiddleware):
    """Drops the items of a second reading, since the first gives them."""

    def get_processed_item(self, item: Any, response: Response | None) -> Any:
        return None if response is not None and meta.LINKS_ONLY in response.meta else item
