"""Checks of the options that a sink hands to its client."""

import math
from collections.abc import Mapping
from typing import Any

from scrapy_beans.errors import SettingsError


def check_timeout(options: Mapping[str, Any]) -> None:
    """Clients take 0 or `None` to mean waiting for ever."""
    seconds = options["timeout"]
    if type(seconds) not in (int, float) or not 0.001 <= seconds < math.inf:
        raise SettingsError(f'"timeout" must be a number of seconds, 0.001 or more, not {seconds!r}.')


def check_dict(options: Mapping[str, Any], name: str) -> None:
    if not isinstance(options[name], Mapping):
        raise SettingsError(f'"{name}" must be a dict, not a {type(options[name]).__name__}.')
