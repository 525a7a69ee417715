-- The place, in the order in which tasks ended, up to which their files have been
-- zipped. Those of the first release stay as they are.
ALTER TABLE store ADD COLUMN zipped_end INTEGER NOT NULL DEFAULT 0;
ALTER TABLE store ADD COLUMN zipped_seq INTEGER NOT NULL DEFAULT 0;
UPDATE store SET zipped_end = (SELECT coalesce(max(ended) + 1, 0) FROM tasks WHERE ended IS NOT NULL);
