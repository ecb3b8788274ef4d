"""The three stores of the package pass the contract, and so does one from outside it."""

import pytest

from scrapy_beans.testing.store_contract import DurableStoreContract, StoreContract
from tests.frontier.file_store import FileStore
from tests.support.servers import RedisServer


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=())
    yield server
    server.kill()


class TestMemory(StoreContract):
    @pytest.fixture
    def store_settings(self):
        return {"BEANS_FRONTIER": "memory"}


class TestDisk(DurableStoreContract):
    @pytest.fixture
    def store_settings(self, tmp_path):
        return {"BEANS_FRONTIER": "disk", "JOBDIR": str(tmp_path / "job")}


class TestRedis(DurableStoreContract):
    @pytest.fixture
    def store_settings(self, redis_server):
        return {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url}


class TestOutsideStore(DurableStoreContract):
    @pytest.fixture
    def store_settings(self, tmp_path):
        return {"BEANS_FRONTIER": FileStore, "CRAWL_FILE": str(tmp_path / "crawl")}
