"""`BEANS_SINKS` as it is read, and items as sinks get them."""

from datetime import datetime
from decimal import Decimal

import pytest

from scrapy_beans import Bean, Rejected, SettingsError, Sink
from scrapy_beans.secrets import Passwords
from scrapy_beans.sinks.records import record_of
from scrapy_beans.sinks.retrying import Outage, SinkAdapter
from scrapy_beans.sinks.specs import read_specs

URL = "postgresql://me:hunter2@db/shop"


class HTTPShopItem(Bean, key="price"):
    price: Decimal = Decimal(0)
    tags: list[str] | None = None


class Pair(Bean, key=["a", "b"]):
    a: str = ""
    b: int | None = None


@pytest.mark.parametrize("setting", [URL, [URL], {URL: None}, f'["{URL}"]', f'{{"{URL}": {{}}}}'])
def test_every_form_gives_the_same_sink(setting):
    (spec,) = read_specs(setting)
    assert (spec.url, spec.label) == (URL, "postgresql://me:***@db/shop")
    assert spec.beans_by_name([HTTPShopItem, Pair]) == {"http_shop_item": HTTPShopItem, "pair": Pair}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (f'["{URL}"', "JSON is broken"),
        ([{URL: {}}], "must be a URL"),
        ("ftp://me:hunter2@host", "no sink takes"),
        ("items.db", "belong in FEEDS"),
        ({URL: {"batchsize": 1}}, "Did you mean 'batch_size'"),
        ({URL: {"batch_size": 0}}, "1 or more"),
        ({URL: {"batch_delay": "soon"}}, "number of seconds"),
        ({URL: {"beans": []}}, "at least one bean"),
        ({URL: {"beans": ["Pairs"]}}, "Did you mean 'Pair'"),
        ({URL: {"names": {"Nothing": "n"}}}, "'Nothing', which is not a bean"),
        ({URL: {"names": {Pair: "http_shop_item"}}}, "would both be stored as"),
        ({URL: {"delete_gone": "no"}}, '"delete_gone" must be true or false'),
        ({URL: {"merge": "no"}}, '"merge" must be true or false'),
        ({"redis://:hunter2@db": {"delete_gone": True}}, "cannot delete items"),
        ({"https://me:hunter2@db": {"merge": True}}, "cannot merge items"),
        ({URL: {"sink": "json.JSONDecoder"}}, "subclass of Sink"),
    ],
)
def test_a_mistake_is_refused_without_the_password(setting, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        for spec in read_specs(setting):
            spec.refuse_unknown_beans([HTTPShopItem, Pair])
            spec.beans_by_name([HTTPShopItem, Pair])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:p@ss/w#rd@host/0", "redis://:***@host/0"),
        ("https://token@host/", "https://***@host/"),
        ("https://host/in?a=1&api_key=k", "https://host/in?a=1&api_key=***"),
        ("redis://:ab&pass=cd@host", "redis://:***"),
        ("me:pw@host", "me:***@host"),
        ("sqlite:///a@b.db", "sqlite:///a@b.db"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert Passwords(url, {}).safe_url == shown


@pytest.mark.parametrize(
    "password", ["Hunter2#", "p@Hunter2", "Hun/ter2", "12/Hunter2", "Hunter2?pass=x", "a@b/Hunter2"]
)
@pytest.mark.parametrize("user", ["", "me"])
def test_a_raw_delimiter_in_a_password_is_refused_without_any_of_it(user, password):
    with pytest.raises(SettingsError) as refusal:
        read_specs(f"redis://{user}:{password}@127.0.0.1:1/0")
    assert str(refusal.value) == (
        "BEANS_SINKS, redis://***: its password seems to have a raw /, ?, # or @. Percent-encode them as "
        "%2F, %3F, %23 and %40, and write any @ after the host as %40 too."
    )


@pytest.mark.parametrize(
    "url",
    [
        "redis://:a%2F%3F%23%40@host/0",
        "postgresql://me@server:pw@host/db",
        "http://me:pw@host:8080/in?from=a@b",
        "http://[::1]:8080/in?from=a@b",
        "http://host/@me",
        "sqlite:///a@b.db",
    ],
)
def test_a_url_whose_password_has_a_clear_end_is_taken(url):
    assert [spec.url for spec in read_specs(url)] == [url]


def test_one_moment_is_one_key_in_every_time_zone():
    class Reading(Bean, key="at"):
        at: datetime | None = None

    def key(text):
        return record_of(Reading(at=datetime.fromisoformat(text)), "n").key

    assert key("2026-03-01T12:00+00:00") == key("2026-03-01T13:00+01:00") == "2026-03-01T12:00:00+00:00"
    assert key("2026-03-01T12:00") == "2026-03-01T12:00:00"
    assert key("0001-01-01T00:00+01:00") == "0001-01-01T00:00:00+01:00"


def test_decoded_passwords_and_those_in_options_are_hidden():
    passwords = Passwords("http://me:a%40b@host", {"headers": {"Authorization": "Bearer t0ken"}})
    assert passwords.hide("tried a@b, then t0ken") == "tried ***, then ***"


def test_a_record_is_a_snapshot_with_one_text_for_its_key():
    item = HTTPShopItem(price=Decimal("100.50"), tags=["a"])
    record = record_of(item, "n")
    item.tags.append("b")
    assert (record.data, record.key) == ({"price": "100.50", "tags": ["a"]}, "100.5")
    assert record_of(Pair(a="x,1"), "n").key == '["x,1",null]'


def test_an_outage_among_the_halves_of_a_batch_says_how_far_it_got():
    class Fussy(Sink):
        def write(self, batch):
            texts = [record.data["a"] for record in batch]
            if "bad" in texts:
                raise Rejected("bad")
            if "down" in texts:
                raise OSError("down")

    adapter, refused = SinkAdapter(*read_specs({"x://": {"sink": Fussy}}), "s"), {}
    adapter.open({})
    with pytest.raises(Outage) as outage:
        adapter.write([record_of(Pair(a=text), "n") for text in ("ok", "bad", "down", "ok")], refused)
    assert (outage.value.settled, refused) == (2, {1: "bad"})
