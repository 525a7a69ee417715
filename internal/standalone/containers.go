package standalone

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file is the View as the management API sees it: tasks as containers.

var taskStates = map[dispatch.State][]task.State{
	"":                 task.States(),
	dispatch.Queued:    {task.Waiting, task.Queued},
	dispatch.Locked:    {task.Submitted},
	dispatch.Running:   {task.Running},
	dispatch.Complete:  {task.Succeeded, task.Failed},
	dispatch.Cancelled: task.Unsuccessful(),
}

// scanWindow is how many tasks a filter looks through in one turn at the database.
const scanWindow = 10_000

// Containers lists tasks, newest first.
func (v *View) Containers(ctx context.Context, f dispatch.Filter) ([]dispatch.Summary, error) {
	f.Search = strings.ToLower(f.Search)
	limit, inLine := cmp.Or(f.Limit, task.DefaultPage), v.lineReason()
	live, err := v.liveMatches(ctx, f)
	if err != nil {
		return nil, err
	}
	q, err := read(ctx, v.Store, func(t *tx) (query, error) { return t.candidates(f, live, inLine.Reason) })
	found := []dispatch.Summary{}
	for err == nil && q.first <= q.last && len(found) < limit {
		window, wanted := q, limit-len(found)
		if len(q.where) > 0 {
			window.first = max(q.first, q.last-scanWindow)
		}
		var records []*record
		records, err = read(ctx, v.Store, func(t *tx) ([]*record, error) { return t.records(window, wanted) })
		for _, r := range records {
			if s := v.summary(ctx, r, inLine); matches(f, s, r.state) {
				found = append(found, s)
			}
		}
		if q.last = window.first - 1; len(records) == wanted {
			q.last = records[wanted-1].seq - 1
		}
	}
	return found, err
}

func (t *tx) records(q query, limit int) (records []*record, err error) {
	seqs, err := t.page(q, true, limit)
	if err == nil {
		err = t.each(seqs, func(r *record) error {
			records = append(records, r)
			return nil
		})
	}
	return records, err
}

// liveMatches returns the tasks that the filter matches by what only the dispatcher knows.
func (v *View) liveMatches(ctx context.Context, f dispatch.Filter) ([]int64, error) {
	seqs := []int64{}
	if f.Reason == "" && f.Queue == "" && f.Host == "" && f.Search == "" {
		return seqs, nil
	}
	f.After, f.Limit = "", math.MaxInt32
	summaries, err := v.dispatcher.Containers(ctx, f)
	for _, s := range summaries {
		seq, _ := v.ids.seq(s.ID)
		seqs = append(seqs, seq)
	}
	return seqs, err
}

// candidates selects the tasks that may match the filter: those that do by
// what is stored, and those in live.
func (t *tx) candidates(f dispatch.Filter, live []int64, inLine dispatch.Reason) (query, error) {
	q, err := t.compile(task.Selection{})
	if err == nil {
		q.last, err = queryOne[int64](t.database, `SELECT next_seq - 1 FROM store`)
	}
	if err == nil {
		err = q.resume(t.ids, f.After, true)
	}
	q.states = taskStates[f.State]
	var tests []string
	args := []any{toJSON{live}}
	test := func(value, condition string) {
		if value != "" {
			tests = append(tests, "("+condition+")")
			args = append(args, slices.Repeat([]any{value}, strings.Count(condition, "?"))...)
		}
	}
	test(string(f.Reason), `? = CASE x.state WHEN 'waiting' THEN 'dependency' WHEN 'queued' THEN '`+string(inLine)+`'
		WHEN 'submitted' THEN 'submitting' WHEN 'running' THEN 'running' ELSE x.progress ->> '$.why.reason' END`)
	test(f.Queue, `x.request ->> '$.queue' = ?`)
	test(f.Host, `instr(x.progress, '"host"') AND x.progress ->> '$.attempts[#-1].host' = ?`)
	// Stored JSON spells some characters otherwise, so one word narrows the search.
	test(longestWord(f.Search), `x.state = ? OR instr(x.id, ?) OR instr(lower(x.request), ?) OR instr(x.progress, ?) AND instr(x.progress ->> '$.attempts[#-1].job_id', ?)`)
	if tests != nil {
		q.and("(x.seq IN (SELECT value FROM json_each(?)) OR "+strings.Join(tests, " AND ")+")", args...)
	}
	return q, err
}

var word = regexp.MustCompile(`[a-z0-9]+`)

func longestWord(text string) string {
	return slices.MaxFunc(append(word.FindAllString(text, -1), ""), func(a, b string) int { return len(a) - len(b) })
}

