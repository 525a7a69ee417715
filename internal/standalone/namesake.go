package standalone

import (
	"database/sql"
	"errors"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Outside runs, people mend a task by submitting it again. To retry the old one
// would then run the old command over the new one's results.

// namesakeOf returns the id of the task that has replaced a finished one outside
// runs, or "". That is the newest of a later batch with the same name, index and
// directory. But a loop may submit many commands one by one under one name, so
// such a command is replaced only by what was submitted after its end.
func (t *tx) namesakeOf(seq int64) (string, error) {
	var id string
	var replaces bool
	err := t.scanRow(`SELECT newer.id, newer.batch != old.batch AND newer.id IS NOT old.progress ->> '$.retried_despite'
			AND (newer.created >= old.ended OR (SELECT size > 1 FROM batches WHERE id = old.batch))
		FROM tasks AS old CROSS JOIN tasks AS newer INDEXED BY tasks_by_name
		WHERE old.seq = ? AND old.run IS NULL AND old.ended IS NOT NULL AND newer.name = old.name AND newer.name != ''
			AND newer.request ->> '$.index' IS old.request ->> '$.index' AND newer.request ->> '$.dir' IS old.request ->> '$.dir'
		ORDER BY newer.seq DESC LIMIT 1`, []any{seq}, &id, &replaces)
	if errors.Is(err, sql.ErrNoRows) || err == nil && !replaces {
		return "", nil
	}
	return id, err
}

// namesakeIfEnded is namesakeOf for a record, which spares most tasks the search.
func (t *tx) namesakeIfEnded(r *record) (string, error) {
	if !r.stored.Finished() || r.request.Name == "" || r.run != "" {
		return "", nil
	}
	return t.namesakeOf(r.seq)
}

// lookUpNamesake completes the record of an unsuccessful task.
func (t *tx) lookUpNamesake(r *record) (err error) {
	if r.state.Unsuccessful() {
		r.namesake, err = t.namesakeIfEnded(r)
	}
	return err
}

// explainEnd says how a finished task ended.
func (r *record) explainEnd() dispatch.Explanation {
	why := r.Why
	if r.namesake != "" {
		why.Help = "Task " + r.namesake + " is newer and has the same name, so a retry leaves this one alone."
	}
	return why
}
