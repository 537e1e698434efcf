-- Each destination has its own list of what it is to be sent, since it can choose sites, kinds and quiet hours.
-- notices.py says what the columns mean.

ALTER TABLE notify_targets ADD COLUMN choices JSON NOT NULL DEFAULT '{}';
ALTER TABLE notify_targets ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;

ALTER TABLE notices ADD COLUMN subject TEXT;
ALTER TABLE notices ADD COLUMN guessed BOOL NOT NULL DEFAULT 0;
ALTER TABLE notices ADD COLUMN recap BOOL NOT NULL DEFAULT 0;
UPDATE notices SET subject = text WHERE kind = 'sensor fault';
UPDATE notices SET subject = 'offline' WHERE kind = 'offline';
UPDATE notices SET kind = 'deaf sensor' WHERE text = 'sensor fault (microphone)';
CREATE INDEX notices_subject ON notices (sensor, subject) WHERE subject IS NOT NULL;

CREATE TABLE deliveries (
    notice INTEGER NOT NULL REFERENCES notices ON DELETE CASCADE,
    target INTEGER NOT NULL REFERENCES notify_targets ON DELETE CASCADE,
    sent BOOL NOT NULL DEFAULT 0,
    reached JSON NOT NULL DEFAULT '[]',
    PRIMARY KEY (notice, target)
) WITHOUT ROWID;
CREATE INDEX deliveries_waiting ON deliveries (target) WHERE NOT sent;
INSERT INTO deliveries (notice, target, sent)
    SELECT notices.id, target.id, notices.id <= sent_through FROM notices, notify_targets AS target;
ALTER TABLE notify_targets DROP COLUMN sent_through;

-- The sensors whose journals this registry has read to the end. What it fetches from any other is history.
CREATE TABLE caught_up (sensor TEXT PRIMARY KEY REFERENCES sensors ON DELETE CASCADE) WITHOUT ROWID;
INSERT INTO caught_up SELECT name FROM sensors;
