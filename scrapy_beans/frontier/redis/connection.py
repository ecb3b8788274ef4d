"""Talking to Redis from a thread of its own: what its errors mean, and waiting out its outages."""

import asyncio
import hashlib
import json
import logging
import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event
from typing import Any

from scrapy.settings import BaseSettings

from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.runtime.blocking import CallThread, backoff

with needing("redis", 'BEANS_FRONTIER = "redis"'):
    from redis import exceptions
    from redis.backoff import NoBackoff
    from redis.client import NEVER_DECODE
    from redis.retry import Retry
    from scrapy_redis.connection import get_redis_from_settings

logger = logging.getLogger(__name__)

_TRANSIENT = re.compile(r"(^|-)(OOM|MISCONF|READONLY|BUSY|LOADING|MASTERDOWN|NOREPLICAS) ")
# The client drops the code from the text of an error for which it has a class.
_OUTAGES = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
    exceptions.MasterDownError,
)
_CLUSTER = (exceptions.ClusterCrossSlotError, exceptions.ClusterDownError, exceptions.MovedError)


class OutageError(Exception):
    """A fault that waiting may cure."""

    @property
    def loading(self) -> bool:
        return isinstance(self.__cause__, exceptions.BusyLoadingError)


class RedisClient:
    """Runs one Lua script, whose ARGV is a call's JSON and then `arguments`.

    A script may find more keys by their prefix. Declaring two `keys` makes any node of a cluster refuse it.
    """

    def __init__(self, settings: BaseSettings, script: bytes, keys: Sequence[str], *arguments: str) -> None:
        try:
            self._client = get_redis_from_settings(settings)
        except (TypeError, ValueError) as error:
            # The client's own message can quote part of a password.
            raise SettingsError(
                f"The REDIS_* settings do not describe a server ({type(error).__name__}). Check REDIS_PARAMS, and "
                "that REDIS_URL is like redis://:password@host:6379/0, with the password percent-encoded."
            ) from None
        self._client.set_retry(Retry(NoBackoff(), 0))
        self._script, self._keys, self._arguments = script, keys, arguments
        self._digest = hashlib.sha1(script, usedforsecurity=False).hexdigest().encode()
        where = self._client.connection_pool.connection_kwargs
        self.name = "Redis at " + (where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}")

    def run(self, ask: bytes) -> Any:
        """The script's answer, as JSON in bytes."""
        try:
            try:
                return self._evaluate("EVALSHA", self._digest, ask)
            except exceptions.NoScriptError:
                return self._evaluate("EVAL", self._script, ask)
        except exceptions.AuthenticationError as error:
            raise FrontierError(f"{self.name} refused the password. Check REDIS_URL or REDIS_PARAMS.") from error
        except exceptions.NoPermissionError as error:
            keys = self._keys[0].rpartition(":")[0]
            raise FrontierError(f"{self.name}: this user's ACL must allow scripts and ~{keys}:* ({error})") from error
        except (exceptions.RedisError, OSError) as error:
            # By exact type, since a replica's `MasterDownError` is a `ClusterDownError` too.
            if type(error) in _CLUSTER or "in cluster mode" in str(error):
                raise FrontierError(
                    f"{self.name} is part of a Redis Cluster, which is not supported. Use a single server."
                ) from error
            if isinstance(error, (*_OUTAGES, OSError)) or _TRANSIENT.search(str(error)):
                # After a failover, only a new connection reaches the new primary.
                self.disconnect()
                raise OutageError(str(error)) from error
            raise FrontierError(f"{self.name}: {str(error).removeprefix('REFUSED ')}") from error

    def warn_if_forgetful(self) -> None:
        try:
            info = self._client.info()
            if str(info.get("maxmemory_policy")).startswith("allkeys"):
                logger.warning(
                    "%s may evict parts of the crawl, which stops it. Set its maxmemory-policy to noeviction.",
                    self.name,
                )
            if not info.get("aof_enabled") and not any(self._client.config_get("save").values()):
                logger.warning(
                    "%s has persistence off, so its restart would lose the crawl. Set appendonly to yes.", self.name
                )
        except exceptions.RedisError as error:
            # Hosted servers often forbid these commands.
            logger.debug("Could not read the configuration of %s: %s", self.name, error)

    def disconnect(self) -> None:
        self._client.connection_pool.disconnect()

    def _evaluate(self, command: str, script: bytes, ask: bytes) -> Any:
        arguments = (len(self._keys), *self._keys, ask, *self._arguments)
        return self._client.execute_command(command, script, *arguments, **{NEVER_DECODE: True})


LAST_CHANCE_SECONDS = 2
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1


class RedisConnection:
    """Runs the script on a thread of its own, and retries through outages.

    `context` gives the arguments of every call. After `renew_after` idle seconds it renews the worker's leases.
    """

    def __init__(self, server: RedisClient, context: Callable[[], dict[str, Any]], renew_after: float) -> None:
        self._server = server
        self._context = context
        self._renew_after = renew_after
        self._thread = CallThread("scrapy-beans-redis", idle_seconds=renew_after, on_idle=self._renew_leases)
        self._stopped = Event()
        self._gave_up_at = math.inf
        self._cut_off = False
        self.renewing = False

    async def call(self, job: str, *, wait_out_outage: bool = True, **ask: Any) -> Any:
        """Run a job of the script. An outage is an error, unless `wait_out_outage` is set."""
        return await self.on_thread(lambda: self._run_with_retries({"job": job, **ask}, wait_out_outage))

    async def on_thread(self, task: Callable[[], Any]) -> Any:
        if self._stopped.is_set():
            raise FrontierError(f"The connection to {self._server.name} is closed.")
        outcome = self._thread.submit(task)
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
        if not self._stopped.is_set():
            self._stopped.set()
            self._thread.submit(self._server.disconnect)
            self._thread.stop()

    def _given_up(self) -> FrontierError:
        return FrontierError(
            f"Stopped waiting for {self._server.name}. Once it is back, run the crawl again to resume it."
        )

    def _renew_leases(self) -> None:
        """A worker whose event loop is held up by a slow callback must not count as dead."""
        if self.renewing:
            # The next exchange meets the same fault, and has a caller to tell.
            with suppress(OutageError, FrontierError):
                self._run({"job": "renew"})

    def _run(self, ask: dict[str, Any]) -> Any:
        whole = {**ask, **self._context(), "was_cut_off": self._cut_off}
        # Lua's JSON reader refuses the escape of a lone surrogate, but passes its bytes through.
        return json.loads(self._server.run(json.dumps(whole, ensure_ascii=False).encode(errors="surrogatepass")))

    def _run_with_retries(self, ask: dict[str, Any], wait_out_outage: bool) -> Any:
        pauses = backoff(FIRST_PAUSE_SECONDS, min(self._renew_after, LONGEST_PAUSE_SECONDS))
        while not self._stopped.is_set():
            try:
                answer = self._run(ask)
            except OutageError as outage:
                self._note_outage(outage, wait_out_outage)
                self._stopped.wait(next(pauses))
            else:
                if self._cut_off:
                    logger.info("%s is back.", self._server.name)
                self._cut_off = False
                return answer
        raise self._given_up()

    def _note_outage(self, outage: OutageError, wait_out_outage: bool) -> None:
        if not (wait_out_outage or outage.loading):
            raise FrontierError(
                f"Cannot use {self._server.name}. Check that it runs, and the REDIS_* settings. The fault: {outage}"
            ) from outage
        if not self._cut_off:
            logger.warning("%s is out of service, so the crawl waits for it: %s", self._server.name, outage)
        self._cut_off = True
