"""Telling a site's long polls from its slow data, by what the earlier pages of the crawl have shown."""

import re
from typing import NamedTuple
from weakref import WeakKeyDictionary

from playwright.async_api import Page

# The parts of a request that may differ each time it is made: ids, cursors, and parameters that defeat caches.
_VARYING = re.compile(r"(?<=[?&]t=)[^&\s]*|(?<=[?&]_=)[^&\s]*|(?<=[?&]sid=)[^&\s]*|(?<![\w-])[\w-]*?\d[\w-]*")
_WORD = re.compile(r"[\w-]+")


class Endpoint(NamedTuple):
    shape: int
    """A hash of the method, URL and body without their varying parts."""
    subject: frozenset[str]
    """The varying parts that the page's own URL has too, such as a product's id."""

    @classmethod
    def of(cls, method: str, url: str, body: str, page_url: str) -> "Endpoint":
        *origin, target = url.split("/", 3)
        text = f"{target} {body}"
        words = _WORD.findall(page_url.split("/", 3)[-1])
        shape = hash((method, *origin, _VARYING.sub("*", text)))
        return cls(shape, frozenset(_VARYING.findall(text)).intersection(words))


class LongPolls:
    """The endpoints that kept a page busy for the whole of its timeout, and those that are known to answer."""

    def __init__(self) -> None:
        self._subjects: dict[int, set[frozenset[str]]] = {}
        self._answering_first: set[int] = set()
        self._data: set[int] = set()

    @staticmethod
    def of(page: Page) -> "LongPolls":
        return _BY_BROWSER.setdefault(page.context.browser or page.context, LongPolls())

    def add(self, endpoint: Endpoint, *, answers_first: bool) -> None:
        """With `answers_first`, a page's first request to it brings data, and only the later ones are polls."""
        subjects = self._subjects.setdefault(endpoint.shape, set())
        if len(subjects) < 2:
            subjects.add(endpoint.subject)
        if answers_first:
            self._answering_first.add(endpoint.shape)

    def add_data(self, endpoint: Endpoint) -> None:
        """It answered, and the page came to rest without asking again."""
        if len(self._data) < _MOST_ENDPOINTS or endpoint.shape in self._subjects:
            self._data.add(endpoint.shape)

    def is_data(self, endpoint: Endpoint) -> bool:
        return endpoint.shape in self._data

    def is_poll(self, endpoint: Endpoint, *, is_repeat: bool) -> bool:
        if self.is_data(endpoint) or (endpoint.shape in self._answering_first and not is_repeat):
            return False
        # That one product's request hung says little about another's, so it takes two.
        subjects = self._subjects.get(endpoint.shape, ())
        return endpoint.subject in subjects or len(subjects) > 1


_MOST_ENDPOINTS = 10_000
_BY_BROWSER: WeakKeyDictionary[object, LongPolls] = WeakKeyDictionary()
