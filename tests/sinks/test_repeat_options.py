"""The options `delete_gone` and `merge`, on each server that has them."""

import datetime as dt
import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from decimal import Decimal
from importlib import import_module

import pytest

from scrapy_beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.sinks.records import record_of
from scrapy_beans.sinks.retrying import Outage, SinkAdapter
from scrapy_beans.sinks.specs import read_specs

SQL = ["sqlite", "postgresql", "mariadb"]
TARGETS = [*SQL, "mongodb", "elasticsearch"]
TOKYO = dt.timezone(dt.timedelta(hours=9))


def only(*names):
    marked = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("target", marked, indirect=True)


class Grade(enum.Enum):
    FINE, POOR = "fine", "poor"


class Note(Bean, key="id"):
    id: str = ""
    text: str = ""


class Offer(Bean, key=("price", "day", "grade", "moment", "shop")):
    shop: int | None = None
    price: Decimal | None = None
    day: dt.date | None = None
    moment: dt.datetime | None = None
    grade: Grade | None = None
    text: str = ""


class Maker(Bean):
    name: str | None = None
    year: int | None = None


class Product(Bean, key="sku"):
    sku: str = ""
    title: str | None = None
    stock: int | None = None
    sold: bool | None = None
    seen: dt.datetime | None = None
    sizes: list[int] | None = None
    maker: Maker | None = None
    specs: dict[str, str] | None = None


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ExitStack() as stack:

        class Servers(dict):
            def __missing__(self, kind):
                server = import_module(f"tests.sinks.targets.{kind}").Server(tmp_path_factory.mktemp(kind))
                server.kind = kind
                return self.setdefault(kind, stack.enter_context(closing(server)))

        yield Servers()


@pytest.fixture
def target(request, servers):
    return servers[request.param]


class Table:
    def __init__(self, target, name, bean, options):
        (spec,) = read_specs({target.url: target.options | options})
        self.target, self.name, self.bean, self.adapter = target, name, bean, SinkAdapter(spec, "s")
        self.adapter.open({name: bean})

    def write(self, *items, failed=()):
        records = [record_of(item, self.name, self.bean()) for item in items]
        refused = {}
        self.adapter.write([replace(record, failed=frozenset(failed)) for record in records], refused)
        assert refused == {}

    def delete(self, *keys):
        refused = {}
        self.adapter.write([record_of(key, self.name, self.bean()) for key in keys], refused, is_gone=True)
        return refused

    def column(self, field):
        return sorted(row[field] for row in self.target.read(self.name))

    def filled(self):
        rows = sorted(self.target.read(self.name), key=lambda row: row["sku"])
        return [{field: value for field, value in row.items() if value is not None} for row in rows]


@pytest.fixture
def table(target):
    with ExitStack() as stack:

        def open_table(name, bean, **options):
            made = Table(target, name, bean, options)
            stack.callback(made.adapter.close)
            return made

        yield open_table


@only(*TARGETS)
def test_only_the_row_of_that_very_key_is_deleted_and_again_does_no_harm(table):
    long = "x" * 3000
    kept = ["A", "a ", "á", "%", long + "2", " "]
    gone = ["a", "_", long + "1", "", "🫘 '\"\\ %s $x", "$text"]
    notes, other = table("gone", Note), table("bystander", Note)
    notes.write(*(Note(id=key) for key in kept + gone))
    other.write(Note(id="a"))
    for _ in range(2):
        assert notes.delete(*({"id": key} for key in [*gone, "never", "\ud800", "y" * 20_000])) == {}
        assert notes.column("id") == sorted(kept)
    assert other.column("id") == ["a"]
    notes.write(Note(id="a"))
    assert notes.column("id") == sorted([*kept, "a"])


KEY = {
    "shop": 1,
    "price": Decimal("1.50"),
    "day": dt.date(2026, 3, 1),
    "moment": dt.datetime(2026, 3, 1, 9, tzinfo=TOKYO),
    "grade": Grade.FINE,
}
NEIGHBOURS = [{"shop": 2}, {"price": Decimal(15)}, {"day": dt.date(2026, 3, 2)}, {"grade": Grade.POOR}]


@only(*TARGETS)
def test_a_typed_composite_key_finds_its_row_however_it_is_spelled(table):
    offers = table("offers", Offer)
    offers.write(*(Offer(**KEY | other, text="kept") for other in NEIGHBOURS))
    respelled = KEY | {"price": Decimal("1.500"), "moment": dt.datetime(2026, 3, 1, tzinfo=dt.UTC)}
    for written, gone in [(KEY, KEY), (KEY, respelled), (KEY | {"shop": None},) * 2]:
        offers.write(Offer(**written, text="gone"))
        assert offers.delete(gone) == {}
        assert offers.column("text") == ["kept"] * 4


