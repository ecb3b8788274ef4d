"""What a view is given, and what it gives back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from http import HTTPStatus
from typing import Self, TypeVar

from demo_shop.catalogue import TEAS, Tea

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    query: dict[str, str]
    cookies: dict[str, str] = field(default_factory=dict)
    form: dict[str, str] | None = None
    """What was posted, or `None` for a GET."""
    redesigned: bool = False
    """Whether the shop shows its second design."""
    teas: Mapping[str, Tea] = field(default_factory=TEAS.copy)
    """What the shop sells on this day."""

    def page_of(self, entries: Sequence[T], size: int) -> tuple[Sequence[T], int | None]:
        """The entries that `?page=` asks for, and the next page's number if there is one."""
        page = int(self.query.get("page", 1))
        if page < 1:
            raise ValueError(f"page {page}")
        return entries[(page - 1) * size : page * size], page + 1 if page * size < len(entries) else None


@dataclass(frozen=True)
class Reply:
    body: bytes
    content_type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def html(cls, title: str, body: str, *, lang: str = "en", charset: str = "utf-8") -> Self:
        head = f'<head><meta charset="{charset}"><title>{escape(title)}</title></head>'
        page = f'<!doctype html>\n<html lang="{lang}">\n{head}\n<body>\n{body}\n</body>\n</html>\n'
        return cls(page.encode(charset), "text/html")

    @classmethod
    def json(cls, data: object) -> Self:
        return cls(json.dumps(data).encode(), "application/json")

    @classmethod
    def redirect(cls, path: str) -> Self:
        return cls(b"", status=HTTPStatus.SEE_OTHER, headers={"Location": path})

    def with_cookie(self, name: str, value: str) -> Self:
        self.headers["Set-Cookie"] = f"{name}={value}; Path=/; HttpOnly"
        return self

    def unless_known(self, known: str | None) -> Self:
        """The reply with an ETag, or an empty 304 if that is the tag which the visitor knows."""
        if self.status is not HTTPStatus.OK or self.headers:
            return self
        tag = f'"{hashlib.sha256(self.body).hexdigest()[:16]}"'
        tagged = replace(self, headers={"ETag": tag})
        return replace(tagged, body=b"", status=HTTPStatus.NOT_MODIFIED) if tag == known else tagged

    @classmethod
    def error(cls, status: HTTPStatus) -> Self:
        return cls(status.phrase.encode(), status=status)
