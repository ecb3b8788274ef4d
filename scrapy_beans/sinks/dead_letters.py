"""The file for items that a sink did not take."""

import datetime as dt
import json
import os
import threading
from collections.abc import Sequence
from urllib.parse import quote
from uuid import uuid4

from scrapy_beans.runtime.atomic_write import open_private
from scrapy_beans.runtime.data_folder import data_folder
from scrapy_beans.sinks.sink import Record

VERSION = 1


class DeadLetterFile:
    """One file for each run, so that workers can share the folder. It is made with its first line."""

    def __init__(self, spider: str) -> None:
        name = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{uuid4().hex[:8]}.jsonl"
        self.path = (data_folder(quote(spider, safe="")) / "set-aside" / name).absolute()
        self._lock = threading.Lock()

    def add(self, sink: str, kind: str, entries: Sequence[tuple[Record, str]]) -> None:
        """Blocks until the records, each with its reason, are on the disk."""
        head = {"version": VERSION, "time": dt.datetime.now(dt.UTC).isoformat(), "sink": sink, "kind": kind}
        # Whoever loads the file's items again must not bring a gone one back.
        content = "key" if kind == "undeleted" else "item"
        lines = [
            head
            | {"reason": reason, "bean": record.bean.__name__, "name": record.name, content: record.data}
            | ({"failed": sorted(record.failed)} if record.failed else {})
            for record, reason in entries
        ]
        with self._lock:
            changed = [new.parent for new in (self.path, *self.path.parents) if not new.exists()]
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a", encoding="ascii", opener=open_private) as file:
                file.writelines(json.dumps(line) + "\n" for line in lines)
                file.flush()
                os.fsync(file.fileno())
            for folder in changed if os.name == "posix" else ():
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
