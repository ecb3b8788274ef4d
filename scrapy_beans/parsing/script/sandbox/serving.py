"""One JSON job a line in; out, a line for each step begun and then the reply, until the input closes."""

import faulthandler
import gc
import json
import os
import signal
import sys
import time
from typing import Any

from .engine import Engine, OverLimitError, ThrownError
from .page import PageRun


def serve() -> None:
    gc.set_threshold(50_000)  # Analysis makes many small objects and few cycles.
    for line in sys.stdin.buffer:
        reply = _answer(json.loads(line))
        _die_in(0)
        _send(json.dumps(reply))


def _answer(job: dict[str, Any]) -> dict[str, Any]:
    end = time.monotonic() + job["seconds_left"]

    def begin(step: str) -> bool:
        if time.monotonic() > end:
            raise OverLimitError
        _send(json.dumps(step))
        _die_in(2 * job["seconds"])
        return step not in job["skip"]

    page = PageRun(Engine(job["seconds"], job["memory"]), begin, job["markup_names"])
    try:
        page.run(job["scripts"], job["naming"])
        return {"values": {name: page.read(name) for name in job["names"]}}
    except (OverLimitError, ThrownError):
        return {}


def _send(line: str) -> None:
    try:
        print(line, flush=True)
    except OSError:
        os._exit(0)  # The parent is gone.


def _die_in(seconds: float) -> None:
    """Some built-ins ignore the engine's time limit. These watchdogs need neither the GIL nor a living parent."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        # Processor time, so that a busy machine costs no value.
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
