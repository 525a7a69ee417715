package standalone

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// narrow spares a search from loading most of the tasks that it cannot match.
// It may leave too many, since only [task.Search.Matches] decides. Each part of
// a search may be met by what is stored, or by what only the dispatcher knows.
func (v *View) narrow(ctx context.Context, q *query, search task.Search) error {
	// Stored JSON spells some characters otherwise, so one word stands for a text.
	text := strings.ToLower(search.Text)
	for _, part := range []struct {
		live      dispatch.Filter
		value     string
		condition string
	}{
		{dispatch.Filter{Reason: dispatch.Reason(search.Reason)}, search.Reason, v.reasonCondition(search.Reason)},
		{dispatch.Filter{Queue: search.Queue}, search.Queue, `request ->> '$.queue' = ?`},
		{dispatch.Filter{Host: search.Host}, search.Host, `instr(progress, '"host"') AND progress ->> '$.attempts[#-1].host' = ?`},
		{dispatch.Filter{Search: text}, longestWord(text), `state = ? OR instr(id, ?) OR instr(lower(request), ?) OR instr(request, '"base64"')
			OR instr(progress, '"job_id"') AND instr(lower(progress ->> '$.attempts[#-1].job_id'), ?)`},
	} {
		if part.value == "" {
			continue
		}
		live, err := v.liveMatches(ctx, part.live)
		if err != nil {
			return err
		}
		args := append([]any{toJSON{live}}, slices.Repeat([]any{part.value}, strings.Count(part.condition, "?"))...)
		q.and("(x.seq IN (SELECT value FROM json_each(?)) OR EXISTS (SELECT 1 FROM tasks WHERE seq = x.seq AND ("+part.condition+")))", args...)
	}
	return nil
}

// reasonCondition holds for each task that may have that reason by what is stored.
func (v *View) reasonCondition(reason string) string {
	// A held task that is being cancelled or judged has a reason of the store's own.
	condition := `state IN ('submitted', 'running') AND (instr(progress, '"cancelling"') OR instr(progress, '"result"'))
		OR state = 'failed' OR instr(progress, ?)`
	condition += ` OR pack != 0` // Its reason may be its worker's.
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

var word = regexp.MustCompile(`[a-z0-9]+`)

func longestWord(text string) string {
	return slices.MaxFunc(append(word.FindAllString(text, -1), ""), func(a, b string) int { return len(a) - len(b) })
}

// found is a task that a search has found, and what the dispatcher knows of it.
type found struct {
	task.Task
	record *record
	live   dispatch.Summary
}

// find returns the first tasks of a filter for which keep holds too.
func (v *View) find(ctx context.Context, f task.Filter, limit int, keep func(*record) bool) ([]found, error) {
	q, err := v.listing(ctx, f)
	if err == nil {
		err = v.narrow(ctx, &q, f.Search)
	}
	if err != nil {
		return nil, err
	}
	var all []found
	inLine, perTurn := v.lineReason(), limit
	if q.scope == "" { // Not all that it loads will match.
		perTurn = max(limit, task.DefaultPage)
	}
	for r, err := range v.records(ctx, q, f.Newest, perTurn) {
		if err != nil {
			return nil, err
		}
		if !keep(r) {
			continue
		}
		if one := v.describe(ctx, r, inLine); f.Search.Matches(one.Task, one.live.Queue) {
			all = append(all, one)
		}
		if len(all) == limit {
			break
		}
	}
	return all, nil
}

func (v *View) describe(ctx context.Context, r *record, inLine dispatch.Explanation) found {
	one := found{Task: r.task(), record: r}
	if r.kind == 0 {
		one.live = v.enliven(ctx, &one.Task, inLine)
	} else if why, ok := v.explainPacked(ctx, r); ok {
		one.Explanation = why
	}
	return one
}
