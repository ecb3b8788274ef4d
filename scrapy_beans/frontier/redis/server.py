"""Blocking calls to the Redis server, and what its errors mean."""

import hashlib
import logging
import re
from importlib.resources import files
from typing import Any

from scrapy.settings import BaseSettings

from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.extras import needing

with needing("redis", 'BEANS_FRONTIER = "redis"'):
    from redis import exceptions
    from redis.backoff import NoBackoff
    from redis.client import NEVER_DECODE
    from redis.retry import Retry
    from scrapy_redis.connection import get_redis_from_settings

logger = logging.getLogger(__name__)

_PARTS = ("state", "queue", "starts", "failures", "claims", "leases", "pushed", "workers", "exchange", "jobs")
_SCRIPT = b"\n".join((files(__package__) / "lua" / f"{part}.lua").read_bytes() for part in _PARTS)
_DIGEST = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_PASSING = re.compile(r"(^|-)(OOM|MISCONF|READONLY|BUSY|LOADING|MASTERDOWN|NOREPLICAS) ")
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
    def __init__(self, settings: BaseSettings, prefix: str, pushed_key: str) -> None:
        try:
            self._client = get_redis_from_settings(settings)
        except (TypeError, ValueError) as error:
            # The client's own message can quote part of a password.
            raise SettingsError(
                f"The REDIS_* settings do not describe a server ({type(error).__name__}). Check REDIS_PARAMS, and "
                "that REDIS_URL is like redis://:password@host:6379/0, with the password percent-encoded."
            ) from None
        self._client.set_retry(Retry(NoBackoff(), 0))
        # The script finds its other keys by their prefix. Declaring two makes any node of a cluster refuse it.
        self._keys = (f"{prefix}:crawl", f"{prefix}:workers")
        self.pushed_key = pushed_key
        where = self._client.connection_pool.connection_kwargs
        self.name = "Redis at " + (where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}")

    def run(self, ask: bytes) -> Any:
        """The script's answer, as JSON in bytes."""
        try:
            try:
                return self._evaluate("EVALSHA", _DIGEST.encode(), ask)
            except exceptions.NoScriptError:
                return self._evaluate("EVAL", _SCRIPT, ask)
        except exceptions.AuthenticationError as error:
            raise FrontierError(f"{self.name} refused the password. Check REDIS_URL or REDIS_PARAMS.") from error
        except (exceptions.RedisError, OSError) as error:
            # By exact type, since a replica's `MasterDownError` is a `ClusterDownError` too.
            if type(error) in _CLUSTER or "in cluster mode" in str(error):
                raise FrontierError(
                    f"{self.name} is part of a Redis Cluster, which is not supported. Use a single server."
                ) from error
            if isinstance(error, (*_OUTAGES, OSError)) or _PASSING.search(str(error)):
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
        arguments = (len(self._keys), *self._keys, ask, self.pushed_key)
        return self._client.execute_command(command, script, *arguments, **{NEVER_DECODE: True})
