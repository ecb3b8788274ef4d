"""`{name}` in the URL, headers and body of an `Ajax` field."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from urllib.parse import quote

from itemadapter import ItemAdapter

from scrapy_beans.conversion.durations import iso_duration
from scrapy_beans.errors import DeclarationError, ReadError

Filler = Callable[[Mapping[str, Any]], Any]

_TOKEN = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")
_NAME = re.compile(r"\{([\w.\-\[\]]+)\}")


class Placeholders:
    """Compiles templates into functions of the values, and remembers the names that they use."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def text(self, template: str, spell: Callable[[Any], str] | None = None) -> Filler:
        parts = [self._part(template, token, index % 2 == 1) for index, token in enumerate(_TOKEN.split(template))]
        write = spell or as_word
        return lambda values: "".join(write(values[text]) if is_name else text for is_name, text in parts)

    def url(self, template: str) -> Filler:
        if _NAME.fullmatch(template):
            return self.text(template)
        fill, written = self.text(template, _in_url), _dot_segments(template)

        def checked(values: Mapping[str, Any]) -> str:
            url: str = fill(values)
            # Escaping is no help: servers take %2E%2E for "..", and would answer for another path.
            if _dot_segments(url) > written:
                raise ReadError(f'a value of "." or ".." would change the path of {url}', "Send it in the query.")
            return url

        return checked

    def data(self, template: Any) -> Filler:
        """For JSON and forms. A string that is exactly `{name}` keeps the value's type."""
        if isinstance(template, str):
            fill, whole = self.text(template), _NAME.fullmatch(template)
            return (lambda values: values[whole[1]]) if whole else fill
        if isinstance(template, Mapping):
            pairs = [(self.text(str(key)), self.data(value)) for key, value in template.items()]
            return lambda values: {key(values): value(values) for key, value in pairs}
        if isinstance(template, list | tuple):
            members = [self.data(member) for member in template]
            return lambda values: [member(values) for member in members]
        return lambda values: template

    def _part(self, template: str, token: str, special: bool) -> tuple[bool, str]:
        if not special:
            return False, token
        if token in ("{{", "}}"):
            return False, token[0]
        if not (match := _NAME.fullmatch(token)):
            raise DeclarationError(f"{token!r} in {template!r} is not a {{name}}. Double a brace to keep it.")
        if match[1] not in self.names:
            self.names.append(match[1])
        return True, match[1]


def as_word(value: Any) -> str:
    """A value as a server expects it in a URL or a form."""
    if isinstance(value, Enum):
        return as_word(value.value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, timedelta):
        return iso_duration(value)
    if isinstance(value, list | tuple):
        return ",".join(map(as_word, value))
    if ItemAdapter.is_item(value):
        return as_json(value)
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def as_json(value: Any) -> str:
    # By hand, because `json` cannot write a Decimal as a number with all its digits.
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    if ItemAdapter.is_item(value):
        pairs = (f"{json.dumps(str(key))}: {as_json(member)}" for key, member in ItemAdapter(value).items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value, default=as_word)


def _dot_segments(url: str) -> int:
    return sum(segment in (".", "..") for segment in url.partition("#")[0].partition("?")[0].split("/"))


def _in_url(value: Any) -> str:
    return quote(as_word(value), safe="")