@only(*TARGETS)
def test_a_deletion_in_an_outage_is_an_outage_and_works_afterwards(target, table):
    notes = table("downtime", Note)
    notes.write(Note(id="a"), Note(id="b"))
    with target.outage(), pytest.raises(Outage) as outage:
        notes.delete({"id": "a"})
    assert not outage.value.is_final
    assert notes.delete({"id": "a"}) == {}
    assert notes.column("id") == ["b"]


@only(*TARGETS)
def test_deleting_from_a_dropped_table_is_no_fault(target, table):
    notes = table("dropped", Note)
    if target.kind == "mongodb":
        target.database.drop_collection("dropped")
    elif target.kind == "elasticsearch":
        target.client.indices.delete(index="dropped")
    else:
        target.sql("drop table dropped")
    assert notes.delete({"id": "a"}) == {}
    assert notes.column("id") == []


@only(*SQL)
def test_child_rows_go_with_their_parent(target, table):
    products = table("parent", Product, children=["parent.sizes"])
    products.write(Product(sku="a", sizes=[1, 2]), Product(sku="b", sizes=[3]))
    assert products.delete({"sku": "a"}) == {}
    assert (products.column("sku"), target.sql("select value from parent_sizes")) == (["b"], [(3,)])


@only(*SQL)
def test_an_index_that_ignores_case_does_not_cost_another_item_its_row(target, table):
    if target.kind == "postgresql":
        target.sql("create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    collation = {"sqlite": "nocase", "postgresql": "blind", "mariadb": "latin1_swedish_ci"}[target.kind]
    target.sql(f"create table blind (id varchar(9) collate {collation} primary key, text text)")
    notes = table("blind", Note)
    notes.write(Note(id="A"), Note(id="b"), Note(id="é"))
    assert notes.delete({"id": "a"}, {"id": "b "}, {"id": "é"}, {"id": "far too long for it"}) == {}
    notes.delete({"id": "🫘"})
    assert notes.column("id") == ["A", "b"]


@only("mongodb")
def test_a_collection_that_ignores_case_does_not_cost_another_item_its_document(target, table):
    target.database.create_collection("blind", collation={"locale": "en", "strength": 2})
    notes = table("blind", Note)
    notes.write(Note(id="A"), Note(id="b"))
    target.database.blind.insert_one({"_id": 7, "id": "not ours"})
    assert notes.delete({"id": "a"}, {"id": "b"}) == {}
    assert notes.column("id") == ["A", "not ours"]
    (ids,) = target.database.blind.aggregate([{"$indexStats": {}}])
    notes.delete({"id": "c"})
    (later,) = target.database.blind.aggregate([{"$indexStats": {}}])
    assert later["accesses"]["ops"] == ids["accesses"]["ops"] + 1


@only(*SQL)
def test_a_typed_key_finds_its_row_in_a_table_of_the_users(target, table):
    price, moment = {"sqlite": ("text", "text"), "postgresql": ("numeric(9, 4)", "timestamptz")}.get(
        target.kind, ("decimal(9, 4)", "datetime")
    )
    columns = f"shop int, price {price}, day date, moment {moment}, grade varchar(9)"
    target.sql(f"create table own ({columns}, primary key (shop, price, day, moment, grade))")
    offers = table("own", Offer)
    offers.write(Offer(**KEY, text="gone"), *(Offer(**KEY | other, text="kept") for other in NEIGHBOURS))
    assert offers.delete(KEY, KEY | {"shop": None}) == {}
    assert offers.column("text") == ["kept"] * 4


@only("postgresql", "mariadb")
def test_a_row_that_a_foreign_key_holds_is_refused_alone(target, table):
    target.sql("create table held (id varchar(9) primary key)")
    notes = table("held", Note)
    notes.write(Note(id="a"), Note(id="b"), Note(id="c"))
    target.sql("create table orders (note varchar(9), foreign key (note) references held (id))")
    target.sql("insert into orders values ('b')")
    refused = notes.delete({"id": "a"}, {"id": "b"}, {"id": "c"})
    assert (list(refused), notes.column("id")) == ([1], ["b"])
    assert "foreign key" in refused[1]


SEEN = dt.datetime(2026, 3, 1, 9, tzinfo=TOKYO)
FIRST = {"title": "Mug", "seen": SEEN, "sizes": [1, 2], "maker": Maker(name="Ash"), "specs": {"a": "1"}}
SECOND = {"stock": 0, "sizes": [], "maker": Maker(), "specs": {}}


@only(*TARGETS)
def test_replies_merge_in_either_order_in_one_batch_or_two(table):
    products = table("merged", Product, merge=True)
    products.write(*(Product(sku=sku, **part) for sku in "ab" for part in (FIRST, SECOND)))
    products.write(Product(sku="c", **SECOND), Product(sku="c", **FIRST), Product(sku="d", **FIRST))
    products.write(Product(sku="d", **SECOND))
    assert products.filled() == [json_data({"sku": sku, "stock": 0, **FIRST}) for sku in "abcd"]


@only(*TARGETS)
def test_a_merged_value_replaces_the_stored_one_whole_unless_it_failed(table):
    products = table("replaced", Product, merge=True)
    products.write(Product(sku="a", stock=5, **FIRST))
    later = {"title": "", "sizes": [3], "maker": Maker(year=1990), "specs": {"b": "2"}}
    products.write(Product(sku="a", title="Pot"), Product(sku="a", stock=-1, **later), failed=["stock"])
    assert products.filled() == [json_data({"sku": "a", "stock": 5, "seen": SEEN, **later})]


@only(*TARGETS)
def test_a_later_run_merges_and_zero_false_and_empty_text_are_values(table):
    table("runs", Product, merge=True).write(Product(sku="a", stock=5, sold=True, **FIRST))
    products = table("runs", Product, merge=True)
    products.write(Product(sku="a", title="", stock=0, sold=False, sizes=[]), Product(sku="a"))
    assert products.filled() == [json_data({"sku": "a", **FIRST, "title": "", "stock": 0, "sold": False})]


@only(*TARGETS)
def test_nothing_of_a_deleted_item_is_merged_into_its_return(table):
    products = table("returned", Product, merge=True)
    products.write(Product(sku="a", **FIRST))
    products.delete({"sku": "a"})
    products.write(Product(sku="a", stock=1))
    assert products.filled() == [{"sku": "a", "stock": 1}]


@only(*TARGETS)
def test_merge_keeps_a_field_that_the_later_item_lacks(table):
    products = table("lacking", Product, merge=True)
    products.write({"sku": "a", "title": "Mug", "added": "x"}, {"sku": "a", "stock": 1})
    assert products.filled() == [{"sku": "a", "title": "Mug", "added": "x", "stock": 1}]


class Row(Bean, key="sku"):
    sku: str = ""
    title: str = ""
    price: Decimal = Decimal(0)


class Recount(Bean, key="sku"):
    sku: str = ""
    stock: str = ""


@only(*TARGETS)
def test_two_beans_fill_one_record_in_either_order(target):
    names = {"Row": "parts", "Product": "parts"}
    (spec,) = read_specs({target.url: target.options | {"merge": True, "names": names}})
    beans = spec.beans_by_name([Row, Product])
    row, page = {"title": "Mug", "price": Decimal("1.25")}, {"stock": 2, "seen": SEEN, "maker": Maker(name="Ash")}
    with closing(SinkAdapter(spec, "s")) as adapter:
        adapter.open(beans)
        items = [Row(sku="a", **row), Product(sku="a", **page), Product(sku="b", **page), Row(sku="b", **row)]
        refused = {}
        adapter.write([replace(record_of(item, "parts"), bean=beans["parts"]) for item in items], refused)
    stored = {each["sku"]: {name: each[name] for name in row | page} for each in target.read("parts")}
    assert (refused, stored) == ({}, dict.fromkeys("ab", json_data(row | page)))


@pytest.mark.parametrize(
    ("other", "options", "advice"),
    [
        (Row, {"merge": False}, 'add "merge": True'),
        (Row, {"delete_gone": True}, "would take the fields of the other with it"),
        (Note, {}, "give them the same `key`"),
        (Recount, {}, "give the field 'stock' one type"),
    ],
)
def test_beans_that_cannot_share_a_record_are_told_why(other, options, advice):
    (spec,) = read_specs({"sqlite://": {"merge": True, "names": {other: "product"}} | options})
    with pytest.raises(SettingsError, match=advice):
        spec.beans_by_name([Product, other])


@only(*SQL)
def test_merge_keeps_child_rows(target, table):
    products = table("family", Product, merge=True, children=["family.sizes", "family.maker"])
    products.write(Product(sku="a", **FIRST), Product(sku="a", **SECOND), Product(sku="b", **SECOND))
    products.write(Product(sku="a"), Product(sku="b", sizes=[7]), Product(sku="b", sizes=[8]))
    assert sorted(target.sql("select value from family_sizes")) == [(1,), (2,), (8,)]
    assert target.sql("select name from family_maker") == [("Ash",)]


@only(*TARGETS)
def test_workers_that_write_at_once_lose_none_of_each_others_values(target, table):
    children = {"children": ["raced.sizes"]} if target.kind in SQL else {}
    parts = [{"title": "Mug"}, {"stock": 1}, {"sizes": [1]}]
    workers = [table("raced", Product, merge=True, **children) for _ in parts]
    together = threading.Barrier(len(parts), timeout=30)

    def work(worker, part):
        for turn in range(5):
            together.wait()
            for _ in range(20):
                try:
                    worker.write(*(Product(sku=f"{turn}-{n}", **part) for n in range(20)))
                    break
                except Outage:
                    continue

    with ThreadPoolExecutor(len(parts)) as pool:
        list(pool.map(work, workers, parts))
    rows = workers[0].filled()
    sizes = [[size] for (size,) in target.sql("select value from raced_sizes")] if children else None
    assert [(row["title"], row["stock"]) for row in rows] == [("Mug", 1)] * 100
    assert (sizes if children else [row["sizes"] for row in rows]) == [[1]] * 100
