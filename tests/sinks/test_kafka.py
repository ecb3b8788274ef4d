import pytest
from confluent_kafka import KafkaError

from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.kafka import KafkaSink
from tests.sinks.notes import fixtures, note
from tests.sinks.targets.kafka import Server

server, opened = fixtures(Server, KafkaSink)


def test_each_bean_has_a_topic_and_its_key_is_the_message_key(server, opened):
    sink = opened("one", "two")
    assert sink.write([note("é", "ü\ud800", "one"), note(None, 2**70, "two")]) == {}
    assert server.messages("one") == [("é".encode(), '{"text":"ü\\ud800"}'.encode())]
    assert server.messages("two") == [(None, b'{"text":1180591620717411303424}')]


def test_an_oversized_message_is_refused_alone(server, opened):
    sink = opened("big", client={"message.max.bytes": 2000})
    refused = sink.write([note("k", text, "big") for text in ("a", "x" * 3000, "b")])
    assert list(refused) == [1]
    assert "too large" in refused[1]
    assert server.read("big") == [{"text": "a"}, {"text": "b"}]


def test_a_set_that_the_broker_refuses_is_sent_again_singly(server, opened):
    server.add_topic("set")
    sink = opened("set", client={"linger.ms": 500})
    sink.write([note("0", "first", "set")])
    server.fail_requests(KafkaError.MSG_SIZE_TOO_LARGE, 0, KafkaError.MSG_SIZE_TOO_LARGE)
    assert list(sink.write([note(text, text, "set") for text in "abc"])) == [1]
    assert [data["text"] for data in server.read("set")] == ["first", "a", "c"]


def test_a_resent_message_does_not_become_the_last_of_its_key(server, opened):
    sink = opened("order", client={"queue.buffering.max.messages": 1})
    server.fail_requests(KafkaError.MSG_SIZE_TOO_LARGE)
    assert sink.write([note("k", "old", "order"), note("k", "new", "order")]) == {}
    assert [data["text"] for data in server.read("order")] == ["new", "old", "new"]


@pytest.mark.parametrize(
    ("code", "words"),
    [(KafkaError.TOPIC_AUTHORIZATION_FAILED, "authorization failed"), (KafkaError.INVALID_RECORD, "give Note a key")],
)
def test_an_error_that_every_message_would_get_stops_the_crawl(server, opened, code, words):
    name = f"error{code}"
    sink = opened(name)
    server.fail_requests(code)
    with pytest.raises(SettingsError, match=words):
        sink.write([note(None, "a", name)])
    assert sink.write([note(None, "b", name)]) == {}
    assert server.read(name) == [{"text": "b"}]


def test_an_unreachable_broker_fails_in_open(server, opened):
    with pytest.raises(ConnectionError, match=r"No Kafka broker answered.*Connection refused") as caught:
        opened(url=server.bad_url, timeout=0.5)
    assert "hunter2" not in str(caught.value)


def test_a_missing_topic_fails_in_open(server, opened):
    server.add_topic("missing", KafkaError.UNKNOWN_TOPIC_OR_PART)
    with pytest.raises(SettingsError, match=r"'missing'.*Create it"):
        opened("missing", timeout=0.5)


def test_a_topic_that_is_deleted_during_a_crawl_is_named(server, opened):
    sink = opened("deleted", timeout=0.5)
    server.add_topic("deleted", KafkaError.UNKNOWN_TOPIC_OR_PART)
    sink.close()  # The mock takes messages from a producer that still knows the topic.
    with pytest.raises(ConnectionError):
        sink.write([note(None, "a", "deleted")])
    with pytest.raises(SettingsError, match="'deleted' was deleted"):
        sink.write([note(None, "a", "deleted")])


def test_what_cannot_work_fails_in_open(server, opened):
    with pytest.raises(SettingsError, match="'acks' could lose items"):
        opened(client={"acks": 0})
    with pytest.raises(SettingsError, match="names only brokers"):
        opened(url=f"{server.url}/topic")
    with pytest.raises(SettingsError, match="cannot name a Kafka topic"):
        opened("café")


def test_a_retry_leaves_out_what_was_confirmed(server, opened):
    server.add_topic("resumed")
    sink, batch = opened("resumed"), [note(None, letter * 70_000, "resumed") for letter in "abc"]
    server.fail_requests(0, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(SettingsError):
        sink.write(batch)
    assert sink.write(batch) == {}
    assert [data["text"][0] for data in server.read("resumed")] == ["a", "b", "c"]


def test_a_batch_that_takes_longer_than_the_timeout_commits(server, opened):
    server.add_topic("slow")
    sink = opened("slow", timeout=1, client={"max.in.flight": 1, "batch.num.messages": 1})
    with server.slow(milliseconds=100):
        assert sink.write([note(None, f"{n:20000}", "slow") for n in range(30)]) == {}
    assert [int(data["text"]) for data in server.read("slow")] == list(range(30))
