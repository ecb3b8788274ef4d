"""librdkafka's mock cluster. The Python client has no handle on its faults, so it is driven through the C interface."""

import ctypes
import json
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_void_p

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition, cimpl

from tests.sinks.target import Target
from tests.support.servers import free_port

LIBRARY = ctypes.CDLL(cimpl.__file__)
PRODUCE = 0


def call(name, *arguments, returns=c_int):
    function = getattr(LIBRARY, f"rd_kafka_{name}")
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


class Server(Target):
    upserts = False
    options = {"timeout": 2}

    def __init__(self, folder):
        conf = call("conf_new", returns=c_void_p)
        for name, value in [(b"test.mock.num.brokers", b"1"), (b"log_level", b"0")]:
            assert call("conf_set", conf, name, value, None, c_size_t(0)) == 0
        self.owner = call("new", 0, conf, None, c_size_t(0), returns=c_void_p)
        self.cluster = call("handle_mock_cluster", self.owner, returns=c_void_p)
        self.address = call("mock_cluster_bootstraps", self.cluster, returns=c_char_p).decode()
        self.url = f"kafka://{self.address}"
        self.bad_url = f"kafka://user:hunter2@127.0.0.1:{free_port()}"

    def messages(self, name):
        config = {"group.id": "tests", "enable.partition.eof": True, "enable.auto.commit": False, "log_level": 0}
        consumer = Consumer({"bootstrap.servers": self.address, "fetch.wait.max.ms": 10, **config})
        try:
            unread = set(consumer.list_topics(name, timeout=10).topics[name].partitions)
            consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in unread])
            found = []
            while unread:
                message = consumer.poll(10)
                if message.error():
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    unread.discard(message.partition())
                else:
                    found.append((message.key(), message.value()))
            return found
        finally:
            consumer.close()

    def read(self, name):
        return [json.loads(value) for _, value in self.messages(name)]

    def refusable(self, name):
        return "x" * 1_100_000

    def fail_requests(self, *codes):
        """The next produce requests get these errors, one each."""
        errors = (c_int * len(codes))(*codes)
        call("mock_push_request_errors_array", self.cluster, PRODUCE, c_size_t(len(codes)), errors)

    def add_topic(self, name, error=0):
        call("mock_topic_create", self.cluster, name.encode(), 1, 1)
        call("mock_topic_set_error", self.cluster, name.encode(), error)

    @contextmanager
    def outage(self):
        call("mock_broker_set_down", self.cluster, 1)
        try:
            yield
        finally:
            call("mock_broker_set_up", self.cluster, 1)

    @contextmanager
    def slow(self, milliseconds):
        call("mock_broker_set_rtt", self.cluster, 1, milliseconds)
        try:
            yield
        finally:
            call("mock_broker_set_rtt", self.cluster, 1, 0)

    def close(self):
        call("destroy", self.owner)
