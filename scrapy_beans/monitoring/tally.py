"""A crawl's counts, as plain data that can be added up and stored."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, Self
from zlib import crc32

from scrapy_beans.beans import Bean, fields_of
from scrapy_beans.secrets import hide_credentials

EXAMPLES = 3
VALUES = 8
DATE = "date:"
LEFT_OUT = "left_out/"
HOSTS = 100
TARGETS = 50
OTHER_HOSTS = "(others)"
SLICES = 10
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
    values: dict[str, Counter[str]] = field(default_factory=dict)
    """For each field, how often it had each value, by digest, until it has shown `VALUES` different ones."""
    declarations: dict[str, int] | None = None
    """A digest of each field as it was declared when these were counted. None if that is not known."""

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        examples = {
            name: [[str(url), str(seen)] for url, seen in each] for name, each in data.get("examples", {}).items()
        }
        hosts, values = (
            {name: whole_numbers(counts) for name, counts in data.get(kind, {}).items()} for kind in ("hosts", "values")
        )
        declarations = None if data.get("declarations") is None else dict(whole_numbers(data["declarations"]))
        targets = whole_numbers(data.get("targets", {}))
        return cls(whole_numbers(data["counts"]), examples, hosts, targets, values, declarations)

    def data(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def sum(cls, *tallies: "Tally") -> Self:
        total = cls()
        for tally in tallies:
            total.add(tally)
        return total

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        for subject, examples in other.examples.items():
            kept = self.examples.setdefault(subject, [])
            urls = {url for url, _ in kept}
            kept += [each for each in examples if each[0] not in urls][: EXAMPLES - len(kept)]
        for host, counts in other.hosts.items():
            self.host(host).update(counts)
        for url, count in other.targets.items():
            self.redirected(url, count)
        for name, values in other.values.items():
            if len(kept_values := self.values.setdefault(name, Counter())) < VALUES:
                kept_values.update(values)

    def sample(self, beans: Iterable[Bean]) -> None:
        """Note the values of the fields that have not yet shown enough different ones."""
        for bean in beans:
            for attribute, name in _field_names(type(bean)):
                values = self.values.get(name)
                if values is None:
                    values = self.values[name] = Counter()
                if len(values) < VALUES and (value := getattr(bean, attribute, None)) is not None and value != []:
                    kind = DATE if isinstance(value, date) else ""
                    values[f"{kind}{crc32(repr(value).encode(errors='replace'))}"] += 1

    def drop_examples(self, urls: Iterable[str]) -> None:
        if hidden := {hide_credentials(url)[:_LONGEST] for url in urls}:
            for examples in self.examples.values():
                examples[:] = [each for each in examples if each[0] not in hidden]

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
        self.targets[hide_credentials(url)[:_LONGEST]] += count
        if len(self.targets) > 2 * TARGETS:
            self.targets = Counter(dict(self.targets.most_common(TARGETS)))

    @property
    def readings(self) -> int:
        """A page counts once for each bean that read it."""
        return sum(count for name, count in self.counts.items() if name.startswith("pages/"))

    @property
    def pages(self) -> int:
        return self.readings - self.counts["readings/extra"]

    @property
    def skipped(self) -> int:
        """The pages that were left out on purpose: by `revisit`, a condition, a middleware or a hook."""
        return self.counts["skipped"] + self.counts["ignored"]

    @property
    def left_out(self) -> dict[str, int]:
        """How much each `when=`, `exclude=` and `only_if=` has left out, if anything."""
        counts = self.counts.items()
        return {name.removeprefix(LEFT_OUT): count for name, count in counts if name.startswith(LEFT_OUT) and count > 0}


def _field_names(bean: type[Bean]) -> list[tuple[str, str]]:
    compiled = bean.__bean__.compiled
    if Tally not in compiled:
        compiled[Tally] = [(name, f"{bean.__name__}.{name}") for name in fields_of(bean)]
    names: list[tuple[str, str]] = compiled[Tally]
    return names


def whole_numbers(data: dict[str, Any]) -> Counter[str]:
    return Counter({name: int(count) for name, count in data.items()})


class Window:
    """The latest counts of a crawl that has no end, in slices, of which the oldest drops out."""

    def __init__(self) -> None:
        self._slices: deque[Tally] = deque()
        self.healthy_past = Tally()
        """What left the window while all was well. It does the job of a baseline."""

    def add(self, latest: Tally, *, is_healthy: bool) -> None:
        self._slices.append(latest)
        if len(self._slices) > SLICES:
            oldest = self._slices.popleft()
            if is_healthy:
                self.healthy_past.add(Tally(oldest.counts, values=oldest.values))

    @property
    def is_full(self) -> bool:
        return len(self._slices) == SLICES

    @property
    def tally(self) -> Tally:
        """With the newest examples."""
        return Tally.sum(*reversed(self._slices))
