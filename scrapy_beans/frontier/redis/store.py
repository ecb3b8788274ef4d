"""The client of the script in lua/, which holds all of the frontier's rules."""

import logging
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from importlib.resources import files
from typing import Any, Self

from scrapy.settings import BaseSettings
from scrapy.utils.datatypes import LocalCache

from scrapy_beans.config import Config
from scrapy_beans.errors import FrontierError, SettingsError
from scrapy_beans.frontier.redis.connection import RedisClient, RedisConnection
from scrapy_beans.frontier.store import (
    LONGEST_READ_AHEAD,
    READ_AHEAD,
    SET_ASIDE_AT,
    STALLED_AFTER,
    SUSPECT_AT,
    Changes,
    Done,
    Entry,
    FailedPage,
    Lease,
    OpenLane,
    Overview,
    Store,
    StoreReply,
)
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening
from scrapy_beans.secrets import hide_credentials

logger = logging.getLogger(__name__)

RENEWALS_PER_LEASE = 5
FAILURES_AT_ONCE = 500
NOTES_KEPT_OF_A_KIND = 1000
_PARTS = ("state", "queue", "starts", "failures", "claims", "leases", "pushed", "workers", "exchange", "jobs")
_SCRIPT = b"\n".join((files(__package__) / "lua" / f"{part}.lua").read_bytes() for part in _PARTS)


def write_changes(changes: Changes, capacity: Capacity) -> dict[str, Any]:
    return {
        "added": [_write_entry(entry) for entry in changes.added],
        "done": [_write_done(done) for done in changes.done],
        "starts_ended": changes.starts_ended,
        "forgets_visits": changes.forgets_visits,
        "cookies": {key: text or False for key, text in changes.cookies.items()},
        "capacity": {"total": capacity.total, "per_host": capacity.per_host, "hosts": dict(capacity.hosts)},
    }


def read_reply(answer: dict[str, Any], changes: Changes) -> StoreReply:
    # Lua writes an empty list as {}.
    return StoreReply(
        leases=[changes.done[index - 1].lease for index in answer["again"]]
        + [Lease(*each) for each in answer["leases"]],
        deferred=[changes.done[index - 1] for index in answer["deferred"]],
        duplicates=[changes.added[index - 1] for index in answer["duplicates"]],
        skipped=answer["skipped"],
        opened=answer["opened"],
        closed=list(answer["closed"]),
        set_aside=list(answer["set_aside"]),
        hosts=list(answer["hosts"]),
        cookies={key: text or None for key, text in answer["cookies"].items()},
        pushed=[bytes.fromhex(start) for start in answer["pushed"]],
        forgot=answer.get("forgot", False),
        starts=answer["starts"],
        wants_starts=answer.get("wants_starts", False),
        lanes=answer["lanes"],
        queued=answer["queued"],
        failed=answer["failed"],
        finished=answer["finished"],
        retry_in=float(answer["retry_in"]) if "retry_in" in answer else None,
        order=answer.get("order"),
    )


def read_failure(record: dict[str, str]) -> FailedPage:
    key, time = bytes.fromhex(record["key"]), float(record["time"])
    return FailedPage(key, record["url"], record["host"], record["payload"], record["reason"], time)


def _write_entry(entry: Entry) -> dict[str, Any]:
    record = {
        "url": entry.url,
        "payload": entry.payload,
        "host": entry.host,
        "key": entry.key is not None and entry.key.hex(),
        "priority": float(entry.priority),
        "share": entry.share,
        "weight": entry.weight,
        "revisit": entry.revisit,
    }
    if entry.parent:
        record["parent"], record["lane"] = entry.parent.id, entry.parent.lane
    return record


def _write_done(done: Done) -> dict[str, Any]:
    claims, lost = done.lease.claims, done.lost_claims
    return {
        "lease": done.lease.id,
        "lane": done.lease.lane,
        "key": done.key.hex(),
        "visited": [key.hex() for key in done.visited],
        "revisit": done.revisit < math.inf and done.revisit,
        "won": {key.hex(): key not in lost for key in claims.won},
        "refused": [key.hex() for key in claims.refused],
        "failure": done.failure is not None and _write_failure(done.failure),
    }


