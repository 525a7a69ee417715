-- JSON: the variables that every task of the batch names, as by --env.
ALTER TABLE batches ADD COLUMN common_env TEXT NOT NULL DEFAULT '[]';
