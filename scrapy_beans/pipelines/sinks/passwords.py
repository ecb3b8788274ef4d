"""Keeping a sink's passwords out of logs, stats and files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from scrapy_beans.errors import SettingsError

MASK = "***"
_SECRET_NAME = r"pass|pwd|secret|token|api.?key|auth(?:orization)?$|cookie|signature|^key$|^sig$"
# Read by hand, and up to the last @, since a URL that no parser accepts must be hidden too.
_USER_INFO = re.compile(r"^(?:[\w+.-]*:/{1,2}(?!/)|(?![\w+.-]*:/))(?P<user>[^:/]*)(?::(?P<password>.*))?@", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&;])(?P<name>[^=&;?]+)=(?P<value>[^&]+)")
# In a parameter's value, after a whole address and a path, an @ does not end a password.
_AT_IN_QUERY = re.compile(
    r"[\w+.-]+://(?:[^@/?#]*@)?(?:(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)?(?:,[\w.:-]+)*/[^@?#]*\?[^@=#]+=[^#]*"
)
_SHORTEST_ANYWHERE = 6


def refuse_raw_password(url: str) -> None:
    """A client would cut such a password short, and quote its pieces as a host, a port or a path."""
    found = _USER_INFO.match(url)
    if found is None or _AT_IN_QUERY.fullmatch(url):
        return
    if re.search(r"[?#]", found["user"]) or re.search(r"[/?#@]", found["password"] or found["user"]):
        scheme = url[: found.start("user")]
        raise SettingsError(
            f"BEANS_SINKS, {scheme}{MASK}: its password seems to have a raw /, ?, # or @. Percent-encode them as "
            "%2F, %3F, %23 and %40, and write any @ after the host as %40 too."
        )


class Passwords:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url = url
        spans = [pair.span("value") for pair in _PARAMETER.finditer(url) if _is_secret(pair["name"])]
        secrets = [url[start:end] for start, end in spans]
        if found := _USER_INFO.match(url):
            # A user with no password may be a token.
            spans.append(found.span("user" if found["password"] is None else "password"))
            # The last @ may be a parameter's.
            secrets += [found["password"], found["password"].partition("@")[0]] if found["password"] else []
        self.safe_url = _masked(url, spans)
        secrets += [*map(unquote, secrets), *_secrets_among(options)]
        # A short password is also a piece of other words.
        self._patterns = [
            re.escape(secret) if len(secret) >= _SHORTEST_ANYWHERE else rf"(?<!\w){re.escape(secret)}(?!\w)"
            for secret in sorted(set(secrets) - {""}, key=len, reverse=True)
        ]

    def hide(self, text: str) -> str:
        pieces = text.split(self._url) if self._url else [text]
        return self.safe_url.join(re.sub("|".join(self._patterns) or "(?!)", MASK, piece) for piece in pieces)


def _masked(url: str, spans: list[tuple[int, int]]) -> str:
    """The spans may overlap, as when a password looks like a parameter."""
    shown, position = "", 0
    for start, end in sorted(spans):
        if start >= position:
            shown += url[position:start] + MASK
        position = max(position, end)
    return shown + url[position:]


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
