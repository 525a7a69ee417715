-- Counts the commits that changed a task, so that an older copy can be told.
ALTER TABLE store ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
-- The queue's directory on the shared file system, as its jobs were told.
ALTER TABLE store ADD COLUMN shared_dir TEXT NOT NULL DEFAULT '';

-- Sequence numbers that were skipped, since a lost part of the queue may have used them.
CREATE TABLE gaps (
	first INTEGER NOT NULL,
	last  INTEGER NOT NULL
) STRICT;

-- Removed tasks whose files are still there.
CREATE TABLE litter (seq INTEGER PRIMARY KEY) STRICT;
