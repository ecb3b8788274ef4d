"""`repair`: a bean with its broken fields mended."""

from collections.abc import Sequence
from typing import Any

from scrapy_beans.beans import Bean
from scrapy_beans.drafting.result import Draft


def repair(bean: type[Bean], before: Sequence[Any], after: Sequence[Any]) -> Draft:
    raise NotImplementedError
