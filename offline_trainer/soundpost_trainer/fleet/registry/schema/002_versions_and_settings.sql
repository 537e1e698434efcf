-- Rows are kept as they came, and are widened when they are read.
ALTER TABLE evidence ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE parts ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE event_features ADD COLUMN feature_version INTEGER NOT NULL DEFAULT 1;

ALTER TABLE versions ADD COLUMN format INTEGER NOT NULL DEFAULT 1;

-- Version 1 stored an empty list for each rule that was not given, which cancelled that of the sensor's config.
UPDATE sensors SET wishes = json_remove(wishes, '$.rules.always_notify') WHERE json_array_length(wishes, '$.rules.always_notify') = 0;
UPDATE sensors SET wishes = json_remove(wishes, '$.rules.never_notify') WHERE json_array_length(wishes, '$.rules.never_notify') = 0;
-- Its settings as the backup had them, from a restore until the sensor is heard.
ALTER TABLE sensors ADD COLUMN restored_settings JSON;
ALTER TABLE sensors RENAME COLUMN wishes TO settings;
