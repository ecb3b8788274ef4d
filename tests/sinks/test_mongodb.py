import datetime as dt
import json
from contextlib import closing
from decimal import Decimal

import pytest
from bson import Decimal128

from scrapy_beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.mongodb import MongoSink
from scrapy_beans.sinks.records import record_of
from tests.sinks.notes import server_fixture
from tests.sinks.targets.mongodb import Server

pytestmark = pytest.mark.xdist_group("mongodb")


class Offer(Bean):
    price: Decimal | None = None


class Product(Bean, key="sku"):
    sku: str = "a"
    text: str = ""
    count: int = 0
    day: dt.date | None = None
    moments: list[dt.datetime] | None = None
    offers: list[Offer] | None = None
    prices: dict[str, Decimal] | None = None


server = server_fixture(Server)


@pytest.fixture
def sink(server):
    server.database.drop_collection("product")
    with closing(MongoSink(server.url, {})) as sink:
        sink.open({"product": Product})
        yield sink


def records(*items):
    return [record_of(item, "product") for item in items]


def test_values_are_typed_where_that_is_exact_and_text_elsewhere(server, sink):
    moments = ["2024-02-29T01:02:03.004+00:00", "2024-02-29T01:02:03.000004+00:00", "2024-02-29T01:02:03+02:00"]
    product = Product(
        text="1.50",
        count=2**64,
        day=dt.date(2024, 2, 29),
        moments=[*map(dt.datetime.fromisoformat, [*moments, "2024-02-29T01:02:03"])],
        offers=[Offer(price=Decimal("1.50")), Offer(price=Decimal("0." + "1" * 35))],
        prices={"$a.b": Decimal("2"), "zeros": Decimal("1." + "0" * 40)},
    )
    assert sink.write(records(product, Product(sku="b", count=10**40 + 1))) == {}
    assert server.database.product.find_one("a") == {
        "_id": "a",
        "sku": "a",
        "text": "1.50",
        "count": Decimal128("18446744073709551616"),
        "day": dt.datetime(2024, 2, 29, tzinfo=dt.UTC),
        "moments": [dt.datetime(2024, 2, 29, 1, 2, 3, 4000, dt.UTC), *moments[1:], "2024-02-29T01:02:03"],
        "offers": [{"price": Decimal128("1.50")}, {"price": "0." + "1" * 35}],
        "prices": {"$a.b": Decimal128("2"), "zeros": "1." + "0" * 40},
    }
    assert server.database.product.find_one("b")["count"] == str(10**40 + 1)


def test_each_kind_of_refusal_takes_only_its_item(server, sink):
    server.database.product.create_index("count", unique=True)
    batch = records(
        Product(sku="first"),
        Product(sku="large", count=1, text="x" * 2**24),
        Product(sku="nul", count=2, prices={"\0": Decimal(1)}),
        Product(sku="surrogate", count=3, text="\ud800"),
        Product(sku="k" * 20_000, count=4),
        Product(sku="repeat"),
        Product(sku="deep", count=6, prices={"a": json.loads("[" * 220 + "]" * 220)}),
        Product(sku="last", count=5),
    )
    refused = sink.write(batch)
    assert sorted(refused) == [1, 2, 3, 4, 5, 6]
    assert "may take 16777216" in refused[1]
    assert "duplicate key" in refused[5]
    assert [row["sku"] for row in server.read("product")] == ["first", "last"]


def test_a_fault_of_the_collection_refuses_no_item_and_a_retry_repeats_nothing(server, sink):
    server.database.command("create", "offer", viewOn="product", pipeline=[])
    batch = [*records(Offer(price=Decimal(1))), record_of(Offer(), "offer")]
    with pytest.raises(SettingsError, match="view"):
        sink.write(batch)
    server.database.drop_collection("offer")
    assert sink.write(batch) == {}
    assert (server.read("product"), server.read("offer")) == ([{"price": "1"}], [{"price": None}])


class Clashing(Bean):
    _id: str = ""


@pytest.mark.parametrize(
    ("path", "bean", "message"),
    [("", Product, "names no database"), ("/shop?w=0&journal=false", Product, "w=0"), ("/shop", Clashing, "Rename")],
)
def test_what_cannot_work_is_refused_at_the_start(server, path, bean, message):
    sink = MongoSink(f"mongodb://127.0.0.1:{server.relay.port}{path}", {})
    with closing(sink), pytest.raises(SettingsError, match=message):
        sink.open({"product": bean})


def test_a_collection_that_is_dropped_during_a_crawl_is_made_again(server, sink):
    sink.write([record_of(Product(sku="a"), "product")])
    server.database.drop_collection("product")
    assert sink.write([record_of(Product(sku="b"), "product")]) == {}
    assert [row["sku"] for row in server.read("product")] == ["b"]
