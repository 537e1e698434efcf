-- Rows are kept as they came, and are widened when they are read.
ALTER TABLE evidence ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE parts ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE event_features ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;

ALTER TABLE sensors RENAME COLUMN wishes TO settings;
ALTER TABLE sensors ADD COLUMN wishes JSON GENERATED ALWAYS AS (settings) VIRTUAL;
