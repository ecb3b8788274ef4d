"""A plain record, and the fixtures for testing one kind of sink with it."""

from contextlib import ExitStack, closing

import pytest

from scrapy_beans import Bean, Record


class Note(Bean):
    pass


def note(key, text="a", name="note"):
    return Record(Note, name, {"text": text}, key)


def server_fixture(target):
    @pytest.fixture(scope="module")
    def server(tmp_path_factory):
        with closing(target(tmp_path_factory.mktemp("server"))) as server:
            yield server

    return server


def fixtures(target, kind, **usual):
    """`server`, and `opened(*names, url=, **options)`, which gives an open sink."""

    @pytest.fixture
    def opened(server):
        with ExitStack() as stack:

            def open_sink(*names, url=server.url, **options):
                sink = stack.enter_context(closing(kind(url, usual | options)))
                sink.open(dict.fromkeys(names, Note))
                return sink

            yield open_sink

    return server_fixture(target), opened
