"""The rules that say whether a crawl is broken. Counts in, findings out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy_beans.monitoring.fields import FieldHealth, Schema, Watched
from scrapy_beans.monitoring.tally import Tally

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

    def findings(self) -> list[Finding]:
        """Faults first, then warnings."""
        found = [*filter(None, map(self._field, self.schema.fields)), *self._shares(), *self._beans(), *self._nothing()]
        for finding in found:
            finding.examples = self.tally.examples.get(finding.subject, [])
        return sorted(found, key=lambda finding: not finding.broken)

    @property
    def _is_whole(self) -> bool:
        return self.extent in (Extent.WHOLE, Extent.RESUMED)

    def _too_many(self, bad: int, total: int) -> bool:
        """In a part of a crawl, the excess must be too large for chance."""
        if self.extent is Extent.RUNNING and total < LEAST_WHILE_RUNNING:
            return False
        is_sample = self.extent in (Extent.CUT_SHORT, Extent.RUNNING)
        margin = _DEVIATIONS_FOR_CHANCE * math.sqrt(total * self.rate * (1 - self.rate)) if is_sample else 0
        return bad > total * self.rate + margin

    def _field(self, watched: Watched) -> Finding | None:
        now, name, selector = watched.health(self.tally), watched.name, watched.selector
        bad = now.missing + now.failed
        text = f"no value in {bad:,} of {now.tries:,} tries ({now.missing:,} missing, {now.failed:,} failed)"
        if watched.required and self._too_many(bad, now.tries):
            return Finding(name, f"required, but {text}", True, selector)
        if now.tries and not now.found:
            if self.baseline and self._is_gone(watched, now, before := watched.health(self.baseline)):
                text += f"; it used to have one in {before.found:,} of {before.tries:,}"
                return Finding(name, text, True, selector, change=True)
            return Finding(name, text if now.failed else f"never matched, in {now.tries:,} tries", False, selector)
        if now.failed or (watched.required and bad):
            return Finding(name, text, False, selector)
        if failed := self.tally.counts[f"fields/{name}/failed"]:
            return Finding(name, f"{failed:,} of its values could not be read", False, selector)
        return None

    def _is_gone(self, watched: Watched, now: FieldHealth, before: FieldHealth) -> bool:
        # The baseline has no count at all for a field that was added since.
        if self.baseline is None or f"known/{watched.name}" not in self.baseline.counts or before.found <= 0:
            return False
        chance = (1 - before.found / before.tries) ** now.tries
        if self.extent is Extent.RUNNING:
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
        if not (self._is_whole and pages) or self.tally.counts["skipped"]:
            return
        for bean in self.schema.beans:
            if self.tally.counts[f"pages/{bean}"]:
                continue
            before = baseline.counts[f"pages/{bean}"] if baseline and self._has_same_links(baseline) else 0
            if baseline and before:
                is_unlikely = self.extent is Extent.WHOLE and (1 - before / baseline.pages) ** pages < CHANCE
                broken = is_unlikely or self._has_halved()
                yield Finding(bean, f"read no page; it used to read {before:,}", broken, change=True)
            else:
                yield Finding(bean, "read no page", False)

    def _has_same_links(self, baseline: Tally) -> bool:
        """If a link was taken out of a bean, the pages behind it are not missed."""
        links = {f"follows/{each.name}" for each in self.schema.fields if each.follows}
        return links.issuperset(name for name in baseline.counts if name.startswith("follows/"))

    def _nothing(self) -> Iterator[Finding]:
        counts = self.tally.counts
        if self._is_whole and not counts["skipped"] and not any(name.startswith("reads/") for name in +counts):
            yield Finding("crawl", "no bean read anything. Check the starts, the URL templates and each=", True)


def as_baseline(schema: Schema, tally: Tally) -> Tally:
    """The counts, with a mark for each field and followed link that the spider had then."""
    baseline = Tally(tally.counts.copy())
    for each in schema.fields:
        baseline.counts[f"known/{each.name}"] = 1
        if each.follows:
            baseline.counts[f"follows/{each.name}"] = 1
    return baseline


def excuse(baseline: Tally, findings: list[Finding]) -> Tally:
    """The baseline without the fields and beans that these findings miss."""
    counts = baseline.counts.copy()
    for finding in findings:
        if finding.change:
            del counts[f"known/{finding.subject}"], counts[f"pages/{finding.subject}"]
    return Tally(counts)