// matches lets a search name a task's state, since a container's does not tell failure from success.
func matches(f dispatch.Filter, s dispatch.Summary, state task.State) bool {
	return cmp.Or(f.State, s.State) == s.State && cmp.Or(f.Reason, s.Reason) == s.Reason &&
		cmp.Or(f.Queue, s.Queue) == s.Queue && cmp.Or(f.Host, s.Host) == s.Host &&
		(f.Search == string(state) || strings.Contains(s.ID, f.Search) || strings.Contains(strings.ToLower(s.Name), f.Search) || strings.Contains(s.JobID, f.Search))
}

func (v *View) summary(ctx context.Context, r *record, inLine dispatch.Explanation) dispatch.Summary {
	t := r.task()
	live := v.enliven(ctx, &t, inLine)
	last := t.Last()
	s := dispatch.Summary{
		ID: t.ID, Name: fmt.Sprintf("%.*s", task.MaxLabel, t.Label()), State: r.container().State, Priority: int64(t.Priority), Attempt: last.Number,
		Explanation: t.Explanation, Queue: cmp.Or(live.Queue, t.Queue),
		Since: cmp.Or(live.Since, t.EndedAt, last.EndedAt, last.StartedAt, last.CreatedAt, t.CreatedAt),
	}
	if s.State != dispatch.Queued {
		s.Host, s.JobID = last.Host, last.JobID
	}
	return s
}

// Explain describes the task with that id or unique prefix. Its timeline is
// the stored history, with the waits that the dispatcher remembers.
func (v *View) Explain(ctx context.Context, id string) (dispatch.Detail, error) {
	r, err := read(ctx, v.Store, func(t *tx) (*record, error) { return t.lookup(id) })
	if err != nil {
		return dispatch.Detail{}, err
	}
	d := dispatch.Detail{Summary: v.summary(ctx, r, v.lineReason()), Size: SpecOf(r.asked()).Size, Jobs: []queue.Job{}, Timeline: r.history()}
	if live, err := v.dispatcher.Explain(ctx, r.id); err == nil {
		d.Jobs = append(d.Jobs, live.Jobs...)
		for _, e := range live.Timeline {
			stored := e.Reason == dispatch.ReasonRunning || e.Reason == dispatch.ReasonJobEnded ||
				e.State == dispatch.Complete || e.State == dispatch.Cancelled
			if !stored && !r.outdates(e) {
				d.Timeline = append(d.Timeline, e)
			}
		}
		slices.SortStableFunc(d.Timeline, func(a, b dispatch.Event) int { return a.Time.Compare(b.Time) })
	}
	return d, nil
}

// outdates reports whether the dispatcher spoke of waiting when the command had
// begun already: a runner's word takes a moment to reach it.
func (r *record) outdates(e dispatch.Event) bool {
	var during task.Attempt
	for _, a := range r.Attempts {
		if !a.CreatedAt.After(e.Time) {
			during = a
		}
	}
	return e.State == dispatch.Locked && !during.StartedAt.IsZero() && e.Time.After(during.StartedAt)
}

func (r *record) history() []dispatch.Event {
	events := []dispatch.Event{{Time: r.created, State: dispatch.Queued, Explanation: because(dispatch.ReasonInLine, "It entered the queue.")}}
	for _, a := range r.Attempts {
		if !a.StartedAt.IsZero() {
			why := because(dispatch.ReasonRunning, "Attempt %d started%s.", a.Number, on(a.Host))
			events = append(events, dispatch.Event{Time: a.StartedAt, State: dispatch.Running, Explanation: why})
		}
		if a.Sentence != "" && (a.Number < len(r.Attempts) || a.Sentence != r.Why.Sentence) {
			why := dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: a.Sentence, Quote: a.Quote}
			events = append(events, dispatch.Event{Time: a.EndedAt, State: dispatch.Queued, Explanation: why})
		}
	}
	if r.state.Finished() {
		events = append(events, dispatch.Event{Time: r.ended, State: r.container().State, Explanation: r.Why})
	}
	return events
}

// Withheld counts the tasks that wait for others, which the dispatcher never sees.
func (v *View) Withheld(ctx context.Context) (int, error) {
	return read(ctx, v.Store, func(t *tx) (int, error) { return t.total(task.Waiting) })
}

// Cancel cancels the task with that id or unique prefix, unless it is finished.
func (v *View) Cancel(ctx context.Context, id string) error {
	_, err := v.CancelTasks(ctx, task.Selection{IDs: []string{id}})
	return err
}

// Output opens a stream of the task's latest attempt. If there is none so far,
// the error matches [fs.ErrNotExist].
func (v *View) Output(ctx context.Context, id, stream string) (io.ReadCloser, error) {
	src, err := v.Source(ctx, id, task.Output{Stream: stream})
	if err != nil {
		return nil, err
	}
	f, err := os.Open(src.path)
	if err != nil {
		return nil, err
	}
	return f, nil
}
