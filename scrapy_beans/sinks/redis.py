"""A Redis list of items, as scrapy-redis's pipeline writes it."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError
from redis.retry import Retry

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.sink import Record, Sink, check_timeout

logger = logging.getLogger(__name__)

_LIMIT = "proto-max-bulk-len"


class RedisSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {"items_key": "%(spider)s:items", "timeout": 10.0, "spider": None}
    _client: Any = None
    _max_bytes = 512 * 1024 * 1024

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        check_timeout(self.options)
        if self._client is None:
            self._client = self._connect()
        self._client.ping()
        info = self._info()
        if info.get("cluster_enabled"):
            raise SettingsError("The server is part of a Redis Cluster, which is not supported. Use a single server.")
        policy = info.get("maxmemory_policy") or self._setting("maxmemory-policy")
        if policy is None:
            logger.warning("Redis does not say whether it evicts keys, which would lose items. Let this user run INFO.")
        elif policy.startswith("allkeys"):
            raise SettingsError(
                f"Redis's maxmemory-policy is {policy}, so it may evict the list with all its items. "
                "Set the policy to noeviction, or use another server."
            )
        for key in {self._key(name) for name in beans}:
            if (kind := self._client.type(key)) not in ("list", "none"):
                raise SettingsError(f"The Redis key {key!r} holds a {kind}, not a list. Choose another `items_key`.")
            with suppress(NoPermissionError):
                if self._client.ttl(key) >= 0:
                    raise SettingsError(f"The Redis list {key!r} expires, and its items with it. Run PERSIST on it.")
            self._rehearse_push(key)
        self._max_bytes = int(self._setting(_LIMIT) or self._max_bytes)

    def write(self, batch: Sequence[Record]) -> Mapping[int, str]:
        refused = {}
        lists = defaultdict(list)
        for index, record in enumerate(batch):
            item = json.dumps(record.data)
            # Redis would hang up, which looks like an outage.
            if len(item) > self._max_bytes:
                refused[index] = f"The item has {len(item)} bytes, and Redis's {_LIMIT} is {self._max_bytes}."
            else:
                lists[self._key(record.name)].append(item)
        with self._client.pipeline(transaction=len(lists) > 1) as pipeline:
            for key, items in lists.items():
                pipeline.rpush(key, *items)
            try:
                pipeline.execute()
            except redis.RedisError as error:
                if isinstance(error, AuthenticationError | NoPermissionError) or "WRONGTYPE" in str(error):
                    # A pipeline's error begins by quoting the command, with its items.
                    reason = str(error).rpartition("caused error: ")[2]
                    raise SettingsError(f"Redis refuses, and waiting would not help: {reason}") from None
                raise
        return refused

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> Any:
        # redis-py takes any other path for database 0.
        if not re.fullmatch(r"/?|/[0-9]+/?", urlsplit(self.url).path):
            raise SettingsError("A Redis URL's path is a database's number, as in /0. Name the list with `items_key`.")
        timeout = self.options["timeout"]
        return redis.Redis.from_url(
            self.url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
        )

    def _info(self) -> dict[str, Any]:
        with suppress(redis.ResponseError):
            return dict(self._client.info())
        return {}

    def _setting(self, name: str) -> Any:
        """None where CONFIG is forbidden, as it often is on managed servers."""
        with suppress(redis.ResponseError):
            return self._client.config_get(name).get(name)
        return None

    def _key(self, name: str) -> str:
        pattern: str = self.options["items_key"]
        if not pattern or "%" in re.sub(r"%%|%\((spider|bean)\)s", "", pattern):
            raise SettingsError(f"`items_key` is {pattern!r}. Give a name, with only %(spider)s, %(bean)s or %% in it.")
        return pattern % {"spider": self.options["spider"], "bean": name}

    def _rehearse_push(self, key: str) -> None:
        """A replica, or a user who may not write, refuses a command as it is queued, so nothing need be pushed."""
        with self._client.client() as connection:
            try:
                connection.execute_command("MULTI")
            except NoPermissionError:
                return
            try:
                connection.execute_command("RPUSH", key, "")
            finally:
                connection.execute_command("DISCARD")
