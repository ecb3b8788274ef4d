"""The crawl in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scrapy_beans.console.view import HOST_COUNTS, Assessment, Data

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COUNTERS = {
    "pages": "Pages read.",
    "items": "Items scraped.",
    "errors": "Errors logged.",
}
GAUGES = {
    "failed": "Pages that are failed now. A retry lowers it.",
    "lanes": "Open lanes.",
    "queued": "Requests that wait in the open lanes.",
    "starts": "Starts that wait for a lane.",
    "workers": "Live workers.",
    "paused": "1 while the crawl is paused.",
    "broken": "1 while the crawl is judged broken.",
}


def exposition(status: Data, assessment: Assessment) -> bytes:
    # Not the global registry, which the project and the other crawls of this process share.
    registry = CollectorRegistry()
    registry.register(_CrawlCollector(status, assessment))
    return generate_latest(registry)


@dataclass(eq=False)
class _CrawlCollector(Collector):
    status: Data
    assessment: Assessment

    def collect(self) -> Iterator[Metric]:
        status = self.status
        values = status | {
            "paused": status["state"] == "paused",
            "broken": status["verdict"] == "broken",
        }
        for kind, meanings in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, meaning in meanings.items():
                if values[name] is not None:
                    family = kind(f"beans_{name}", meaning, labels=["spider"])
                    family.add_metric([status["spider"]], values[name])
                    yield family
        fields = {row["name"]: row for row in self.assessment.fields()}
        hosts = {row["host"]: row for row in self.assessment.hosts()}
        yield self._outcomes("field", "reads", fields, ("found", "missing", "failed"))
        yield self._outcomes("host", "downloads", hosts, HOST_COUNTS)

    def _outcomes(self, label: str, what: str, rows: dict[str, Data], outcomes: tuple[str, ...]) -> Metric:
        meaning = f"Each {label}'s {what}, by outcome."
        family = CounterMetricFamily(f"beans_{label}_{what}", meaning, labels=["spider", label, "outcome"])
        for name, row in rows.items():
            for outcome in outcomes:
                family.add_metric([self.status["spider"], name, outcome], row[outcome])
        return family
