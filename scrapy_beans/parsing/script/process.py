"""The process that runs scripts, started on first use and again whenever it has died."""

import atexit
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from scrapy_beans.errors import ReadError

_PROGRAM = str(Path(__file__).with_name("worker.py"))


class WorkerProcess:
    def __init__(self) -> None:
        self._reset()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        # A thread of its own, so that pages waiting for it do not fill the loop's default pool.
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="beans-script")

    def ask(self, job: dict[str, Any]) -> dict[str, Any]:
        """The reply to a job. If it holds no "values", its "step" is the one that broke a limit or the worker."""
        request = json.dumps(job).encode() + b"\n"
        with self._lock:
            step, reply = b"null", None
            try:
                for line in self._send(request):
                    if not line.endswith(b"\n"):
                        break
                    if line.startswith(b"{"):
                        reply = json.loads(line)
                        break
                    step = line
            except OSError as error:
                raise ReadError(f"the JavaScript process failed ({error})") from None
            finally:
                # After an interruption, too: the unread reply would be taken for the next page's.
                if reply is None:
                    self.stop()
        return reply or {"step": json.loads(step)}

    def _send(self, request: bytes) -> IO[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            # In a session of its own, it outlives the Ctrl-C that asks a crawl to finish its pages.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        jobs, replies = self._process.stdin, self._process.stdout
        assert jobs and replies
        jobs.write(request)
        jobs.flush()
        return replies

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()
