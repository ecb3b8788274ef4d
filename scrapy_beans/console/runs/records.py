"""What the console keeps of each run that it started: a folder with its items, its log and its ending."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from scrapy_beans.console.runs.dataset import FORMAT, count_items, find_repeats
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.runtime.atomic_write import write_whole

RUNS_KEPT = 5
LOG_TAIL_BYTES = 4000

_ID = "%Y%m%d-%H%M%S-%f"
_NOT_WHOLE = {
    "stopped": "The run was stopped before its end, so items are missing.",
    "broken": "The run was broken, so items or values may be missing.",
    "failed": "The run failed, so items may be missing.",
    "lost": "The run was cut off, so items are missing.",
}


@dataclass(frozen=True)
class RunRecord:
    """It reads its ending once, so make a new one after the run has ended."""

    folder: Path

    @classmethod
    def all(cls, spider: str) -> list[Self]:
        """Newest first."""
        return [cls(path) for path in sorted(_folder_of(spider).glob("[0-9]*-[0-9]*-[0-9]*"), reverse=True)]

    @classmethod
    def begin(cls, spider: str) -> Self:
        record = cls(_folder_of(spider) / datetime.now(UTC).strftime(_ID))
        record.folder.mkdir(mode=0o700, parents=True)
        return record

    @property
    def items(self) -> Path:
        return self.folder / "items"

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    def note(self, name: str, **facts: Any) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps({"format": FORMAT, **facts}).encode())

    def noted(self, name: str) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            return dict(json.loads((self.folder / f"{name}.json").read_bytes()))
        return {}

    def end(self, account: dict[str, Any]) -> None:
        count, status = count_items(self.items), account["status"]
        counted = (status.get("total") or {}).get("items")
        # Pages are read again after an edit of the rules, or after a kill.
        was_reread = status.get("reread") or (counted is not None and count > counted)
        replaced, are_keyed = find_repeats(self.items) if was_reread else ([], True)
        self.note("ending", account=account, items=count - len(replaced), replaced=replaced, repeats=not are_keyed)

    def log_tail(self) -> str:
        with self.log.open("rb") as file:
            start = file.seek(max(0, self.log.stat().st_size - LOG_TAIL_BYTES))
            return "\n".join(file.read().decode(errors="replace").splitlines()[bool(start) :])

    @cached_property
    def account(self) -> dict[str, Any]:
        """What the crawl's own console answered as it ended, by route."""
        return dict(self.noted("ending").get("account", {}))

    @property
    def kind(self) -> str:
        return str(self.account["status"]["ending"]["kind"]) if self.account else "lost"

    @cached_property
    def count(self) -> int:
        return int(self.noted("ending").get("items") or count_items(self.items))

    @cached_property
    def caveat(self) -> str | None:
        """Why its items are not the whole crawl's."""
        if self.kind != "finished":
            return _NOT_WHOLE[self.kind]
        status = self.account["status"]
        if failed := status["failed"]:
            return f"{failed:,} of the crawl's pages failed, so their items are missing."
        counted = (status.get("total") or status)["items"] or 0
        if self.count + len(self.replaced) < counted:
            return f"The crawl has {counted:,} items. The others were read by a run or a worker outside this console."
        return None

    @cached_property
    def replaced(self) -> set[int]:
        """The numbers of the items that were read again, which `count` and a download leave out."""
        return set(self.noted("ending").get("replaced", ()))

    @cached_property
    def may_repeat(self) -> bool:
        """Whether pages were read again, and some items have no key by which to tell the repeated ones."""
        return bool(self.noted("ending").get("repeats"))

    @property
    def ended_well(self) -> bool:
        return self.count > 0 and self.caveat is None

    def summary(self) -> dict[str, Any]:
        started = datetime.strptime(self.folder.name, _ID).replace(tzinfo=UTC)
        facts = {"started": started.timestamp(), "items": self.count, "ending": self.kind, "caveat": self.caveat}
        return {"id": self.folder.name, **facts, "repeats": self.may_repeat}


def prune(spider: str) -> None:
    """The last run that ended well stays until another has. One with no ending may be another console's."""
    records = [record for record in RunRecord.all(spider) if record.account]
    continued = {record.noted("frontier").get("continues") for record in records}
    good = next((record for record in records if record.ended_well), None)
    older = records[records.index(good) + 1 :] if good else []
    useful = [each for each in records if each.count and each.folder.name not in continued and each not in older]
    # The next run may resume the last one that opened its frontier.
    resumable = next((record for record in records if record.noted("frontier")), None)
    for record in records[1:]:
        if record not in (good, resumable, *useful[:RUNS_KEPT]):
            shutil.rmtree(record.folder, ignore_errors=True)


def _folder_of(spider: str) -> Path:
    return Archive.of(spider).folder.absolute() / "console"
