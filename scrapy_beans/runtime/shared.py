"""Objects that the components of one crawler have in common, whichever is built first."""

from collections.abc import Callable
from typing import Any, TypeVar

from scrapy.crawler import Crawler

T = TypeVar("T")


def shared(crawler: Crawler, kind: type[T], build: Callable[[], T]) -> T:
    objects: dict[type, Any] = vars(crawler).setdefault("_beans_shared", {})
    if kind not in objects:
        objects[kind] = build()
    found: T = objects[kind]
    return found
