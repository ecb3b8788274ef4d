"""The values of JavaScript variables after a page's inline scripts have run."""

from scrapy_beans.extraction.script.variables import check_name, evaluate, evaluate_async

__all__ = ["check_name", "evaluate", "evaluate_async"]
