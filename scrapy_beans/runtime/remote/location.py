"""Reading and writing at one URL, off the reactor, and so that nobody sees half a file."""

import asyncio
import posixpath
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import IO, Any, TypeVar
from urllib.parse import unquote
from uuid import uuid4

from scrapy_beans.errors import BeansError, SettingsError, describe
from scrapy_beans.runtime.blocking import CallThread
from scrapy_beans.runtime.remote.drivers import Driver, driver_for
from scrapy_beans.secrets import Passwords, refuse_raw_password

T = TypeVar("T")

PAUSES: Sequence[float] = (0, 2, 10, 30)
"""The seconds before each new try. The first is for a connection that has died, so it need not wait."""
_CHECK_SECONDS = 90
_IDLE_SECONDS = 60


class RemoteLocation:
    """A file or a folder. Making one connects to nothing, and raises `SettingsError` for a URL that cannot work."""

    def __init__(self, url: str, setting: str) -> None:
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower()
        self._setting = setting
        try:
            refuse_raw_password(url)
        except SettingsError as error:
            raise SettingsError(str(error).replace("BEANS_SINKS", setting)) from None
        self._driver = driver_for(scheme, setting)
        try:
            self._options, path = self._driver.locate(f"{scheme}://{rest}")
        except ValueError as error:
            passwords = Passwords(url, {})
            raise SettingsError(f"{setting}, {passwords.safe_url}: {passwords.hide(str(error))}.") from None
        self.path = unquote(path)
        self._passwords = Passwords(url, self._options | {"secret": self._options.get("connection_string")})
        self.name = self._passwords.safe_url

    def check(self, call: Callable[["Connection"], object]) -> None:
        """Try the call once, and raise `SettingsError` if it fails. This blocks, so it is for before the crawl."""
        thread = _ConnectionThread()
        future = thread.submit(partial(thread.call, self._driver, self._options, call))
        thread.submit(thread.disconnect)
        thread.stop()
        try:
            future.result(_CHECK_SECONDS)
        except SettingsError:
            raise
        except Exception as error:
            reason = self._describe(error) if future.done() else "the server does not answer"
            raise SettingsError(f"{self._setting}: cannot write to {self.name} ({reason}).") from None

    async def run(self, path: str, call: Callable[["Connection"], T], *, is_patient: bool = True) -> T:
        """Make a call about `path`, and try it again on a new connection if it fails. Raises `BeansError`."""
        # Calls about one file share a thread, so they never overlap.
        thread = _THREADS[hash(path) % len(_THREADS)]
        pauses = iter(PAUSES if is_patient else PAUSES[:1])
        while True:
            try:
                return await asyncio.wrap_future(thread.submit(partial(thread.call, self._driver, self._options, call)))
            except BeansError:
                raise
            except Exception as error:
                if (pause := next(pauses, None)) is None:
                    raise BeansError(self._describe(error)) from None
            await asyncio.sleep(pause)

    def _describe(self, error: Exception) -> str:
        return " ".join(describe(error, self._passwords.hide).split())


class Connection:
    """What we do on a server. Every method blocks."""

    def __init__(self, driver: Driver, options: dict[str, Any]) -> None:
        self._driver = driver
        self.fs = driver.connect(options)

    def close(self) -> None:
        with suppress(Exception):
            self._driver.disconnect(self.fs)

    def size(self, path: str) -> int | None:
        """None if there is no such file. fsspec's `exists` would also say so when the server is down."""
        self.fs.invalidate_cache()
        try:
            info = self.fs.info(path)
        except FileNotFoundError:
            return None
        if info["type"] == "directory":
            raise IsADirectoryError(f"{path} is a folder")
        return int(info["size"] or 0)

    def try_writing(self, folder: str) -> None:
        path = _scratch_name(folder)
        self.write(path, BytesIO(b"scrapy-beans checks that it can write here.\n"))
        self._discard(path)

    def write(self, path: str, content: IO[bytes]) -> None:
        """Upload under another name, which becomes `path` once all of it has arrived."""
        folder = posixpath.dirname(path)
        if folder and not self.fs.isdir(folder):
            self.fs.makedirs(folder, exist_ok=True)
        scratch = _scratch_name(folder)
        try:
            content.seek(0)
            with self._driver.open_new(self.fs, scratch) as file:
                shutil.copyfileobj(content, file)
            if (size := self.size(scratch)) != content.tell():
                raise OSError(f"the server has kept {size or 0} of {content.tell()} bytes")
            self._replace(scratch, path)
        except Exception:
            self._discard(scratch)
            raise

    def _replace(self, scratch: str, path: str) -> None:
        try:
            self._rename(scratch, path)
        except Exception:
            if self.size(path) is None or self.size(scratch) is None:
                raise
            # Some servers rename nothing over a file.
            previous = f"{scratch}.previous"
            self._rename(path, previous)
            try:
                self._rename(scratch, path)
            except Exception:
                self._rename(previous, path)
                raise
            self._discard(previous)

    def _rename(self, old: str, new: str) -> None:
        self._driver.rename(self.fs, old, new)
        if self.size(old) is not None:
            raise OSError(f"the server did not rename {old} to {new}")

    def _discard(self, path: str) -> None:
        with suppress(Exception):
            self.fs.rm_file(path)


def _scratch_name(folder: str) -> str:
    """Hadoop, Spark and pyarrow skip a name that begins with a dot."""
    return posixpath.join(folder, f".beans-{uuid4().hex}.part")


class _ConnectionThread(CallThread):
    """Few drivers are safe to share, so each thread has its own connections. It closes them when it has no work."""

    def __init__(self) -> None:
        super().__init__("beans-remote", idle_seconds=_IDLE_SECONDS, on_idle=self.disconnect)
        self._connections: dict[str, Connection] = {}

    def call(self, driver: Driver, options: dict[str, Any], call: Callable[[Connection], T]) -> T:
        key = repr((driver.filesystem, options))
        if key not in self._connections:
            self._connections[key] = Connection(driver, options)
        try:
            return call(self._connections[key])
        except Exception:
            self._connections.pop(key).close()
            raise

    def disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()


# They belong to the process, since Scrapy's pipelines neither give a store their crawler nor close it.
_THREADS = [_ConnectionThread() for _ in range(4)]
