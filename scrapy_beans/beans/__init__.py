"""What a user declares: beans, their options, and the types of their fields. Nothing here reads a page."""

from scrapy_beans.beans.adapter import BeanAdapter
from scrapy_beans.beans.bean import Bean, exported_names, fields_of, inherited_url, options_of, shape_of
from scrapy_beans.beans.field import Field
from scrapy_beans.beans.options import Options
from scrapy_beans.beans.shapes import Kind, Shape

__all__ = [
    "Bean",
    "BeanAdapter",
    "Field",
    "Kind",
    "Options",
    "Shape",
    "exported_names",
    "fields_of",
    "inherited_url",
    "options_of",
    "shape_of",
]
