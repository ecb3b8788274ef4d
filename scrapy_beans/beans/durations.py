"""A `timedelta` as text, which is how feeds, sinks and requests hold one."""

from datetime import timedelta


def iso_duration(duration: timedelta) -> str:
    """ISO 8601, with one spelling for each length: `PT1H30M`, `P2DT0.5S`, `-PT5M`, `PT0S`."""
    length = abs(duration)
    hours, minutes = divmod(length.seconds // 60, 60)
    seconds = f"{length.seconds % 60}.{length.microseconds:06}".rstrip("0").rstrip(".")
    parts = (f"{hours}H", f"{minutes}M", f"{seconds}S")
    clock = "".join(part for part in parts if part[:-1] != "0")
    sign, days = "-" if duration.days < 0 else "", f"{length.days}D" if length.days else ""
    return f"{sign}P{days}{clock and 'T'}{clock}" if duration else "PT0S"
