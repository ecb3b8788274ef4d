"""A user's beans and spider pass mypy --strict and ruff, and mypy catches their misuse."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import scrapy_beans
from scrapy_beans.beans import Field

ROOT = Path(__file__).parents[1]
README_EXAMPLE = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"))[1]

EVERY_FIELD = """\
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, assert_type

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

import scrapy_beans as sb


class Comment(sb.Bean, each=".comment"):
    body: str = sb.Html("p", outer=True)
    replies: list["Comment"] = sb.Nested("> .comment")


async def stock(context: sb.Context) -> str:
    return (await context.fetch(sb.FetchRequest("/stock", method="POST"))).text


class Product(sb.Bean, url=["/p/{sku}", "/item/{sku}"], key="sku", revisit=timedelta(hours=1)):
    sku: str = sb.Param()
    rank: int | None = sb.Carried()
    title: str = sb.First(sb.Text("h1", own=True), sb.Text(xpath="//title"))
    discount: int = sb.Text(".discount", default=0)
    listed: date = sb.Attr("time", "datetime", "title", format="%d/%m/%Y")
    sold_out: bool = sb.Exists(".sold-out")
    similar: list[str] = sb.Link("a.similar", follow=True, carry=("rank",))
    photo: str | None = sb.Image("img", attrs=("data-src", "src"))
    manual: str | None = sb.File("a.pdf")
    build: int = sb.Regex(r"build (\\d+)", export=False)
    facts: dict[str, Any] = sb.Json("$", css="script.facts")
    vendor: int = sb.JsVar("config", "$.vendor.id")
    price: Decimal = sb.Ajax("/price", sb.Json("$.amount"), json={"sku": "{sku}"})
    comments: list[Comment] = sb.Nested("main > .comment", required=True)
    url: str = sb.Url()
    request: Request | None = sb.CurrentRequest()
    trail: list[str] = sb.Trail()
    currency: Literal["EUR"] = sb.Const("EUR")
    left: int = sb.Custom(stock)

    def clean(self) -> None:
        self.price -= self.discount

    def more_requests(self, response: Response) -> Iterator[str | Request]:
        yield f"/p/{self.sku}-xl"

    @classmethod
    def before_download(cls, request: Request) -> Request | None:
        return request.replace(cookies={"currency": "EUR"})


class Town(sb.Bean, url="/towns", each="tr", next=sb.PageNumber("page"), total=sb.Header("X-Total"), when="@.size > 9"):
    name: str = sb.Column("Town")
    size: int = sb.Column(("People", "2020"), drop="sup")
    link: str = sb.Template("/towns/{name}")
    country: str = sb.WholePage(sb.ByLabel("Country"))
    status: int = sb.Status()


class Article(sb.Bean, url="/a/{slug}", only_if="article", timezone="Europe/Berlin"):
    title: str = sb.SchemaOrg(("Article", "BlogPosting"), "$.headline")
    likes: int = sb.AppState("$..likes")
    picture: str | None = sb.Meta("og:image")
    facts: dict[str, str] = sb.Pairs("dl")
    body: str = sb.Markdown("article", drop=".advert")


class Shop(sb.BeanSpider):
    name = "shop"
    beans = (Product, "shop.more_beans")


async def read(response: Response, crawler: Crawler) -> None:
    assert_type(sb.extract(Product, response).price, Decimal)
    assert_type(sb.extract_all(Comment, b""), list[Comment])
    assert_type(await sb.extract_async(Product, response, fetch=sb.fetcher(crawler)), Product)
    assert_type(Comment(body="", replies=[]).replies, list[Comment])
"""

# Each comment is the error that mypy must give for its line.
MISUSE = """\
from readme_example import Product, Review
from scrapy_beans import Bean, Text, extract

product = extract(Product, "")
product.title + 1  # operator
product.price = "9.75"  # assignment
product.prise  # attr-defined
product.rank.bit_length()  # union-attr
product.reviews[0].stars.upper()  # attr-defined
Review(stars="5", body="")  # arg-type
Review(stars=5)  # call-arg
Text("h1", defualt="")  # call-arg
Text("h1", required="yes")  # arg-type
class Quiet(Bean, emit="no"): ...  # arg-type
"""
CORRECT = {"readme_example.py": README_EXAMPLE, "every_field.py": EVERY_FIELD}


@pytest.fixture
def folder(tmp_path):
    for name, source in {**CORRECT, "misuse.py": MISUSE}.items():
        (tmp_path / name).write_text(source, encoding="utf-8")
    return tmp_path


def run(folder, *command):
    env = {**os.environ, "MYPYPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-m", *command], cwd=folder, env=env, capture_output=True, text=True)


def test_mypy_finds_the_misuse_and_nothing_else(folder):
    # Silent imports, as for an installed package. The cache outlives the test, since Scrapy takes long to analyse.
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={ROOT / '.mypy_cache/users'}"]
    mypy = run(folder, "mypy", *options, *CORRECT, "misuse.py")
    found = re.findall(r"(?m)^(.+?):(\d+): error: .*\[([\w-]+)\]$", mypy.stdout)
    lines = enumerate(MISUSE.splitlines(), 1)
    expected = [("misuse.py", str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert found == expected, mypy.stdout + mypy.stderr


def test_ruff_has_no_complaint(folder):
    # RUF012 objects to the list in `start_urls = [...]`, as it does in every Scrapy spider.
    rules = ["--select=B,C4,E,F,N,PIE,RET,RUF,SIM,UP,W", "--per-file-ignores=readme_example.py:RUF012"]
    ruff = run(folder, "ruff", "check", "--isolated", "--no-cache", "--line-length=120", *rules, *CORRECT)
    assert ruff.returncode == 0, ruff.stdout + ruff.stderr


def test_checked_beans_are_valid_and_use_every_kind_of_field(folder):
    runpy.run_path(str(folder / "every_field.py"))
    public = {name: getattr(scrapy_beans, name) for name in scrapy_beans.__all__}
    kinds = {name for name, value in public.items() if isinstance(value, type) and issubclass(value, Field)}
    assert kinds - set(re.findall(r"sb\.(\w+)\(", EVERY_FIELD)) == set()
