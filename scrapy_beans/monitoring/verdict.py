"""The rules that say whether a crawl is broken. Counts in, findings out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy_beans.monitoring.fields import FieldHealth, Schema, Watched
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.routing.credentials import hide_credentials

CHANCE = 0.01
# A window is judged over and over, and holds only a few lanes.
CHANCE_IN_A_WINDOW = 1e-6
LEAST_WHILE_RUNNING = 20
_DEVIATIONS_FOR_CHANCE = 2.33
_SHARES = (
    ("requests", "requests/failed", "failed for good"),
    ("responses", "responses/unrouted", "fitted no bean"),
    ("items", "items/failed", "were lost to an error in a pipeline"),
    ("starts", "starts/bad", "could not be requested"),
)


class Extent(Enum):
    """How much of the crawl the counts cover."""

    WHOLE = auto()
    RESUMED = auto()
    """All of it, but for the last second before a kill."""
    RETRIED = auto()
    CUT_SHORT = auto()
    RUNNING = auto()
    WINDOW = auto()
    """A full window of a crawl that has no end."""


@dataclass(slots=True)
class Finding:
    """If it is a `change`, only the baseline makes it a fault."""

    subject: str
    text: str
    broken: bool
    selector: str = ""
    change: bool = False
    examples: list[list[str]] = field(default_factory=list)
    saved: str = ""


@dataclass(frozen=True, slots=True)
class Judge:
    schema: Schema
    rate: float
    tally: Tally
    extent: Extent = Extent.WHOLE
    baseline: Tally | None = None
    one_round: Tally | None = None
    """For a window, the counts of a complete run."""

    def findings(self) -> list[Finding]:
        """Faults first, then warnings."""
        found = [*filter(None, map(self._field, self.schema.fields)), *self._shares(), *self._beans(), *self._nothing()]
        found += [*self._links(), *self._drops()]
        for finding in found:
            finding.text, finding.selector = hide_credentials(finding.text), hide_credentials(finding.selector)
            finding.examples = self.tally.examples.get(finding.subject, [])
        return sorted(found, key=lambda finding: not finding.broken)

    @property
    def _is_whole(self) -> bool:
        return self.extent in (Extent.WHOLE, Extent.RESUMED)

    @property
    def _is_running(self) -> bool:
        return self.extent in (Extent.RUNNING, Extent.WINDOW)

    @property
    def _shows_absence(self) -> bool:
        return (self._is_whole or self.extent is Extent.WINDOW) and not self.tally.counts["skipped"]

    def _too_many(self, bad: int, total: int) -> bool:
        """In a part of a crawl, the excess must be too large for chance."""
        if self._is_running and total < LEAST_WHILE_RUNNING:
            return False
        is_sample = self._is_running or self.extent is Extent.CUT_SHORT
        margin = _DEVIATIONS_FOR_CHANCE * math.sqrt(total * self.rate * (1 - self.rate)) if is_sample else 0
        return bad > total * self.rate + margin

    def _field(self, watched: Watched) -> Finding | None:
        now, name, selector = watched.health(self.tally), watched.name, watched.selector
        bad = now.missing + now.failed
        text = f"no value in {bad:,} of {now.tries:,} tries ({now.missing:,} missing, {now.failed:,} failed)"
        if watched.required and self._too_many(bad, now.tries):
            return Finding(name, f"required, but {text}", True, selector)
        # The baseline has no count at all for a field that was added since.
        if self.baseline and f"known/{name}" in self.baseline.counts:
            before = watched.health(self.baseline)
            is_gone = self._is_gone(watched, now, before)
            if is_gone or (self._is_whole and _has_fallen(now, before)):
                text += f"; it used to have one in {before.found:,} of {before.tries:,}"
                return Finding(name, text, is_gone, selector, change=True)
        if now.tries and not now.found:
            return Finding(name, text if now.failed else f"never matched, in {now.tries:,} tries", False, selector)
        if now.failed or (watched.required and bad):
            return Finding(name, text, False, selector)
        if failed := self.tally.counts[f"fields/{name}/failed"]:
            return Finding(name, f"{failed:,} of its values could not be read", False, selector)
        return None

    def _is_gone(self, watched: Watched, now: FieldHealth, before: FieldHealth) -> bool:
        if now.found or not now.tries or before.found <= 0:
            return False
        chance = (1 - before.found / before.tries) ** now.tries
        if self._is_running:
            return now.tries >= LEAST_WHILE_RUNNING and chance < CHANCE_IN_A_WINDOW
        is_skipped = watched.revisited and self.tally.counts["skipped"]
        return self._is_whole and (chance < CHANCE or (watched.follows and not is_skipped and self._has_halved()))

    def _has_halved(self) -> bool:
        return (
            self.baseline is not None and 2 * (self.tally.pages + self.tally.counts["skipped"]) <= self.baseline.pages
        )

    def _shares(self) -> Iterator[Finding]:
        counts = self.tally.counts
        for subject, name, what in _SHARES:
            if bad := counts[name]:
                # Dead pages are tried on every run, while the good ones around them are skipped.
                spared = counts["skipped"] if subject in ("requests", "responses") else 0
                broken = self._too_many(bad, counts[subject] + spared)
                yield Finding(subject, f"{bad:,} of {counts[subject]:,} {what}", broken)
        for url, count in self.tally.targets.most_common(1):
            total = counts["requests"] + counts["redirects"]
            if count > 1 and self._too_many(count, total + counts["skipped"]):
                yield Finding("redirects", f"{count:,} of {total:,} requests led to {url}. Is it a login wall?", True)
        for name, count in counts.items():
            if name.startswith("code/") and name.endswith("/failed"):
                subject = name.split("/")[1]
                bean, _, stage = subject.partition(".")
                # A page whose download hook raised was never read.
                total = max(count, counts[f"reads/{bean}"] + count * stage.endswith("_download"))
                yield Finding(subject, f"failed in {count:,} of {total:,} tries", self._too_many(count, total))

    def _beans(self) -> Iterator[Finding]:
        pages, baseline = self.tally.pages, self.baseline
        if not (self._shows_absence and pages):
            return
        for bean in self.schema.beans:
            if self.tally.counts[f"pages/{bean}"]:
                continue
            before = baseline.counts[f"pages/{bean}"] if baseline and self._has_same_links(baseline) else 0
            chance = (1 - before / baseline.pages) ** pages if baseline and before else 1
            text = f"read no page; it used to read {before:,}"
            if self.extent is Extent.WINDOW:
                if chance < CHANCE_IN_A_WINDOW and self._is_overdue(bean):
                    yield Finding(bean, text, True, change=True)
            elif before:
                is_unlikely = self.extent is Extent.WHOLE and chance < CHANCE
                yield Finding(bean, text, is_unlikely or self._has_halved(), change=True)
            else:
                yield Finding(bean, "read no page", False)

    def _is_overdue(self, bean: str) -> bool:
        """A bean's pages come in bursts, so a window may lie between those of two rounds."""
        if self.one_round and (usual := self.one_round.counts[f"pages/{bean}"]):
            return self.tally.pages > 2 * (self.one_round.pages - usual) or self.schema.lacks_items(self.tally)
        return self.schema.lacks_items(self.tally)

    def _has_same_links(self, baseline: Tally) -> bool:
        """If a link was taken out of a bean, the pages behind it are not missed."""
        links = {f"follows/{each.name}" for each in self.schema.fields if each.follows}
        return links.issuperset(name for name in baseline.counts if name.startswith("follows/"))

    def _nothing(self) -> Iterator[Finding]:
        counts = self.tally.counts
        if self._shows_absence and not any(name.startswith("reads/") for name in +counts):
            yield Finding("crawl", "no bean read anything. Check the starts, the URL templates and each=", True)

    def _links(self) -> Iterator[Finding]:
        """Links that fit no bean are usual, unless they are all that a field has, or the crawl has no item."""
        counts = self.tally.counts
        for each in self.schema.fields:
            routed, unrouted = counts[f"links/{each.name}/routed"], counts[f"links/{each.name}/unrouted"]
            if unrouted and (not routed or self.schema.lacks_items(self.tally)):
                text = f"{unrouted:,} of {routed + unrouted:,} followed links fit no bean. Check the URL templates"
                yield Finding(f"{each.name} links", text, False, each.selector)

    def _drops(self) -> Iterator[Finding]:
        counts = self.tally.counts
        if counts["items/dropped"] and counts["items/dropped"] == counts["items"]:
            yield Finding("pipelines", f"all {counts['items']:,} items were dropped", False)


def _has_fallen(now: FieldHealth, before: FieldHealth) -> bool:
    """Whether the rate has at least halved, and by more than two samples of one rate would differ."""
    if not (now.tries and before.tries):
        return False
    rate, earlier = now.found / now.tries, before.found / before.tries
    pooled = (now.found + before.found) / (now.tries + before.tries)
    deviation = math.sqrt(max(0, pooled * (1 - pooled)) * (1 / now.tries + 1 / before.tries))
    return 2 * rate <= earlier and earlier - rate > _DEVIATIONS_FOR_CHANCE * deviation
