"""What a crawl must not do to the items that are already stored, and the faults that must end it."""

import copy
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib import import_module

import pytest

from scrapy_beans import Bean, Custom, Nested, Text, extract
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.records import keyless_reason, record_of, with_broken_fields
from scrapy_beans.sinks.retrying import Outage, SinkAdapter
from scrapy_beans.sinks.specs import read_specs

TARGETS = ["sqlite", "postgresql", "mariadb", "mongodb", "elasticsearch"]


class Maker(Bean):
    year: int | None = Text("u")


class Product(Bean, key="sku"):
    sku: str = Text("h1")
    title: str | None = Text("h2")
    price: int | None = Text("b")
    sizes: list[int] = Text("i")


class Line(Bean):
    text: str = ""


def product(sku="a", title="Mug", price="5", sizes=(1, 2)):
    return extract(Product, f"<h1>{sku}</h1><h2>{title}</h2><b>{price}</b>" + "".join(f"<i>{n}</i>" for n in sizes))


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TARGETS])
def target(request, tmp_path_factory):
    module = import_module(f"tests.sinks.targets.{request.param}")
    with closing(module.Server(tmp_path_factory.mktemp(request.param))) as server:
        server.kind = request.param
        yield server


def opened(url, name, bean=Product, source="shop", **options):
    (spec,) = read_specs({url: options})
    adapter = SinkAdapter(spec, "s", lambda bean: source)
    try:
        adapter.open({name: bean})
    except SettingsError:
        adapter.close()
        raise
    return closing(adapter)


def write(adapter, name, *items):
    refused = {}
    adapter.write([record_of(item, name, product()) for item in items], refused)
    assert refused == {}


def test_a_failed_field_keeps_the_stored_value_and_an_absent_one_does_not(target):
    with opened(target.url, "kept") as adapter:
        write(adapter, "kept", product("a"), product("b"))
        bad = {"title": "$Pot", "price": "none", "sizes": (3, "none")}
        absent = product("b", price="", sizes=())
        write(adapter, "kept", product("a", **bad), absent, product("c", **bad), product("d"), product("d", **bad))
    assert sorted(target.read("kept"), key=lambda row: row["sku"]) == [
        {"sku": "a", "title": "$Pot", "price": 5, "sizes": [1, 2]},
        {"sku": "b", "title": "Mug", "price": None, "sizes": []},
        {"sku": "c", "title": "$Pot", "price": None, "sizes": [3]},
        {"sku": "d", "title": "$Pot", "price": 5, "sizes": [1, 2]},
    ]


def test_a_failed_field_that_a_pipeline_left_out_keeps_the_stored_value(target):
    short = [{"sku": sku, "title": "Pot", "sizes": []} for sku in "ab"]
    records = [
        record_of(short[0], "short", product(price="none")),
        with_broken_fields(record_of(short[1], "short", product(price="")), frozenset({"Product.price"})),
    ]
    with opened(target.url, "short") as adapter:
        write(adapter, "short", product("a"), product("b"))
        adapter.write(records, {})
    assert [(row["title"], row["price"]) for row in target.read("short")] == [("Pot", 5), ("Pot", 5)]


@pytest.mark.targets("sqlite", "postgresql", "mariadb")
def test_a_failed_list_keeps_its_child_rows(target):
    with opened(target.url, "parent", children=["parent.sizes"]) as adapter:
        write(adapter, "parent", product("a"), product("a", sizes=(3, "x")), product("b", sizes=(4, "x")))
    assert target.sql("select value from parent_sizes order by value") == [(1,), (2,), (4,)]


def test_a_bean_from_another_module_is_refused_unless_it_is_named(target):
    with opened(target.url, "owned", source="teas"):
        pass
    with pytest.raises(SettingsError, match=r'from teas.*"names": \{"Product": "owned"\}'):
        opened(target.url, "owned", source="tools")
    for options in ({"source": "tools", "names": {"Product": "owned"}}, {"source": "teas"}):
        with opened(target.url, "owned", **options) as adapter:
            write(adapter, "owned", product(options["source"]))
    assert sorted(row["sku"] for row in target.read("owned")) == ["teas", "tools"]


def test_a_field_that_a_pipeline_added_is_stored(target):
    item = {"sku": "a", "title": "Mug", "price": 5, "sizes": [], "shop %": "north"}
    with opened(target.url, "added") as adapter:
        write(adapter, "added", item)
    assert target.read("added") == [item]


@pytest.mark.targets("mariadb")
def test_mysql_with_ansi_quotes_and_a_required_primary_key(target):
    target.sql("set global sql_mode = 'ANSI', innodb_force_primary_key = 1")
    try:
        for text in "ab":
            with opened(target.url, "line", Line) as adapter:
                write(adapter, "line", Line(text=text))
    finally:
        target.sql("set global sql_mode = '', innodb_force_primary_key = 0")
    assert target.sql("select text from line order by text") == [("a",), ("b",)]


