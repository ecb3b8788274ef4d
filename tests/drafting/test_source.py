"""A draft's source, as Python and as a rule file."""

import datetime as dt
import random
import re
from copy import copy
from decimal import Decimal
from typing import Any, Literal

import pytest

from scrapy_beans import (
    Ajax,
    Attr,
    Bean,
    Browser,
    Click,
    Const,
    Cursor,
    Custom,
    DeclarationError,
    Draft,
    Exists,
    First,
    Json,
    Link,
    Nested,
    NextLink,
    PageNumber,
    Param,
    Regex,
    SchemaOrg,
    Template,
    Text,
    Unique,
    Url,
    extract,
)
from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.source import expression
from scrapy_beans.rules import read_rules


def from_python(draft):
    names = {"__name__": __name__}
    exec(compile(draft.python().encode(), "drafted.py", "exec"), names)
    return [each for each in names.values() if "__bean__" in getattr(each, "__dict__", ())][-1]


def from_yaml(draft, **registry):
    return read_rules(draft.yaml().encode(), "d.yaml", variables={}, registry=registry).beans[len(draft.listings)]


def bean_of(annotation, field, **options):
    return make_bean("Item", {"v": Proposal(annotation, field)}, url="/p", **options)


class Review(Bean):
    date: dt.date | None = Attr("time", "datetime")


class Product(Bean, url="/p/{sku}", key="sku"):
    sku: str = Param()
    price: Decimal = SchemaOrg("Product", "$.offers.price")
    reviews: list[Review] = Nested("#reviews li")


class Listing(Bean, url="/c/{name}", emit=False, next=PageNumber("page")):
    links: list[str] = Link("a.name", follow=True)


SHOP = Draft(Product, reasons={"colour": "it is not on the page."}, listings=[Listing], starts=["http://s.example/c/a"])


def test_python_is_a_whole_module():
    assert SHOP.python().split("\n") == [
        "import datetime as dt",
        "from decimal import Decimal",
        "",
        "from scrapy_beans import Attr, Bean, BeanSpider, Link, Nested, PageNumber, Param, SchemaOrg",
        *["", ""],
        'class Listing(Bean, url="/c/{name}", emit=False, next=PageNumber("page")):',
        '    links: list[str] = Link("a.name", follow=True)',
        *["", ""],
        "class Review(Bean):",
        '    date: dt.date | None = Attr("time", "datetime")',
        *["", ""],
        'class Product(Bean, url="/p/{sku}", key="sku"):',
        "    sku: str = Param()",
        '    price: Decimal = SchemaOrg("Product", "$.offers.price")',
        '    reviews: list[Review] = Nested("#reviews li")',
        "    # colour was not found: it is not on the page.",
        *["", ""],
        "class ProductSpider(BeanSpider):",
        '    name = "product"',
        '    start_urls = ["http://s.example/c/a"]',
        "    beans = [Listing, Product]",
        "",
    ]


def test_yaml_is_a_whole_rule_file():
    assert SHOP.yaml().splitlines() == [
        "version: 1",
        'start_urls: ["http://s.example/c/a"]',
        "beans:",
        "  Listing:",
        "    url: /c/{name}",
        "    emit: false",
        "    next: {page_number: page}",
        "    fields:",
        '      links: {link: a.name, follow: true, type: "list[str]"}',
        "  Product:",
        "    url: /p/{sku}",
        "    key: sku",
        "    fields:",
        "      sku: {param: sku}",
        "      price: {schema_org: Product, path: $.offers.price, type: decimal}",
        '      reviews: {nested: "#reviews li", type: "list[Review]"}',
        "      # colour was not found: it is not on the page.",
        "  Review:",
        "    fields:",
        '      date: {attr: time, names: datetime, type: "date | None"}',
    ]


PAGE = '<p id="7">Ab 12</p><p>new</p><script type="application/json">{"a": [1, 2]}</script>'


@pytest.mark.parametrize("load", [from_python, from_yaml])
@pytest.mark.parametrize(
    ("annotation", "field", "value"),
    [
        (int, Attr("p", "data-id", "id"), 7),
        (str, Text(xpath="//p[2]"), "new"),
        (str, Regex(re.compile("(a B) # c", re.I | re.X)), "Ab"),
        (Literal["new", "it's"], Text("p + p"), "new"),
        (bool, Exists("p"), True),
        (list[int], Json("$.a[*]", css="script"), [1, 2]),
        (Any, Const({"no": [1, "1", None, "null", 1.5, True]}), {"no": [1, "1", None, "null", 1.5, True]}),
        (int, Const(5), 5),
        (Decimal, First(Text("i"), Text("u"), default=Decimal("1.50")), Decimal("1.50")),
        (dt.date, Text("i", default=dt.date(2020, 1, 2)), dt.date(2020, 1, 2)),
        (dt.timedelta, Text("i", default=dt.timedelta(minutes=90)), dt.timedelta(minutes=90)),
        (list[str], First(*[Text(f"div.missing-{n}") for n in range(9)], Text("p")), ["Ab 12", "new"]),
    ],
)
def test_a_field_reads_the_same_from_its_source(load, annotation, field, value):
    assert extract(load(Draft(bean_of(annotation, field))), PAGE).v == value


