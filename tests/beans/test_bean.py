import copy
import dataclasses
import datetime as dt
import pickle
import re
from decimal import Decimal
from typing import Annotated, ClassVar

import pytest
from itemadapter import ItemAdapter

from scrapy_beans import (
    Ajax,
    Attr,
    Bean,
    DeclarationError,
    Exists,
    First,
    Html,
    Json,
    Link,
    Nested,
    Regex,
    Text,
    extract,
)
from tests.support.beans import bean


class Seller(Bean):
    name: str = Text("b")


class Product(Bean):
    price: Decimal = Text("i")
    seller: Seller = Nested("p")
    tags: list[str] = Text("u", default=["new"])
    note: str | None = Text("s", export=False)
    colour: str | None = Text("em")


PAGE = "<i>1.50</i><p><b>Ann</b></p><s>hidden</s>"


def test_a_bean_is_a_keyword_only_dataclass():
    product = extract(Product, PAGE)
    assert product == Product(price=Decimal("1.50"), seller=Seller(name="Ann"), note="hidden", colour=None)
    assert product != dataclasses.replace(product, colour="red")
    assert repr(product.seller) == "Seller(name='Ann')"
    assert dataclasses.asdict(product)["seller"] == {"name": "Ann"}
    assert pickle.loads(pickle.dumps(product)) == copy.deepcopy(product) == product
    with pytest.raises(TypeError):
        Seller("Ann")


def test_an_item_shows_nulls_and_hides_unexported_fields():
    expected = {"price": Decimal("1.50"), "seller": {"name": "Ann"}, "tags": ["new"], "colour": None}
    assert ItemAdapter(extract(Product, PAGE)).asdict() == expected


def test_beans_share_no_mutable_default():
    extract(Product, PAGE).tags.append("used")
    assert extract(Product, PAGE).tags == ["new"]


def test_a_subclass_inherits_fields_and_options_and_may_override_them():
    class Base(Bean, decimal=","):
        price: Decimal = Text("i")
        name: str = Text("b")

    class Child(Base):
        name: str = Text("u")

    assert extract(Child, "<i>1.234</i><b>x</b><u>y</u>") == Child(price=Decimal(1234), name="y")


def test_a_bean_may_name_itself_and_a_later_class():
    class Tree(Bean):
        leaf: "Leaf" = Json("$.leaf")
        kids: "list[Tree]" = Json("$.kids")

    class Leaf(Bean):
        n: int = Json("$.n")

    tree = extract(Tree, '{"leaf": {"n": 1}, "kids": [{"leaf": {"n": 2}}]}')
    assert tree == Tree(leaf=Leaf(n=1), kids=[Tree(leaf=Leaf(n=2), kids=[])])


def test_a_name_that_is_never_defined_fails_on_first_use():
    with pytest.raises(DeclarationError, match=r"Case\.value.*Nowhere"):
        extract(bean("Nowhere", Nested("p")), "<p>")


@pytest.mark.parametrize(
    ("annotation", "field", "words"),
    [
        (str, Text("a["), "a["),
        (str, Text(xpath="//a["), "XPath"),
        (str, Text("a", xpath="//a"), "both"),
        (str, Json("price"), "JSONPath"),
        (str, Regex("("), "regex"),
        (str, Text("a", re="("), "regex"),
        (str, Text("a", defualt=""), "'default'"),
        (str, Text("a", "b"), "First"),
        (str, Html("a", "b"), "First"),
        (str, Attr("a"), "no attribute"),
        (str, Exists("a"), "bool"),
        (str, Nested("a"), "beans"),
        (str, First(), "alternatives"),
        (str, Text("a", default="", required=True), "default="),
        (str, Link("a", carry="value"), "follow=True"),
        (str, Link("a", follow=True, carry="valeu"), "'value'"),
        (str, Ajax("/{value}", Text("a")), "cycle"),
        (str, Ajax("/{nothing}", Text("a")), "{nothing}"),
        (str, Ajax("/a", Text("a"), next=Link("a")), "list"),
        (complex, Text("a"), "complex"),
        (Seller, Text("a"), "Nested"),
        (str, (Text("a"),), "comma"),
        (str, Text("a")[1], "no `|` or `[...]`"),
        (str, Text("a")["href"], "Attr"),
        (list[str], Text("a")[1:], "selector"),
        (str, Text("a") | Text("b"), "First"),
        (str, Text("a") | "none", "default="),
        (str, First(Text("a")[1], Text("b")), "`[...]` makes of a field is not a field"),
        (str, dataclasses.field(default=Text("a")), "Assign it directly"),
        (list[str], [Text("a")], "every match"),
        (dict, {"a": Text("a")}, "Nested"),
        (Annotated[str | None, Text("a")], None, "in the annotation"),
        (Text, "a", "in the annotation"),
    ],
)
def test_a_bad_field_is_refused_at_class_creation(annotation, field, words):
    with pytest.raises(DeclarationError, match=rf"^Case\.value: .*{re.escape(words)}"):
        bean(annotation, field, url="/p/{id}")


