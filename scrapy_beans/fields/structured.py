"""Data that sites embed for machines: `SchemaOrg`, `AppState` and `Meta`."""

from collections.abc import Sequence
from typing import Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.extraction.base_field import BaseField


class SchemaOrg(BaseField):
    def __init__(self, type: str | Sequence[str], path: str = "$", **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError


class AppState(BaseField):
    def __init__(self, path: str = "$", **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError


class Meta(BaseField):
    def __init__(self, name: str, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError
