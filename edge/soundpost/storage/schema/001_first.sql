-- sensor.db. A value has a version of its own (see store.py), since it can also come back from vital.copy.

CREATE TABLE items (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER) WITHOUT ROWID;