@pytest.mark.parametrize(
    "options",
    [{"emitt": False}, {"emit": "no"}, {"key": "x"}, {"require_any": ["x"]}, {"each": "a["}, {"encoding": "x"}],
)
def test_a_bad_class_option_is_refused_by_name(options):
    with pytest.raises(DeclarationError, match=rf"^Case.*{next(iter(options))}"):
        bean(str, Text("a"), **options)


def test_a_field_that_shadows_its_type_is_refused():
    with pytest.raises(DeclarationError, match=r"Post\.date.*shadows"):

        class Post(Bean):
            date: date | None = Text("a")  # noqa: F821

    with pytest.raises(DeclarationError, match=r"Index\.list.*shadows"):

        class Index(Bean):
            list: list[str] = Text("a")

    class Fine(Bean):
        date: dt.date = Text("a")

    assert extract(Fine, "<a>2020-01-02</a>").date == dt.date(2020, 1, 2)


def test_a_new_type_alone_keeps_the_inherited_field():
    class Base(Bean):
        n: str | None = Text("a", default=None)

    class Child(Base):
        n: int | None

    assert (extract(Child, "<a>1</a>").n, extract(Base, "<a>1</a>").n) == (1, "1")


def test_an_override_wins_in_a_diamond():
    class Base(Bean):
        n: str = Text("a")

    class Left(Base): ...

    class Right(Base):
        n: int = Text("b")

    class Both(Left, Right): ...

    assert [extract(each, "<a>1</a><b>2</b>").n for each in (Left, Right, Both)] == ["1", 2, 2]


def test_a_field_cannot_be_a_class_variable():
    with pytest.raises(DeclarationError, match=r"^Case\.value: a ClassVar"):
        bean(ClassVar[str], Text("a"))


def test_a_field_in_a_postponed_annotation_is_refused():
    with pytest.raises(DeclarationError, match=r"^Post\.title: a field in the annotation"):

        class Post(Bean):
            title: "Annotated[str, Text('h1')] | None" = None


def test_a_field_in_an_f_string_is_refused():
    with pytest.raises(DeclarationError, match="drop the f"):

        class Offer(Bean):
            sku: str = Text("b")
            price: int = Ajax(f"/api/{sku}", Json("$.price"))


def test_an_option_in_the_class_body_is_warned_of_at_its_class():
    with pytest.warns(UserWarning, match=r"^Listing\.emit .* class Listing\(Bean, emit=\.\.\.\)") as caught:

        class Listing(Bean):
            emit = False
            title: str = Text("h1")

    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_plain_attributes_and_constants_are_left_alone():
    class Post(Bean):
        layouts: ClassVar[list] = [Text("a")]
        timeout: ClassVar[int] = 5
        url: str = Text("b")
        owner: "Unknown | None" = None  # noqa: F821
        score: Annotated[int, "points"] = 0

        @property
        def key(self):
            return self.url

    post = extract(Post, "<b>x</b>")
    assert (post.key, post.owner, post.score, post.timeout) == ("x", None, 0, 5)


def test_an_operator_that_changes_nothing_is_allowed():
    class Post(Bean):
        first: str = Text("b")[0]
        absent: str | None = Text("i") | None

    assert extract(Post, "<b>x</b><b>y</b>") == Post(first="x", absent=None)
