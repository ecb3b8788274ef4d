"""A stored crawl at one moment."""

from scrapy_beans.frontier.disk.backend import DiskBackend
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.store import FailedPage, OpenLane, Overview

LANES = """
SELECT url,
    (SELECT count(*) FROM entries WHERE state IN ('waiting', 'suspect') AND lane = starts.id),
    (SELECT count(*) FROM entries WHERE state = 'leased' AND lane = starts.id)
FROM starts WHERE state = 'open' ORDER BY id
"""
FAILURES = "SELECT key, url, host, payload, reason, time FROM failures ORDER BY id DESC LIMIT ?"


def read_overview(database: FrontierDatabase, ledger: DiskBackend | None, failures: int) -> Overview:
    """Only the worker has a ledger. Others cannot tell if it is alive: trying its lock could turn it away."""
    with database.transaction():
        if ledger:
            lanes = [OpenLane(lane.url, lane.queued, lane.leased) for _, lane in sorted(ledger.lanes.items())]
            starts = ledger.waiting_starts
        else:
            lanes = [OpenLane(*row) for row in database.run(LANES)]
            starts = database.value("SELECT count(*) FROM starts WHERE state = 'waiting'")
        return Overview(
            lanes,
            starts,
            workers=1 if ledger else None,
            failed=database.value("SELECT count(*) FROM failures"),
            failures=[FailedPage(*row) for row in database.run(FAILURES, failures)],
            hosts=[name for (name,) in database.run("SELECT name FROM hosts")],
        )
