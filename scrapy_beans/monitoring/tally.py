"""A crawl's counts, as plain data that can be added up and stored."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from scrapy_beans.routing.credentials import hide_credentials, hide_passwords

EXAMPLES = 3
HOSTS = 100
TARGETS = 50
OTHER_HOSTS = "(others)"
_LONGEST = 300


@dataclass(slots=True)
class Tally:
    """A field is counted only when it has no value, so a page on which all is well costs next to nothing."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[list[str]]] = field(default_factory=dict)
    """A few `[url, what was seen]` for each field or other subject."""
    hosts: dict[str, Counter[str]] = field(default_factory=dict)
    targets: Counter[str] = field(default_factory=Counter)
    """The pages, already seen, that redirects led to most often."""

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        examples = {name: [[str(url), str(seen)] for url, seen in each] for name, each in data["examples"].items()}
        hosts = {host: whole_numbers(counts) for host, counts in data["hosts"].items()}
        return cls(whole_numbers(data["counts"]), examples, hosts, whole_numbers(data["targets"]))

    def data(self) -> dict[str, Any]:
        return {"counts": self.counts, "examples": self.examples, "hosts": self.hosts, "targets": self.targets}

    @classmethod
    def sum(cls, *tallies: "Tally") -> Self:
        total = cls()
        for tally in tallies:
            total.counts.update(tally.counts)
            for subject, examples in tally.examples.items():
                for url, seen in examples:
                    total.example(subject, url, seen)
            for host, counts in tally.hosts.items():
                total.host(host).update(counts)
            for url, count in tally.targets.items():
                total.redirected(url, count)
        return total

    def example(self, subject: str, url: str, seen: str = "") -> None:
        kept = self.examples.setdefault(subject, [])
        if len(kept) < EXAMPLES:
            url = hide_credentials(url)[:_LONGEST]
            if all(url != other for other, _ in kept):
                kept.append([url, " ".join(hide_credentials(seen).split())[:_LONGEST]])

    def host(self, name: str) -> Counter[str]:
        if name not in self.hosts:
            name = name if len(self.hosts) < HOSTS else OTHER_HOSTS
            self.hosts.setdefault(name, Counter())
        return self.hosts[name]

    def redirected(self, url: str, count: int = 1) -> None:
        # Hiding a parameter here would make one target of several pages.
        self.targets[hide_passwords(url)[:_LONGEST]] += count
        if len(self.targets) > 2 * TARGETS:
            self.targets = Counter(dict(self.targets.most_common(TARGETS)))

    def successes(self) -> "Tally":
        """What still holds once the failed pages have been queued again."""
        counts: Counter[str] = Counter()
        for name, count in self.counts.items():
            if name.endswith(("/missing", "/lost")):
                counts[name.rpartition("/")[0] + "/unread"] += count
            elif not name.endswith("/failed"):
                counts[name] += count
        counts["requests"] -= self.counts["requests/failed"]
        return Tally(counts)

    @property
    def pages(self) -> int:
        return sum(count for name, count in self.counts.items() if name.startswith("pages/"))


def whole_numbers(data: dict[str, Any]) -> Counter[str]:
    return Counter({name: int(count) for name, count in data.items()})
