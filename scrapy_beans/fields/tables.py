"""Values found by their header or label: `Column`, `ByLabel` and `Pairs`."""

from collections.abc import Sequence
from typing import Unpack

from scrapy_beans.beans import Field
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.extraction.base_field import BaseField


class Column(BaseField):
    def __init__(
        self,
        header: str | Sequence[str],
        read: Field | None = None,
        *,
        drop: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        raise NotImplementedError


class ByLabel(BaseField):
    def __init__(
        self, label: str, read: Field | None = None, *, drop: str | None = None, **options: Unpack[FieldOptions]
    ) -> None:
        raise NotImplementedError


class Pairs(BaseField):
    def __init__(self, css: str, *, drop: str | None = None, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError
