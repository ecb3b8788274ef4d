"""One process's run of a stored crawl: taking it over from the last, working on it, and giving it back."""

from hashlib import sha256

from scrapy_beans.config import Config
from scrapy_beans.frontier.disk.backend import DiskBackend, record_failure
from scrapy_beans.frontier.disk.database import FrontierDatabase
from scrapy_beans.frontier.lane_policy import LanePolicy
from scrapy_beans.frontier.store import SET_ASIDE_AT, SUSPECT_AT, Changes, Cookies, FailedPage, Lease, StoreReply
from scrapy_beans.runtime.limiter import Capacity
from scrapy_beans.runtime.outputs import Opening


class DiskSession(LanePolicy):
    """Each method, and the constructor, needs a transaction around it. If that fails, only `give_back` is safe."""

    def __init__(self, config: Config, database: FrontierDatabase, now: float) -> None:
        self._db = database
        self.opening = Opening.RESUMED if self._is_unfinished() else Opening.FRESH
        self.holds_last_crawl = self.opening is Opening.FRESH
        self._stage = "new" if self.holds_last_crawl else "reading"
        database.run("UPDATE crawl SET stage = ?", self._stage)
        if not config.loop:
            database.run("DELETE FROM starts WHERE state = 'resting'")
            database.run("UPDATE starts SET loops = 0 WHERE loops")
        self._set_aside = self._count_deaths(now)
        self.ledger = DiskBackend(database)
        for lane in self.ledger.lanes.values():
            lane.served_at = now
        super().__init__(config, self.ledger)
        self._hosts = [] if self.holds_last_crawl else [name for (name,) in database.run("SELECT name FROM hosts")]
        self._cookies: Cookies = {} if self.holds_last_crawl else dict(database.run("SELECT key, text FROM cookies"))
        self._suspects = self.ledger.suspects()
        self._on_trial: Lease | None = None

    def exchange(self, changes: Changes, room: Capacity, now: float) -> StoreReply:
        if self.holds_last_crawl:
            self.forget_last_crawl()
        self.ledger.look_up({entry.key for entry in changes.added if entry.key is not None})
        reply = super().exchange(changes, room, now)
        self.ledger.flush()
        self._db.run_for("INSERT OR IGNORE INTO hosts VALUES {}", [(host,) for host in changes.hosts])
        self._db.run_for("REPLACE INTO notes VALUES {}", list(changes.notes.items()))
        self._exchange_cookies(changes.cookies, reply)
        stage = "read" if self._starts_ended else "reading" if changes.added else self._stage
        if stage != self._stage:
            self._stage = stage
            self._db.run("UPDATE crawl SET stage = ?", stage)
        reply.hosts, self._hosts = [*self._hosts, *changes.hosts], []
        reply.set_aside, self._set_aside = self._set_aside, []
        return reply

    def forget_last_crawl(self) -> None:
        for table in ("seen", "failures", "hosts", "notes", "owners", "cookies"):
            self._db.run(f"DELETE FROM {table}")
        self.ledger.failed = 0
        self.holds_last_crawl = False

    def give_back(self) -> None:
        self._db.run(
            "UPDATE entries SET state = CASE WHEN deaths < ? THEN 'waiting' ELSE 'suspect' END WHERE state = 'leased'",
            SUSPECT_AT,
        )

    def _exchange_cookies(self, changed: Cookies, reply: StoreReply) -> None:
        self._db.run_for("REPLACE INTO cookies VALUES {}", [(key, text) for key, text in changed.items() if text])
        self._db.run_for("DELETE FROM cookies WHERE key IN ({})", [(key,) for key in changed if not changed[key]])
        reply.cookies = {key: text for key, text in self._cookies.items() if key not in changed}
        self._cookies = {}

    def _is_unfinished(self) -> bool:
        return bool(self._db.value("SELECT stage = 'reading' OR EXISTS (SELECT 1 FROM starts) FROM crawl"))

    def _count_deaths(self, now: float) -> list[str]:
        """Whatever is leased now was held by a process that died. Returns the URLs that are set aside."""
        self._db.run("UPDATE entries SET deaths = deaths + 1 WHERE state = 'leased'")
        hopeless = "FROM entries WHERE state = 'leased' AND deaths >= ?"
        rows = self._db.run(f"SELECT key, url, host, payload {hopeless}", SET_ASIDE_AT).fetchall()
        reason = f"set aside: {SET_ASIDE_AT} workers died while they held it"
        for key, url, host, payload in rows:
            failure = FailedPage(key or sha256(payload.encode()).digest(), url, host, payload, reason, now)
            record_failure(self._db, failure)
        self._db.run(f"DELETE {hopeless}", SET_ASIDE_AT)
        self.give_back()
        return [url for _, url, _, _ in rows]

    def _open_lanes(self, reply: StoreReply, now: float) -> None:
        if not self._held:
            # A lane whose last entry was set aside has no `Done` to close it.
            for lane in list(self._lanes.values()):
                self._close_if_empty(lane, reply, now)
        super()._open_lanes(reply, now)

    def _open_spare_lanes(self, room: Capacity, reply: StoreReply, now: float) -> None:
        # Lanes that wait for a suspect are not stalled by their hosts.
        if not self._suspects and self._on_trial not in self._held:
            super()._open_spare_lanes(room, reply, now)

    def _lease(self, room: Capacity, reply: StoreReply, now: float) -> None:
        if self._on_trial in self._held:
            return
        if not self._suspects:
            super()._lease(room, reply, now)
        elif suspect := next((each for each in self._suspects if room.fits(each.host)), None):
            self._suspects.remove(suspect)
            self._on_trial = suspect
            self.ledger.mark_leased(suspect.id)
            self._hand_out(suspect, room, reply, now)
