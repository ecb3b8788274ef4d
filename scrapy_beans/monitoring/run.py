"""The record of one worker's run, and that run in words."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from scrapy_beans.monitoring.tally import whole_numbers
from scrapy_beans.monitoring.verdict import Finding

IN_FULL = 5
IN_BRIEF = 8
HOSTS = 3
_HEADLINES = {"broken": "is BROKEN", "healthy": "is healthy", "none": "has no verdict"}


@dataclass(slots=True)
class Run:
    """In an endless crawl, `fields` covers only the window.

    `days` holds this worker's share, so that runs add up. Its `failed` is the whole crawl's, and takes the place of
    the figure of any of its `partners` that was `updated` earlier.
    """

    id: str
    spider: str
    started: str
    seconds: int = 0
    reason: str = "running"
    verdict: str = "none"
    remark: str = ""
    totals: dict[str, int] = field(default_factory=dict)
    days: dict[str, dict[str, int]] = field(default_factory=dict)
    beans: dict[str, int] = field(default_factory=dict)
    fields: dict[str, dict[str, int]] = field(default_factory=dict)
    hosts: dict[str, dict[str, int]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    updated: float = 0
    partners: list[str] = field(default_factory=list)
    """The ids of the crawl's other workers and earlier runs."""
    changes: dict[str, int] | None = None
    """With `BEANS_CHANGES`, how many items of the whole crawl are "new", "changed" and "gone"."""
    gone_remark: str = ""
    """Why items that the crawl did not see were not called gone."""
    fault: str = ""
    """What failed the run, as a clause."""

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        run = cls(**data)
        datetime.fromisoformat(run.started)
        run.totals = dict(whole_numbers(run.totals))
        run.days = {day: dict(whole_numbers(counts)) for day, counts in run.days.items()}
        run.findings = [Finding(**finding) for finding in data["findings"]]
        return run

    def data(self) -> dict[str, Any]:
        return asdict(self)


def render(run: Run) -> str:
    totals = ", ".join(f"{name} {count:,}" for name, count in run.totals.items())
    lines = [f"Crawl {run.spider!r} {_HEADLINES[run.verdict]} ({run.reason}, {run.seconds:,} s): {totals}"]
    if run.beans:
        lines.append("  Pages by bean: " + ", ".join(f"{bean} {count:,}" for bean, count in run.beans.items()))
    if run.changes is not None:
        counts = ", ".join(f"{kind} {run.changes.get(kind, 0):,}" for kind in ("new", "changed", "gone"))
        lines.append(f"  Changes: {counts}. {run.gone_remark}" if run.gone_remark else f"  Changes: {counts}")
    worst_first = sorted(run.hosts.items(), key=lambda host: host[1].get("successes", 0) - sum(host[1].values()))
    lines += [f"  Host {host}: {_host(counts)}" for host, counts in worst_first[:HOSTS]]
    for place, finding in enumerate(run.findings[: IN_FULL + IN_BRIEF]):
        lines += _finding(finding)[: None if place < IN_FULL else 1]
    if (hidden := len(run.findings) - IN_FULL - IN_BRIEF) > 0:
        lines.append(f"  {hidden} more are in `scrapy beans report {run.spider} --json`.")
    if run.remark:
        lines.append(f"  {run.remark}")
    return "\n".join(lines)


def _host(counts: dict[str, int]) -> str:
    labels = {"successes": "successes", "http_errors": "HTTP errors", "exceptions": "exceptions"}
    return ", ".join(f"{label} {counts.get(kind, 0):,}" for kind, label in labels.items())


def _finding(finding: Finding) -> list[str]:
    selector = f' ("{finding.selector}")' if finding.selector else ""
    lines = [f"  {'BROKEN ' if finding.broken else 'Warning'}  {finding.subject}{selector}: {finding.text}"]
    shown = None if finding.broken or finding.subject == "requests" else 1
    for url, seen in finding.examples[:shown]:
        # A problem's message repeats the field, the selector and the URL.
        seen = seen.removeprefix(f"{finding.subject}: ").replace(f' ("{finding.selector}" at {url})', "")
        lines.append(f"           {url}  {seen}".rstrip())
    if finding.saved:
        lines.append(f"           Saved page: {finding.saved}")
    return lines
