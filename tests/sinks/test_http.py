import time

import pytest

from scrapy_beans.errors import Rejected, SettingsError
from scrapy_beans.sinks.http import HttpSink
from tests.sinks.notes import fixtures, note
from tests.sinks.targets.http import Server

server, opened = fixtures(Server, HttpSink, spider="shop")


def test_the_check_is_an_empty_batch_and_a_batch_names_beans_and_keys(server, opened, caplog):
    caplog.set_level("INFO", "httpx")
    assert opened().write([note("k", "é\ud800"), note(None, 2**70)]) == {}
    (_, _, check), (path, headers, body) = server.requests[-2:]
    assert check == {"version": 1, "spider": "shop", "records": []}
    assert (path, headers["Content-Type"]) == ("/items", "application/json")
    assert body["records"] == [
        {"bean": "note", "key": "k", "data": {"text": "é\ud800"}},
        {"bean": "note", "key": None, "data": {"text": 1180591620717411303424}},
    ]
    assert f"POST http://{server.address}/items" in caplog.text


def test_headers_and_the_query_are_sent(server, opened):
    opened(url=f"http://{server.address}/in?a=1", headers={"Authorization": "Bearer token"})
    path, headers, _ = server.requests[-1]
    assert (path, headers["Authorization"]) == ("/in?a=1", "Bearer token")


def test_statuses_tell_refusals_from_outages(server, opened):
    sink = opened()
    kinds = {Rejected: [400, 413, 422], SettingsError: [401], ConnectionError: [403, 404, 408, 429, 500, 503]}
    for kind, statuses in kinds.items():
        for status in statuses:
            with server.answering(status, "why"), pytest.raises(kind, match=f"answered {status}: 'why'"):
                sink.write([note("k")])


def test_a_redirect_is_neither_followed_nor_a_success(server, opened):
    sink = opened()
    for status in (301, 302, 303, 307, 308):
        with server.answering(status), pytest.raises(ConnectionError, match=r"redirect to /elsewhere\. "):
            sink.write([note("k")])
        assert server.requests[-1][0] == "/items"


def test_a_reply_can_refuse_single_records(server, opened):
    sink, batch = opened(), [note("a"), note("b")]
    with server.answering(200, '{"rejected": [{"index": 1, "reason": "no price"}]}'):
        assert sink.write(batch) == {1: "no price"}
    for reply in ("OK", "[]", '{"rejected": 0}'):
        with server.answering(200, reply):
            assert sink.write(batch) == {}
    for reply in ('{"rejected": 1}', '{"rejected": [{"index": 2}]}', '{"rejected": ["a"]}'):
        with server.answering(200, reply), pytest.raises(ConnectionError, match="does not say which"):
            sink.write(batch)


def test_the_check_can_be_turned_off(server, opened):
    with server.answering(400):
        with pytest.raises(SettingsError, match='set "check" to False'):
            opened()
        server.requests.clear()
        opened(check=False)
    assert server.requests == []


def test_bad_headers_fail_in_open_without_their_values(opened):
    with pytest.raises(SettingsError, match=r"^The header 'X-Key' must be one line") as caught:
        opened(headers={"X-Key": "hunter2\n"})
    assert "hunter2" not in str(caught.value)
    with pytest.raises(SettingsError, match="Keep one"):
        opened(headers={"authorization": "Bearer token"})


def test_nothing_is_sent_before_retry_after_has_passed(server, opened, monkeypatch):
    patient, hasty, began = opened(), opened(), time.monotonic()
    for sink, seconds in ((patient, "1"), (hasty, "200")):
        monkeypatch.setattr(server, "retry_after", seconds)
        with server.answering(429), pytest.raises(ConnectionError, match="answered 429"):
            sink.write([note("k")])
    sent = len(server.requests)
    with pytest.raises(ConnectionError, match="Retry-After"):
        hasty.write([note("k")])
    assert patient.write([note("k")]) == {}
    assert (len(server.requests) - sent, time.monotonic() - began >= 1) == (1, True)