@pytest.mark.targets("sqlite", "postgresql", "mariadb")
def test_a_generated_column_is_refused_at_the_start(target):
    target.sql("create table made (sku varchar(9) primary key, price bigint generated always as (1) stored)")
    with pytest.raises(SettingsError, match="generates the column 'price'"):
        opened(target.url, "made")


@pytest.mark.targets("postgresql")
def test_an_identity_column_is_refused_and_a_deferrable_key_ends_the_crawl(target):
    target.sql("create table counted (sku text primary key, price bigint generated always as identity)")
    with pytest.raises(SettingsError, match="generates the column 'price'"):
        opened(target.url, "counted")
    target.sql("create table late (sku text primary key deferrable)")
    with opened(target.url, "late") as adapter, pytest.raises(Outage, match="deferrable") as fault:
        write(adapter, "late", product())
    assert fault.value.is_final


@pytest.mark.targets("postgresql", "mariadb")
def test_a_revoked_privilege_ends_the_crawl(target):
    with opened(target.url, "guarded"):
        pass
    is_mysql = target.kind == "mariadb"
    target.sql(f"create user clerk {'identified by' if is_mysql else 'password'} 's3cret'")
    for table in ("guarded", "beans_layout"):
        target.sql(f"grant select, insert, update on {table} to clerk")
    url = target.url.replace("beans:", "clerk:")
    with opened(url, "guarded") as adapter:
        write(adapter, "guarded", product())
        target.sql("revoke insert on guarded from clerk")
        with pytest.raises(Outage, match="denied") as fault:
            write(adapter, "guarded", product())
    assert fault.value.is_final
    if not is_mysql:
        with pytest.raises(SettingsError, match="denied"):
            opened(url, "guarded")


@pytest.mark.targets("postgresql", "mariadb")
def test_a_dropped_database_ends_the_crawl(target):
    with target.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as admin:
        admin.exec_driver_sql("create database gone")
        with opened(f"{target.url.rpartition('/')[0]}/gone", "item") as adapter:
            admin.exec_driver_sql("drop database gone" + " with (force)" * (target.kind == "postgresql"))
            with pytest.raises(Outage, match="gone") as fault:
                write(adapter, "item", product())
    assert fault.value.is_final


class Tea(Bean, key="sku"):
    sku: str = Text("h1")
    price: int | None = Text("b")
    weight: int | None = Text("s")
    double: int | None = Custom(lambda context: context.values["price"] and 2 * context.values["price"])
    maker: Maker | None = Nested("p")

    def clean(self):
        self.weight = self.weight or 100


def test_failures_reach_dependent_and_enclosing_fields_and_copies_but_not_values_that_were_set():
    tea = extract(Tea, "<h1>a</h1><b>x</b><s>x</s><p><u>x</u></p>")
    assert record_of(copy.deepcopy(tea), "tea").failed == {"price", "double", "maker"}
    assert record_of(replace(tea, price=3), "tea", tea).failed == {"double", "maker"}


def test_a_broken_field_counts_as_failed_only_where_it_is_absent():
    broken = frozenset({"Tea.price", "Maker.year"})
    pages = ["<h1>a</h1><p>x</p>", "<h1>a</h1><b>1</b><p><u>1</u></p>"]
    records = [with_broken_fields(record_of(extract(Tea, page), "tea"), broken) for page in pages]
    assert [record.failed for record in records] == [{"price", "double", "maker"}, set()]


def test_an_item_whose_key_failed_in_part_cannot_replace_the_one_that_lacks_that_part():
    class Variant(Bean, key=("sku", "size")):
        sku: str = Text("h1")
        size: int | None = Text("b")

    plain, failed = (record_of(extract(Variant, f"<h1>a</h1>{size}"), "variant") for size in ("", "<b>x</b>"))
    assert (keyless_reason(plain), keyless_reason(failed)) == (None, "Its key (sku, size) is not known in full.")


class Priced(Bean, key="sku"):
    sku: str = Text("h1")
    price: int = Text("b", default=0)
    maker: Maker | None = Nested("p")
    gross: int = Custom(lambda context: context.values["price"] + 1)
    label: str = Custom(lambda context: "{sku}!".format_map(context.values))
    note: str | None = Custom(lambda context: None)
    made: str = Custom(lambda context: f"in {context.values['maker'].year}")


def test_a_function_fails_with_the_fields_that_it_reads_and_no_others():
    def failed(page, *broken):
        return with_broken_fields(record_of(extract(Priced, f"<h1>a</h1>{page}"), "p"), frozenset(broken)).failed

    assert failed("<b>x</b><p><u>1</u></p>") == {"price", "gross"}
    assert failed("<b>1</b><p><u>x</u></p>") == {"maker", "made"}
    assert failed("<p><u>1</u></p>") == set()
    assert failed("<p><u>1</u></p>", "Priced.price") == {"price", "gross"}
    assert failed("<b>1</b><p>x</p>", "Maker.year") == {"maker", "made"}


