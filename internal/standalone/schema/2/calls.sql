-- JSON: the big call that has been decided, and is not yet carried out.
ALTER TABLE store ADD COLUMN big_call TEXT;

-- The work of big calls. Pieces of any call but the decided one count for nothing.
CREATE TABLE pieces (
	call     INTEGER NOT NULL,
	position INTEGER NOT NULL,
	work     TEXT NOT NULL, -- JSON.
	room     BLOB NOT NULL, -- Zeros, which reserve the disk that the work will need.
	PRIMARY KEY (call, position)
) STRICT;

-- The tasks whose dependents have yet to learn of their present state.
CREATE TABLE news (
	seq  INTEGER PRIMARY KEY,
	call INTEGER NOT NULL, -- The call that caused it, or 0.
	told INTEGER NOT NULL  -- The last dependent that knows.
) STRICT;
CREATE INDEX news_by_call ON news (call, told);

-- A link blocks if its prerequisite has ended without success, or is gone.
ALTER TABLE links ADD COLUMN blocks INTEGER NOT NULL DEFAULT 0;
UPDATE links SET blocks = 1 WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE seq = prerequisite AND ended IS NULL);
CREATE INDEX links_that_block ON links (dependent) WHERE blocks;
