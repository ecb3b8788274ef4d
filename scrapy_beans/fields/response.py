"""What the response says beside its body: `Header` and `Status`."""

from typing import Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.extraction.base_field import BaseField


class Header(BaseField):
    def __init__(self, name: str, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError


class Status(BaseField):
    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError
