"""What is kept between runs: baselines, the record of each run, example pages, and the pages for a repair."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from scrapy_beans.monitoring.fields import FieldHealth, Schema, Watched
from scrapy_beans.monitoring.run import Run
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Finding
from scrapy_beans.runtime.atomic_write import write_whole
from scrapy_beans.runtime.data_folder import data_folder

logger = logging.getLogger(__name__)

T = TypeVar("T")

VERSION = 1
KEPT = {"baselines": 200, "runs": 1000, "pages": 100, "kept": 200}
_PRIVATE = ("pages", "kept")


def as_baseline(schema: Schema, tally: Tally) -> Tally:
    """The counts, with a mark for each field and followed link that the spider had then."""
    baseline = Tally(tally.counts.copy(), values=dict(tally.values))
    for each in schema.fields:
        baseline.counts[f"known/{each.name}"] = 1
        if each.follows:
            baseline.counts[f"follows/{each.name}"] = 1
    return baseline


def can_replace(tally: Tally, baseline: Tally) -> bool:
    """Whether a run may replace the baseline. It may not if it newly ignored over a tenth of the baseline's pages."""
    return tally.counts["ignored"] - baseline.counts["ignored"] <= baseline.pages / 10


def next_baseline(schema: Schema, tally: Tally, earlier: Tally | None, findings: list[Finding]) -> Tally:
    """The next baseline. A field that fell keeps its earlier rate, or its loss would no longer be a surprise."""
    baseline = as_baseline(schema, tally)
    fallen = {finding.subject for finding in findings if finding.change}
    for each in schema.fields:
        if earlier and each.name in fallen:
            _set_health(baseline, each, each.health(earlier))
    return baseline


def as_past(schema: Schema, saved: Tally) -> Tally:
    """A saved baseline as counts that later ones can be added to. A field that it lacks counts as never tried."""
    past = Tally(saved.counts.copy(), values=saved.values)
    for each in schema.fields:
        if f"known/{each.name}" not in saved.counts:
            _set_health(past, each, FieldHealth(0, 0, 0, 0))
    return past


def without_changes(baseline: Tally, findings: list[Finding]) -> Tally:
    """The baseline without the fields and beans that these findings report as changed, to accept their loss."""
    counts = baseline.counts.copy()
    for finding in findings:
        if finding.change:
            del counts[f"known/{finding.subject}"], counts[f"pages/{finding.subject}"]
            del counts[f"reads/{finding.subject}"], counts[f"links/{finding.subject.removesuffix(' links')}/routed"]
            if finding.subject == "items":
                del counts["items"], counts["discarded"]
    return Tally(counts, values=baseline.values)


def _set_health(tally: Tally, watched: Watched, health: FieldHealth) -> None:
    # A bean's fields share one count of reads, so `unread` makes up the difference, and may be negative.
    gaps = {"missing": health.missing, "lost": health.failed, "unread": tally.counts[watched.per] - health.tries}
    for gap, count in gaps.items():
        tally.counts[f"fields/{watched.name}/{gap}"] = count