def _write_failure(failure: FailedPage) -> dict[str, Any]:
    return {
        "key": failure.key.hex(),
        "url": failure.url,
        "host": failure.host,
        "payload": failure.payload,
        "reason": failure.reason,
        "time": failure.time,
    }


def read_overview(answer: dict[str, Any]) -> Overview:
    lanes = [OpenLane(*lane[1:]) for lane in sorted(answer["lanes"])]
    failures = [read_failure(record) for record in answer["failures"]][::-1]
    return Overview(lanes, answer["starts"], answer["workers"], answer["failed"], failures, list(answer["hosts"]))


class RedisStore(Store):
    durable = True
    shared = True

    @classmethod
    def from_settings(cls, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None = None) -> Self:
        """`clock` is for tests: it replaces Redis's time and turns off background lease renewal."""
        return cls(settings, spider_name, clock)

    def __init__(self, settings: BaseSettings, spider_name: str, clock: Callable[[], float] | None) -> None:
        config, keys = Config.from_settings(settings), (f"{spider_name}:beans:crawl", f"{spider_name}:beans:workers")
        self._pushed_key = _pushed_key(settings, spider_name)
        self._server = server = RedisClient(settings, _SCRIPT, keys, self._pushed_key)
        self._clock = clock
        self._config = {
            "lanes": config.lanes,
            "spare_lanes": config.spare_lanes,
            "lane_concurrency": config.lane_concurrency,
            "loop": config.loop,
            "loop_interval": config.loop_interval,
            "lease_seconds": config.lease_seconds,
            "wait_for_starts": config.wait_for_starts,
            "pushed_as": _pushed_type(settings),
            "read_ahead": READ_AHEAD,
            "longest_read_ahead": LONGEST_READ_AHEAD,
            "stalled_after": STALLED_AFTER,
            "suspect_at": SUSPECT_AT,
            "set_aside_at": SET_ASIDE_AT,
        }
        self._connection = RedisConnection(server, self._context, config.lease_seconds / RENEWALS_PER_LEASE)
        self._joined = self._late = self._forgotten = False
        self._sequence = self._last_lease = 0
        self._hosts: dict[str, None] = {}
        # By the part of the name before "/". A kind with a note for each page must not crowd out the others.
        self._notes: defaultdict[str, LocalCache[str, str]] = defaultdict(lambda: LocalCache(NOTES_KEPT_OF_A_KIND))

    async def open(self) -> Opening:
        answer = await self._connection.call(
            "join", wait_out_outage=False, sequence=0, given=f"starts:{self.starts_digest}"
        )
        opening = Opening[answer["opening"]]
        if not answer["sees_pushed"]:
            logger.warning("This Redis user may not read %s, so it takes no pushed starts.", self._pushed_key)
        self._late = opening is Opening.LATE
        self._joined = not self._late
        self._connection.renewing = self._joined and self._clock is None
        await self._connection.on_thread(self._server.warn_if_forgetful)
        return opening

    async def attach(self) -> None:
        await self._connection.call("count_failures", wait_out_outage=False)

    async def exchange(self, changes: Changes, capacity: Capacity) -> StoreReply:
        if self._late:
            await self._refuse_new_starts(changes.added)
            return StoreReply(finished=True)
        self._sequence += 1
        ask = write_changes(changes, capacity) | self._hosts_and_notes(changes)
        answer = await self._connection.call("exchange", sequence=self._sequence, last_lease=self._last_lease, **ask)
        reply = read_reply(answer, changes)
        self._last_lease = max([self._last_lease, *(lease.id for lease in reply.leases)])
        self._forgotten = reply.forgot
        if reply.forgot:
            logger.warning("%s came back without its latest data, so some pages will repeat.", self._server.name)
        return reply

    async def overview(self, failures: int = 0) -> Overview:
        return read_overview(await self._connection.call("overview", wait_out_outage=False, count=failures))

    async def push(self, starts: list[str]) -> None:
        await self._connection.call("push", wait_out_outage=False, starts=starts)

    async def give_order(self, order: str) -> None:
        await self._connection.call("give_order", wait_out_outage=False, order=order)

    async def failures(self) -> AsyncIterator[FailedPage]:
        offset = 0
        while records := await self._read("failures", offset=offset, count=FAILURES_AT_ONCE):
            offset += len(records)
            for record in records:
                yield read_failure(record)

    async def retry_failures(self) -> int:
        total: int = await self._read("count_failures")
        for retried in range(0, total, FAILURES_AT_ONCE):
            await self._connection.call(
                "retry_failures", wait_out_outage=self._joined, count=min(FAILURES_AT_ONCE, total - retried)
            )
        return total

    async def notes(self, prefix: str) -> dict[str, str]:
        return dict(await self._read("notes", prefix=prefix))

    async def live_workers(self) -> set[str]:
        return set(await self._read("live_workers"))

    async def claim(self, key: bytes, owner: bytes, lease: Lease | None = None) -> bool:
        return bool(
            await self._connection.call("claim", key=key.hex(), owner=owner.hex(), lease=lease is not None and lease.id)
        )

    async def close(self) -> None:
        joined, self._joined = self._joined, False
        self.give_up()
        try:
            if joined:
                await self._connection.call("leave")
        except FrontierError as error:
            logger.warning("This worker's requests will return only when its lease runs out. %s", error)
        finally:
            self._connection.stop()

    def give_up(self) -> None:
        """From now on, a call that Redis does not answer within seconds raises `FrontierError`. Thread-safe."""
        self._connection.give_up()

    async def abandon(self) -> None:
        """Drop the connection and give nothing back, as a killed worker does."""
        self._joined = False
        self._connection.stop()

    async def _refuse_new_starts(self, starts: list[Entry]) -> None:
        """A late worker has opened no feed or sink, so it cannot crawl a start that turns out to be new."""
        keys = [start.key is not None and start.key.hex() for start in starts]
        if keys and (place := await self._connection.call("find_new_start", keys=keys)):
            raise FrontierError(
                f"This run began just after a crawl had finished, which did not have its start "
                f"{hide_credentials(starts[place - 1].url)}. Run it again now, and it will begin a new crawl."
            )

    async def _read(self, job: str, **ask: Any) -> Any:
        return await self._connection.call(job, wait_out_outage=self._joined, **ask)

    def _context(self) -> dict[str, Any]:
        now = self._clock is not None and self._clock()
        return {"worker": self.worker, "config": self._config, "now": now, "renews": self._clock is None}

    def _hosts_and_notes(self, changes: Changes) -> dict[str, Any]:
        """The scheduler sends each host and note once. A copy is kept here, to send again if Redis loses its data."""
        self._hosts.update(dict.fromkeys(changes.hosts))
        for name, text in changes.notes.items():
            self._notes[name.partition("/")[0]][name] = text
        if self._forgotten:
            notes = {name: text for kind in self._notes.values() for name, text in kind.items()}
            return {"hosts": list(self._hosts), "notes": notes | changes.notes}
        return {"hosts": changes.hosts, "notes": changes.notes}


def _pushed_key(settings: BaseSettings, spider_name: str) -> str:
    template = settings.get("REDIS_START_URLS_KEY", "%(name)s:start_urls")
    try:
        key: str = template % {"name": spider_name}
    except (KeyError, TypeError, ValueError):
        key = ""
    if not key.strip():
        raise SettingsError(
            f"redis_key or REDIS_START_URLS_KEY must be a key such as '%(name)s:start_urls', not {template!r}."
        )
    return key


def _pushed_type(settings: BaseSettings) -> str:
    if settings.getbool("REDIS_START_URLS_AS_SET"):
        return "set"
    return "zset" if settings.getbool("REDIS_START_URLS_AS_ZSET") else "list"
