"""Text and JSON scalars to the annotated type. What could be read in two ways is an error, never a guess."""

from scrapy_beans.conversion.converters import converter
from scrapy_beans.conversion.origin import Converter, ValueContext

__all__ = ["Converter", "ValueContext", "converter"]
