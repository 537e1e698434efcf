-- The taggers offered to each sensor. Their files are in `models`, and its settings name the one that it should run.
CREATE TABLE taggers (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    version INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'offered',
    reason TEXT NOT NULL DEFAULT '',
    created REAL NOT NULL,
    PRIMARY KEY (sensor, version)
);

-- Names that `fleet retire` has removed for good, and whether `serve` has yet to clear their retained messages.
CREATE TABLE retired (name TEXT PRIMARY KEY, uncleared BOOL NOT NULL DEFAULT 1) WITHOUT ROWID;
