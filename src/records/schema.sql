-- Times are milliseconds since 1970, UTC, by a clock that may be wrong. Order is by id, never by time.

CREATE TABLE lot (
    id INTEGER PRIMARY KEY,
    name TEXT,                      -- NULL: fruit that was sorted with no lot open
    started_ms INTEGER NOT NULL,
    ended_ms INTEGER,               -- NULL: open
    first_fruit INTEGER NOT NULL,   -- its fruit runs from this id to the next lot's
    settings INTEGER,               -- those in use when it started
    crashes INTEGER NOT NULL DEFAULT 0
);

-- Every fruit is in exactly one tally. An empty text or lane 0 is "none"; an empty class is "not recorded".
CREATE TABLE tally (
    id INTEGER PRIMARY KEY,
    lot INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    class TEXT NOT NULL,
    grade TEXT NOT NULL,
    exit TEXT NOT NULL,
    fate TEXT NOT NULL,             -- passed, rejected or missed
    cause TEXT NOT NULL,            -- why it was missed
    is_swept INTEGER NOT NULL,      -- caught in a neighbour's air, at an exit that was not its own
    fruit INTEGER NOT NULL,
    listed INTEGER NOT NULL,        -- of those, how many have a fruit_row
    pruned INTEGER NOT NULL DEFAULT 0,  -- and how many lost theirs to the size cap
    UNIQUE (lot, lane, class, grade, exit, fate, cause, is_swept)
);

CREATE TABLE fruit_row (
    id INTEGER PRIMARY KEY,
    tally INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    score REAL,
    views INTEGER NOT NULL,
    diameter_mm REAL NOT NULL
);

CREATE VIEW fruit AS
SELECT fruit_row.id, lot, at_ms, nullif(lane, 0) AS lane, class, nullif(grade, '') AS grade,
    nullif(exit, '') AS exit, fate, nullif(cause, '') AS cause, is_swept, score, views, diameter_mm
FROM fruit_row CROSS JOIN tally ON tally.id = fruit_row.tally;

CREATE TABLE valve (
    lot INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cycles INTEGER NOT NULL,
    PRIMARY KEY (lot, output)
) WITHOUT ROWID;

CREATE TABLE event (
    id INTEGER PRIMARY KEY,
    lot INTEGER,
    at_ms INTEGER NOT NULL,
    part TEXT NOT NULL,
    state TEXT NOT NULL,            -- fault, degraded or cleared; started or stopped, of the daemon
    cause TEXT NOT NULL
);

CREATE TABLE settings (
    id INTEGER PRIMARY KEY,
    lot INTEGER,
    at_ms INTEGER NOT NULL,
    first_fruit INTEGER NOT NULL,
    version TEXT NOT NULL,
    detector_sha256 TEXT NOT NULL,
    classifier_sha256 TEXT NOT NULL,
    references_sha256 TEXT NOT NULL,
    keys TEXT NOT NULL              -- a JSON object of the keys that were set
);

CREATE TABLE daemon (
    is_running INTEGER NOT NULL,    -- still 1 at a start: it was killed, or the power was cut
    batch INTEGER NOT NULL,         -- the last that was written, so that none is written twice
    next_fruit INTEGER NOT NULL
);
INSERT INTO daemon VALUES (0, 0, 1);
