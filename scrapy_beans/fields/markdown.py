"""`Markdown`: an element as Markdown."""

from typing import Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.extraction.base_field import BaseField


class Markdown(BaseField):
    def __init__(self, css: str | None, drop: str | None = None, **options: Unpack[FieldOptions]) -> None:
        raise NotImplementedError
