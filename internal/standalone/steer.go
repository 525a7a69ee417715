package standalone

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var cancelledByUser = because(dispatch.ReasonCancelled, "It was cancelled.")

// CancelTasks cancels the unfinished tasks of a selection. One that the
// dispatcher holds gets priority zero, and ends once its job is gone.
func (s *Store) CancelTasks(ctx context.Context, sel task.Selection) (change task.Change, err error) {
	states := among(sel.States, task.Unfinished())
	st := steering{Selection: sel, states: states, call: call{Cancel: &cancelCall{States: states}}}
	err = s.steer(ctx, &st, func(done step) {
		change.Changed += done.changed
		for _, m := range done.moves {
			if m.to == task.Skipped {
				change.Dependents++
			}
		}
	})
	change.Matched = st.matched
	return change, err
}

// cancelCall is what the pieces of a cancel share.
type cancelCall struct {
	// States are those in which a task must still be when its turn comes.
	States []task.State `json:"states"`
}

func (c *cancelCall) apply(t *tx, seqs []int64) (changed int, err error) {
	err = t.each(seqs, func(r *record) error {
		if r.state == task.Cancelled { // Since it was chosen, as by cancelEarly.
			changed++
		}
		if !slices.Contains(c.States, r.state) {
			return nil
		}
		changed++
		if r.Then != thenRetire {
			r.Then = ""
		}
		r.Cancelling = held(r.state)
		if !r.Cancelling {
			r.end(task.Cancelled, cancelledByUser)
		} else if err := t.announce(r.seq); err != nil { // So that the news of its end waits for this call.
			return err
		}
		return t.save(r)
	})
	return changed, err
}

// cancelEarly cancels a task at once if a big cancel has yet to reach it, so
// that the task does not start meanwhile.
func (s *Store) cancelEarly(ctx context.Context, id string) error {
	seq, _ := s.ids.seq(id)
	c, err := read(ctx, s, func(t *tx) (call, error) {
		c, err := t.bigCall()
		if err != nil || c.Cancel == nil {
			return call{}, err
		}
		var p piece
		err = t.scanRow(`SELECT work FROM pieces WHERE call = ? AND position >= ? ORDER BY position LIMIT 1`, []any{c.ID, seq}, fromJSON{&p})
		if errors.Is(err, sql.ErrNoRows) || err == nil && !slices.Contains(p.Seqs, seq) {
			return call{}, nil
		}
		return c, err
	})
	if err != nil || c.Cancel == nil {
		return err
	}
	defer s.noteLeftovers() // The call may end before this does, and leave its news.
	return commitOnly(ctx, s, func(t *tx) error {
		t.call = c.ID
		_, err := c.apply(t, piece{Seqs: []int64{seq}})
		return err
	})
}

// Retry queues the unsuccessful tasks of a selection again, with their
// allowances renewed, and with them the tasks that were skipped for their sake.
func (s *Store) Retry(ctx context.Context, retry task.Retry) (change task.Change, err error) {
	if err := retry.Validate(); err != nil {
		return change, err
	} else if retry.Succeeded {
		return s.redo(ctx, retry)
	}
	st := steering{
		Selection: retry.Selection, states: among(retry.States, task.Unsuccessful()),
		call: call{Retry: &retryCall{Settings: retry.Settings, Replaced: retry.Replaced}}, vet: s.vetting(retry.Settings),
	}
	err = s.steer(ctx, &st, func(done step) {
		change.Changed += done.changed
		for _, m := range done.moves {
			if m.from == task.Waiting {
				continue
			}
			if _, selected := slices.BinarySearch(st.chosen, m.seq); selected {
				change.Changed++
			} else {
				change.Dependents++
			}
		}
	})
	if change.Matched = st.matched; err != nil || change.Changed == len(st.chosen) {
		return change, err
	}
	err = s.eachRecord(ctx, st.chosen, func(_ *tx, r *record) error {
		if r.namesake != "" {
			change.Replaced++
		}
		return nil
	})
	return change, err
}

// retryCall is what the pieces of a retry share.
type retryCall struct {
	task.Settings
	// Replaced is set if tasks are retried though newer ones have their names.
	Replaced bool `json:"replaced,omitempty"`
}

// change gives a task the retry's settings. Its request keeps the first memory and time.
func (c *retryCall) change(t *tx, r *record) error {
	r.Memory, r.TimeLimit = cmp.Or(c.Memory, r.Memory), cmp.Or(c.TimeLimit, r.TimeLimit)
	rest := c.Settings
	if rest.Memory, rest.TimeLimit = 0, 0; rest == (task.Settings{}) {
		return nil
	}
	return t.saveRequest(r, rest.Apply(r.request))
}

