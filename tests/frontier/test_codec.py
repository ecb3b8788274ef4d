import datetime as dt
import enum
import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
import scrapy
from scrapy.http import JsonRequest

from scrapy_beans import Bean, FrontierError, Text
from scrapy_beans.frontier.codec import RequestCodec


class Size(enum.Enum):
    LARGE = "L"


class Offer(Bean):
    price: Decimal = Text("b")
    size: Size = Text("i", export=False)


@dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: int = 7


class Thing(scrapy.Item):
    name = scrapy.Field()


class Shop(scrapy.Spider):
    name = "shop"

    def detail(self, response): ...


SPIDER = Shop()
CODEC = RequestCodec(SPIDER)
VALUES = [
    *(None, True, 2**70, 1.0, float("inf"), "茶\ud83d", b"\xff\x00", Decimal("1.50"), UUID(int=5), Path("a/b")),
    *(dt.date(2024, 3, 1), dt.time(9, 30), dt.timedelta(1, 2, 3), dt.datetime(2024, 3, 1, 9)),
    dt.datetime(2024, 3, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo")),
    *([(1, 2)], {3}, frozenset({4}), {1: "a"}, {"$": ["decimal", "1"]}, Size.LARGE, Point(1, 2), Thing(name="x")),
    [Offer(price=Decimal("2.0"), size=Size.LARGE)],
]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_as_it_was(value):
    text = CODEC.write(scrapy.Request("http://h/", meta={"v": value}))
    assert json.loads(text, parse_constant=pytest.fail)["version"] == 1
    assert repr(CODEC.read(text).meta["v"]) == repr(value)


def test_a_request_comes_back_as_it_was():
    options = {"headers": {"X": [b"\xe9", b"2"]}, "cookies": {"a": "1"}, "priority": -2, "cb_kwargs": {"n": 0}}
    request = JsonRequest("http://h/", data={"a": 1}, callback=SPIDER.detail, errback=SPIDER.parse, **options)
    assert CODEC.read(CODEC.write(request)).to_dict(spider=SPIDER) == request.to_dict(spider=SPIDER)


def test_a_request_of_version_1_is_read_whole():
    request = CODEC.read(
        '{"version":1,"url":"http://h/p","callback":"detail","method":"POST","headers":{"X":["1"]},'
        '"body":{"$":["bytes","a=\\u00ff"]},"priority":3,"meta":{"beans_carried":{"price":{"$":["decimal","1.50"]},'
        f'"at":{{"$":["object",["{__name__}:Point",{{"x":1}}]]}}}}}}}}'
    )
    assert (request.url, request.method, request.body, request.priority) == ("http://h/p", "POST", b"a=\xff", 3)
    assert (request.callback, request.headers["X"]) == (SPIDER.detail, b"1")
    assert request.meta == {"beans_carried": {"price": Decimal("1.50"), "at": Point(1, 7)}}


@pytest.mark.parametrize(
    "options, culprit",
    [
        ({"meta": {"ok": 1, "lock": object()}}, r"meta\['lock'\]: a object is not data"),
        ({"cb_kwargs": {"e": enum.Enum("Local", "A").A}}, r"cb_kwargs\['e'\]: the class Local is not at the top"),
        ({"callback": lambda response: None}, "callback: .* is not a method of the spider"),
    ],
)
def test_what_cannot_be_stored_is_named(options, culprit):
    with pytest.raises(FrontierError, match=f"http://h/ cannot be stored, because of {culprit}"):
        CODEC.write(scrapy.Request("http://h/", **options))


@pytest.mark.parametrize(
    "extra, message",
    [
        ({"version": 2}, "A newer scrapy-beans"),
        ({"callback": "gone"}, "no longer fits the spider.*gone"),
        ({"class": "subprocess:Popen"}, "Popen is not a Request"),
        ({"meta": {"v": {"$": ["object", ["subprocess:Popen", ["true"]]]}}}, "Popen is not a dataclass"),
    ],
)
def test_what_cannot_be_read_is_refused(extra, message):
    with pytest.raises(FrontierError, match=message):
        CODEC.read(json.dumps({"version": 1, "url": "http://h/", **extra}))
