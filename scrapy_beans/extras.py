"""Libraries that only some crawls need."""

from collections.abc import Iterator
from contextlib import contextmanager

from scrapy_beans.errors import SettingsError


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Turns a failed import into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"{feature} needs the package {error.name}. Install scrapy-beans with its extra: [{extra}]."
        ) from error
