from scrapy_beans.downloading.proxies import pool as pools
from scrapy_beans.downloading.proxies.sources import Proxy


def test_cool_downs_are_per_host_and_double_until_an_answer():
    now = 0
    pool = pools.ProxyPool(lambda: now)
    pool.update([Proxy("a")])
    pool.cool_down("a", "shop")
    assert [pool.choose("shop"), pool.choose("blog")] == [None, "a"]
    now = 2
    assert [pool.choose("shop"), pool.choose("shop")] == ["a", None]
    assert pool.state() == [{"proxy": "a", "hosts": {"shop": {"strikes": 2, "rest_seconds": 4}}}]
    pool.clear("a", "shop")
    assert pool.choose("shop") == "a"


def test_health_is_bounded_and_logins_at_one_address_are_apart(monkeypatch):
    monkeypatch.setattr(pools, "MOST_RECORDS", 2)
    pool = pools.ProxyPool()
    pool.update([Proxy("a", "ann:1"), Proxy("a", "bob:2")])
    for host in "xyz":
        pool.cool_down("a#2", host)
    assert [(row["proxy"], list(row["hosts"])) for row in pool.state()] == [("a", []), ("a#2", ["y", "z"])]
