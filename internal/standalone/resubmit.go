package standalone

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/outline"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file is the submit of a run, or of any batch that needs an outline to
// resolve its dependencies. It is always a big call, so that no other submit,
// and no call that removes or redoes tasks, comes between its reading and its writing.

// comparison is what such a submit comes to.
type comparison struct {
	outline.Diff
	// refs names the task that each node will be, and added counts the new ones.
	refs     []taskRef
	added    int
	stopping map[string][]int64
}

// compare reads the run, and works out what the submit does to it.
func (sub *submission) compare(ctx context.Context) (*comparison, error) {
	run, err := sub.store.loadRun(ctx, sub.Run)
	if err != nil {
		return nil, err
	}
	diff, err := sub.outline.Compare(run.tasks, outsideTasks{ctx, sub.store, sub.Run})
	if err != nil {
		return nil, err
	}
	c := &comparison{Diff: diff, refs: make([]taskRef, len(diff.Nodes)), stopping: run.stopping}
	for i, n := range diff.Nodes {
		if n.Runs() && !n.LeftOut {
			c.refs[i] = taskRef(-c.added)
			c.added++
		} else {
			c.refs[i] = taskRef(n.Stored.Seq)
		}
	}
	return c, nil
}

func (c *comparison) refOf(e outline.Edge) taskRef {
	if e.Outside != 0 {
		return taskRef(e.Outside)
	}
	return c.refs[e.Node]
}

// cutCompared emits the pieces of a submit that has an outline.
func (sub *submission) cutCompared(ctx context.Context, out *cutter) (err error) {
	if sub.Run != "" { // Before it is read, so that retention takes nothing of what was read.
		if err := commitOnly(ctx, sub.store, func(t *tx) error { return t.useRun(sub.Run) }); err != nil {
			return err
		}
	}
	if sub.compared, err = sub.compare(ctx); err != nil {
		return err
	}
	c := sub.compared
	startingOver := c.startingOver()
	for _, phase := range []func() error{
		func() error { return out.addHolds(startingOver) },
		func() error { return c.cutLinks(out) },
		func() error { return sub.cutTasks(out) },
		func() error { return c.cutPruned(out) },
		func() error { return out.addReleases(startingOver) },
	} {
		if err := phase(); err != nil {
			return err
		}
	}
	return out.flush()
}

// startingOver returns the tasks that are left out, and come after one that runs.
func (c *comparison) startingOver() (holds []hold) {
	for _, n := range c.Nodes {
		if !n.LeftOut || !n.Runs() {
			continue
		}
		h := hold{Seq: n.Stored.Seq}
		for _, e := range n.Edges {
			if ref := c.refOf(e); ref.isNew() {
				h.Swaps = append(h.Swaps, swap{c.Nodes[e.Node].Stored.Seq, ref})
			}
		}
		holds = append(holds, h)
	}
	return holds
}

func (c *comparison) cutLinks(out *cutter) error {
	for i, n := range c.Nodes {
		if !n.Runs() {
			continue
		}
		for _, e := range n.Edges {
			if n.LeftOut && (e.Outside != 0 || !c.Nodes[e.Node].Runs()) {
				continue // It has that link still, or has no more need of it.
			}
			if err := out.addLink(newLink{c.refOf(e), c.refs[i]}, e.AnyEnd); err != nil {
				return err
			}
		}
	}
	return nil
}

// cutTasks adds the new tasks, and the new settings of those that are kept.
func (sub *submission) cutTasks(out *cutter) error {
	c := sub.compared
	if c.added == 0 && c.Counts().Updated == 0 {
		return nil
	}
	return sub.eachRequest(func(i int, r task.Request) error {
		n := c.Nodes[i]
		r.After, r.AfterAny, r.AfterTag = nil, nil, nil
		t := newTask{Ref: c.refs[i], Request: r, Document: r.Document}
		if sub.Run != "" {
			t.Fingerprint = n.Fingerprint.Bytes()
		}
		switch {
		case n.Kind == task.DiffUpdated:
			t.Request.Env = nil
			out.Updates = append(out.Updates, t)
			return out.added(weigh(r))
		case !n.Runs():
			return nil
		case n.Stored != nil:
			t.Replaces = n.Stored.Seq
		}
		t.Follows = c.stopping[n.Identity()]
		for _, e := range n.Edges {
			if e.AnyEnd {
				t.AfterAny = append(t.AfterAny, c.refOf(e))
			} else {
				t.After = append(t.After, c.refOf(e))
			}
		}
		return out.addTask(t)
	})
}

// cutPruned comes after the new tasks, so that the run never seems done in between.
func (c *comparison) cutPruned(out *cutter) error {
	for _, pruned := range c.Pruned {
		out.Pruned = append(out.Pruned, pruned.Seq)
		if err := out.added(1); err != nil {
			return err
		}
	}
	return nil
}

