package standalone

import (
	"context"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// mostWords is how many words of a search's text are looked for in SQL.
const mostWords = 4

// narrow spares a search from loading most of the tasks that it cannot match.
// It may leave too many, since only [task.Search.Matches] decides. Each part of
// a search may be met by what is stored, or by what only the dispatcher knows.
func (v *View) narrow(ctx context.Context, q *query, search task.Search) error {
	if isFailureCause(search.Reason) {
		q.states = among(q.states, []task.State{task.Failed})
		q.and(`EXISTS (SELECT 1 FROM failures WHERE seq = x.seq AND cause = ?)`, search.Reason)
		search.Reason = ""
	}
	text := strings.ToLower(search.Text)
	for _, part := range []struct {
		live dispatch.Filter
		// The condition must hold with each of the values.
		values    []string
		condition string
	}{
		{dispatch.Filter{Reason: dispatch.Reason(search.Reason)}, []string{search.Reason}, v.reasonCondition(search.Reason)},
		{dispatch.Filter{Queue: search.Queue}, []string{search.Queue},
			`instr(request, '"queue"') AND request ->> '$.queue' = ? OR instr(progress, '"queue"') AND progress ->> '$.attempts[#-1].queue' = ?`},
		{dispatch.Filter{Host: search.Host}, []string{search.Host}, `instr(progress, '"host"') AND progress ->> '$.attempts[#-1].host' = ?`},
		// Stored JSON spells some characters otherwise, so its words stand for a text.
		{dispatch.Filter{Search: text}, longestWords(text), `state = ? OR instr(id, ?) OR instr(lower(request), ?) OR instr(request, '"base64"')
			OR instr(progress, '"job_id"') AND instr(lower(progress ->> '$.attempts[#-1].job_id'), ?)`},
	} {
		if len(part.values) == 0 || part.values[0] == "" {
			continue
		}
		live, err := v.liveMatches(ctx, part.live)
		if err != nil {
			return err
		}
		args := []any{toJSON{live}}
		for _, value := range part.values {
			args = append(args, slices.Repeat([]any{value}, strings.Count(part.condition, "?"))...)
		}
		stored := strings.Repeat(" AND ("+part.condition+")", len(part.values))
		q.and("(x.seq IN (SELECT value FROM json_each(?)) OR EXISTS (SELECT 1 FROM tasks WHERE seq = x.seq"+stored+"))", args...)
	}
	return nil
}

// isFailureCause reports whether a word, such as "exit 1", can only be the Brief of a failed task.
func isFailureCause(reason string) bool {
	return reason != "" && !slices.Contains(dispatch.Reasons(), dispatch.Reason(reason))
}

// reasonCondition holds for each task that may have that reason by what is stored.
func (v *View) reasonCondition(reason string) string {
	// A held task that is being cancelled or judged has a reason of the store's own.
	condition := `state IN ('submitted', 'running') AND (instr(progress, '"cancelling"') OR instr(progress, '"result"'))
		OR instr(progress, ?)`
	condition += ` OR pack != 0 AND ended IS NULL` // Its reason may be its worker's.
	switch dispatch.Reason(reason) {
	case v.lineReason().Reason:
		return condition + ` OR state IN ('waiting', 'queued')`
	case dispatch.ReasonSubmitting, dispatch.ReasonRunning:
		return condition + ` OR state IN ('submitted', 'running')`
	}
	return condition + ` OR state = 'waiting'`
}

// liveMatches returns the tasks that match by what the dispatcher knows.
func (v *View) liveMatches(ctx context.Context, f dispatch.Filter) ([]int64, error) {
	f.Limit = math.MaxInt32
	summaries, err := v.dispatcher.Containers(ctx, f)
	seqs := make([]int64, len(summaries))
	for i, s := range summaries {
		seqs[i], _ = v.ids.seq(s.ID)
	}
	return seqs, err
}

var word = lazy.Regexp(`[a-z0-9]+`)

func longestWords(text string) []string {
	words := word().FindAllString(text, -1)
	slices.SortStableFunc(words, func(a, b string) int { return len(b) - len(a) })
	return words[:min(len(words), mostWords)]
}

// found is a task that a search has found, and what the dispatcher knows of it.
type found struct {
	task.Task
	record *record
	live   dispatch.Summary
}

// find returns the first tasks of a filter for which keep holds too.
func (v *View) find(ctx context.Context, f task.Filter, limit int, keep func(*record) bool) ([]found, error) {
	q, err := v.candidates(ctx, f)
	if err != nil {
		return nil, err
	}
	var all []found
	for one, err := range v.matches(ctx, q, f, limit) {
		if err != nil {
			return nil, err
		}
		if keep(one.record) {
			all = append(all, one)
		}
		if len(all) == limit {
			break
		}
	}
	return all, nil
}

// candidates returns the query for the tasks that may match a filter.
func (v *View) candidates(ctx context.Context, f task.Filter) (query, error) {
	q, err := v.listing(ctx, f)
	if err == nil {
		err = v.narrow(ctx, &q, f.Search)
	}
	return q, err
}

// matches yields those candidates that the filter's search finds, in the filter's
// order. The caller expects to need so many.
func (v *View) matches(ctx context.Context, candidates query, f task.Filter, expected int) iter.Seq2[found, error] {
	return func(yield func(found, error) bool) {
		inLine, perTurn := v.lineReason(), expected
		if candidates.scope == "" { // Not all that it loads will match.
			perTurn = max(expected, task.DefaultPage)
		}
		for r, err := range v.records(ctx, candidates, f.Newest, perTurn) {
			if err != nil {
				yield(found{}, err)
				return
			}
			if one := v.describe(ctx, r, inLine); f.Search.Matches(one.Task, one.live.Queue) && !yield(one, nil) {
				return
			}
		}
	}
}

func (v *View) describe(ctx context.Context, r *record, inLine dispatch.Explanation) found {
	one := found{Task: r.task(), record: r}
	if r.kind == 0 {
		one.live = v.addLiveState(ctx, &one.Task, inLine)
	} else if why, ok := v.explainPacked(ctx, r); ok {
		one.Explanation = why
	}
	one.Request = shownTo(ctx, one.Request)
	return one
}
