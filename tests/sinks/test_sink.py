import pytest

from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.http import HttpSink
from scrapy_beans.sinks.kafka import KafkaSink
from scrapy_beans.sinks.redis import RedisSink
from tests.support.servers import free_port

SCHEMES = {HttpSink: "http", KafkaSink: "kafka", RedisSink: "redis"}


def open_sink(sink, **options):
    sink(f"{SCHEMES[sink]}://127.0.0.1:{free_port()}", options).open({})


@pytest.mark.parametrize("sink", SCHEMES)
@pytest.mark.parametrize("timeout", [None, 0, "5"])
def test_a_timeout_must_be_seconds(sink, timeout):
    with pytest.raises(SettingsError, match='"timeout" must be a number of seconds'):
        open_sink(sink, timeout=timeout)


@pytest.mark.parametrize(("sink", "option"), [(HttpSink, "headers"), (KafkaSink, "client")])
def test_a_table_of_options_must_be_a_dict(sink, option):
    with pytest.raises(SettingsError, match=f'"{option}" must be a dict, not a str'):
        open_sink(sink, **{option: "a=b"})