def test_a_carried_value_that_failed_on_the_linking_page_keeps_the_stored_one(project, serve):
    rows = ["<b>5</b><i>5</i><s>5</s>"] * 3
    own = [""]

    def answer(hit):
        if hit.path == "/list":
            return "".join(f'<p><a href="/p/{n}">go</a>{row}</p>' for n, row in enumerate(rows))
        return f"<h1>Mug</h1>{own[0]}"

    source = """
    from scrapy_beans import Carried, First, Link
    class Row(Bean, url="/list", each="p", emit=False):
        price: int | None = Text("b")
        stock: int = Text("i", default=0)
        size: int = Text("s")
        link: str = Link("a", follow=True, carry=["price", "stock", "size"])
    class Product(Bean, url="/p/{sku}", key="sku"):
        sku: str = Param()
        price: int | None = Carried()
        stock: int | None = Carried()
        size: int | None = Carried()
        best: int | None = First(Carried("price"), Text("b"))
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row, Product], [SITE + "/list"]
    """
    project.write(serve(answer), source, 'BEANS_SINKS = ["sqlite:///i.db"]\nJOBDIR = "job"')
    project.crawl()
    rows[:], own[0] = ["<b>x</b><i>x</i><s>6</s>", "<s>6</s>", "<b>6</b><i>6</i><s>x</s>"], "<b>7</b>"
    project.crawl()
    with closing(sqlite3.connect(project.root / "i.db")) as database:
        stored = database.execute("select price, stock, size, best from product order by sku").fetchall()
    assert stored == [(5, 5, 6, 7), (None, 0, 6, 7), (6, 6, 5, 6)]


def test_a_crawl_keeps_failed_fields_through_a_pipeline_that_makes_dicts(project, serve):
    again = []

    def answer(hit):
        if hit.path.startswith("/p/"):
            return f"<h1>{len(again)}</h1><b>{'x' if again and hit.path == '/p/1' else 5 + len(again)}</b>"
        n = int(hit.query.get("n", 0))
        return {"v": [n], "next": f"?n={n + 1}" if again and hit.path == "/a/1" else None}

    source = """
    import asyncio, itemadapter
    class Plain:
        async def process_item(self, item):
            await asyncio.sleep(0.05)
            return itemadapter.ItemAdapter(item).asdict()
    class Product(Bean, url="/p/{sku}", key="sku"):
        sku: str = Param()
        title: str = Text("h1")
        price: int | None = Text("b")
        sizes: list[int] = Ajax("/a/{sku}", Json("$.v"), next=Json("$.next"))
    class S(BeanSpider):
        name, beans, start_urls = "s", [Product], [SITE + "/p/{1..2}"]
    """
    project.write(serve(answer), source, 'BEANS_SINKS = ["sqlite:///i.db"]\nITEM_PIPELINES = {"spiders.Plain": 1}')
    project.crawl()
    again.append(True)
    project.crawl()
    with closing(sqlite3.connect(project.root / "i.db")) as database:
        rows = database.execute("select title, price, sizes from product order by sku").fetchall()
    assert rows == [("1", 5, "[0]"), ("1", 6, "[0]")]


def test_rule_files_of_one_name_in_two_folders_do_not_share_a_table(project, serve):
    site = serve(lambda hit: "<h1>Mug</h1>")
    project.write(site, "", 'BEANS_SINKS = ["sqlite:///i.db"]')
    rules = {"start_urls": [f"{site.url}/p"], "beans": {"Product": {"url": "/p", "fields": {"t": {"text": "h1"}}}}}
    for folder in ("teas", "tools"):
        (project.root / folder).mkdir()
        (project.root / folder / "shop.json").write_text(json.dumps(rules))
    assert project.crawl(("beans", "run", "teas/shop.json")).code == 0
    run = project.crawl(("beans", "run", "tools/shop.json"))
    assert (run.code, "a bean from rules.teas.shop" in run.log) == (1, True)


def test_an_item_that_never_was_a_bean_is_counted(project, serve):
    source = """
    class Product(Bean, url="/p"):
        title: str = Text("h1")
    class S(BeanSpider):
        name, beans = "s", [Product]
        async def start(self):
            yield scrapy.Request(SITE + "/other", self.other)
        def other(self, response):
            yield extract(Product, response)
            yield {"title": "Pot"}
    """
    run = project.write(serve(lambda hit: "<h1>Mug</h1>"), source, 'BEANS_SINKS = ["sqlite:///i.db"]').crawl()
    assert (run.stat("beans/sinks/written"), run.stat("beans/sinks/not_beans")) == (1, 1)
