-- For a task that is queued for a worker or held by one, its kind: a hash of all
-- that the worker's job asks for. For any other task it is 0. The table of counts
-- has the queued tasks of each kind, in the scope 'pack:KIND'.
ALTER TABLE tasks ADD COLUMN pack INTEGER NOT NULL DEFAULT 0;
DROP INDEX tasks_in_line;
CREATE INDEX tasks_in_line ON tasks (pack, priority DESC) WHERE state = 'queued';

-- A worker stays after its end for as long as some task's output is in its files.
CREATE TABLE workers (
	seq       INTEGER PRIMARY KEY, -- From the same sequence as those of tasks.
	tidied    INTEGER NOT NULL,    -- Set once it is over, and its order is gone.
	unused_at INTEGER,             -- Since when nothing has needed it, in nanoseconds since 1970.
	record    TEXT NOT NULL        -- JSON.
) STRICT;
CREATE INDEX workers_untidied ON workers (seq) WHERE NOT tidied;
CREATE INDEX workers_unused ON workers (unused_at) WHERE unused_at IS NOT NULL;

-- JSON: the variables of a live worker's submitter, whose batch may be removed before it.
CREATE TABLE worker_inputs (
	seq INTEGER PRIMARY KEY,
	env TEXT NOT NULL
) STRICT;
