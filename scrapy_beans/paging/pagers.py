"""The pagers that come with the package."""

from collections.abc import Mapping

from scrapy_beans.beans import Field
from scrapy_beans.beans.pager import Pager


class NextLink(Pager):
    def __init__(self) -> None:
        raise NotImplementedError


class PageNumber(Pager):
    def __init__(self, name: str, start: int = 1) -> None:
        raise NotImplementedError


class Offset(Pager):
    def __init__(self, name: str) -> None:
        raise NotImplementedError


class Cursor(Pager):
    def __init__(self, name: str | None, value: Field, more: Field | None = None) -> None:
        raise NotImplementedError


class Submit(Pager):
    def __init__(self, css: str, values: Mapping[str, str] | None = None, more: Field | None = None) -> None:
        raise NotImplementedError
