"""A day of a crawl's running totals, in bounded room."""

from collections.abc import Iterator
from typing import Any

POINTS_KEPT = 900
RECENT_POINTS = 300
OLD_POINTS = 500
SECONDS_BETWEEN_OLD_POINTS = 180


class History:
    """Oldest first. The points are running totals, so one that is dropped costs detail and no count."""

    def __init__(self) -> None:
        self._points: list[dict[str, Any]] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._points)

    def append(self, point: dict[str, Any]) -> None:
        self._points.append(point)
        if len(self._points) > POINTS_KEPT:
            self._thin()

    def _thin(self) -> None:
        old = self._points[:1]
        for point in self._points[1:-RECENT_POINTS]:
            if point["time"] - old[-1]["time"] >= SECONDS_BETWEEN_OLD_POINTS:
                old.append(point)
        self._points = old[-OLD_POINTS:] + self._points[-RECENT_POINTS:]
