"""Keeping a sink's passwords out of logs, stats and files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"
_SECRET_NAME = r"pass|pwd|secret|token|api.?key|auth(?:orization)?$|cookie|signature|^key$|^sig$"
# Read by hand, and up to the last @, since a URL that no parser accepts must be hidden too.
_USER_INFO = re.compile(r"^(?:[\w+.-]*:/{1,2}(?!/)|(?![\w+.-]*:/))(?P<user>[^:/]*)(?::(?P<password>.*))?@", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&;])(?P<name>[^=&;?]+)=(?P<value>[^&]+)")
_SHORTEST_ANYWHERE = 6


class Passwords:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url = url
        self.safe_url = _PARAMETER.sub(
            lambda pair: f"{pair['name']}={MASK}" if _is_secret(pair["name"]) else pair[0], url
        )
        secrets = [pair["value"] for pair in _PARAMETER.finditer(url) if _is_secret(pair["name"])]
        if found := _USER_INFO.match(self.safe_url):
            # A user with no password may be a token.
            part = "user" if found["password"] is None else "password"
            self.safe_url = self.safe_url[: found.start(part)] + MASK + self.safe_url[found.end(part) :]
            secrets += [found["password"]] if found["password"] else []
        secrets += [*map(unquote, secrets), *_secrets_among(options)]
        # A short password is also a piece of other words.
        self._patterns = [
            re.escape(secret) if len(secret) >= _SHORTEST_ANYWHERE else rf"(?<!\w){re.escape(secret)}(?!\w)"
            for secret in sorted(set(secrets) - {""}, key=len, reverse=True)
        ]

    def hide(self, text: str) -> str:
        pieces = text.split(self._url) if self._url else [text]
        return self.safe_url.join(re.sub("|".join(self._patterns) or "(?!)", MASK, piece) for piece in pieces)


def _is_secret(name: object) -> bool:
    return re.search(_SECRET_NAME, str(name), re.IGNORECASE) is not None


def _secrets_among(value: object, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets_among(inner, is_secret=is_secret or _is_secret(name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets_among(inner, is_secret=is_secret)
    elif is_secret and isinstance(value, str):
        yield from (value, value.rpartition(" ")[2])
