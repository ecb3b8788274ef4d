"""Requests on their way into a store, and out of it."""

import time
from hashlib import sha1

from scrapy import Request, Spider

from scrapy_beans import meta
from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.codec import RequestCodec
from scrapy_beans.frontier.store import FailedPage, Lease, Payload

_OF_ONE_ATTEMPT = ("retry_times", "redirect_times", "redirect_ttl", *meta.keys_with(meta.Lifetime.ATTEMPT))


class RequestSerializer:
    """Raises `FrontierError` for a request that cannot be stored, or read back."""

    def __init__(self, spider: Spider, *, durable: bool) -> None:
        self._codec = RequestCodec(spider)
        self._durable = durable

    def pack(self, request: Request) -> Payload:
        return self._codec.write(request) if self._durable else request

    def unpack(self, payload: Payload) -> Request:
        return self._codec.read(payload) if isinstance(payload, str) else payload

    def failure(self, lease: Lease, key: bytes, reason: str, added_meta: dict[str, object]) -> FailedPage:
        """The lease's request as it was before any redirect, with all its retries again."""
        request, host = self.unpack(lease.payload), lease.host
        if meta.FIRST in request.meta:
            payload, host = request.meta[meta.FIRST]
            request = self.unpack(payload)
        request = self.for_retry(request)
        request.meta.update(added_meta)
        return FailedPage(key, request.url, host, self._text_if_possible(request), reason, request.meta[meta.FAILED_AT])

    def for_retry(self, payload: Payload) -> Request:
        """A copy with nothing left of its last attempt, which no cache will answer."""
        request = self.unpack(payload).copy()
        request.meta[meta.FAILED_AT] = time.time()
        for name in _OF_ONE_ATTEMPT:
            request.meta.pop(name, None)
        return request

    def text(self, payload: Payload) -> str:
        return payload if isinstance(payload, str) else self._codec.write(payload)

    def unreadable(self, lease: Lease, reason: str) -> FailedPage:
        """Kept as it is, so that it can be retried once the spider can read it again."""
        text = str(lease.payload)
        return FailedPage(sha1(text.encode()).digest(), self._codec.url_of(text), lease.host, text, reason, time.time())

    def _text_if_possible(self, request: Request) -> Payload:
        """Text lets even the memory store move a failed page to disk."""
        try:
            return self._codec.write(request)
        except FrontierError:
            return self.pack(request)
