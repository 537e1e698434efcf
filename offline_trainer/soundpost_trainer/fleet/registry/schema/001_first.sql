-- The registry. records.py says what the columns mean. Times are the trainer's, in seconds since 1970.

CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE sensors (
    name TEXT PRIMARY KEY,
    named BOOL NOT NULL,
    first_seen REAL NOT NULL,
    last_seen REAL,
    online BOOL,
    state JSON,
    faults JSON NOT NULL DEFAULT '{}',
    failure TEXT,
    wishes JSON NOT NULL DEFAULT '{}',
    settings_version INTEGER NOT NULL DEFAULT 0,
    head INTEGER,
    refused INTEGER NOT NULL DEFAULT 0,
    refusal TEXT,
    dropped INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    -- Whether `serve` has yet to publish its settings and offer.
    unsent BOOL NOT NULL DEFAULT 0,
    -- Rows stored since its history was last trimmed.
    untrimmed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX sensors_unsent ON sensors (unsent) WHERE unsent;

CREATE TABLE models (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE versions (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    version INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    origin TEXT NOT NULL,
    note TEXT NOT NULL,
    copy_of INTEGER,
    trial BOOL NOT NULL,
    line JSON NOT NULL,
    unreviewed JSON NOT NULL,
    status TEXT NOT NULL DEFAULT 'offered',
    reason TEXT NOT NULL DEFAULT '',
    created REAL NOT NULL,
    PRIMARY KEY (sensor, version)
);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    kind TEXT NOT NULL,
    episode TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    summary TEXT NOT NULL DEFAULT '',
    details JSON NOT NULL DEFAULT '{}',
    findings JSON NOT NULL DEFAULT '[]',
    judged_by TEXT,
    consent BOOL NOT NULL DEFAULT 0,
    overrule BOOL NOT NULL DEFAULT 0,
    replaces INTEGER,
    created REAL NOT NULL,
    UNIQUE (sensor, episode, kind)
);
CREATE INDEX changes_status ON changes (status, sensor);

-- The feature rows that changes learn from. A drift's merge and its fault share them.
-- Rows that are no longer needed are emptied, which leaves the fact that they arrived.
CREATE TABLE evidence (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    episode TEXT NOT NULL,
    rows BLOB NOT NULL,
    PRIMARY KEY (sensor, episode)
);

CREATE TABLE parts (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    episode TEXT NOT NULL,
    part INTEGER NOT NULL,
    kind TEXT NOT NULL,
    -- What all the parts of an episode must agree on.
    heading TEXT NOT NULL,
    created REAL NOT NULL,
    rows BLOB NOT NULL,
    PRIMARY KEY (sensor, episode, part)
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    event_id TEXT NOT NULL,
    time REAL NOT NULL,
    duration_s REAL,
    label TEXT,
    notify BOOL NOT NULL,
    late BOOL NOT NULL,
    excess_db REAL NOT NULL,
    peak_dbfs REAL,
    UNIQUE (sensor, event_id)
);
CREATE INDEX events_time ON events (sensor, time);

CREATE TABLE event_features (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    sensor TEXT NOT NULL,
    background_db JSON NOT NULL,
    rows BLOB NOT NULL
);
CREATE INDEX event_features_sensor ON event_features (sensor);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    details JSON NOT NULL,
    -- The message's id, so that one sent twice is stored once.
    key TEXT,
    UNIQUE (sensor, key)
);
CREATE INDEX entries_time ON entries (sensor, time);

CREATE TABLE levels (
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    step_s INTEGER NOT NULL,
    time INTEGER NOT NULL,
    power REAL NOT NULL,
    count INTEGER NOT NULL,
    highest_dbfs REAL NOT NULL,
    PRIMARY KEY (sensor, step_s, time)
) WITHOUT ROWID;

CREATE TABLE rollouts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256 TEXT NOT NULL,
    note TEXT NOT NULL,
    unreviewed JSON NOT NULL,
    status TEXT NOT NULL DEFAULT 'running',
    reason TEXT NOT NULL DEFAULT '',
    created REAL NOT NULL
);

CREATE TABLE rollout_members (
    rollout INTEGER NOT NULL REFERENCES rollouts ON DELETE CASCADE,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    stage INTEGER NOT NULL,
    version INTEGER,
    status TEXT NOT NULL DEFAULT 'pending',
    PRIMARY KEY (rollout, sensor)
);

CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    actor TEXT NOT NULL,
    sensor TEXT,
    action TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX actions_sensor ON actions (sensor, time);