@pytest.mark.parametrize("load", [from_python, from_yaml])
@pytest.mark.parametrize(
    "options",
    [
        {"each": "li", "next": NextLink(), "total": Text("b"), "revisit": dt.timedelta(hours=1)},
        {"each": "$.a[*]", "next": Cursor("after", Json("$.next"), more=Json("$.more"))},
        {"browser": True, "headers": {"X-A": "${b}"}, "accept_status": [404, 410], "keep_query": []},
        {"browser": Browser(actions=[Click("a", repeat=3)]), "pipelines": [Unique("v")]},
        {"exclude": ["/p/a", re.compile(r"/p/\d+")], "when": "@.v == 'a'"},
    ],
)
def test_class_options_come_back(load, options):
    bean = bean_of(str, Ajax("/a", Json("$.a"), json={"q": "{{x}}"}), **options)
    loaded = load(Draft(bean))
    assert expression(vars(options_of(loaded))) == expression(vars(options_of(bean)))
    assert expression(fields_of(loaded)["v"]) == 'Ajax("/a", Json("$.a"), json={"q": "{{x}}"})'


PIECES = [*"\"'\\\n\r\t #:,-?[]{}&*!|>%@`~$=<a1.é茶😀", *"\x1b\x7f\x85\xa0\u2028\ufeff\u202e\x0c"]
PIECES += ["${x}", "$${", "{x}", '"""', ": ", " #", "null", "No", "1e3", "007", "0x1f", ".inf", "---", "2020-01-02"]
NAMES = ["str", "list", "Text", "Const", "Bean", "dt", "date", "type", "match", "no", "null", "builtins", "é", "Any"]
CLASS_NAMES = ["Item", "class", "Text", "Bean", "my item", "1", "str", "None", "Any", "date"]


@pytest.mark.parametrize("seed", range(60))
def test_any_text_stays_text(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3, 8, 60])))

    first, second, third = text(), text(), text()
    fields = [
        Proposal(str, Text("i", default=first)),
        Proposal(list[str], Text("i", default=[second, third])),
        Proposal(Any, Const({f"{first}k": [second]})),
        Proposal(dt.date | None, Text("i")),
        Proposal(str | None, Regex(f"<b>({re.escape(third)})")),
        Proposal(Literal[first, "x"], Text("u")),
        Proposal(str | None, Template("x" + second.replace("{", "{{").replace("}", "}}"))),
    ]
    bean = make_bean(rng.choice(CLASS_NAMES), dict(zip(rng.sample(NAMES, len(fields)), fields, strict=True)))
    draft = Draft(bean, reasons={text(): text(), "class": text()})
    page = f"<u>x</u><b>{third}</b>"
    expected = vars(extract(bean, page))
    assert [*expected.values()][:2] == [first, [second, third]]
    assert vars(extract(from_python(draft), page)) == expected
    assert vars(extract(from_yaml(draft), page)) == expected


def shout(text):
    return text.upper()


def test_a_function_is_imported_or_registered():
    draft = Draft(bean_of(str, Text("p", parse=shout)))
    assert extract(from_python(draft), PAGE).v == "AB 12"
    assert draft.yaml().startswith(f'# This needs the setting BEANS_REGISTRY = {{"shout": "{__name__}.shout"}}\n')
    assert extract(from_yaml(draft, shout=shout), PAGE).v == "AB 12"


def test_python_copies_lambdas_and_methods_and_inherited_fields():
    class Base(Bean):
        a: str = Text("p", parse=lambda text: re.sub(r"\d", "", shout(text)))

    class Item(Base):
        b: int = 1

        def clean(self):
            self.b += 1

    assert vars(extract(from_python(Draft(Item)), PAGE)) == {"a": "AB ", "b": 2}


def test_a_bean_may_hold_itself():
    class Comment(Bean, url="/c"):
        text: str = Text("b")
        replies: "list[Comment]" = Nested("blockquote")

    for load in (from_python, from_yaml):
        assert extract(load(Draft(Comment)), "<b>a</b><blockquote><b>c</b></blockquote>").replies[0].text == "c"


def test_a_copy_is_written_with_what_was_changed_on_it():
    field = copy(Text("a", own=True))
    field.css, field.re = "b", "x"
    assert expression(field) == 'Text("b", own=True, re="x")'


@pytest.mark.parametrize(
    ("annotation", "field", "message"),
    [
        (str, Text("p", parse=lambda text: text), "Item.v: a rule file cannot hold a lambda"),
        (str, Custom(lambda context: ""), "Item.v: a rule file cannot hold a lambda"),
        (str, Text("p", default="\0"), r"Item.v: a rule file cannot hold the character U\+0000"),
        (Any, Const({1: 2}), r"Item.v: a rule file cannot hold the keys \[1\]"),
        (Any, Url(default=Decimal(1)), "Item.v: a rule file would change"),
    ],
)
def test_yaml_refuses_what_it_cannot_hold(annotation, field, message):
    with pytest.raises(DeclarationError, match=message):
        Draft(bean_of(annotation, field)).yaml()


def test_python_refuses_a_closure():
    suffix = "!"
    draft = Draft(bean_of(str, Text("p", parse=lambda text: text + suffix)))
    with pytest.raises(DeclarationError, match=r"Item\.v: .* uses values from the code around it"):
        draft.python()


@pytest.mark.parametrize("write", [Draft.python, Draft.yaml])
def test_a_draft_with_no_field_still_names_what_is_missing(write):
    assert "# price was not found." in write(Draft(make_bean("Item", {}), reasons={"price": ""}))
