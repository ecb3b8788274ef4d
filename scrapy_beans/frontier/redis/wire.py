"""The contract's values as the script reads and writes them. Absence is `false`, since Lua takes `null` for true."""

import math
from typing import Any

from scrapy_beans.frontier.store import Changes, Done, Entry, FailedPage, Lease, OpenLane, Overview, StoreReply
from scrapy_beans.runtime.limiter import Capacity


def write_changes(changes: Changes, room: Capacity) -> dict[str, Any]:
    return {
        "added": [_write_entry(entry) for entry in changes.added],
        "done": [_write_done(done) for done in changes.done],
        "starts_ended": changes.starts_ended,
        "cookies": {key: text or False for key, text in changes.cookies.items()},
        "room": {"total": room.total, "per_host": room.per_host, "hosts": dict(room.hosts)},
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
