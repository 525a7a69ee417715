-- JSON: the umask, the script and the rest that holds for every task of the batch.
ALTER TABLE batches ADD COLUMN common TEXT NOT NULL DEFAULT '{}';

-- A limit lets so many of the tasks that name it be queued, submitted or running.
-- That of a batch's own is named 'batch:ID'.
CREATE TABLE limits (
	name    TEXT PRIMARY KEY,
	most    INTEGER,                    -- NULL once it is lifted.
	-- These count its rows in limit_tasks.
	waiting INTEGER NOT NULL DEFAULT 0,
	queued  INTEGER NOT NULL DEFAULT 0,
	taken   INTEGER NOT NULL DEFAULT 0, -- The queued ones too.
	-- It has room for a task in its line, or must send a queued one back there.
	uneven  INTEGER AS (waiting > 0 AND (most IS NULL OR taken < most) OR queued > 0 AND taken > most)
) STRICT;
CREATE INDEX limits_uneven ON limits (name) WHERE uneven;

-- The tasks that have a place within a limit, or wait for nothing but one.
CREATE TABLE limit_tasks (
	seq      INTEGER NOT NULL,
	name     TEXT NOT NULL,
	standing TEXT NOT NULL, -- 'waiting', 'queued' or 'held'.
	priority INTEGER NOT NULL,
	PRIMARY KEY (seq, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX limit_tasks_in_line ON limit_tasks (name, standing, priority DESC, seq);

CREATE TRIGGER limit_counts_task AFTER INSERT ON limit_tasks BEGIN
	UPDATE limits SET waiting = waiting + (NEW.standing = 'waiting'), queued = queued + (NEW.standing = 'queued'),
		taken = taken + (NEW.standing != 'waiting') WHERE name = NEW.name;
END;
CREATE TRIGGER limit_forgets_task AFTER DELETE ON limit_tasks BEGIN
	UPDATE limits SET waiting = waiting - (OLD.standing = 'waiting'), queued = queued - (OLD.standing = 'queued'),
		taken = taken - (OLD.standing != 'waiting') WHERE name = OLD.name;
END;

CREATE TRIGGER limit_goes_with_its_batch AFTER DELETE ON batches BEGIN
	DELETE FROM limits WHERE name = 'batch:' || OLD.id;
END;
