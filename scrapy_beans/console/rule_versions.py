"""The texts that a rule file has had, kept to go back to."""

import re
import time
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from scrapy_beans.runtime.atomic_write import write_whole
from scrapy_beans.runtime.data_folder import data_folder

FORMAT = 1
VERSIONS_KEPT = 50
_FILE_NAME = re.compile(r"\d{20}-[0-9a-f]{16}")


class RuleVersions:
    """Each version is a private copy named `NANOSECONDS-DIGEST`, so workers can share the folder without a lock."""

    def __init__(self, spider_name: str, file_name: str) -> None:
        self.folder = data_folder(quote(spider_name, safe="")) / "rule-versions" / f"v{FORMAT}" / file_name

    def keep(self, source: bytes) -> None:
        """A text that comes back moves to the top."""
        digest, kept = sha256(source).hexdigest()[:16], self._paths()
        if kept and kept[0].name.endswith(digest):
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # After the newest even if the clock is coarse, or was set back.
        moment = max([time.time_ns(), *(_nanoseconds(path) + 1 for path in kept[:1])])
        write_whole(self.folder / f"{moment:020}-{digest}", source, private=True)
        others = [path for path in kept if not path.name.endswith(digest)]
        for path in set(kept).difference(others[: VERSIONS_KEPT - 1]):
            path.unlink(missing_ok=True)

    def times(self) -> dict[str, datetime]:
        """When each version was kept, by its id, newest first."""
        return {_id(path): datetime.fromtimestamp(_nanoseconds(path) // 10**9, UTC) for path in self._paths()}

    def read(self, version_id: str) -> bytes | None:
        return next((path.read_bytes() for path in self._paths() if _id(path) == version_id), None)

    def _paths(self) -> list[Path]:
        return sorted((path for path in self.folder.glob("*") if _FILE_NAME.fullmatch(path.name)), reverse=True)


def _nanoseconds(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _id(path: Path) -> str:
    return path.name.partition("-")[2]
