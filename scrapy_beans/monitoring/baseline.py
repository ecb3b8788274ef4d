"""Making the counts that later runs are compared with."""

from scrapy_beans.monitoring.fields import FieldHealth, Schema, Watched
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Finding


def as_baseline(schema: Schema, tally: Tally) -> Tally:
    """The counts, with a mark for each field and followed link that the spider had then."""
    baseline = Tally(tally.counts.copy(), values=dict(tally.values))
    for each in schema.fields:
        baseline.counts[f"known/{each.name}"] = 1
        if each.follows:
            baseline.counts[f"follows/{each.name}"] = 1
    return baseline


def covers(tally: Tally, baseline: Tally) -> bool:
    """Whether a run can stand for the site. It cannot if it newly ignored over a tenth of the baseline's pages."""
    return tally.counts["ignored"] - baseline.counts["ignored"] <= baseline.pages / 10


def renew(schema: Schema, tally: Tally, earlier: Tally | None, findings: list[Finding]) -> Tally:
    """The next baseline. A field that fell keeps its earlier rate, or its loss would no longer be a surprise."""
    baseline = as_baseline(schema, tally)
    fallen = {finding.subject for finding in findings if finding.change}
    for each in schema.fields:
        if earlier and each.name in fallen:
            _set_health(baseline, each, each.health(earlier))
    return baseline


def seed(schema: Schema, saved: Tally) -> Tally:
    """A saved baseline as counts to add others to. A field that it does not know was never tried."""
    past = Tally(saved.counts.copy(), values=saved.values)
    for each in schema.fields:
        if f"known/{each.name}" not in saved.counts:
            _set_health(past, each, FieldHealth(0, 0, 0, 0))
    return past


def excuse(baseline: Tally, findings: list[Finding]) -> Tally:
    """The baseline without the fields and beans that these findings miss."""
    counts = baseline.counts.copy()
    for finding in findings:
        if finding.change:
            del counts[f"known/{finding.subject}"], counts[f"pages/{finding.subject}"]
            del counts[f"reads/{finding.subject}"], counts[f"links/{finding.subject.removesuffix(' links')}/routed"]
            if finding.subject == "items":
                del counts["items"], counts["discarded"]
    return Tally(counts, values=baseline.values)


def _set_health(tally: Tally, watched: Watched, health: FieldHealth) -> None:
    # A bean's fields share one count of reads, so `unread` makes up the difference, and may be negative.
    gaps = {"missing": health.missing, "lost": health.failed, "unread": tally.counts[watched.per] - health.tries}
    for gap, count in gaps.items():
        tally.counts[f"fields/{watched.name}/{gap}"] = count
