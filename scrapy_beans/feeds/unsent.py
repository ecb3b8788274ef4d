"""The local files in which remote feeds wait for their upload."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote
from uuid import uuid4

from scrapy_beans.runtime.data_folder import data_folder

if sys.platform != "win32":
    import fcntl

_MARKER = "resumable-v1.lock"
_LOGIN = re.compile(r"(?<=://)[^/]*@")
_UNFIT_FOR_A_PATH = re.compile(r'[%:\\*?"<>|]|(?<=/)[./]')


@dataclass
class UnsentBatch:
    path: Path
    url: str
    """Without its login."""
    overwrites: bool


class UnsentFolder:
    """One run's folder. A batch is at `append` or `overwrite`, then its URL, which tells a later run what to do."""

    def __init__(self, spider_name: str) -> None:
        self.path = data_folder(quote(spider_name, safe="")).absolute() / "unsent" / uuid4().hex
        self._marker: IO[bytes] | None = None

    def path_for(self, url: str, *, overwrites: bool) -> Path:
        place = _LOGIN.sub("", url, 1).replace("://", "/", 1)
        escaped = _UNFIT_FOR_A_PATH.sub(lambda found: f"%{ord(found[0]):02X}", place)
        return self.path / ("overwrite" if overwrites else "append") / escaped

    def open(self, *, is_resumable: bool) -> None:
        """What a resumable run leaves is for the next one to upload. The lock says that it is still running."""
        self.path.mkdir(parents=True)
        if is_resumable:
            self._marker = (self.path / _MARKER).open("wb")
            if sys.platform != "win32":
                fcntl.flock(self._marker, fcntl.LOCK_EX)

    def close(self) -> None:
        if self._marker:
            self._marker.close()
        _remove_if_sent(self.path)

    def abandoned(self) -> Iterator[UnsentBatch]:
        """The batches of resumable runs that have ended. No other worker gets one until the caller has moved on."""
        for marker in self.path.parent.glob(f"*/{_MARKER}"):
            folder = marker.parent
            # A folder with no batch may be that of a run which has yet to lock it.
            if folder == self.path or not _batches(folder):
                continue
            with suppress(BlockingIOError, FileNotFoundError), marker.open("rb") as lock:
                if sys.platform != "win32":
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path in _batches(folder):
                    mode, scheme, *rest = path.relative_to(folder).parts
                    yield UnsentBatch(path, f"{scheme}://{unquote('/'.join(rest))}", mode == "overwrite")
                _remove_if_sent(folder)


def _batches(folder: Path) -> list[Path]:
    return sorted(path for path in _files(folder) if path.suffix != ".torn")


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name != _MARKER]


def _remove_if_sent(folder: Path) -> None:
    if not _files(folder):
        shutil.rmtree(folder, ignore_errors=True)
