import datetime as dt
from decimal import Decimal

import pytest
import redis
from scrapy import Spider
from scrapy_redis.pipelines import RedisPipeline

from scrapy_beans.errors import SettingsError
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.sinks.redis import RedisSink
from scrapy_beans.sinks.sink import Record
from tests.sinks.notes import Note, fixtures, note
from tests.sinks.targets.redis import Server
from tests.support.servers import RedisServer, free_port

server, opened = fixtures(Server, RedisSink, spider="shop")


def test_items_are_byte_for_byte_those_of_scrapy_redis(server, opened):
    item = {"name": "é", "price": Decimal("1.10"), "id": 2**70, "at": dt.datetime(2020, 1, 2, 3, 4), "tags": [None]}
    RedisPipeline(server.client)._process_item(item, Spider("shop"))
    opened("note").write([Record(Note, "note", json_data(item), None)])
    theirs, ours = server.client.lrange("shop:items", 0, -1)
    assert ours == theirs


def test_a_batch_is_one_push_in_order(server, opened):
    sink = opened("a", "b", spider="once")
    server.client.config_resetstat()
    sink.write([note("k", 1, "a"), note("k", 2, "b"), note("k", 3, "a")])
    assert server.read("once:items") == [{"text": 1}, {"text": 2}, {"text": 3}]
    assert server.client.info("commandstats")["cmdstat_rpush"]["calls"] == 1


def test_a_list_for_each_bean_is_filled_in_one_transaction(server, opened):
    sink = opened("a", "b", items_key="%(spider)s:%(bean)s")
    server.client.config_resetstat()
    sink.write([note("k", 1, "a"), note("k", 2, "b")])
    assert (server.read("shop:a"), server.read("shop:b")) == ([{"text": 1}], [{"text": 2}])
    assert server.client.info("commandstats")["cmdstat_exec"]["calls"] == 1


def test_a_key_of_another_type_fails_in_open(server, opened):
    server.client.sadd("taken:items", "x")
    with pytest.raises(SettingsError, match="'taken:items' holds a set, not a list"):
        opened("note", spider="taken")


def test_a_user_who_may_not_push_fails_in_open(server, opened):
    server.client.execute_command("ACL SETUSER reader on >pw ~* +@all -rpush")
    with pytest.raises(redis.exceptions.NoPermissionError, match="rpush"):
        opened("note", url=server.url.replace("//", "//reader:pw@"))


def test_a_user_with_few_rights_can_write_and_open_pushes_nothing(server, opened):
    server.client.execute_command("ACL SETUSER writer on >pw ~* +ping +type +rpush")
    opened("note", url=server.url.replace("//", "//writer:pw@"), spider="few").write([note("k")])
    assert server.read("few:items") == [{"text": "a"}]


@pytest.mark.parametrize(
    ("commands", "words"),
    [
        (["ACL SETUSER clerk -rpush"], "no permissions"),
        (["ACL SETUSER clerk resetpass >new", "CLIENT KILL USER clerk"], "invalid username-password"),
        (["SET shop:items text"], "WRONGTYPE"),
    ],
)
def test_a_fault_that_waiting_cannot_cure_is_no_outage(redis_server, opened, commands, words):
    redis_server.client.execute_command("ACL SETUSER clerk on >pw ~* +@all")
    sink = opened("note", url=redis_server.url.replace("//", "//clerk:pw@"))
    for command in commands:
        redis_server.client.execute_command(*command.split())
    with pytest.raises(SettingsError, match=f"waiting would not help.*{words}"):
        sink.write([note("k")])


def test_mistaken_names_fail_in_open(server, opened):
    with pytest.raises(SettingsError, match="database's number"):
        opened("note", url=f"{server.url}/items")
    with pytest.raises(SettingsError, match="`items_key` is '%s:items'"):
        opened("note", items_key="%s:items")


@pytest.mark.parametrize("rights", ["", "-config", "-info"])
def test_a_server_that_may_evict_the_list_is_refused(redis_server, opened, rights):
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    redis_server.client.execute_command(f"ACL SETUSER managed on >pw ~* +@all {rights}")
    with pytest.raises(SettingsError, match="allkeys-lru, so it may evict the list"):
        opened("note", url=redis_server.url.replace("//", "//managed:pw@"))


def test_a_volatile_policy_is_refused_only_for_a_list_that_expires(redis_server, opened):
    redis_server.client.config_set("maxmemory-policy", "volatile-lru")
    opened("note", url=redis_server.url).write([note("k")])
    redis_server.client.expire("shop:items", 1000)
    with pytest.raises(SettingsError, match="'shop:items' expires"):
        opened("note", url=redis_server.url)


def test_a_cluster_is_refused(tmp_path, opened):
    node = RedisServer(tmp_path, ("--cluster-enabled", "yes", "--cluster-port", str(free_port())))
    try:
        with pytest.raises(SettingsError, match="part of a Redis Cluster"):
            opened("note", url=node.url)
    finally:
        node.kill()
