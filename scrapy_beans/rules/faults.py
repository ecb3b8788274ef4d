"""Errors that say where in a rule file they are."""

from collections.abc import Iterator
from contextlib import contextmanager

from scrapy_beans.errors import DeclarationError


class RuleError(DeclarationError):
    """A rule file cannot be used. `line` counts from 1."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Fault(Exception):
    """Becomes a `RuleError`. It learns its place on the way up."""

    def __init__(self, line: int, message: str, place: str = "") -> None:
        super().__init__(message)
        self.line = line
        self.message = message
        self.place = place

    def in_file(self, filename: str) -> RuleError:
        parts = (f"{filename}, line {self.line}", self.place, self.message)
        return RuleError(": ".join(filter(None, parts)), self.line)


@contextmanager
def at(line: int, place: str = "") -> Iterator[None]:
    """Give the engine's errors a line, and any error that has no place this one."""
    try:
        yield
    except DeclarationError as error:
        raise Fault(line, str(error), place) from None
    except Fault as fault:
        fault.place = fault.place or place
        raise


def place_of(keys: list[str]) -> str:
    """The place that a path of keys from the top of the file leads to."""
    if keys[:1] == ["beans"] and len(keys) > 1:
        return f"{keys[1]}.{keys[3]}" if keys[2:3] == ["fields"] and len(keys) > 3 else keys[1]
    return keys[0] if keys else ""