// retire takes a task out of its run, and reports whether its job must first be stopped.
func (t *tx) retire(seq int64, successor string) (stopping bool, err error) {
	err = t.each([]int64{seq}, func(r *record) error {
		r.Successor, stopping = successor, held(r.state)
		r.stopThen(thenRetire)
		if err := t.exec(`DELETE FROM links WHERE dependent = ?`, seq); err != nil {
			return err
		}
		if stopping { // So that the news of its end waits until this call has dealt with its dependents.
			if err := t.announce(seq); err != nil {
				return err
			}
		}
		return t.save(r)
	})
	return stopping, err
}

// takeOver retires the task that a new one replaces, and has the new one wait until
// no job is left of any earlier task of its name.
func (t *tx) takeOver(r *record, n newTask) error {
	earlier := n.Follows
	if n.Replaces != 0 {
		stopping, err := t.retire(n.Replaces, r.id)
		if err != nil {
			return err
		} else if stopping {
			earlier = append([]int64{n.Replaces}, earlier...)
		}
	}
	for _, seq := range earlier {
		r.Predecessor = cmp.Or(r.Predecessor, t.ids.id(seq))
		if err := t.link(seq, r.seq, linkKind{anyEnd: true}); err != nil {
			return err
		}
	}
	return nil
}

// update gives a task that is kept its new tags and, unless it has started, its new settings.
func (t *tx) update(n newTask, canWithdraw bool) error {
	return t.each([]int64{int64(n.Ref)}, func(r *record) error {
		var stored []byte
		if err := t.scanRow(`SELECT fingerprint FROM tasks WHERE seq = ?`, []any{r.seq}, &stored); err != nil {
			return err
		}
		next, asked := r.request, r.asked()
		if next.Tags = n.Request.Tags; r.modifiable(canWithdraw) && string(stored) != string(n.Fingerprint) {
			next = n.Request
			next.After, next.AfterAny = r.request.After, r.request.AfterAny
			if err := t.leaveLimitsFor(r, next.Limits); err != nil {
				return err
			}
			if next.Memory != r.request.Memory || next.TimeLimit != r.request.TimeLimit {
				r.Memory, r.TimeLimit = 0, 0
			}
			if err := t.exec(`UPDATE tasks SET fingerprint = ? WHERE seq = ?`, n.Fingerprint, r.seq); err != nil {
				return err
			}
		}
		return t.amend(r, next, asked)
	})
}

// ids returns the id of each submitted task, once the new ones are numbered from first.
func (c *comparison) ids(names namer, size int, first int64) []string {
	ids := make([]string, size)
	for i := range ids {
		ids[i] = names.id(c.refs[i].seq(first))
	}
	return ids
}

// presentIDs is for a repeat: it returns the id that each submitted task has in its
// run by now, or "" for one that is gone.
func (sub *submission) presentIDs(ctx context.Context) ([]string, error) {
	run, err := sub.store.loadRun(ctx, sub.Run)
	ids := make([]string, sub.size)
	for i, stored := range sub.outline.Find(run.tasks) {
		if stored != nil {
			ids[i] = sub.store.ids.id(stored.Seq)
		}
	}
	return ids, err
}

// differences tells, for a dry run, of the first tasks that the submit does not leave as they are.
func (c *comparison) differences(names namer) []task.Difference {
	all := []task.Difference{}
	for i, n := range c.Nodes {
		if n.Kind == task.DiffUnchanged || n.Kind == task.DiffLeftOut || len(all) == task.MaxDifferences {
			continue
		}
		d := task.Difference{Name: n.Label(), Kind: n.Kind, Why: c.why(n)}
		if !n.LeftOut {
			d.Task = &i
		}
		if n.Stored != nil {
			d.ID = names.id(n.Stored.Seq)
		}
		all = append(all, d)
	}
	for _, pruned := range c.Pruned[:min(len(c.Pruned), task.MaxDifferences-len(all))] {
		why := "it is left out" + stopNotice(pruned.State)
		all = append(all, task.Difference{Name: pruned.Label(), ID: names.id(pruned.Seq), Kind: task.DiffPruned, Why: why})
	}
	return all
}

func (c *comparison) why(n outline.Node) string {
	switch n.Kind {
	case task.DiffNew:
		return "the run has no such task"
	case task.DiffChanged:
		parts := strings.NewReplacer("dir", "directory", "env", "variables", "after", "prerequisites").Replace(english.WordSeries(n.Changes, "and"))
		return "its " + parts + " changed" + stopNotice(n.Stored.State)
	case task.DiffDependent:
		return fmt.Sprintf("it comes after %s%s", cmp.Or(c.Nodes[n.Cause].Label(), "a task that runs"), stopNotice(n.Stored.State))
	case task.DiffUpdated:
		return "only its tags, sizes or options changed"
	}
	if n.Stored.State == task.Failed {
		return "it failed"
	}
	return "it was " + string(n.Stored.State)
}

func stopNotice(state task.State) string {
	if held(state) {
		return "; its job is stopped"
	}
	return ""
}
