package standalone

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file lists tasks for the web page.

// rowText is how many characters of a name or a command a Row has.
const rowText = 300

// Row is a task in brief, in the words of the command "list".
type Row struct {
	ID string `json:"id"`
	// Name has any index, as in align[7].
	Name       string     `json:"name,omitempty"`
	Command    string     `json:"command"`
	Tags       []string   `json:"tags,omitempty"`
	State      task.State `json:"state"`
	Cancelling bool       `json:"cancelling,omitempty"`
	Brief      string     `json:"brief,omitempty"`
	dispatch.Explanation
	// Labels has, by id, what to call each task that the explanation mentions.
	Labels map[string]string `json:"labels,omitempty"`
	// Since is when it came to its state, by what is stored: a restart leaves it alone.
	Since time.Time `json:"since"`
	// Queue, Host and JobID are those of its latest attempt.
	Queue string `json:"queue,omitempty"`
	Host  string `json:"host,omitempty"`
	JobID string `json:"job_id,omitempty"`
}

// Rows is a stretch of a listing.
type Rows struct {
	Tasks []Row `json:"tasks"`
	// Next is empty once all tasks have been looked at.
	Next string `json:"next,omitempty"`
	// Searching is set if time ran out first. The search goes on after Next.
	Searching bool `json:"searching,omitempty"`
}

// Browse is [View.List] for someone who watches. After about the given time, a
// search through many tasks returns what it has found so far.
func (v *View) Browse(ctx context.Context, f task.Filter, patience time.Duration) (Rows, error) {
	deadline, limit := time.Now().Add(patience), cmp.Or(f.Limit, task.DefaultPage)
	rest, err := v.candidates(ctx, f)
	if err != nil {
		return Rows{}, err
	}
	rows := Rows{Tasks: []Row{}}
	for !rest.exhausted() && rows.Next == "" {
		stretch, reached, err := v.takeStretch(ctx, &rest, f.Newest)
		if err != nil {
			return Rows{}, err
		}
		for one, err := range v.matches(ctx, stretch, f, limit+1) {
			if err != nil {
				return Rows{}, err
			} else if len(rows.Tasks) == limit {
				rows.Next = rows.Tasks[limit-1].ID
				break
			}
			rows.Tasks = append(rows.Tasks, one.row())
		}
		if rows.Next == "" && !rest.exhausted() && !time.Now().Before(deadline) {
			rows.Next, rows.Searching = reached, true
		}
	}
	return rows, v.labelMentions(ctx, rows.Tasks)
}

// takeStretch takes from the front of a query as much as one turn can look through,
// and returns with it the id of the last stored task that this passes.
func (s *Store) takeStretch(ctx context.Context, q *query, newest bool) (stretch query, reached string, err error) {
	reached, err = read(ctx, s, func(t *tx) (string, error) {
		if stretch, err = t.window(*q, newest); err != nil {
			return "", err
		}
		edge, nearest := stretch.last, `SELECT coalesce(max(seq), ?1) FROM tasks WHERE seq <= ?1`
		if newest {
			edge, nearest = stretch.first, `SELECT coalesce(min(seq), ?1) FROM tasks WHERE seq >= ?1`
		}
		q.pass(edge, newest)
		seq, err := queryOne[int64](t.database, nearest, edge)
		return t.ids.id(seq), err
	})
	return stretch, reached, err
}

func (one found) row() Row {
	t, last := one.Task, one.Last()
	return Row{
		ID: t.ID, Name: clipped(t.FullName()), Command: clipped(t.CommandLine()), Tags: t.Tags,
		State: t.State, Cancelling: t.Cancelling, Brief: t.Brief(), Explanation: t.Explanation, Since: one.record.since(),
		Queue: cmp.Or(one.live.Queue, last.Queue, t.Queue), Host: last.Host, JobID: last.JobID,
	}
}

func clipped(text string) string {
	if short := fmt.Sprintf("%.*s", rowText, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// since is when a task came to its present state. A wait counts from the submit,
// or from the end of the attempt before.
func (r *record) since() time.Time {
	switch {
	case r.state.Finished():
		return r.ended
	case len(r.Attempts) == 0:
		return r.created
	case held(r.state):
		return cmp.Or(r.attempt().StartedAt, r.attempt().CreatedAt)
	}
	return cmp.Or(r.attempt().EndedAt, r.attempt().CreatedAt)
}

var idInText = lazy.Regexp(fmt.Sprintf(`\b[%[1]s]{%[2]d}-[%[1]s]{%[3]d}\b`, alphabet, taskDigits, storeDigits))

// labelMentions fills in the Labels of rows.
func (s *Store) labelMentions(ctx context.Context, rows []Row) error {
	_, err := read(ctx, s, func(t *tx) (struct{}, error) {
		for i := range rows {
			rows[i].Labels = map[string]string{}
			for _, id := range idInText().FindAllString(rows[i].Sentence+" "+rows[i].Help, -1) {
				if r, err := t.find(id); err != nil {
					return struct{}{}, err
				} else if r != nil {
					rows[i].Labels[id] = clipped(r.request.Label())
				}
			}
		}
		return struct{}{}, nil
	})
	return err
}
