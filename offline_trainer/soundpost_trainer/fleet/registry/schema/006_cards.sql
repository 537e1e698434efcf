-- What each sensor's last card was made of, so that its replacement is the same. It holds no secret.
CREATE TABLE cards (
    sensor TEXT PRIMARY KEY REFERENCES sensors ON DELETE CASCADE,
    microphone TEXT NOT NULL,
    preset TEXT NOT NULL,
    settings JSON NOT NULL, -- Values under their dotted config keys.
    files JSON NOT NULL     -- By config key: the file's name on the card, and its SHA-256.
);

-- A fleet's cards mostly share one tagger.
CREATE TABLE card_files (
    sha256 TEXT PRIMARY KEY,
    data BLOB NOT NULL
);
