"""Finding out, in a loop, that an edit may be losing data, so that `revisit` does not keep a fix from its pages."""

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_beans import signals
from scrapy_beans.beans import Bean
from scrapy_beans.extraction import Outcome
from scrapy_beans.extraction.bean_reader import leads_on
from scrapy_beans.runtime.registry import readers_of, registry_for
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.scheduling.rereading.ledger import Reading
from scrapy_beans.scheduling.rereading.recording import note_outcome
from scrapy_beans.scheduling.rereading.rules import Rules


class SuspectEdits:
    """An edited part of the rules is suspect from its first miss until it finds something."""

    def __init__(self, crawler: Crawler) -> None:
        assert has_beans(crawler.spider)
        self._crawler, self._spider = crawler, crawler.spider
        self._first = self._registry = self._spider.bean_registry
        self._first_rules = self._rules = Rules.of("", self._first.beans)
        self._unproven: set[str] = set()
        self._missed: set[str] = set()
        crawler.signals.connect(self._beans_changed, signals.beans_changed)
        crawler.signals.connect(self._page_read, signals.page_read)

    def may_have_spoilt(self, request: Request) -> bool:
        """Whether the page may have to be read again after a fix."""
        if registry_for(self._crawler, request) is not self._registry or self._unproven & self._missed:
            return True
        # A list is read before the pages on which an edit will miss, and only it leads to them again.
        return bool(self._unproven) and any(map(leads_on, readers_of(self._crawler, request)))

    def _beans_changed(self) -> None:
        self._registry = self._spider.bean_registry
        old, new = self._first_rules, Rules.of("", self._registry.beans)
        self._rules, self._unproven, self._missed = new, set(), set()
        for name in old.beans.keys() & new.beans.keys():
            was, now = old.beans[name], new.beans[name]
            self._unproven |= {
                part for part in old.changed(new, name) & was.parts.keys() & now.parts.keys() if "." in part
            }
            if was.url != now.url:
                self._unproven.add(f"{name}.url")

    def _page_read(self, bean: type[Bean], outcome: Outcome, request: Request) -> None:
        if not self._unproven or registry_for(self._crawler, request) is not self._registry:
            return
        if (rules := self._rules.beans.get(bean.__name__)) is None:
            return
        note_outcome(reading := Reading(), bean, outcome, rules, self._registry)
        self._unproven -= {*reading.found, f"{bean.__name__}.url"}
        self._missed.update(reading.gaps)
        for url in reading.unrouted:
            self._missed.update(f"{route.bean.__name__}.url" for route in self._first.routes(url))
