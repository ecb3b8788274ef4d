"""The public names are promised for ever, so adding or losing one is a decision."""

import ast
import inspect
import re
import textwrap
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

import scrapy_beans
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.options import OptionArguments

DOCS = Path(__file__).parents[1] / "docs"
FIELDS = {
    *("Attr", "Exists", "File", "Html", "Image", "Link", "Nested", "Text"),
    *("Json", "JsVar", "Regex"),
    *("Carried", "Const", "CurrentRequest", "Param", "Trail", "Url"),
    *("Ajax", "Custom", "First", "Template", "WholePage"),
    *("AppState", "Meta", "SchemaOrg", "ByLabel", "Column", "Pairs", "Markdown", "Header", "Status"),
}
ERRORS = {"BeansError", "DeclarationError", "ExtractionError", "FrontierError", "SettingsError"}
READING = {"Bean", "Context", "FetchRequest", "Page", "extract", "extract_all", "extract_async"}
CRAWLING = {"Addon", "BeanSpider", "crawl_broken", "fetcher", "item_changed", "lane_closed"}
DOWNLOADING = {"Browser", "Click", "Fill", "Login", "Script", "Scroll", "StoredFile", "Wait"}
PIPELINES = {"Printer", "Record", "Rejected", "Sink", "Unique"}
PAGING = {"Cursor", "NextLink", "Offset", "PageNumber", "Pager", "Submit"}
DRAFTING = {"Draft", "draft", "repair"}
PUBLIC = DRAFTING | PAGING | PIPELINES | DOWNLOADING | FIELDS | ERRORS | READING | CRAWLING


def test_these_are_the_public_names():
    assert sorted(scrapy_beans.__all__) == sorted(PUBLIC)


def test_star_import_gives_every_name():
    namespace = {}
    exec("from scrapy_beans import *", namespace)
    assert set(namespace) - {"__builtins__"} == PUBLIC


def test_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'scrapy_beans' has no attribute 'Txet'"):
        _ = scrapy_beans.Txet


def test_every_error_is_a_beans_error():
    assert {name for name in ERRORS if issubclass(getattr(scrapy_beans, name), scrapy_beans.BeansError)} == ERRORS


def test_manual_explains_every_name():
    prose = [re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8")) for page in DOCS.rglob("*.md")]
    quoted = " ".join(span for page in prose for span in re.findall(r"`([^`]+)`", page))
    assert PUBLIC - set(re.findall(r"\w+", quoted)) == set()


def docstring_of(name):
    value = getattr(scrapy_beans, name)
    if callable(value):
        return inspect.cleandoc(value.__doc__ or "")
    # A signal is a bare object, so its docstring is the string below its assignment.
    below = pairwise(ast.parse(inspect.getsource(scrapy_beans.signals)).body)
    return next(text.value.value for line, text in below if ast.unparse(line).startswith(f"{name} = "))


def section_of(name, title):
    found = re.search(rf"(?m)^{title}:\n((?: +.*\n?|\n)+)", docstring_of(name))
    return textwrap.dedent(found[1]) if found else ""


def example_of(name):
    found = re.search(r"(?s)```python\n(.+?)```", section_of(name, "Example"))
    assert found, f"{name} needs an Example: section with a fenced block of Python"
    return found[1]


def arguments_of(name):
    """The arguments that a user passes, where this package defines them."""
    value = getattr(scrapy_beans, name)
    function = value.__init__ if isinstance(value, type) else value
    if name == "Context" or not getattr(function, "__module__", "").startswith("scrapy_beans"):
        return set()
    return set(inspect.signature(function).parameters) - {"self"}


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_docstring_has_an_example_that_uses_the_name(name):
    example = example_of(name)
    compile(example, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    assert name in example


@pytest.mark.parametrize("name", [name for name in sorted(PUBLIC) if arguments_of(name)])
def test_docstring_explains_each_argument(name):
    assert set(re.findall(r"(?m)^\**(\w+)(?: \(.*?\))?: \S", section_of(name, "Args"))) == arguments_of(name)


def test_docstring_of_bean_explains_each_class_option_and_field_option():
    tables = re.findall(r"(?m)(?:^\|.*\n)+", docstring_of("Bean"))
    explained = [set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", table)))) for table in tables]
    assert explained == [set(OptionArguments.__annotations__), set(FieldOptions.__annotations__)]


@pytest.mark.parametrize("name", sorted(FIELDS | ERRORS | READING | DOWNLOADING))
def test_example_runs_where_it_needs_no_crawl(name):
    names = {each: getattr(scrapy_beans, each) for each in PUBLIC}
    exec(example_of(name), dict(names, __name__=__name__, Decimal=Decimal))