// apply leaves a task skipped, and uncounted, while one before it stands in its way.
func (c *retryCall) apply(t *tx, p piece) (changed int, err error) {
	if len(p.Seqs) == 0 {
		return 0, c.applyRedo(t, p)
	}
	err = t.each(p.Seqs, func(r *record) error {
		if !r.state.Unsuccessful() || r.namesake != "" && !c.Replaced {
			return nil
		}
		r.RetriedDespite = cmp.Or(r.namesake, r.RetriedDespite)
		if err := c.change(t, r); err != nil {
			return err
		}
		r.reopen()
		if err := t.placeBehindLinks(r); err != nil {
			return err
		}
		if !r.state.Finished() {
			changed++
		}
		return t.save(r)
	})
	return changed, err
}

// reopen queues a finished task. What it has learned of its needs stays.
func (r *record) reopen() {
	r.state, r.Why, r.ended, r.Spent = task.Queued, dispatch.Explanation{}, time.Time{}, allowances{}
}

// among returns those of the eligible states that a selection's states allow.
func among(selected, eligible []task.State) []task.State {
	return slices.DeleteFunc(eligible, func(s task.State) bool { return len(selected) > 0 && !slices.Contains(selected, s) })
}

// steering is a call that acts on those tasks of a selection that are in certain states.
type steering struct {
	task.Selection
	states []task.State
	call   call
	// vet, if set, sees each chosen task, and may refuse the whole call.
	vet func(*record) error
	// alone makes it a big call, whatever its size. Only then may cut be set, to
	// make the pieces in place of the chosen tasks' own.
	alone bool
	cut   func(*cutter) error
	// matched counts the whole selection, and chosen holds the tasks to act on, in order.
	matched int
	chosen  []int64
}

func (s *Store) steer(ctx context.Context, st *steering, observe func(step)) error {
	sel := st.Selection
	if !sel.All && sel.IsEmpty() {
		return task.Errorf(task.Invalid, "ids", "name some tasks by id, tag, run, batch, state or name, or ask for all")
	}
	if err := s.awaitCatchUp(ctx); err != nil {
		return err
	}
	former, err := read(ctx, s, (*tx).bigCall)
	if err != nil {
		return err
	}
	if err := s.choose(ctx, st, s.opts.StepSize); err != nil {
		return err
	}
	// A big call waits for the one before it. So must a cancel or pause that may mean
	// tasks of an accepted submit, which are not all stored yet.
	mayMissTasks := (st.call.Cancel != nil || st.call.Pause != nil) && former.Submit != nil && len(sel.IDs) == 0
	big := len(st.chosen) > s.opts.StepSize || mayMissTasks || st.alone
	pieces := func(yield func(piece, error) bool) {
		var err error
		if big { // The big call before this one may have changed what there is to do.
			err = s.choose(ctx, st, idMask)
		}
		if err == nil && st.vet != nil {
			err = s.eachRecord(ctx, st.chosen, func(_ *tx, r *record) error { return st.vet(r) })
		}
		if err == nil {
			err = st.cutPieces(&cutter{stepSize: s.opts.StepSize, emit: func(p piece) bool { return yield(p, nil) }})
		}
		if err != nil && !errors.Is(err, errEnough) {
			yield(piece{}, err)
		}
	}
	return s.perform(ctx, plan{big: big, pieces: pieces, observe: observe, decide: func(*tx) (*call, error) { return &st.call, nil }})
}

func (st *steering) cutPieces(out *cutter) error {
	if st.cut != nil {
		return st.cut(out)
	}
	for seqs := range slices.Chunk(st.chosen, out.stepSize) {
		if !out.emit(piece{Position: seqs[len(seqs)-1], Seqs: seqs}) {
			return errEnough
		}
	}
	return nil
}

// choose finds the tasks to act on. It gives up once it has more than enough.
func (s *Store) choose(ctx context.Context, st *steering, enough int) error {
	all, err := s.compile(ctx, st.Selection)
	if err != nil {
		return err
	}
	q := all
	q.states, st.chosen = st.states, nil
	for !q.exhausted() {
		seqs, err := read(ctx, s, func(t *tx) ([]int64, error) { return t.take(&q, false, scanWindow) })
		if st.chosen = append(st.chosen, seqs...); err != nil || len(st.chosen) > enough {
			return err
		}
	}
	all.states = distinct(slices.Concat(all.states, st.states))
	counts, err := s.count(ctx, all)
	st.matched = max(counts.Sum()+counts[task.Retired], len(st.chosen))
	return err
}
