package commands

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/jobscript"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file finds the stored tasks that a script's -w names.

// prerequisites are the ids of the tasks that a script waits for.
type prerequisites struct {
	all []string
	// paired holds lists with one id for each element of the script's array.
	paired [][]string
}

// namesake is a stored task that bears a name which a script waits for.
type namesake struct {
	id, name       string
	index          int
	created, ended time.Time
	cancelling     bool
}

func (o *submitOptions) resolve(c *call, job jobscript.Job) (p prerequisites, err error) {
	ctx := c.cmd.Context()
	if len(job.Done) > 0 && o.dryRun && c.reach(ctx) != nil {
		o.cautions.add("with no service, the names on line %d are not looked up.", job.DoneLine)
		return p, nil
	}
	for _, named := range job.Done {
		found, err := c.namesakes(ctx, named)
		if err != nil {
			return p, err
		}
		var ids []string
		for _, t := range stillMeant(found) {
			ids = append(ids, t.id)
		}
		switch elements := len(job.Array.Elements); {
		case ids == nil && wholeID().MatchString(named.Pattern):
			p.all = append(p.all, named.Pattern)
		case ids == nil:
			return p, fmt.Errorf("no task is named %q; only tasks of this queue count, and a job of plain bsub's by its id", named.Pattern)
		case !named.Paired || elements == 0:
			p.all = append(p.all, ids...)
		case len(ids) != elements:
			return p, fmt.Errorf("%s[*] pairs two arrays of one size, and these have %d and %d elements", named.Pattern, len(ids), elements)
		default:
			p.paired = append(p.paired, ids)
		}
	}
	return p, nil
}

var wholeID = lazy.Regexp(`^[0-9a-z]{8}-[0-9a-z]{6}$`)

// namesakes returns the stored tasks that fit a name and its indexes.
func (c *call) namesakes(ctx context.Context, named bsubargs.Named) (found []namesake, err error) {
	filter := task.Filter{Limit: task.MaxPage}
	if prefix, _, wild := strings.Cut(named.Pattern, "*"); wild {
		filter.NamePrefix = prefix
	} else {
		filter.Name = named.Pattern
	}
	pattern, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(named.Pattern), `\*`, ".*") + "$")
	for more := true; more && err == nil; more = filter.After != "" {
		var page task.Page
		page, err = c.queue.List(ctx, filter)
		for _, t := range page.Tasks {
			if pattern.MatchString(t.Name) && (len(named.Indexes.Elements) == 0 || named.Indexes.Has(t.Index)) {
				found = append(found, namesake{t.ID, t.Name, t.Index, t.CreatedAt, t.EndedAt, t.Cancelling})
			}
		}
		filter.After = page.Next
	}
	return found, err
}

// stillMeant leaves out the earlier runs of a name: tasks that were over when
// that name was last submitted. LSF forgets those within an hour, while the
// queue keeps them for weeks. The rest come in order of index.
func stillMeant(found []namesake) []namesake {
	latest := map[string]time.Time{}
	for _, t := range found {
		if t.created.After(latest[t.name]) {
			latest[t.name] = t.created
		}
	}
	found = slices.DeleteFunc(found, func(t namesake) bool {
		over := t.cancelling || !t.ended.IsZero() && t.ended.Before(latest[t.name])
		return over && t.created.Before(latest[t.name])
	})
	slices.SortStableFunc(found, func(a, b namesake) int { return cmp.Compare(a.index, b.index) })
	return found
}

// inPairs has each entry wait for the paired tasks at its own place.
func (p prerequisites) inPairs(entries iter.Seq2[entry, error]) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		place := 0
		for e, err := range entries {
			for _, ids := range p.paired {
				e.After = append(slices.Clip(e.After), ids[place])
			}
			if place++; !yield(e, err) {
				return
			}
		}
	}
}
