-- What the console shows, plays and sends. bands.py, clips.py and notices.py say what the columns mean.

CREATE TABLE states (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    id TEXT NOT NULL,
    name TEXT,
    standing TEXT NOT NULL,
    first_heard REAL NOT NULL,
    last_heard REAL NOT NULL,
    healthy_from REAL,
    healthy_s INTEGER NOT NULL,
    healthy_db BLOB NOT NULL,
    origin TEXT,
    PRIMARY KEY (sensor, id)
) WITHOUT ROWID;

CREATE TABLE bands (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    step_s INTEGER NOT NULL,
    time INTEGER NOT NULL,
    state TEXT NOT NULL,
    seconds INTEGER NOT NULL,
    -- Little-endian float32, one for each band.
    levels_db BLOB NOT NULL,
    PRIMARY KEY (sensor, step_s, time, state)
) WITHOUT ROWID;

CREATE TABLE clips (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    subject TEXT NOT NULL,
    take TEXT NOT NULL,
    asked REAL NOT NULL,
    status TEXT NOT NULL DEFAULT 'wanted',
    reason TEXT NOT NULL DEFAULT '',
    -- The orders for the next part: how many were made, and when and for which boot the last was.
    tries INTEGER NOT NULL DEFAULT 0,
    ordered REAL NOT NULL DEFAULT 0,
    ordered_boot TEXT,
    size INTEGER NOT NULL DEFAULT 0,
    sha256 TEXT,
    data BLOB NOT NULL DEFAULT x'',
    UNIQUE (sensor, subject, take)
);
CREATE INDEX clips_wanted ON clips (sensor) WHERE status = 'wanted';

CREATE TABLE notify_targets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL,
    service TEXT NOT NULL,
    name TEXT NOT NULL,
    added REAL NOT NULL,
    -- The id of the last notice that it has had.
    sent_through INTEGER NOT NULL,
    last_sent REAL,
    failure TEXT
);

CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor TEXT REFERENCES sensors ON DELETE CASCADE,
    key TEXT,
    time REAL NOT NULL,
    queued REAL NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    detail TEXT NOT NULL,
    path TEXT NOT NULL,
    UNIQUE (sensor, key)
);
CREATE INDEX notices_kind ON notices (sensor, kind);

CREATE TABLE told_offline (name TEXT PRIMARY KEY) WITHOUT ROWID;
