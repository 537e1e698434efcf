-- The change that an operator's action was about, and whether its text has yet to say how that went.
ALTER TABLE actions ADD COLUMN change INTEGER;
ALTER TABLE actions ADD COLUMN awaits_outcome BOOL NOT NULL DEFAULT 0;
CREATE INDEX actions_awaiting ON actions (change) WHERE awaits_outcome;

ALTER TABLE rollouts ADD COLUMN is_tagger BOOL NOT NULL DEFAULT 0;
