"""Counting what `when=`, `exclude=`, `only_if=` and `Column` leave out, and noticing when that is everything."""

from collections import Counter
from collections.abc import Iterator

from scrapy_beans.beans import Bean
from scrapy_beans.extraction import FoundLink, Outcome
from scrapy_beans.monitoring.links import LINKS_REMEMBERED, Examples
from scrapy_beans.monitoring.tally import LEFT_OUT, Tally
from scrapy_beans.runtime.spider import SpiderWithBeans

_TABLE_ROWS = "table_rows"


class LeftOutCounter:
    """Counts under `left_out/BEAN.OPTION`, or `left_out/BEAN.FIELD.when` for a link. Each URL counts once."""

    def __init__(self, spider: SpiderWithBeans, *, is_endless: bool) -> None:
        self._spider = spider
        self._met: set[int] = set()
        # A crawl without an end leaves out the same links in every round.
        self._most_remembered = 0 if is_endless else LINKS_REMEMBERED

    def count(self, bean: type[Bean], outcome: Outcome, url: str, counts: Counter[str], examples: Examples) -> None:
        def note(subject: str, url: str, count: int = 1, seen: str = "") -> None:
            counts[LEFT_OUT + subject] += count
            examples.append((subject, url, seen, b""))

        if outcome.declined_by:
            note(f"{bean.__name__}.{outcome.declined_by}", url)
        for name, count in outcome.kept.items():
            counts[f"kept/{name}"] += count
        for name, count in outcome.left_out.items():
            note(f"{name}.when", url, count)
            counts["beans_left_out"] += count
        for row in outcome.skipped_rows:
            note(f"{row.bean}.{_TABLE_ROWS}", url, seen=str(row))
            counts["beans_left_out"] += 1
        for link in filter(self._is_new, outcome.unfollowed):
            counts["ignored"] += 1
            registry = self._spider.bean_registry
            if link.left_by == "when":
                note(f"{link.source}.when", link.url)
                counts.update(f"ignored/{route.bean.__name__}" for route in registry.routes(link.url, link.bean))
            else:
                # Such a page never held an item, so unlike an `ignored/` one it excuses no loss.
                fitting = registry.router.match(link.url, ignore_exclusions=True)
                for target in [link.bean] if link.bean else [each.target for each in fitting]:
                    note(f"{target.__name__}.exclude", link.url)

    def _is_new(self, link: FoundLink) -> bool:
        key = hash((link.url, link.left_by == "when" and link.source))
        if link.left_by == "undecided" or key in self._met:
            return False
        if len(self._met) < self._most_remembered:
            self._met.add(key)
        return True


def judge_conditions(tally: Tally, baseline: Tally | None, *, is_whole: bool) -> Iterator[tuple[str, str, bool]]:
    """Each condition that let nothing through, or far less than before: its subject, a text, and if it is broken."""
    counts = tally.counts
    for subject, count in tally.left_out.items():
        owner, _, option = subject.rpartition(".")
        if option == _TABLE_ROWS:
            if count > (reads := counts[f"reads/{owner}"]):
                yield subject, f"skipped {count:,} as no data, and read {reads:,}. Check that none is an item", False
            continue
        if option != "when":
            what, passed = "page", f"pages/{owner}"
        elif "." in owner:
            what, passed = "link", f"links/{owner}/routed"
        else:
            what, passed = "item", f"kept/{owner}"
        now, before = counts[passed], baseline.counts if baseline else Counter()
        if option == "exclude" and counts[f"{LEFT_OUT}{owner}.only_if"]:
            continue
        newly, kept = count - before[LEFT_OUT + subject], before[passed]
        # The pages that `revisit` skipped may be the bean's own, and those that were read all of another kind.
        is_lost = option == "only_if" and before[f"reads/{owner}"] > 0 and (not counts["skipped"] or 2 * newly > kept)
        if not now and is_lost and is_whole:
            text = f"left out every page, {count:,} in all, where the baseline kept {kept:,}. Has the site changed?"
            yield subject, text, True
        elif not now:
            yield subject, f"left out every {what}, {count:,} in all. Check that the condition is right", False
        elif option == "only_if" and newly > now and 2 * now < kept:
            yield subject, f"left out {count:,} pages and kept {now:,}, where the baseline kept {kept:,}", False
