"""Reading a page's variables: plain literals here, and all others in a worker process that runs the scripts."""

import asyncio
import atexit
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.json import parse_json
from scrapy_beans.parsing.script.scanning import plain_literal, scripts_naming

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


STATEMENT_SECONDS = 1.0
PAGE_SECONDS = 15.0
MEMORY_BYTES = 256 * 2**20

_NAME = re.compile(r"(?!\d)[\w$]+(?:\.(?!\d)[\w$]+)*")
_WORKER = WorkerProcess()


def check_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DeclarationError(
            f'{name!r} is not a JavaScript name. Give a global or dotted name, such as "app.config", '
            "and put indexes in the path."
        )


def evaluate(scripts: Sequence[str], names: Sequence[str], markup_names: list[str] | None = None) -> dict[str, Any]:
    """Run the scripts and read each name as JSON data, None if it is undefined, or a `ReadError`. Blocks.

    `markup_names` are the globals that the page's elements define, or None if a library may define any.
    """
    values = evaluate_literals(scripts, names)
    if not (rest := [name for name in names if name not in values]):
        return values
    try:
        answers = _run(list(scripts), rest, markup_names)
    except ReadError as error:
        return values | dict.fromkeys(rest, error)
    return values | {name: _value(name, answers[name]) for name in rest}


def evaluate_literals(scripts: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """`evaluate` for just those names that need no engine. It is quick enough for the event loop."""
    return {name: _value(name, {"json": found}) for name in names if (found := plain_literal(name, scripts))}


async def evaluate_async(
    scripts: Sequence[str], names: Sequence[str], markup_names: list[str] | None = None
) -> dict[str, Any]:
    """`evaluate`, leaving the event loop free."""
    return await asyncio.get_running_loop().run_in_executor(_WORKER.thread, evaluate, scripts, names, markup_names)


def _run(scripts: list[str], names: list[str], markup_names: list[str] | None) -> Any:
    """A step that breaks a limit takes the engine with it, so the page starts again without that step."""
    if find_spec("quickjs") is None:
        raise ReadError(
            "the variable is no plain literal, and no JavaScript engine is installed",
            "Run `pip install quickjs-ng`, which needs a C compiler on Intel macOS and Windows on ARM. "
            "Or read it with Regex, or use browser=True.",
        )
    skip: list[str] = []
    job = {"scripts": scripts, "names": names, "skip": skip, "seconds": STATEMENT_SECONDS, "memory": MEMORY_BYTES}
    naming = [at for name in names for at in scripts_naming(name, scripts)]
    end = time.monotonic() + PAGE_SECONDS
    while (left := end - time.monotonic()) > 0:
        reply = _WORKER.ask({**job, "naming": naming, "markup_names": markup_names, "seconds_left": left})
        if "values" in reply:
            return reply["values"]
        step = reply["step"]
        if step in skip:  # Even working out what the statement writes was too much, so its whole script goes.
            step = step.partition(".")[0]
        if step is None or step in skip:
            raise ReadError("the JavaScript engine failed on this page", "Read it with Regex, or use browser=True.")
        skip.append(step)
    raise ReadError(
        f"the page's scripts ran for over {PAGE_SECONDS:g} seconds", "Read it with Regex, or use browser=True."
    )


def _value(name: str, answer: dict[str, str]) -> Any:
    if "doubt" in answer:
        return ReadError(
            f"{name} may be stale or incomplete: {answer['doubt']}",
            "Name only the part that you need, read it with Regex, or use browser=True.",
        )
    if "error" in answer:
        return ReadError(f"{name} cannot be read as JSON ({answer['error']})", "Name a part of it, or use Regex.")
    try:
        return parse_json(answer["json"])
    except ReadError as error:
        return error
