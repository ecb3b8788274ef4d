"""Keeping a fault that repeats on every page from flooding the log."""

from collections import Counter


class LogThrottle:
    """Lets through the first `in_full` faults of each kind, and after that one at each power of ten."""

    def __init__(self, in_full: int) -> None:
        self._in_full = in_full
        self.counts: Counter[str] = Counter()

    def allows(self, kind: str) -> bool:
        """Count one fault, and return whether to log it."""
        self.counts[kind] += 1
        count = self.counts[kind]
        return count <= self._in_full or str(count).rstrip("0") == "1"

    def totals(self) -> list[tuple[str, int]]:
        """The kinds that went past `in_full`, commonest first, for a summary at the end."""
        return [(kind, count) for kind, count in self.counts.most_common() if count > self._in_full]
