"""`timezone=`: giving a zone to a time that names none."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from scrapy_beans.errors import ReadError

A_ZONE = 'the IANA name of a time zone, such as "America/New_York" or "UTC"'
# The first three depend on the machine. The others have no summer time, which few who write them mean.
_MISLEADING = frozenset({"localtime", "posixrules", "Factory", "EST", "MST"})


@cache
def _names() -> set[str]:
    return available_timezones() - _MISLEADING


def is_zone(name: object) -> bool:
    return isinstance(name, str) and name in _names()


def in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """Raises `ReadError` for a time that the zone's clocks skipped or showed twice."""
    first, second = moment.replace(tzinfo=zone, fold=0), moment.replace(tzinfo=zone, fold=1)
    if first.utcoffset() == second.utcoffset():
        return first
    if _is_real(first):
        fault = f"{moment} came twice in {zone}, at {first:%z} and at {second:%z}, as the clocks went back"
        raise ReadError(fault, "Read a time that has its offset, or choose one with parse=.")
    raise ReadError(f"{moment} never came in {zone}, as the clocks went forward", "Check timezone=, or use parse=.")


def start_of_day(midnight: datetime, zone: ZoneInfo) -> datetime:
    """Where the clocks change at midnight, a day may begin at 01:00, or have two midnights."""
    start = midnight.replace(tzinfo=zone)
    return start if start.utcoffset() == start.replace(fold=1).utcoffset() else at_offset(start, zone)


def under_abbreviation(moment: datetime, abbreviation: str, zone: ZoneInfo) -> datetime | None:
    """The time in the zone, if the zone then went by that abbreviation. It tells the two of a repeated hour apart."""
    readings = [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    if readings[0].utcoffset() == readings[1].utcoffset():
        return readings[0] if readings[0].tzname() == abbreviation else None
    fitting = [each for each in readings if each.tzname() == abbreviation and _is_real(each)]
    return at_offset(fitting[0], zone) if len(fitting) == 1 else None


def at_offset(moment: datetime, zone: ZoneInfo) -> datetime:
    """The moment on the zone's clocks, with a fixed offset: Python compares the times of a repeated hour wrongly."""
    return datetime.fromisoformat(moment.astimezone(UTC).astimezone(zone).isoformat())


def _is_real(moment: datetime) -> bool:
    return moment.astimezone(UTC).astimezone(moment.tzinfo).replace(tzinfo=None) == moment.replace(tzinfo=None)
