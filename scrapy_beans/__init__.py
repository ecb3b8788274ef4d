"""Declare what a page holds; get typed items, and a crawl that tells you when it broke."""

from typing import TYPE_CHECKING, dataclass_transform

from scrapy_beans.addon import Addon
from scrapy_beans.beans.bean import CREATION_CHECKS
from scrapy_beans.beans.browser import Browser, Click, Fill, Script, Scroll, Wait
from scrapy_beans.beans.login import Login
from scrapy_beans.beans.pager import Pager
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.crawling.fetching import fetcher
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.drafting.items import draft
from scrapy_beans.drafting.repairs import repair
from scrapy_beans.drafting.result import Draft
from scrapy_beans.errors import BeansError, DeclarationError, ExtractionError, FrontierError, Rejected, SettingsError
from scrapy_beans.extraction import FetchRequest, Page, extract, extract_all, extract_async
from scrapy_beans.extraction.plan import check_new_bean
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

# Nothing can be passed to a class statement, and `beans` may not import `extraction`, so the two are joined here.
CREATION_CHECKS.append(check_new_bean)

if TYPE_CHECKING:
    from scrapy_beans import beans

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
    from scrapy_beans.beans import Bean
