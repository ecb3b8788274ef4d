"""Counting how paged lists end, and judging those that were cut short or fall short of their totals."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from scrapy_beans.extraction.paging import Turn
from scrapy_beans.monitoring.links import Examples
from scrapy_beans.monitoring.tally import Tally


def count_turn(turn: Turn, counts: Counter[str], examples: Examples, earlier: Mapping[str, int]) -> None:
    """`earlier` are the counts of the page's last attempt, if this is a retry."""
    prefix, rows = f"lists/{turn.name}", turn.position.rows
    if turn.has_failed and turn.next:
        counts[f"{prefix}/stepped"] += 1
    elif earlier.get(f"{prefix}/stepped") and turn.wants_total and turn.position.is_judged:
        # The list went on without this page, and was found short of these rows at its end.
        counts[f"{prefix}/recovered"] += turn.rows
        return
    if turn.warning:
        counts[f"{prefix}/doubted"] += 1
        examples.append((f"{turn.name} pager", turn.url, turn.warning, b""))
    if turn.stopped:
        counts[f"{prefix}/stopped"] += 1
        examples.append((f"{turn.name} end", turn.url, turn.stopped, b""))
    if turn.follows_gap:
        counts[f"{prefix}/gaps"] += 1
        examples.append((f"{turn.name} gap", turn.url, "the page before this one gave no rows", b""))
    if turn.total is not None:
        counts[f"{prefix}/total"] += turn.total
        if rows < turn.total:
            counts[f"{prefix}/missing"] += turn.total - rows
            examples.append((f"{turn.name} total", turn.position.first.url, f"{rows:,} of {turn.total:,}", b""))
    elif turn.wants_total and turn.next is None and turn.position.total is None and rows:
        counts[f"{prefix}/no_total"] += 1
        examples.append((f"{turn.name} total", turn.position.first.url, "", b""))


def count_cut(name: str, url: str, reason: str, counts: Counter[str], examples: Examples) -> None:
    counts[f"lists/{name}/cut"] += 1
    examples.append((f"{name} list", url, reason, b""))


def has_cut_list(tally: Tally) -> bool:
    return any(name.startswith("lists/") and name.endswith("/cut") for name in +tally.counts)


def judge_lists(tally: Tally, too_many: Callable[[int, int], bool]) -> Iterator[tuple[str, str, bool]]:
    """The subject and the text of each finding, and whether it breaks the crawl."""
    lists: dict[str, Counter[str]] = {}
    for key, count in (+tally.counts).items():
        if key.startswith("lists/"):
            name, _, kind = key.removeprefix("lists/").rpartition("/")
            lists.setdefault(name, Counter())[kind] = count
    missing = {name: max(0, counts["missing"] - counts["recovered"]) for name, counts in lists.items()}
    is_broken = too_many(sum(missing.values()), sum(counts["total"] for counts in lists.values()))
    for name, counts in lists.items():
        if cut := counts["cut"]:
            yield f"{name} list", f"cut short{f' {cut:,} times' * (cut > 1)}, so this run is no baseline", False
        if missing[name]:
            text = f"read {counts['total'] - missing[name]:,} of {counts['total']:,} rows that the site says it has"
            yield f"{name} total", text, is_broken
        elif counts["no_total"]:
            yield f"{name} total", f"found on no page of {_lists(counts['no_total'])}", False
        if counts["stopped"]:
            yield f"{name} end", f"{_lists(counts['stopped'])} may have more pages than were read", False
        if gaps := counts["gaps"]:
            yield f"{name} gap", f"pages are missing from the middle of a list{f' {gaps:,} times' * (gaps > 1)}", False
        if counts["doubted"]:
            yield f"{name} pager", f"got no further than the first page of {_lists(counts['doubted'])}", False


def _lists(count: int) -> str:
    return "one list" if count == 1 else f"{count:,} lists"
