-- The devices that have spoken under a sensor's id, and how much of each one's journal is stored. See devices.py.
ALTER TABLE sensors ADD COLUMN devices JSON NOT NULL DEFAULT '{}';
ALTER TABLE sensors ADD COLUMN lost INTEGER NOT NULL DEFAULT 0;

ALTER TABLE events ADD COLUMN within TEXT;
ALTER TABLE events ADD COLUMN clip BOOL NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN tags JSON NOT NULL DEFAULT '[]';

-- While a row's time is only a guess, what the sensor's clocks read. See clocks.py.
ALTER TABLE events ADD COLUMN reading JSON;
ALTER TABLE entries ADD COLUMN reading JSON;
CREATE INDEX events_guessed ON events (sensor) WHERE reading IS NOT NULL;
CREATE INDEX entries_guessed ON entries (sensor) WHERE reading IS NOT NULL;

-- What to add to a boot's steady clock and, if that is not set, to its wall clock, to get the trainer's time.
CREATE TABLE clocks (
    id INTEGER PRIMARY KEY,
    sensor TEXT NOT NULL REFERENCES sensors ON DELETE CASCADE,
    boot TEXT NOT NULL,
    steady_offset_s REAL NOT NULL,
    wall_offset_s REAL,
    UNIQUE (sensor, boot)
);
