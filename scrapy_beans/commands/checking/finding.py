"""One thing that a check has to say."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    level: Literal["error", "warning", "note"]
    message: str

    def __str__(self) -> str:
        return f"{self.level}: {self.message}"
