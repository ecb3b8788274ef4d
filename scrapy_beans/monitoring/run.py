"""The record of one worker's run: all that a report, a command or a console shows."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from scrapy_beans.monitoring.tally import whole_numbers
from scrapy_beans.monitoring.verdict import Finding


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
