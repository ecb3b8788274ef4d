-- Version 1 wrote this as it stopped after the first product. Every later release must resume it: never edit it.
PRAGMA application_id = 1113940334;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE crawl (spider TEXT NOT NULL, stage TEXT NOT NULL, lanes TEXT NOT NULL);
INSERT INTO "crawl" VALUES('s','read','[1]');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, lane INTEGER NOT NULL, host TEXT NOT NULL, rank INTEGER NOT NULL, turn REAL NOT NULL,
    url TEXT NOT NULL, key BLOB, payload TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting', deaths INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "entries" VALUES(3,1,'shop.test',-2,6.66666666666666629659e-01,'http://shop.test/p/2',X'972420471D801577154598E0FF19DA2ED51727ED','{"version":1,"url":"http://shop.test/p/2","headers":{"Referer":["http://shop.test/list"]},"meta":{"beans_trail":["http://shop.test/list"],"beans_carried":{"terms":{"$":["object",["scrapy_beans.beans.stored_file:StoredFile",{"url":"http://shop.test/terms.pdf","path":"full/a4073f8f626623337a290156e62a3d4369410484.pdf","checksum":"c1d35617bba8c3c08881b1bbc0a9c60c"}]]}},"beans_priority":2,"beans_share":["spiders.Product",3.0],"depth":1},"priority":2}','waiting',0);
INSERT INTO "entries" VALUES(4,1,'shop.test',-2,1.0,'http://shop.test/p/3',X'1316E1A060019D00CE3CEF0A43AAEC7CA8C3E15C','{"version":1,"url":"http://shop.test/p/3","headers":{"Referer":["http://shop.test/list"]},"meta":{"beans_trail":["http://shop.test/list"],"beans_carried":{"terms":{"$":["object",["scrapy_beans.beans.stored_file:StoredFile",{"url":"http://shop.test/terms.pdf","path":"full/a4073f8f626623337a290156e62a3d4369410484.pdf","checksum":"c1d35617bba8c3c08881b1bbc0a9c60c"}]]}},"beans_priority":2,"beans_share":["spiders.Product",3.0],"depth":1},"priority":2}','waiting',0);
CREATE TABLE failures (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE,
    url TEXT NOT NULL, host TEXT NOT NULL, payload TEXT NOT NULL, reason TEXT NOT NULL, time REAL NOT NULL
);
CREATE TABLE heads (
    lane INTEGER, host TEXT, rank INTEGER NOT NULL, turn REAL NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (lane, host)
) WITHOUT ROWID;
INSERT INTO "heads" VALUES(1,'shop.test',-2,6.66666666666666629659e-01,3);
CREATE TABLE hosts (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "hosts" VALUES('shop.test');
CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT NOT NULL);
INSERT INTO "notes" VALUES('health/94716539d6b04f67bccedb9f5f09cb09','{"version": 1, "judged": [], "counts": {"items": 1, "items/scraped": 1, "items/dropped": 0, "skipped": 0, "requests": 2, "responses": 2, "pages/Listing": 1, "reads/Listing": 1, "links/Listing.links/routed": 3, "pages/Product": 1, "reads/Product": 1, "emitted": 1, "links/Product.related/routed": 1}, "examples": {}, "hosts": {"shop.test": {"successes": 3}}, "targets": {}}');
CREATE TABLE owners (key BLOB PRIMARY KEY, owner BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE seen (key BLOB PRIMARY KEY, claimant INTEGER) WITHOUT ROWID;
INSERT INTO "seen" VALUES(X'1316E1A060019D00CE3CEF0A43AAEC7CA8C3E15C',NULL);
INSERT INTO "seen" VALUES(X'972420471D801577154598E0FF19DA2ED51727ED',NULL);
INSERT INTO "seen" VALUES(X'D33E678D9A366F249FC29757E3F2DA2EF2B8A081',NULL);
INSERT INTO "seen" VALUES(X'ECFFDC7673F7180641B9A12FAD1F1C809C64115E',NULL);
CREATE TABLE starts (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, due REAL NOT NULL, place INTEGER NOT NULL,
    loops INTEGER NOT NULL, has_run INTEGER NOT NULL DEFAULT 0,
    url TEXT NOT NULL, payload TEXT NOT NULL, host TEXT NOT NULL, key BLOB,
    priority INTEGER NOT NULL, share TEXT NOT NULL, weight REAL NOT NULL, revisit REAL NOT NULL
);
INSERT INTO "starts" VALUES(1,'open',0.0,1,0,0,'http://shop.test/list','{"version":1,"url":"http://shop.test/list","meta":{"is_start_request":true,"beans_priority":0},"dont_filter":true}','shop.test',X'ECFFDC7673F7180641B9A12FAD1F1C809C64115E',0,'',1.0,0.0);
CREATE TABLE turns (
    lane INTEGER, kind TEXT, priority INTEGER, share TEXT, turn REAL NOT NULL, PRIMARY KEY (lane, kind, priority, share)
) WITHOUT ROWID;
INSERT INTO "turns" VALUES(1,'given',0,'',1.0);
INSERT INTO "turns" VALUES(1,'given',2,'spiders.Product',1.0);
INSERT INTO "turns" VALUES(1,'served',0,'',1.0);
INSERT INTO "turns" VALUES(1,'served',2,'',3.33333333333333314829e-01);
CREATE TABLE visits (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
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
COMMIT;
