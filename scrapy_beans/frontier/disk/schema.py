"""The stored format. Any change to it needs a new `VERSION`, and an entry in `MIGRATIONS`."""

VERSION = 2
APPLICATION_ID = int.from_bytes(b"Bean")

MIGRATIONS = {
    1: """
CREATE TABLE cookies (key TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE INDEX starts_by_host ON starts (host, place) WHERE state = 'waiting';
ALTER TABLE visits ADD COLUMN expires REAL;
CREATE INDEX visits_that_expire ON visits (expires) WHERE expires IS NOT NULL;
-- claimant: the looping start that asked for the key in this round, or minus the one that did in the round before.
ALTER TABLE owners ADD COLUMN claimant INTEGER;
CREATE INDEX owners_that_lapse ON owners (claimant) WHERE claimant IS NOT NULL;
"""
}
"""For each older version, the script that makes the next one of it. A new file begins as version 1."""

SCHEMA = """
-- stage: 'new', 'reading' the starts, or all 'read'. lanes: a JSON list of the open ones, in the order of their turns.
CREATE TABLE crawl (spider TEXT NOT NULL, stage TEXT NOT NULL, lanes TEXT NOT NULL);

-- state: 'waiting', 'open' or 'resting'. Within a state they go by due, then by place.
CREATE TABLE starts (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, due REAL NOT NULL, place INTEGER NOT NULL,
    loops INTEGER NOT NULL, has_run INTEGER NOT NULL DEFAULT 0,
    url TEXT NOT NULL, payload TEXT NOT NULL, host TEXT NOT NULL, key BLOB,
    priority INTEGER NOT NULL, share TEXT NOT NULL, weight REAL NOT NULL, revisit REAL NOT NULL
);
CREATE INDEX starts_in_order ON starts (state, due, place);
CREATE INDEX starts_that_loop ON starts (key) WHERE loops;

-- state: 'waiting', 'leased', or waiting as a 'suspect'. rank is minus the priority.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, host TEXT NOT NULL, rank INTEGER NOT NULL, turn REAL NOT NULL,
    url TEXT NOT NULL, key BLOB, payload TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting', deaths INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX entries_in_order ON entries (state, lane, host, rank, turn);

-- The first waiting entry of each host in each lane, so that a host with no room is passed over in one step.
CREATE TABLE heads (
    lane INTEGER, host TEXT, rank INTEGER NOT NULL, turn REAL NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (lane, host)
) WITHOUT ROWID;
CREATE INDEX heads_in_order ON heads (lane, rank, turn, id);
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO heads VALUES (new.lane, new.host, new.rank, new.turn, new.id)
    ON CONFLICT (lane, host) DO UPDATE SET rank = new.rank, turn = new.turn, id = new.id
    WHERE (new.rank, new.turn) < (rank, turn);
END;
CREATE TRIGGER entry_moved AFTER UPDATE OF state ON entries BEGIN
    DELETE FROM heads WHERE lane = new.lane AND host = new.host;
    INSERT INTO heads SELECT lane, host, rank, turn, id FROM entries
    WHERE state = 'waiting' AND lane = new.lane AND host = new.host ORDER BY rank, turn, id LIMIT 1;
END;

-- The last turn 'given' to each share, and the last 'served' of each priority.
CREATE TABLE turns (
    lane INTEGER, kind TEXT, priority INTEGER, share TEXT, turn REAL NOT NULL, PRIMARY KEY (lane, kind, priority, share)
) WITHOUT ROWID;

CREATE TABLE seen (key BLOB PRIMARY KEY, claimant INTEGER) WITHOUT ROWID;
CREATE INDEX claims ON seen (claimant) WHERE claimant IS NOT NULL;
CREATE TABLE visits (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE failures (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE,
    url TEXT NOT NULL, host TEXT NOT NULL, payload TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
CREATE TABLE hosts (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE owners (key BLOB PRIMARY KEY, owner BLOB NOT NULL) WITHOUT ROWID;
"""
