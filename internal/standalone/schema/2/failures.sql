-- Why each failed task failed, in the word or two that `list` shows.
CREATE TABLE failures (
	seq   INTEGER PRIMARY KEY,
	cause TEXT NOT NULL
) STRICT;

INSERT INTO failures SELECT seq, CASE
	WHEN last ->> 'cause' = 'exit_code' AND last ->> 'exit_code' IS NOT NULL THEN 'exit ' || (last ->> 'exit_code')
	WHEN last ->> 'cause' != 'unwanted' THEN last ->> 'cause'
	ELSE coalesce(progress ->> '$.why.reason', '')
END FROM (SELECT seq, progress, progress -> '$.attempts[#-1]' AS last FROM tasks WHERE state = 'failed');

-- The table of counts has them by cause, in place of a state, under the scopes
-- 'failures:batch:ID' and 'failures:run:NAME'.
INSERT INTO counts SELECT 'failures:batch:' || batch, cause, count(*) FROM failures JOIN tasks USING (seq) GROUP BY batch, cause;
