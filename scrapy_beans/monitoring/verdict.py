"""The rules that say whether a crawl is broken. Counts in, findings out."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from scrapy_beans.monitoring.fields import FieldHealth, Schema, Watched
from scrapy_beans.monitoring.left_out import judge_conditions
from scrapy_beans.monitoring.lists import judge_lists
from scrapy_beans.monitoring.tally import DATE, LEFT_OUT, Tally
from scrapy_beans.secrets import hide_credentials

CHANCE = 0.01
# A window is judged over and over, and holds only a few lanes.
CHANCE_IN_A_WINDOW = 1e-6
CHANCE_OF_ONE_VALUE = 0.001
LEAST_WHILE_RUNNING = 20
LEAST_IN_A_ROW = 8
LEAST_FAILURES = 3
LEAST_LOSS = 5
SHARE_IN_A_ROW = 0.1
SHARE_STOPPED = 0.1
_DEVIATIONS_FOR_CHANCE = 2.33
_SHARES = (
    ("responses", "responses/unrouted", "fitted no bean"),
    ("items", "items/failed", "were lost to an error in a pipeline"),
    ("starts", "starts/bad", "could not be requested"),
)


class Extent(Enum):
    """How much of the crawl the counts cover."""

    WHOLE = auto()
    RESUMED = auto()
    """All of it, in several runs. A kill may have cost the counts of up to a tenth of its pages."""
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
    streaks: Mapping[str, int] = field(default_factory=dict)
    """For each required field, on how many of the latest pages in a row it had no value."""

    def findings(self) -> list[Finding]:
        """Faults first, then warnings."""
        found = [*filter(None, map(self._field, self.schema.fields)), *self._shares(), *self._beans(), *self._nothing()]
        found += [*self._stopped_links(), *self._links(), *self._drops(), *self._key_conflicts()]
        conditions = judge_conditions(self.tally, self.baseline, is_whole=self._is_whole)
        found += [Finding(subject, text, broken, change=broken) for subject, text, broken in conditions]
        found += self._requests(found)
        found += [Finding(*each) for each in judge_lists(self.tally, self._lacks_most_rows)]
        found += self._yield(found)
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

    def _lacks_most_rows(self, missing: int, total: int) -> bool:
        """Short lists end first, so a crawl that has an end is judged there."""
        return self.extent not in (Extent.RUNNING, Extent.CUT_SHORT) and self._too_many(missing, total)

    def _field(self, watched: Watched) -> Finding | None:
        now, name, selector = watched.health(self.tally), watched.name, watched.selector
        bad = now.missing + now.failed
        text = f"no value in {bad:,} of {now.tries:,} tries ({now.missing:,} missing, {now.failed:,} failed)"
        if watched.required and self._too_many(bad, now.tries):
            return Finding(name, f"required, but {text}", True, selector)
        if self._has_no_rows(watched, now):
            return Finding(name, f"no row on any of {now.tries:,} pages", True, selector)
        if watched.required and (in_a_row := self._in_a_row(watched)):
            return Finding(name, f"required, but stopped being found, {in_a_row}; {text}", True, selector)
        if self._mostly_fails(watched, now):
            return Finding(name, f"optional, but {text}", True, selector)
        # The baseline has no count at all for a field that was added since.
        if self.baseline and f"known/{name}" in self.baseline.counts and not self._is_newly_filtered(name):
            before = watched.health(self.baseline)
            is_gone = self._is_gone(watched, now, before) and not self._was_not_needed(watched)
            if self._has_one_value(name):
                text = f"has the same value in all {self.tally.values[name].total():,} tries; it used to vary"
                return Finding(name, text, True, selector, change=True)
            if is_gone or (self._is_whole and _has_fallen(now, before)):
                text += f"; it used to have one in {before.found:,} of {before.tries:,}"
                return Finding(name, text, is_gone, selector, change=True)
        if now.tries and not now.found:
            tries = "1 try" if now.tries == 1 else f"{now.tries:,} tries"
            return Finding(name, text if now.failed else f"never matched, in {tries}", False, selector)
        if self._is_rows(watched) and self._too_many(bad, now.tries):
            return Finding(name, f"no row on {bad:,} of {now.tries:,} pages", False, selector)
        if now.failed or (watched.required and bad):
            return Finding(name, text, False, selector)
        if failed := self.tally.counts[f"fields/{name}/failed"]:
            return Finding(name, f"{failed:,} of its values could not be read", False, selector)
        return None

    def _is_newly_filtered(self, name: str) -> bool:
        """Whether a new `when=` leaves out so much that the field's values cannot be compared with the baseline's."""
        bean, counts = name.partition(".")[0], self.tally.counts
        left_out = f"{LEFT_OUT}{bean}.when"
        had_none = self.baseline and not (self.baseline.counts[left_out] or self.baseline.counts[f"kept/{bean}"])
        return bool(had_none) and 10 * counts[left_out] > counts[f"reads/{bean}"]

    def _key_conflicts(self) -> Iterator[Finding]:
        for name, count in self.tally.counts.items():
            kind, _, bean = name.partition("/")
            if kind == "key_conflicts" and count > 0:
                text = f"{count:,} of its items had an earlier item's key and other values; a sink keeps only the last"
                yield Finding(f"{bean} key", text, False)

    def _in_a_row(self, watched: Watched) -> str | None:
        """A few pages of another kind may well come together, so a run that has ended must be a long one."""
        streak = self.streaks.get(watched.name, 0)
        is_much = streak >= LEAST_IN_A_ROW or streak >= max(LEAST_LOSS, SHARE_IN_A_ROW * self.tally.pages)
        if streak >= LEAST_WHILE_RUNNING or (self._is_whole and is_much):
            return f"on its last {streak:,} pages"
        marked = self.tally.counts[f"fields/{watched.name}/in_a_row"]
        pages = marked + LEAST_IN_A_ROW - 1
        # A running verdict is about the present, in which the field is found again.
        if not self._is_running and pages >= max(LEAST_WHILE_RUNNING, SHARE_IN_A_ROW * self.tally.pages):
            return "for many pages in a row"
        return None

    def _is_rows(self, watched: Watched) -> bool:
        return watched.name.removesuffix(".each") in self.schema.emitters

    def _has_no_rows(self, watched: Watched, now: FieldHealth) -> bool:
        """Whether a bean that emits its rows found none, whatever other beans gave."""
        has_none = now.tries > 0 and not (now.found or self.tally.counts["skipped"])
        return self._is_rows(watched) and self._is_whole and has_none

    def _mostly_fails(self, watched: Watched, now: FieldHealth) -> bool:
        """A 404 is how many sites say that there is no such value, unless it is all that they ever say."""
        failed = now.failed - (self.tally.counts[f"fields/{watched.name}/not_found"] if now.found else 0)
        return not watched.required and failed >= LEAST_FAILURES and self._too_many(failed, now.tries)

    def _has_one_value(self, name: str) -> bool:
        now, before = self.tally.values.get(name), self.baseline and self.baseline.values.get(name)
        if not now or not before or len(now) > 1:
            return False
        is_date = next(iter(now)).startswith(DATE)
        # The time of a crawl that ran past midnight has two values, and all new items may be of today.
        is_all = self._is_whole and not (self.tally.counts["skipped"] or self._newly_ignored(name.partition(".")[0]))
        if is_date and (len(before) < 3 or not is_all):
            return False
        if is_all:
            commonest = max(before.values()) / before.total()
            return commonest <= 0.8 and commonest ** (now.total() - 1) < CHANCE_OF_ONE_VALUE
        # Neighbouring pages share a brand or a category, so a part of a crawl speaks only for values that never repeat.
        return now.total() >= LEAST_WHILE_RUNNING and len(before) >= max(LEAST_LOSS, 0.8 * before.total())

    def _is_gone(self, watched: Watched, now: FieldHealth, before: FieldHealth) -> bool:
        if now.found or not now.tries or before.found <= 0:
            return False
        chance = (1 - before.found / before.tries) ** now.tries
        if not self._is_whole:
            # The pages that always lacked the field may simply come first.
            is_too_many = self.extent is Extent.WINDOW or now.tries > 2 * (before.tries - before.found)
            return now.tries >= LEAST_WHILE_RUNNING and chance < CHANCE_IN_A_WINDOW and is_too_many
        is_skipped = watched.revisited and self.tally.counts["skipped"]
        return chance < CHANCE or (watched.follows and not is_skipped and self._has_halved())

    def _was_not_needed(self, watched: Watched) -> bool:
        """Whether the field led only to lists, and the items came without it, as when list pages get longer."""
        if not (self.baseline and self.schema.emits and self._is_whole):
            return False
        now, before = self.tally.counts, self.baseline.counts
        targets = {name.rpartition("/")[2] for name in before if f"/{watched.name}/to/" in name}
        has_items = all(now[f"reads/{bean}"] >= 0.9 * before[f"reads/{bean}"] for bean in self.schema.emitters)
        return has_items and bool(targets) and targets <= set(self.schema.lists)

    def _newly_ignored(self, bean: str) -> int:
        """How many more of the bean's pages a hook or middleware ignored than it did in the baseline."""
        name = f"ignored/{bean}"
        return max(0, self.tally.counts[name] - (self.baseline.counts[name] if self.baseline else 0))

    def _has_ignored_lists(self) -> bool:
        return any(self._newly_ignored(bean) for bean in self.schema.lists)

    def _has_halved(self) -> bool:
        return self.baseline is not None and 2 * (self.tally.readings + self.tally.skipped) <= self.baseline.readings

    def _shares(self) -> Iterator[Finding]:
        counts = self.tally.counts
        for subject, name, what in _SHARES:
            if (bad := counts[name]) > 0:
                # Dead pages are tried on every run, while the good ones around them are skipped.
                spared = counts["skipped"] if subject == "responses" else 0
                broken = self._too_many(bad, counts[subject] + spared)
                yield Finding(subject, f"{bad:,} of {counts[subject]:,} {what}", broken)
        for url, count in self.tally.targets.most_common(1):
            total = counts["requests"] + counts["redirects"]
            if count > 1 and self._too_many(count, total + counts["skipped"]):
                yield Finding("redirects", f"{count:,} of {total:,} requests led to {url}. Is it a login wall?", True)
        for name, count in counts.items():
            if name.startswith("code/") and name.endswith("/failed") and count > 0:
                subject = name.split("/")[1]
                bean, _, stage = subject.partition(".")
                # A page whose download hook raised was never read.
                total = max(count, counts[f"reads/{bean}"] + count * stage.endswith("_download"))
                yield Finding(subject, f"failed in {count:,} of {total:,} tries", self._too_many(count, total))

    def _requests(self, others: list[Finding]) -> list[Finding]:
        """The failed pages, unless the other findings already say why each of them failed."""
        counts = self.tally.counts
        if (failed := counts["requests/failed"]) <= 0:
            return []
        # A page that gave some of its rows, or an item without one field, is judged by its fields.
        broken = self._too_many(failed - counts["requests/partial"], counts["requests"] + counts["skipped"])
        if failed <= counts["requests/failed_reading"] and any(other.broken >= broken for other in others):
            return []
        return [Finding("requests", f"{failed:,} of {counts['requests']:,} failed for good", broken)]

    def _yield(self, others: list[Finding]) -> list[Finding]:
        """What the whole crawl gave. A fault that is broken whatever the baseline explains a loss already."""
        counts, baseline = self.tally.counts, self.baseline
        if not self._is_whole or any(other.broken and not other.change for other in others):
            return []
        if self.schema.lacks_items(self.tally):
            return [Finding("items", "there was no item. Check the followed links and the URL templates", True)]
        # A list page that was skipped may have any number of pages behind it.
        has_skipped_lists = (counts["skipped"] and self.schema.skips_lists) or self._has_ignored_lists()
        if baseline and self._has_same_links(baseline) and not has_skipped_lists:
            named = {other.subject for other in others if other.broken}
            return [loss for loss in self._losses(baseline) if loss.subject not in named]
        return []

    def _losses(self, baseline: Tally) -> Iterator[Finding]:
        """A page that was skipped on purpose is taken to hold as much as those of the baseline did."""
        now, before = self.tally.counts, baseline.counts
        spared = {
            bean: (now["skipped"] * (bean in self.schema.revisited) + self._newly_ignored(bean))
            * (before[f"reads/{bean}"] / max(1, before[f"pages/{bean}"]))
            for bean in self.schema.emitters
        }
        items, earlier = now["items"] + now["discarded"], before["items"] + before["discarded"]
        excused = sum(spared.values())
        if self.schema.emits and 2 * (items + excused) < earlier and earlier - items - excused >= LEAST_LOSS:
            yield Finding("items", f"{items:,}, where the baseline had {earlier:,}", True, change=True)
            return
        for bean in self.schema.emitters:
            reads, earlier = now[f"reads/{bean}"], before[f"reads/{bean}"]
            if _lost_most(reads + spared[bean], earlier):
                yield Finding(bean, f"{reads:,} items, where the baseline had {earlier:,}", True, change=True)
        # If as many pages were reached as before, the links that went were only repeats of others.
        lost_pages = self.tally.readings + self.tally.skipped < 0.9 * baseline.readings
        for each in self.schema.followed:
            links, earlier = now[f"links/{each.name}/routed"], before[f"links/{each.name}/routed"]
            if lost_pages and _lost_most(links, earlier) and not self._was_not_needed(each):
                text = f"followed {links:,}, where the baseline followed {earlier:,}"
                yield Finding(f"{each.name} links", text, True, each.selector, change=True)

    def _stopped_links(self) -> Iterator[Finding]:
        """A link to the next page number is weaker evidence than a whole list, so it is only a warning."""
        counts = self.tally.counts
        for each in self.schema.followed:
            lists, pagers = (counts[f"fields/{each.name}/{kind}"] for kind in ("stopped", "stopped_paging"))
            if lists + pagers > 0:
                pages = sum(n for name, n in counts.items() if name.endswith(f"/{each.name}/matched")) + lists + pagers
                text = f"stopped finding links on {lists + pagers:,} of {pages:,} pages, which are kept as failed"
                yield Finding(f"{each.name} pages", text, lists > SHARE_STOPPED * pages, each.selector)
            if (early := counts[f"fields/{each.name}/passed_over"]) > 0:
                text = f"followed nothing on {early:,} of the first pages, which look like the lists that came later"
                yield Finding(f"{each.name} first pages", text, False, each.selector)

    def _beans(self) -> Iterator[Finding]:
        pages, baseline = self.tally.readings, self.baseline
        if not (self._shows_absence and pages):
            return
        for bean in self.schema.beans:
            if self.tally.counts[f"pages/{bean}"] or self._newly_ignored(bean) or self._has_ignored_lists():
                continue
            before = baseline.counts[f"pages/{bean}"] if baseline and self._has_same_links(baseline) else 0
            chance = (1 - before / baseline.readings) ** pages if baseline and before else 1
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
            return self.tally.readings > 2 * (self.one_round.readings - usual) or self.schema.lacks_items(self.tally)
        return self.schema.lacks_items(self.tally)

    def _has_same_links(self, baseline: Tally) -> bool:
        """If a link was taken out of a bean, the pages behind it are not missed."""
        links = {f"follows/{each.name}" for each in self.schema.fields if each.follows}
        return links.issuperset(name for name in baseline.counts if name.startswith("follows/"))

    def _nothing(self) -> Iterator[Finding]:
        counts = self.tally.counts
        is_on_purpose = self.tally.left_out and not self.tally.readings
        if self._shows_absence and not is_on_purpose and not any(name.startswith("reads/") for name in +counts):
            yield Finding("crawl", "no bean read anything. Check the starts, the URL templates and `each`", True)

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


def verdict_of(schema: Schema, tally: Tally, findings: list[Finding], *, cut_short: bool = False) -> str:
    """The one meaning of the word, for the report, the stats and the console."""
    if any(finding.broken for finding in findings):
        return "broken"
    has_evidence = (tally.pages or tally.skipped) and not schema.lacks_items(tally)
    return "healthy" if has_evidence and not cut_short else "none"


def _lost_most(now: float, before: int) -> bool:
    """Whether a part of the yield has more than halved, and by more than a small count may swing."""
    return 2 * now < before and before - now > _DEVIATIONS_FOR_CHANCE * math.sqrt(before + now)


def _has_fallen(now: FieldHealth, before: FieldHealth) -> bool:
    """Whether the rate has at least halved, and by more than two samples of one rate would differ."""
    if not (now.tries and before.tries):
        return False
    rate, earlier = now.found / now.tries, before.found / before.tries
    pooled = (now.found + before.found) / (now.tries + before.tries)
    deviation = math.sqrt(max(0, pooled * (1 - pooled)) * (1 / now.tries + 1 / before.tries))
    return 2 * rate <= earlier and earlier - rate > _DEVIATIONS_FOR_CHANCE * deviation
