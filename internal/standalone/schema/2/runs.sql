-- A run is a named set of tasks, which is submitted again and again.
CREATE TABLE runs (
	name       TEXT PRIMARY KEY,
	last_batch INTEGER NOT NULL, -- The latest that added tasks to it. It need not be stored any more.
	created    INTEGER NOT NULL, -- Nanoseconds since 1970.
	used       INTEGER NOT NULL  -- When it was last submitted, or one of its tasks last ended.
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_last_batch ON runs (last_batch);

ALTER TABLE batches ADD COLUMN run TEXT;
-- JSON: what the submit did to its run, for a repeat to tell again.
ALTER TABLE batches ADD COLUMN run_change TEXT;
CREATE INDEX batches_outside_runs ON batches (id) WHERE run IS NULL;

ALTER TABLE tasks ADD COLUMN run TEXT;
-- For a task of a run: what it was submitted as, to compare with the next submit.
ALTER TABLE tasks ADD COLUMN fingerprint BLOB;
CREATE INDEX tasks_by_run ON tasks (run, state) WHERE run IS NOT NULL;
-- Finds the newest task of a name, which outside runs replaces the others.
CREATE INDEX tasks_by_name ON tasks (name, request ->> '$.index', request ->> '$.dir') WHERE name != '';

-- A link that any end meets is kept once it is met, since a retry undoes that.
ALTER TABLE links ADD COLUMN any_end INTEGER NOT NULL DEFAULT 0;
ALTER TABLE links ADD COLUMN met INTEGER NOT NULL DEFAULT 0;
DROP INDEX links_by_dependent;
CREATE INDEX links_by_dependent ON links (dependent, met);

-- The attempts whose pending jobs are to be taken back.
CREATE TABLE withdrawals (
	seq     INTEGER PRIMARY KEY,
	attempt INTEGER NOT NULL
) STRICT;
