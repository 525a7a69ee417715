-- The commands that run when a batch or a run has ended. A scope is as in counts.
CREATE TABLE on_done (
	id      INTEGER PRIMARY KEY AUTOINCREMENT,
	scope   TEXT NOT NULL UNIQUE,
	command TEXT NOT NULL,              -- JSON, with its directory and environment.
	armed   INTEGER NOT NULL DEFAULT 1, -- It is to run once the scope has no unfinished task.
	running INTEGER NOT NULL DEFAULT 0,
	latest  TEXT NOT NULL DEFAULT '{}'  -- JSON: the latest time that it ran.
) STRICT;
CREATE INDEX on_done_to_tend ON on_done (id) WHERE armed OR running;

-- Tasks that are retried or added make for another end.
CREATE TRIGGER on_done_is_armed_again AFTER INSERT ON counts
WHEN NEW.state IN ('waiting', 'queued', 'submitted', 'running') AND NEW.n > 0 BEGIN
	UPDATE on_done SET armed = 1 WHERE scope = NEW.scope;
END;

CREATE TRIGGER on_done_goes_with_its_batch AFTER DELETE ON batches BEGIN
	DELETE FROM on_done WHERE scope = 'batch:' || OLD.id AND NOT (armed OR running);
END;
CREATE TRIGGER on_done_goes_with_its_run AFTER DELETE ON runs BEGIN
	DELETE FROM on_done WHERE scope = 'run:' || OLD.name AND NOT (armed OR running);
END;
