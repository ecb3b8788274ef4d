"""The headers of a response, without its credentials."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from scrapy_beans.secrets import SECRET_NAME

_ALSO_SECRET = re.compile(r"set-cookie2|.*authentication(?:-info)?|.*(?:csrf|xsrf|bearer)", re.I)


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether a response header holds a cookie, a key or a token. A token for paging is no credential."""
    return bool(SECRET_NAME.fullmatch(name) or _ALSO_SECRET.fullmatch(name))


class Headers(Mapping[str, str]):
    """Finds a name in any case, and joins the lines of a repeated header with commas.

    `source` is a dict or Scrapy's headers. It is not read until a header is asked for.
    """

    def __init__(self, source: Mapping[Any, Any]) -> None:
        self._source = source

    @cached_property
    def asked(self) -> set[str]:
        """The names, in lower case, that have been looked up. A fixture saves only those."""
        return set()

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, list[str]]]:
        found: dict[str, tuple[str, list[str]]] = {}
        for key, value in self._source.items():
            if not is_credential(name := _text(key)):
                lines = value if isinstance(value, list | tuple) else [value]
                found.setdefault(name.lower(), (name, []))[1].extend(_text(each) for each in lines if each is not None)
        return found

    def getlist(self, name: str) -> list[str]:
        """Each line of the header."""
        self.asked.add(name := name.lower())
        return list(self._by_name[name][1]) if name in self._by_name else []

    def __getitem__(self, name: str) -> str:
        if lines := self.getlist(name):
            return ", ".join(lines)
        raise KeyError(name)

    def items(self) -> Any:
        """Going through all the headers asks for none of them."""
        return {name: ", ".join(lines) for name, lines in self._by_name.values() if lines}.items()

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.items())

    def __len__(self) -> int:
        return len(self.items())

    def __repr__(self) -> str:
        return repr(dict(self.items()))


def _text(value: object) -> str:
    """HTTP names no encoding for a header. Today's servers send UTF-8, and older ones Latin-1."""
    if not isinstance(value, bytes):
        return str(value).strip(" \t")
    try:
        return value.strip().decode()
    except UnicodeDecodeError:
        return value.strip().decode("latin-1")
