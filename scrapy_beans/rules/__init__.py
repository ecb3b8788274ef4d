"""Rule files: YAML or JSON that builds the same bean classes as Python does, and can never run Python."""

from scrapy_beans.rules.nodes import RuleError
from scrapy_beans.rules.reading import Rules, read_rules

__all__ = ["RuleError", "Rules", "read_rules"]
