"""Fields built on other fields: `Template` and `WholePage`."""

from typing import Unpack

from scrapy_beans.beans import Field
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.extraction.base_field import BaseField


class Template(BaseField):
    def __init__(self, text: str, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError


class WholePage(BaseField):
    def __init__(self, field: Field, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError
