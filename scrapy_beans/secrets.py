"""Recognising secrets, and keeping them out of logs, reports, fixtures and whatever else is shown or shared."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote
from weakref import ref

from scrapy_beans.errors import SettingsError

MASK = "***"
REDACTED = "REDACTED"
"""The mask in a fixture, where a URL must still fit its template."""

Span = tuple[int, int]

_PAGING = r"[\w.-]*(?:page|paging|pagination|next|prev(?:ious)?|continuation|cursor|scroll)[_-]?(?:token|key)(?![\w.-])"
_NAME = rf"""(?!{_PAGING})(?:
    [\w.-]*(?:pass(?:word|wd|phrase|code)|pwd|secret|signature|credentials?|sess(?:ion)?[_-]?id|token)
    | (?:[\w.-]*(?:[_.-]|api|access|app|auth|private|secret))?key
    | (?:[\w.-]*[_.-])?(?:o?auth|authorization|cookies?|jwt|pass|session)
    | sid | sig
)"""
SECRET_NAME = re.compile(_NAME, re.I | re.X)
SECRET_HEADER = re.compile("auth|cookie|token|key|secret|session|sign|pass", re.I)
_SESSION_IN_PATH = r"/\((?:[A-Z]\([\w-]*\))*?[SF]\((?P<session>[\w-]+)(?=\))"
_IN_URL = re.compile(rf"[?&;\#]{_NAME}=(?P<value>[^&;?\#]*) | {_SESSION_IN_PATH}", re.I | re.X)
# In a sentence or a selector, a URL also ends at a space, a quote or closing punctuation.
_IN_TEXT = re.compile(
    rf"""[?&;\#]{_NAME}=(?P<value>[^&;\#\s"']*[^&;\#\s"')\].,:>]) | {_SESSION_IN_PATH}""", re.I | re.X
)
# A user with no password may be a token.
_USER_IN_TEXT = re.compile(r"""://(?:[^/\s:@]*:(?P<password>[^/\s]*)|(?P<user>[^/\s:@?#"']+))@""")
# Read by hand, and up to the last @, since a URL that no parser accepts must be hidden too.
_USER_INFO = re.compile(r"^(?:[\w+.-]*:/{1,2}(?!/)|(?![\w+.-]*:/))(?P<user>[^:/]*)(?::(?P<password>.*))?@", re.DOTALL)
_PARAMETER = re.compile(rf"[?&;]{_NAME}=([^&]+)", re.I | re.X)
# In a parameter's value, after a whole address and a path, an @ does not end a password.
_AT_IN_QUERY = re.compile(
    r"[\w+.-]+://(?:[^@/?#]*@)?(?:(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)?(?:,[\w.:-]+)*/[^@?#]*\?[^@=#]+=[^#]*"
)
_SHORTEST_ANYWHERE = 6
_SHORTEST_UNNAMED = 16

_in_use: list["ref[Secrets]"] = []


class Secrets:
    """Values that are known to be secret. They are found as they are, and as a URL, HTML or JSON would write them."""

    def __init__(self, values: Iterable[str] = (), *, shortest: int = 1) -> None:
        self._shortest = shortest
        self._forms: set[str] = set()
        self._pattern = re.compile("(?!)")
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        self._forms.update(self._forms_of(values))
        self._compile()

    def discard(self, value: str) -> None:
        self._forms.difference_update(self._forms_of([value]))
        self._compile()

    def _forms_of(self, values: Iterable[str]) -> Iterator[str]:
        for value in {each for given in values for each in (given, unquote(given)) if len(each) >= self._shortest}:
            raw, in_json = value.encode(errors="replace"), json.dumps(value)[1:-1]
            yield from (value, quote(raw), quote(raw, safe=""), quote_plus(raw), html.escape(value))
            yield from (in_json, in_json.replace("/", r"\/"))

    def _compile(self) -> None:
        patterns = [_pattern_of(form) for form in sorted(self._forms, key=len, reverse=True)]
        self._pattern = re.compile("|".join(patterns) or "(?!)")

    def hide(self, text: str, mask: str = MASK) -> str:
        return self._pattern.sub(mask, text) if self._forms else text

    def hide_everywhere(self) -> None:
        """Have `hide_credentials` hide these values too, for as long as this object lives."""
        _in_use[:] = [*(each for each in _in_use if each() is not None), ref(self)]


