"""The values of JavaScript variables after a page's inline scripts have run."""

from scrapy_beans.parsing.script.scanning import is_changed_in, is_declared_in, is_named_in
from scrapy_beans.parsing.script.variables import check_name, evaluate, evaluate_async, evaluate_literals

__all__ = [
    "check_name",
    "evaluate",
    "evaluate_async",
    "evaluate_literals",
    "is_changed_in",
    "is_declared_in",
    "is_named_in",
]
