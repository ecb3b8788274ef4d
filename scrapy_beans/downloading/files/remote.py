"""`FILES_STORE` and `IMAGES_STORE` at the URLs that Scrapy has no store for, such as sftp://, through fsspec."""

import hashlib
import posixpath
from io import BytesIO
from typing import Any

from scrapy.pipelines.files import FilesPipeline
from scrapy.settings import BaseSettings
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from scrapy_beans.runtime.remote.drivers import foreign_scheme
from scrapy_beans.runtime.remote.location import Connection, RemoteLocation


def add_remote_stores(settings: BaseSettings) -> None:
    """Scrapy has no setting for its stores. Its pipelines share this table, and `FileStorage` uses one of them."""
    stores: dict[str, Any] = FilesPipeline.STORE_SCHEMES
    for name in ("FILES_STORE", "IMAGES_STORE"):
        if scheme := foreign_scheme(settings[name], stores):
            stores[scheme] = RemoteFilesStore


class RemoteFilesStore:
    """A store for Scrapy's media pipelines. Making one checks that its folder can be written."""

    def __init__(self, basedir: str) -> None:
        self._location = RemoteLocation(basedir, "FILES_STORE or IMAGES_STORE")
        self._location.check(lambda connection: connection.try_writing(self._location.path))

    def persist_file(
        self, path: str, buf: BytesIO, info: object, meta: object = None, headers: object = None
    ) -> Deferred[None]:
        path = self._inside(path)
        return deferred_from_coro(self._location.run(path, lambda connection: connection.write(path, buf)))

    def stat_file(self, path: str, info: object) -> Deferred[dict[str, Any]]:
        path = self._inside(path)
        return deferred_from_coro(self._location.run(path, lambda each: _stat(each, path), is_patient=False))

    def _inside(self, path: str) -> str:
        return posixpath.join(self._location.path, str(path).lstrip("/"))


def _stat(connection: Connection, path: str) -> dict[str, Any]:
    if connection.size(path) is None:
        return {}
    try:
        modified = connection.fs.modified(path)
    except NotImplementedError:
        return {}
    digest = hashlib.md5(usedforsecurity=False)
    with connection.fs.open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return {"last_modified": modified.timestamp(), "checksum": digest.hexdigest()}
