import base64
import datetime as dt
import json
import threading
from contextlib import closing
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import pytest

from scrapy_beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.elasticsearch import ElasticsearchSink
from scrapy_beans.sinks.records import record_of
from tests.sinks.notes import server_fixture
from tests.sinks.targets.elasticsearch import Server

pytestmark = pytest.mark.xdist_group("elasticsearch")


class Offer(Bean):
    price: Decimal | None = None


class Product(Bean, key="sku"):
    sku: str = "a"
    text: str = ""
    count: int = 0
    ratio: float = 0.0
    moment: dt.datetime | None = None
    offers: list[Offer] | None = None
    extra: Any = None


server = server_fixture(Server)


def write(url, name, *items, **options):
    with closing(ElasticsearchSink(url, options)) as sink:
        sink.open({name: Product})
        return sink.write([record_of(item, name) for item in items])


def test_the_first_document_does_not_decide_types_and_no_digit_is_lost(server):
    first = Product(text="2024-02-29", extra={"a": 1}, offers=[Offer(price=Decimal(9))])
    price = "10.000000000000000000000000000001"
    second = Product(sku="b", text="\ud800", count=10**30 + 1, ratio=float("nan"), offers=[Offer(price=Decimal(price))])
    assert write(server.url, "typed", first, second, Product(sku="c", extra=["x", {"a": "y"}])) == {}
    stored = {row["sku"]: row for row in server.read("typed")}
    assert [stored["b"][name] for name in ("text", "count", "ratio")] == ["\ud800", 10**30 + 1, "NaN"]
    assert stored["c"]["extra"] == ["x", {"a": "y"}]
    for query in ({"range": {"offers.price.number": {"gt": 9.5}}}, {"term": {"offers.price": price}}):
        assert [hit["_id"] for hit in server.client.search(index="typed", query=query)["hits"]["hits"]] == ["b"]


def test_keys_that_cannot_be_ids_still_replace(server):
    keys = ["", "é" * 300, "é" * 301, "\ud800", "\ud801"]
    assert write(server.url, "ids", *(Product(sku=key, count=n) for n in (1, 2) for key in keys)) == {}
    assert sorted((row["sku"], row["count"]) for row in server.read("ids")) == [(key, 2) for key in keys]


def test_an_existing_index_gains_the_missing_fields(server):
    offers = {"type": "nested", "properties": {"old": {"type": "long"}}}
    server.client.indices.create(index="grown", mappings={"properties": {"sku": {"type": "keyword"}, "offers": offers}})
    assert write(server.url, "grown", Product()) == {}
    fields = server.client.indices.get_mapping(index="grown")["grown"]["mappings"]["properties"]
    assert [fields[name]["type"] for name in ("sku", "count", "moment")] == ["keyword", "long", "date"]
    assert sorted(fields["offers"]["properties"]) == ["old", "price"]


def test_an_index_that_is_deleted_during_a_crawl_is_made_again_with_its_mapping(server):
    with closing(ElasticsearchSink(server.url, {})) as sink:
        sink.open({"deleted": Product})
        server.client.indices.delete(index="deleted")
        assert sink.write([record_of(Product(text="2024-02-29"), "deleted")]) == {}
    fields = server.client.indices.get_mapping(index="deleted")["deleted"]["mappings"]["properties"]
    assert [fields[name]["type"] for name in ("text", "moment")] == ["text", "date"]


def test_a_mapping_that_would_round_is_refused_at_the_start(server):
    mappings = {"properties": {"offers": {"properties": {"price": {"type": "float"}}}}}
    server.client.indices.create(index="rounding", mappings=mappings)
    with pytest.raises(SettingsError, match=r"rounding\.offers\.price: the index maps it as float"):
        write(server.url, "rounding")
    assert server.client.indices.get_mapping(index="rounding")["rounding"]["mappings"] == mappings


def test_a_blocked_or_closed_index_is_an_outage_and_the_retry_repeats_nothing(server):
    indices, batch = server.client.indices, [record_of(Offer(), "free"), record_of(Offer(), "blocked")]
    with closing(ElasticsearchSink(server.url, {})) as sink:
        sink.open({"free": Offer, "blocked": Offer})
        indices.put_settings(index="blocked", settings={"index.blocks.read_only_allow_delete": True})
        with pytest.raises(ConnectionError, match="429"):
            sink.write(batch)
        indices.put_settings(index="blocked", settings={"index.blocks.read_only_allow_delete": False})
        indices.close(index="blocked")
        with pytest.raises(ConnectionError, match="index_closed_exception"):
            sink.write(batch)
        indices.open(index="blocked")
        assert sink.write(batch) == {}
    assert server.read("free") == server.read("blocked") == [{"price": None}]


class Small(BaseHTTPRequestHandler):
    """What the real server is not set up for: a password, and a limit of 1,000 bytes."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = 413 if len(body) > 1000 else 200
        if self.headers["Authorization"] not in ("Basic " + base64.b64encode(b"me:p@ss").decode(), "ApiKey k"):
            status = 401
        items = [json.loads(line) for line in body.splitlines()[::2]]
        if status == 200:
            self.server.ids += [item["index"]["_id"] for item in items]
        self.send_response(status)
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps({"items": items} if items else {}).encode())

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def small():
    with HTTPServer(("127.0.0.1", 0), Small) as small:
        small.ids, small.host = [], f"127.0.0.1:{small.server_port}"
        threading.Thread(target=small.serve_forever, args=[0.01], daemon=True).start()
        yield small
        small.shutdown()


@pytest.mark.parametrize(("limit", "reason"), [({}, "answered 413"), ({"max_bytes": 1000}, "max_bytes is 1000")])
def test_a_long_request_is_split_and_only_a_long_document_is_refused(small, limit, reason):
    items = [Product(sku=sku, text="x" * size) for sku, size in zip("abcd", (500, 500, 2000, 500), strict=True)]
    refused = write(f"elasticsearch://me:p%40ss@{small.host}", "product", *items, **limit)
    assert (list(refused), small.ids) == ([2], ["a", "b", "d"])
    assert reason in refused[2]


def test_a_key_logs_in_and_a_wrong_password_fails_at_the_start(small):
    assert write(f"elasticsearch://{small.host}", "product", Product(), api_key="k") == {}
    with pytest.raises(SettingsError, match="401"):
        write(f"elasticsearch://me:wrong@{small.host}", "product")
