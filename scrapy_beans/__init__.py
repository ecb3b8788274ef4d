"""Declare what a page holds; get typed items, and a crawl that tells you when it broke."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, dataclass_transform

__all__ = [
    "Addon",
    "Ajax",
    "AppState",
    "Attr",
    "Bean",
    "BeanSpider",
    "BeansError",
    "Browser",
    "ByLabel",
    "Carried",
    "Click",
    "Column",
    "Const",
    "Context",
    "CurrentRequest",
    "Cursor",
    "Custom",
    "DeclarationError",
    "Draft",
    "Exists",
    "ExtractionError",
    "FetchRequest",
    "File",
    "Fill",
    "First",
    "FrontierError",
    "Header",
    "Html",
    "Image",
    "JsVar",
    "Json",
    "Link",
    "Login",
    "Markdown",
    "Meta",
    "Nested",
    "NextLink",
    "Offset",
    "Page",
    "PageNumber",
    "Pager",
    "Pairs",
    "Param",
    "Printer",
    "Record",
    "Regex",
    "Rejected",
    "SchemaOrg",
    "Script",
    "Scroll",
    "SettingsError",
    "Sink",
    "Status",
    "StoredFile",
    "Submit",
    "Template",
    "Text",
    "Trail",
    "Unique",
    "Url",
    "Wait",
    "WholePage",
    "crawl_broken",
    "draft",
    "extract",
    "extract_all",
    "extract_async",
    "fetcher",
    "item_changed",
    "lane_closed",
    "repair",
]

# Scrapy imports this package for every command of every project, so a name is imported when it is first asked for.
_NAMES_BY_MODULE = {
    "addon": ("Addon",),
    "beans": ("Bean",),
    "beans.browser": ("Browser", "Click", "Fill", "Script", "Scroll", "Wait"),
    "beans.login": ("Login",),
    "beans.pager": ("Pager",),
    "beans.stored_file": ("StoredFile",),
    "crawling.fetching": ("fetcher",),
    "crawling.spider": ("BeanSpider",),
    "drafting.items": ("draft",),
    "drafting.repairs": ("repair",),
    "drafting.result": ("Draft",),
    "errors": ("BeansError", "DeclarationError", "ExtractionError", "FrontierError", "Rejected", "SettingsError"),
    "extraction": ("FetchRequest", "Page", "extract", "extract_all", "extract_async"),
    "fields.ajax": ("Ajax",),
    "fields.custom": ("Context", "Custom"),
    "fields.derived": ("Template", "WholePage"),
    "fields.first": ("First",),
    "fields.given": ("Carried", "Const", "CurrentRequest", "Param", "Trail", "Url"),
    "fields.json": ("Json",),
    "fields.jsvar": ("JsVar",),
    "fields.link": ("File", "Image", "Link"),
    "fields.markdown": ("Markdown",),
    "fields.response": ("Header", "Status"),
    "fields.structured": ("AppState", "Meta", "SchemaOrg"),
    "fields.tables": ("ByLabel", "Column", "Pairs"),
    "fields.text": ("Attr", "Exists", "Html", "Nested", "Regex", "Text"),
    "paging": ("Cursor", "NextLink", "Offset", "PageNumber", "Submit"),
    "pipelines.printer": ("Printer",),
    "pipelines.unique": ("Unique",),
    "signals": ("crawl_broken", "item_changed", "lane_closed"),
    "sinks.sink": ("Record", "Sink"),
}

if TYPE_CHECKING:
    from scrapy_beans import beans
    from scrapy_beans.addon import Addon
    from scrapy_beans.beans.browser import Browser, Click, Fill, Script, Scroll, Wait
    from scrapy_beans.beans.login import Login
    from scrapy_beans.beans.pager import Pager
    from scrapy_beans.beans.stored_file import StoredFile
    from scrapy_beans.crawling.fetching import fetcher
    from scrapy_beans.crawling.spider import BeanSpider
    from scrapy_beans.drafting.items import draft
    from scrapy_beans.drafting.repairs import repair
    from scrapy_beans.drafting.result import Draft
    from scrapy_beans.errors import (
        BeansError,
        DeclarationError,
        ExtractionError,
        FrontierError,
        Rejected,
        SettingsError,
    )
    from scrapy_beans.extraction import FetchRequest, Page, extract, extract_all, extract_async
    from scrapy_beans.fields.ajax import Ajax
    from scrapy_beans.fields.custom import Context, Custom
    from scrapy_beans.fields.derived import Template, WholePage
    from scrapy_beans.fields.first import First
    from scrapy_beans.fields.given import Carried, Const, CurrentRequest, Param, Trail, Url
    from scrapy_beans.fields.json import Json
    from scrapy_beans.fields.jsvar import JsVar
    from scrapy_beans.fields.link import File, Image, Link
    from scrapy_beans.fields.markdown import Markdown
    from scrapy_beans.fields.response import Header, Status
    from scrapy_beans.fields.structured import AppState, Meta, SchemaOrg
    from scrapy_beans.fields.tables import ByLabel, Column, Pairs
    from scrapy_beans.fields.text import Attr, Exists, Html, Nested, Regex, Text
    from scrapy_beans.paging import Cursor, NextLink, Offset, PageNumber, Submit
    from scrapy_beans.pipelines.printer import Printer
    from scrapy_beans.pipelines.unique import Unique
    from scrapy_beans.signals import crawl_broken, item_changed, lane_closed
    from scrapy_beans.sinks.sink import Record, Sink

    # The kinds of field live above `beans`, so only here can a type checker be told that they are not defaults.
    @dataclass_transform(
        kw_only_default=True,
        field_specifiers=(
            Ajax,
            AppState,
            Attr,
            ByLabel,
            Carried,
            Column,
            Const,
            CurrentRequest,
            Custom,
            Exists,
            File,
            First,
            Header,
            Html,
            Image,
            JsVar,
            Json,
            Link,
            Markdown,
            Meta,
            Nested,
            Pairs,
            Param,
            Regex,
            SchemaOrg,
            Status,
            Template,
            Text,
            Trail,
            Url,
            WholePage,
        ),
    )
    class Bean(beans.Bean): ...

else:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
