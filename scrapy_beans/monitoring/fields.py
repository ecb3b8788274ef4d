"""The fields that a spider reads, and how each of them fares."""

from collections.abc import Iterable
from dataclasses import dataclass

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.extraction.bean_reader import nested_readers
from scrapy_beans.monitoring.tally import Tally


@dataclass(frozen=True, slots=True)
class Watched:
    """A field, or a bean's `each`. It is tried once for each of the count that `per` names."""

    name: str
    selector: str
    per: str
    required: bool = False
    follows: bool = False
    revisited: bool = False

    def health(self, tally: Tally) -> "FieldHealth":
        missing, lost, unread = (tally.counts[f"fields/{self.name}/{gap}"] for gap in ("missing", "lost", "unread"))
        tries = tally.counts[self.per] - unread
        return FieldHealth(tries, tries - missing - lost, missing, lost)

    def forget(self, tally: Tally) -> None:
        """Make the tally say that this field was never tried."""
        for gap in ("missing", "lost", "failed"):
            del tally.counts[f"fields/{self.name}/{gap}"]
        tally.counts[f"fields/{self.name}/unread"] = tally.counts[self.per]
        tally.examples.pop(self.name, None)


@dataclass(frozen=True, slots=True)
class FieldHealth:
    tries: int
    found: int
    missing: int
    failed: int


@dataclass(frozen=True, slots=True)
class Schema:
    """`beans` are those that read whole pages."""

    beans: tuple[str, ...]
    fields: tuple[Watched, ...]
    emits: bool = False

    @classmethod
    def of(cls, beans: Iterable[type[Bean]]) -> "Schema":
        beans = list(beans)
        fields: dict[str, Watched] = {}
        for reader in nested_readers(beans):
            bean, options = reader.bean.__name__, options_of(reader.bean)
            if options.each and reader.bean in beans:
                fields[f"{bean}.each"] = Watched(f"{bean}.each", options.each, f"pages/{bean}")
            for step in reader.steps:
                name, required = str(step.place), step.default is None
                fields[name] = Watched(
                    name, step.place.selector, f"reads/{bean}", required, step.needs.follows, bool(options.revisit)
                )
        emits = any(options_of(bean).emit for bean in beans)
        return cls(tuple(bean.__name__ for bean in beans), tuple(fields.values()), emits)

    def lacks_items(self, tally: Tally) -> bool:
        return self.emits and not (tally.counts["items"] or tally.counts["skipped"])

    def stats(self, tally: Tally) -> dict[str, int]:
        stats = {f"pages/{bean}": tally.counts[f"pages/{bean}"] for bean in self.beans}
        for field in self.fields:
            health = field.health(tally)
            stats[f"fields/{field.name}/found"] = health.found
            stats[f"fields/{field.name}/missing"] = health.missing
            stats[f"fields/{field.name}/failed"] = tally.counts[f"fields/{field.name}/failed"]
        for host, counts in tally.hosts.items():
            stats.update({f"hosts/{host}/{kind}": count for kind, count in counts.items()})
        return {name: count for name, count in stats.items() if count}