class Passwords(Secrets):
    """The secrets in a service's URL and options. `safe_url` is the URL without them."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__([*secrets_in_url(url), *secrets_among(options)])
        self._url = url
        self.safe_url = hide_credentials(masked(url, _service_spans(url)))

    def hide(self, text: str, mask: str = MASK) -> str:
        pieces = text.split(self._url) if self._url else [text]
        return self.safe_url.join(Secrets.hide(self, piece, mask) for piece in pieces)


def hide_credentials(text: str) -> str:
    """The text, with stars for the secrets of any URL in it, and for those of the running crawls."""
    return hide_known(masked(text, secret_spans(text)))


def hide_known(text: str) -> str:
    for each in _in_use:
        if (secrets := each()) is not None:
            text = secrets.hide(text)
    return text


def secret_spans(text: str) -> list[Span]:
    """Where the URLs in a text have a password, a token, a secret parameter or a session id."""
    return _spans(_USER_IN_TEXT, text) + _spans(_IN_TEXT, text)


def public_url(url: str) -> str:
    """A URL for a fixture."""
    url = re.sub(r"(?<=://)[^/?#]*@", "", url)
    # ASP.NET's session id is known by its length, so its mask keeps that.
    url = masked(url, _spans(_IN_URL, url), REDACTED)
    return url.replace(f"/(S({REDACTED}))/", f"/(S({REDACTED.lower() * 3}))/")


def is_secret_cookie(name: str, value: str) -> bool:
    """A short value under an ordinary name is a preference, such as a currency."""
    return bool(SECRET_NAME.fullmatch(name) or SECRET_HEADER.search(name)) or len(value) >= _SHORTEST_UNNAMED


def secrets_in_url(url: str) -> list[str]:
    values = [url[start:end] for start, end in _service_spans(url)]
    if found := _USER_INFO.match(url):
        # The last @ may be a parameter's.
        values.append((found["password"] or "").partition("@")[0])
    return values


def secrets_in_headers(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in headers:
        if name.lower() in ("cookie", "set-cookie"):
            pairs = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
            for cookie, _, content in (pair.strip().partition("=") for pair in pairs):
                if is_secret_cookie(cookie, content):
                    yield content.strip('"')
        elif SECRET_HEADER.search(name):
            yield from (value, value.rpartition(" ")[2])


def secrets_among(value: object, *, is_secret: bool = False) -> Iterator[str]:
    """The texts that are under a secret name, at any depth."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from secrets_among(inner, is_secret=is_secret or bool(SECRET_NAME.fullmatch(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from secrets_among(inner, is_secret=is_secret)
    elif is_secret and isinstance(value, str):
        yield from (value, value.rpartition(" ")[2])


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


def _pattern_of(value: str) -> str:
    """A short password, or one that is a plain word, is also a piece of other words."""
    is_distinct = len(value) >= (_SHORTEST_UNNAMED if value.isalpha() else _SHORTEST_ANYWHERE)
    return re.escape(value) if is_distinct else rf"(?<!\w){re.escape(value)}(?!\w)"


def _service_spans(url: str) -> list[Span]:
    spans = [pair.span(1) for pair in _PARAMETER.finditer(url)]
    if found := _USER_INFO.match(url):
        spans.append(found.span("user" if found["password"] is None else "password"))
    return spans


def _spans(pattern: re.Pattern[str], text: str) -> list[Span]:
    return [found.span(found.lastgroup or 0) for found in pattern.finditer(text)]


def masked(text: str, spans: list[Span], mask: str = MASK) -> str:
    """The spans may overlap, as when a password looks like a parameter."""
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], mask]
        position = max(position, end)
    return "".join(pieces) + text[position:]
