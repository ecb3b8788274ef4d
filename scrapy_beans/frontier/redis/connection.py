"""The thread that talks to Redis, and waits out its outages."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from scrapy_beans.errors import FrontierError
from scrapy_beans.frontier.redis.server import OutageError, RedisClient

logger = logging.getLogger(__name__)

LAST_CHANCE_SECONDS = 2
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1


class RedisConnection:
    """`context` gives what every call says. `beat` is the longest that a worker may be silent."""

    def __init__(self, server: RedisClient, context: Callable[[], dict[str, Any]], beat: float) -> None:
        self._server = server
        self._context = context
        self._beat = beat
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        # A daemon, so that a socket which hangs cannot hold up the exit.
        self._thread = Thread(target=self._serve, name="scrapy-beans-redis", daemon=True)
        self._stopped = Event()
        self._gave_up_at = math.inf
        self._cut_off = False
        self.renewing = False

    async def call(self, job: str, *, patient: bool = True, **ask: Any) -> Any:
        """Run a job of jobs.lua. Unless `patient`, an outage is an error."""
        return await self.on_thread(lambda: self._persist({"job": job, **ask}, patient))

    async def on_thread(self, task: Callable[[], Any]) -> Any:
        if self._stopped.is_set():
            raise FrontierError(f"The connection to {self._server.name} is closed.")
        if self._thread.ident is None:
            self._thread.start()
        outcome: Future[Any] = Future()
        self._tasks.put((task, outcome))
        began, answer = time.monotonic(), asyncio.wrap_future(outcome)
        try:
            while not (await asyncio.wait([answer], timeout=0.5))[0]:
                if time.monotonic() > max(began, self._gave_up_at) + LAST_CHANCE_SECONDS and not outcome.done():
                    self.stop()
                    raise self._given_up()
            return answer.result()
        finally:
            answer.cancel()

    def give_up(self) -> None:
        self._gave_up_at = min(self._gave_up_at, time.monotonic())

    def stop(self) -> None:
        self.renewing = False
        self._stopped.set()
        self._tasks.put(None)

    def _given_up(self) -> FrontierError:
        return FrontierError(
            f"Stopped waiting for {self._server.name}. Once it is back, run the crawl again to resume it."
        )

    def _serve(self) -> None:
        while work := self._next_task():
            task, outcome = work
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(task())
                except Exception as error:
                    outcome.set_exception(error)
        self._server.disconnect()

    def _next_task(self) -> tuple[Callable[[], Any], Future[Any]] | None:
        """Renews the leases meanwhile: a worker whose event loop is held up by a slow callback is not dead."""
        while True:
            try:
                return self._tasks.get(timeout=self._beat)
            except Empty:
                if self.renewing:
                    # The next exchange meets the same fault, and has a caller to tell.
                    with suppress(OutageError, FrontierError):
                        self._run({"job": "renew"})

    def _run(self, ask: dict[str, Any]) -> Any:
        whole = {**ask, **self._context(), "was_cut_off": self._cut_off}
        # Lua's JSON reader refuses the escape of a lone surrogate, but passes its bytes through.
        return json.loads(self._server.run(json.dumps(whole, ensure_ascii=False).encode(errors="surrogatepass")))

    def _persist(self, ask: dict[str, Any], patient: bool) -> Any:
        pause = FIRST_PAUSE_SECONDS
        while not self._stopped.is_set():
            try:
                answer = self._run(ask)
            except OutageError as outage:
                self._note_outage(outage, patient)
                self._stopped.wait(pause)
                pause = min(2 * pause, self._beat, LONGEST_PAUSE_SECONDS)
            else:
                if self._cut_off:
                    logger.info("%s is back.", self._server.name)
                self._cut_off = False
                return answer
        raise self._given_up()

    def _note_outage(self, outage: OutageError, patient: bool) -> None:
        if not (patient or outage.loading):
            raise FrontierError(
                f"Cannot use {self._server.name}. Check that it runs, and the REDIS_* settings. The fault: {outage}"
            ) from outage
        if not self._cut_off:
            logger.warning("%s is out of service, so the crawl waits for it: %s", self._server.name, outage)
        self._cut_off = True
