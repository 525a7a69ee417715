CREATE TABLE store (
	id       TEXT NOT NULL,
	next_seq INTEGER NOT NULL
) STRICT;

-- One call of submit. Its tasks have consecutive sequence numbers.
CREATE TABLE batches (
	id     INTEGER PRIMARY KEY AUTOINCREMENT,
	key    TEXT UNIQUE,
	digest BLOB,             -- Of the tasks, if there is a key.
	first  INTEGER NOT NULL,
	size   INTEGER NOT NULL,
	env    TEXT NOT NULL     -- JSON.
) STRICT;

CREATE TABLE tasks (
	seq      INTEGER PRIMARY KEY,
	id       TEXT NOT NULL UNIQUE,
	batch    INTEGER NOT NULL,
	name     TEXT NOT NULL,
	state    TEXT NOT NULL,
	priority INTEGER NOT NULL,
	created  INTEGER NOT NULL, -- Nanoseconds since 1970.
	ended    INTEGER,
	progress TEXT NOT NULL,    -- JSON: the attempts, and why it ended.
	request  TEXT NOT NULL     -- JSON, without what is in inputs.
) STRICT;
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_in_line ON tasks (priority DESC) WHERE state = 'queued';
CREATE INDEX tasks_by_end ON tasks (ended) WHERE ended IS NOT NULL;

-- The parts of a request that are secret or large, where it has any.
CREATE TABLE inputs (
	seq      INTEGER PRIMARY KEY,
	env      TEXT NOT NULL, -- JSON.
	document BLOB
) STRICT;

-- The documents that executors returned.
CREATE TABLE results (
	seq      INTEGER NOT NULL,
	attempt  INTEGER NOT NULL,
	document BLOB NOT NULL,
	PRIMARY KEY (seq, attempt)
) STRICT;

-- The task's state is repeated here so that a page costs the same at any size.
CREATE TABLE tags (
	seq   INTEGER NOT NULL,
	tag   TEXT NOT NULL,
	state TEXT NOT NULL,
	PRIMARY KEY (seq, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX tags_by_state ON tags (tag, state, seq);

-- The dependencies that are not yet met.
CREATE TABLE links (
	prerequisite INTEGER NOT NULL,
	dependent    INTEGER NOT NULL,
	PRIMARY KEY (prerequisite, dependent)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_dependent ON links (dependent);

-- Tasks by state. The scope is 'all', 'batch:ID' or 'tag:TAG'.
CREATE TABLE counts (
	scope TEXT NOT NULL,
	state TEXT NOT NULL,
	n     INTEGER NOT NULL,
	PRIMARY KEY (scope, state)
) STRICT, WITHOUT ROWID;