class Archive:
    """One spider's files. Each has a single writer, so workers can share the folder.

    A file that cannot be read or written is logged as a warning, and the crawl goes on.
    """

    def __init__(self, folder: Path, shared: Path | None = None) -> None:
        """What the `shared` folder holds belongs to no project in particular. It is read, and never written."""
        self.folder = folder
        self.is_read_only = False
        """If set, nothing is saved."""
        self._unsaved: set[Path] = set()
        self._folders = [folder, shared] if shared else [folder]

    @classmethod
    def of(cls, spider: str, project: str | None = None) -> "Archive":
        """Scrapyd runs all its projects in one folder, and names each job's in `SCRAPY_PROJECT`."""
        path = data_folder(_file_name(spider))
        project = project or os.environ.get("SCRAPY_PROJECT", "default")
        return cls(path) if project == "default" else cls(path / "projects" / _file_name(project), path)

    def projects(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("projects/*"))

    def baseline(self, key: str) -> Tally | None:
        found = (_load(folder / "baselines" / f"{key}.json", Tally.from_data) for folder in self._folders)
        return next(filter(None, found), None)

    def save_baseline(self, key: str, tally: Tally) -> None:
        self._save("baselines", key, {"counts": tally.counts, "values": tally.values})

    def runs(self) -> list[Run]:
        """Oldest first."""
        runs = (_load(path, Run.from_data) for folder in self._folders for path in folder.glob("runs/*.json"))
        return sorted(filter(None, runs), key=lambda run: (run.started, run.id))

    def run(self, run_id: str) -> Run | None:
        found = (_load(folder / "runs" / f"{_file_name(run_id)}.json", Run.from_data) for folder in self._folders)
        return next(filter(None, found), None)

    def save_run(self, run: Run) -> None:
        self._save("runs", run.id, run.data())

    def save_page(self, subject: str, body: bytes) -> str:
        suffix = "json" if body.lstrip()[:1] in (b"{", b"[") else "html"
        return self._write("pages", f"{_file_name(subject)}.{suffix}", body)

    def kept(self, bean: str, build: Callable[[Any], T]) -> T | None:
        """A bean's kept pages are one file, so that two workers that save them at once cannot mix them up."""
        found = (_load(folder / "kept" / f"{_file_name(bean)}.json", build) for folder in self._folders)
        return next(filter(None, found), None)

    def has_kept_pages(self, bean: str | None = None) -> bool:
        """Whether there is a file for this bean, or for any, even if it cannot be read."""
        return any(any(folder.glob(f"kept/{_file_name(bean) if bean else '*'}.json")) for folder in self._folders)

    def save_kept(self, bean: str, data: dict[str, Any]) -> None:
        self._save("kept", _file_name(bean), data)

    def _save(self, kind: str, name: str, data: dict[str, Any]) -> None:
        self._write(kind, f"{name}.json", json.dumps({"version": VERSION, **data}).encode())

    def _write(self, kind: str, name: str, content: bytes) -> str:
        if self.is_read_only:
            return ""
        path = self.folder / kind / name
        try:
            is_new = not path.exists()
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind in _PRIVATE:
                # A page may show a member's session. Closing the folder also covers the pages that are there already.
                with suppress(PermissionError):
                    path.parent.chmod(0o700)
            write_whole(path, content, private=kind in _PRIVATE)
        except OSError as error:
            if path not in self._unsaved:
                self._unsaved.add(path)
                logger.warning("%s could not be saved: %s", path, error)
            return ""
        # Another worker may be pruning too.
        with suppress(OSError):
            files = path.parent.iterdir() if is_new else ()
            for old in sorted(files, key=lambda each: each.stat().st_mtime_ns)[: -KEPT[kind]]:
                old.unlink()
        return str(path)


def daily_totals(runs: list[Run]) -> dict[str, Counter[str]]:
    """A day's `failed` are the pages that its crawls were left with, so one that was mended that day is none."""
    days: dict[str, Counter[str]] = {}
    counted: dict[str, set[str]] = {}
    for run in sorted(runs, key=lambda run: -run.updated):
        crawl = {run.id, *run.partners}
        for day, counts in run.days.items():
            days.setdefault(day, Counter()).update(counts)
            if not counted.setdefault(day, set()).isdisjoint(crawl):
                days[day]["failed"] -= counts.get("failed", 0)
            counted[day] |= crawl
        days.setdefault(run.started[:10], Counter()).update(runs=1, broken=int(run.verdict == "broken"))
    return dict(sorted(days.items()))


def _load(path: Path, build: Callable[[Any], T]) -> T | None:
    try:
        data = json.loads(path.read_bytes())
        if (version := data.pop("version")) != VERSION:
            raise ValueError(f"it has version {version}, and this release reads {VERSION}")
        return build(data)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.warning("%s cannot be read, so it is ignored: %r", path, error)
        return None


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)
