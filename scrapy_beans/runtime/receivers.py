"""Who listens to a signal, which Scrapy's `SignalManager` does not tell."""

from scrapy.crawler import Crawler
from scrapy.utils import signal as dispatch


def has_receivers(crawler: Crawler, signal: object) -> bool:
    """Asks with the two functions by which Scrapy itself finds the receivers when it sends."""
    receivers = dispatch.getAllReceivers(crawler.signals.sender, signal)  # type: ignore[attr-defined]
    return any(True for _ in dispatch.liveReceivers(receivers))  # type: ignore[attr-defined]
