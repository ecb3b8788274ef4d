"""`BEANS_FRONTIER` names a store that the package has never heard of."""

import pickle
import threading

import pytest
from scrapy import Spider
from scrapy.settings import Settings

from scrapy_beans import SettingsError
from scrapy_beans.frontier import Config, Store, build_store
from tests.frontier.file_store import FileStore
from tests.support import shop
from tests.support.project import wait_for
from tests.support.site import Reply

PATH = "tests.frontier.file_store.FileStore"
BY_PATH = f"BEANS_FRONTIER = {PATH!r}\nCRAWL_FILE = 'crawl.pickle'"
BY_CLASS = "from tests.frontier.file_store import FileStore\nBEANS_FRONTIER = FileStore\nCRAWL_FILE = 'crawl.pickle'"


def unfinished_urls(project):
    return [row.entry.url for row in pickle.loads((project.root / "crawl.pickle").read_bytes()).rows.values()]


@pytest.mark.parametrize("settings", [BY_PATH, BY_CLASS], ids=["path", "class"])
def test_a_killed_crawl_resumes_and_loses_no_item(project, serve, settings):
    killed = threading.Event()

    def answer(hit):
        if hit.path == "/p/k9":
            killed.wait(30)
        return shop.answer(hit)

    site = serve(answer)
    first = project.write(site, shop.BEANS, settings).start(feed="items.jsonl", CONCURRENT_REQUESTS=1)
    wait_for(lambda: "/p/k9" in site.paths() and not any("/c/" in url for url in unfinished_urls(project)))
    first.process.kill()
    first.wait()
    killed.set()
    second = project.crawl(feed="items.jsonl")
    assert second.code == 0
    assert shop.by_rank({item["sku"]: item for item in second.items}.values()) == shop.ITEMS
    assert (site.paths().count("/c/tea"), site.paths().count("/p/k9")) == (3, 2)


def test_its_failed_pages_are_listed_and_retried(project, serve):
    down = {"/p/k3"}
    site = serve(lambda hit: Reply(status=403) if hit.path in down else shop.answer(hit))
    assert len(project.write(site, shop.BEANS, BY_PATH).crawl().items) == 11
    assert f"{site.url}/p/k3" in project.scrapy("beans", "failed", "s").wait().log
    down.clear()
    assert project.scrapy("beans", "failed", "s", "--retry").wait().code == 0
    assert project.crawl().items == [shop.ITEMS[3]]


def test_what_a_store_can_do_comes_from_its_class():
    class Shared(FileStore):
        shared = True

    def abilities(store):
        config = Config.from_settings(Settings({"BEANS_FRONTIER": store, "CRAWL_FILE": "crawl"}))
        return config.is_durable, config.is_shared

    stores = ["scrapy_beans.frontier.memory.MemoryStore", PATH, Shared, "redis"]
    assert list(map(abilities, stores)) == [(False, False), (True, False), (True, True), (True, True)]


class SharedButForgetful(FileStore):
    durable, shared = False, True


@pytest.mark.parametrize(
    ("store", "message"),
    [
        ("tape", "must be one of 'memory', 'disk', 'redis', or a subclass of scrapy_beans.frontier.Store"),
        (["disk"], r"must be one of .*, not \['disk'\]"),
        ("pathlib.Path", "must be one of .*, not 'pathlib.Path'"),
        ("nowhere.Store", r"cannot import 'nowhere.Store' \(No module named 'nowhere'\)"),
        ("pathlib.Store", "cannot import 'pathlib.Store'"),
        (".Store", "cannot import '.Store'"),
        (Store, "must define claim, exchange, failures, from_settings, notes, overview, retry_failures"),
        (SharedButForgetful, "is shared, so it must also have durable = True"),
        ("scrapy_beans.frontier.disk.DiskStore", "needs a folder. Set JOBDIR"),
    ],
)
def test_a_store_that_cannot_work_is_refused(store, message):
    settings = Settings({"BEANS_FRONTIER": store, "CRAWL_FILE": "crawl"})
    with pytest.raises(SettingsError, match=message):
        build_store(settings, Spider("s"))
