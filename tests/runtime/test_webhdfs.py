"""What fsspec's WebHDFS driver needs besides, on a stand-in that answers as Hadoop 2.7 was seen to."""

import asyncio
from urllib.parse import unquote

import pytest

from scrapy_beans.errors import BeansError
from scrapy_beans.feeds.remote import RemoteFile
from scrapy_beans.runtime.remote import location
from tests.support.site import Handler, Reply

OLD, NEW = b'{"n": 0}\n', b'{"n": 1}\n'


class WritingHandler(Handler):
    do_PUT = do_DELETE = Handler.do_GET


def failure(status, name):
    return Reply({"RemoteException": {"exception": name, "message": name}}, status)


class Hdfs:
    """A name node, which sends a file's reader or writer on to a data node. It has one folder, the root."""

    def __init__(self, serve):
        self.files = {"/a.jsonl": OLD}
        self.feed_at_each_request = set()
        self.can_read = True
        self._name_node, self._data_node = serve(self._names), serve(self._data)
        self._name_node.RequestHandlerClass = self._data_node.RequestHandlerClass = WritingHandler
        self.url = self._name_node.url.replace("http", "webhdfs")

    def _names(self, hit):
        self.feed_at_each_request.add(self.files.get("/a.jsonl"))
        path, operation = self._path(hit), hit.query["op"]
        if operation in ("CREATE", "APPEND", "OPEN"):
            return Reply(status=307, headers={"Location": self._data_node.url + hit.target})
        if operation == "DELETE":
            return {"boolean": self.files.pop(path, None) is not None}
        if operation == "RENAME":
            target = hit.query["destination"]
            if target in self.files and hit.query.get("renameoptions") != "OVERWRITE":
                return {"boolean": False}
            self.files[target] = self.files.pop(path)
            return ""
        if path != "/" and path not in self.files:
            return failure(404, "FileNotFoundException")
        return {"FileStatus": {"type": "DIRECTORY" if path == "/" else "FILE", "length": len(self.files.get(path, ""))}}

    def _data(self, hit):
        path = self._path(hit)
        if hit.query["op"] == "OPEN":
            return self.files[path] if self.can_read else failure(400, "IllegalArgumentException")
        self.files[path] = self.files.get(path, b"") + hit.body
        return ""

    def _path(self, hit):
        return unquote(hit.path.removeprefix("/webhdfs/v1"))


@pytest.fixture
def hdfs(serve, monkeypatch):
    monkeypatch.setattr(location, "PAUSES", ())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Hdfs(serve)


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "batch").write_bytes(NEW)
    return tmp_path / "batch"


def upload(hdfs, batch, **options):
    asyncio.run(RemoteFile(f"{hdfs.url}/a.jsonl", {"format": "jsonl", **options}).upload(batch))


@pytest.mark.parametrize(("overwrite", "result"), [(True, NEW), (False, OLD + NEW)])
def test_a_feed_is_replaced_in_one_step_so_no_kill_leaves_it_missing(hdfs, batch, overwrite, result):
    upload(hdfs, batch, overwrite=overwrite)
    assert (hdfs.files, hdfs.feed_at_each_request) == ({"/a.jsonl": result}, {OLD, result})


def test_a_data_nodes_error_is_not_taken_for_the_feeds_earlier_items(hdfs, batch):
    hdfs.can_read = False
    with pytest.raises(BeansError, match="400"):
        upload(hdfs, batch)
    assert (hdfs.files, batch.read_bytes()) == ({"/a.jsonl": OLD}, NEW)
