-- A crawl stored in format version 1, by a process that died. Every later release must open it: never edit this.
PRAGMA application_id = 1113940334;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE crawl (spider TEXT NOT NULL, stage TEXT NOT NULL, lanes TEXT NOT NULL);
INSERT INTO "crawl" VALUES('shop','reading','[2, 3]');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, host TEXT NOT NULL, rank INTEGER NOT NULL, turn REAL NOT NULL,
    url TEXT NOT NULL, key BLOB, payload TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting', deaths INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "entries" VALUES(5,2,'h',0,3.0,'http://h/suspect',X'73757370656374','suspect','leased',2);
INSERT INTO "entries" VALUES(6,2,'h',0,4.0,'http://h/x1',X'7831','x1','waiting',0);
INSERT INTO "entries" VALUES(7,2,'h',0,5.0,'http://h/x2',X'7832','x2','waiting',0);
INSERT INTO "entries" VALUES(8,2,'i',0,3.5,'http://i/y1',X'7931','y1','waiting',0);
INSERT INTO "entries" VALUES(9,2,'h',-5,1.0,'http://h/urgent',X'757267656E74','urgent','waiting',0);
INSERT INTO "entries" VALUES(10,3,'h',0,1.0,'http://h/b',X'62','b','waiting',0);
CREATE TABLE failures (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE,
    url TEXT NOT NULL, host TEXT NOT NULL, payload TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
INSERT INTO "failures" VALUES(1,X'62726F6B656E','http://h/broken','h','broken','HTTP 500',1000.0);
CREATE TABLE heads (
    lane INTEGER, host TEXT, rank INTEGER NOT NULL, turn REAL NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (lane, host)
) WITHOUT ROWID;
INSERT INTO "heads" VALUES(2,'h',-5,1.0,9);
INSERT INTO "heads" VALUES(2,'i',0,3.5,8);
INSERT INTO "heads" VALUES(3,'h',0,1.0,10);
CREATE TABLE hosts (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "hosts" VALUES('h');
CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT NOT NULL);
INSERT INTO "notes" VALUES('feed','é');
CREATE TABLE owners (key BLOB PRIMARY KEY, owner BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO "owners" VALUES(X'6974656D',X'61');
CREATE TABLE seen (key BLOB PRIMARY KEY, claimant INTEGER) WITHOUT ROWID;
INSERT INTO "seen" VALUES(X'61',NULL);
INSERT INTO "seen" VALUES(X'62',NULL);
INSERT INTO "seen" VALUES(X'62726F6B656E',2);
INSERT INTO "seen" VALUES(X'636C61696D6564',1);
INSERT INTO "seen" VALUES(X'72657374696E67',NULL);
INSERT INTO "seen" VALUES(X'73757370656374',2);
INSERT INTO "seen" VALUES(X'757267656E74',2);
INSERT INTO "seen" VALUES(X'77616974696E67',NULL);
INSERT INTO "seen" VALUES(X'7831',2);
INSERT INTO "seen" VALUES(X'7832',2);
INSERT INTO "seen" VALUES(X'7931',2);
CREATE TABLE starts (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, due REAL NOT NULL, place INTEGER NOT NULL,
    loops INTEGER NOT NULL, has_run INTEGER NOT NULL DEFAULT 0,
    url TEXT NOT NULL, payload TEXT NOT NULL, host TEXT NOT NULL, key BLOB,
    priority INTEGER NOT NULL, share TEXT NOT NULL, weight REAL NOT NULL, revisit REAL NOT NULL
);
INSERT INTO "starts" VALUES(1,'resting',1500.0,3,1,1,'http://h/resting','resting','h',X'72657374696E67',0,'',1.0,0.0);
INSERT INTO "starts" VALUES(2,'open',0.0,2,1,1,'http://h/a','a','h',X'61',0,'',1.0,0.0);
INSERT INTO "starts" VALUES(3,'open',0.0,4,1,1,'http://h/b','b','h',X'62',0,'',1.0,0.0);
INSERT INTO "starts" VALUES(4,'waiting',0.0,5,1,0,'http://h/waiting','waiting','h',X'77616974696E67',0,'',1.0,0.0);
CREATE TABLE turns (
    lane INTEGER, kind TEXT, priority INTEGER, share TEXT, turn REAL NOT NULL, PRIMARY KEY (lane, kind, priority, share)
) WITHOUT ROWID;
INSERT INTO "turns" VALUES(2,'given',0,'',3.0);
INSERT INTO "turns" VALUES(2,'given',0,'x',5.0);
INSERT INTO "turns" VALUES(2,'given',0,'y',3.5);
INSERT INTO "turns" VALUES(2,'given',5,'',1.0);
INSERT INTO "turns" VALUES(2,'served',0,'',3.0);
INSERT INTO "turns" VALUES(3,'given',0,'',1.0);
CREATE TABLE visits (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "visits" VALUES(X'636C61696D6564',1000.0);
CREATE INDEX starts_in_order ON starts (state, due, place);
CREATE INDEX starts_that_loop ON starts (key) WHERE loops;
CREATE INDEX entries_in_order ON entries (state, lane, host, rank, turn);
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
CREATE INDEX claims ON seen (claimant) WHERE claimant IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('failures',1);
COMMIT;
