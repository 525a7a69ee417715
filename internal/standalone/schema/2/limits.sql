-- JSON: the umask, the script and the rest that holds for every task of the batch.
ALTER TABLE batches ADD COLUMN common TEXT NOT NULL DEFAULT '{}';

-- A limit lets so many of the tasks that name it be queued, submitted or running.
-- That of a batch's own is named 'batch:ID'.
CREATE TABLE limits (
	name    TEXT PRIMARY KEY,
	most    INTEGER NOT NULL,
	taken   INTEGER NOT NULL DEFAULT 0,
	waiting INTEGER NOT NULL DEFAULT 0 -- Its rows in limit_line.
) STRICT, WITHOUT ROWID;

-- The tasks that wait for nothing but a place within a limit.
CREATE TABLE limit_line (
	name     TEXT NOT NULL,
	priority INTEGER NOT NULL,
	seq      INTEGER NOT NULL,
	PRIMARY KEY (name, priority DESC, seq)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER limit_goes_with_its_batch AFTER DELETE ON batches BEGIN
	DELETE FROM limits WHERE name = 'batch:' || OLD.id;
END;
