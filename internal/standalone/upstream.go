package standalone

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Upstream is the store as the dispatcher sees it: a [dispatch.Upstream], a
// [dispatch.Watcher], a [dispatch.JobRecorder] and a [dispatch.Starter].
type Upstream struct{ s *Store }

var _ interface {
	dispatch.Upstream
	dispatch.Watcher
	dispatch.JobRecorder
	dispatch.Starter
} = Upstream{}

// Upstream returns the store's face to the dispatcher.
func (s *Store) Upstream() Upstream { return Upstream{s} }

// Owns implements [dispatch.Upstream].
func (u Upstream) Owns(id string) bool {
	return u.s.seqOf(id) != 0
}

// Watch implements [dispatch.Watcher].
func (u Upstream) Watch(ctx context.Context, wake func()) {
	for {
		changed := u.s.nextChange()
		wake()
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// Changes implements [dispatch.Upstream].
func (u Upstream) Changes(ctx context.Context, all bool) ([]dispatch.Container, error) {
	if all {
		// So that the dispatcher never seeks the jobs of tasks that ended while it was down.
		if err := u.s.collectAll(ctx); err != nil {
			u.s.log.WithError(err).Warn("cannot read results")
		}
	}
	return read(ctx, u.s, func(t *tx) ([]dispatch.Container, error) {
		if all {
			seqs, err := queryColumn[int64](t.database, `SELECT seq FROM tasks WHERE state IN (?, ?) AND pack = 0`, task.Submitted, task.Running)
			if err == nil {
				err = t.each(seqs, func(r *record) error {
					u.s.dirty[r.id] = r.container()
					return nil
				})
			}
			if err != nil {
				return nil, err
			}
			for _, w := range u.s.crew.all() {
				if held(w.State) {
					u.s.dirty[w.id] = w.container()
				}
			}
		}
		changes := slices.SortedFunc(maps.Values(u.s.dirty), func(a, b dispatch.Container) int { return cmp.Compare(a.ID, b.ID) })
		u.s.dirty = map[string]dispatch.Container{}
		return changes, nil
	})
}

// Queue implements [dispatch.Upstream].
func (u Upstream) Queue(ctx context.Context, after dispatch.Container, limit int) (dispatch.Page, error) {
	const inLine = `SELECT id, priority + ?, coalesce(json_array_length(progress, '$.attempts'), 0),
		progress ->> '$.attempts[#-1].started_at' IS NOT NULL, coalesce(progress ->> '$.revision', 0)
		FROM tasks INDEXED BY tasks_in_line WHERE state = 'queued' AND pack = 0 AND `
	fields := func(c *dispatch.Container) []any {
		c.State = dispatch.Queued
		return []any{&c.ID, &c.Priority, &c.Attempt, &c.Ran, &c.Revision}
	}
	priority := int64(math.MaxInt64)
	seq := u.s.seqOf(after.ID)
	if seq != 0 {
		priority = after.Priority - priorityBase
	}
	return read(ctx, u.s, func(t *tx) (page dispatch.Page, err error) {
		equals, err := queryRows(t.database, fields, inLine+`priority = ? AND seq > ? ORDER BY seq LIMIT ?`,
			priorityBase, priority, seq, limit)
		if err != nil {
			return page, err
		}
		lessers, err := queryRows(t.database, fields, inLine+`priority < ? ORDER BY priority DESC, seq LIMIT ?`,
			priorityBase, priority, limit-len(equals))
		if err != nil {
			return page, err
		}
		page.Containers = append(equals, lessers...)
		if page.Total, err = t.total(task.Queued); err != nil {
			return page, err
		}
		packed, err := t.queuedForWorkers()
		page.Total -= packed
		return u.s.withQueuedWorkers(page, after, limit), err
	})
}

// Get implements [dispatch.Upstream]. It looks for the records of a Locked task
// there and then, since one that stays Locked is taken not to have started.
func (u Upstream) Get(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	containers, err := u.stored(ctx, ids)
	isLocked := func(c dispatch.Container) bool { return c.State == dispatch.Locked && !c.Foreign }
	if !slices.ContainsFunc(containers, isLocked) {
		return containers, err
	}
	var locked []runner.Ref
	for _, c := range containers {
		switch {
		case !isLocked(c):
		case runner.IsWorker(c.ID):
			if err := u.s.lookAtWorker(ctx, c); err != nil {
				return nil, err
			}
		default:
			locked = append(locked, runner.Ref{Task: c.ID, Attempt: c.Attempt})
		}
	}
	if err := u.s.opts.Launcher.look(ctx, u.s, locked); err != nil {
		return nil, err
	}
	return u.stored(ctx, ids)
}

func (u Upstream) stored(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	return read(ctx, u.s, func(t *tx) ([]dispatch.Container, error) {
		containers := make([]dispatch.Container, len(ids))
		for i, id := range ids {
			var err error
			if containers[i], err = t.container(id); err != nil {
				return nil, err
			}
		}
		return containers, nil
	})
}

// container returns the task or the worker with that id.
func (t *tx) container(id string) (dispatch.Container, error) {
	if runner.IsWorker(id) {
		w, err := t.findWorker(id)
		return workerContainer(id, w), err
	}
	r, err := t.find(id)
	return containerOf(id, r), err
}

func containerOf(id string, r *record) dispatch.Container {
	if r == nil {
		return dispatch.Container{ID: id, State: dispatch.NotFound}
	}
	return r.container()
}

// Load implements [dispatch.Upstream].
func (u Upstream) Load(ctx context.Context, containers []dispatch.Container) (map[string]dispatch.Spec, error) {
	return read(ctx, u.s, func(t *tx) (map[string]dispatch.Spec, error) {
		specs := make(map[string]dispatch.Spec, len(containers))
		for _, c := range containers {
			r, err := t.find(c.ID)
			if err == nil && r != nil {
				specs[c.ID], err = u.s.spec(t, r)
			}
			if err != nil {
				return nil, err
			}
			w, err := t.findWorker(c.ID)
			if err == nil && w != nil {
				specs[c.ID], err = u.s.workerSpec(t, w)
			}
			if err != nil {
				return nil, err
			}
		}
		return specs, nil
	})
}

// at reports whether the task is in that state, and at the attempt that the
// caller knows. A packed task is never the dispatcher's to change.
func (r *record) at(c dispatch.Container, state task.State) bool {
	return r != nil && r.kind == 0 && r.state == state && len(r.Attempts) == c.Attempt
}

// edit stores what change does to a task, if it says that it did anything.
func (u Upstream) edit(ctx context.Context, id string, change func(*record) bool) (dispatch.Container, error) {
	return update(ctx, u.s, func(t *tx) (dispatch.Container, error) {
		r, err := t.find(id)
		if err == nil && r != nil && change(r) {
			err = t.save(r)
		}
		return containerOf(id, r), err
	})
}

func (u Upstream) peek(ctx context.Context, id string) (*record, error) {
	return read(ctx, u.s, func(t *tx) (*record, error) { return t.find(id) })
}

// Lock implements [dispatch.Upstream]. It leaves the attempt's order first.
func (u Upstream) Lock(ctx context.Context, c dispatch.Container) (dispatch.Container, error) {
	if runner.IsWorker(c.ID) {
		return u.s.lockWorker(ctx, c)
	}
	if err := u.s.cancelEarly(ctx, c.ID); err != nil {
		return c, err
	}
	order, err := read(ctx, u.s, func(t *tx) (runner.Order, error) {
		r, err := t.find(c.ID)
		if err != nil || !r.at(c, task.Queued) {
			return runner.Order{}, err
		}
		return t.order(r)
	})
	due := order.Task != ""
	if err == nil && due {
		err = u.s.opts.Launcher.prepare(u.s, order)
	}
	if err != nil {
		return c, fmt.Errorf("cannot prepare task %s: %w", c.ID, err)
	}
	locked := false
	result, err := u.edit(ctx, c.ID, func(r *record) bool {
		if locked = due && r.at(c, task.Queued); locked {
			r.beginAttempt()
		}
		return locked
	})
	switch {
	case err != nil || locked:
	case result.State == dispatch.Locked && !result.Foreign:
		err = fmt.Errorf("cannot lock task %s: it is locked already", c.ID)
	case due && result.State == dispatch.Cancelled: // In the moment since its order was posted.
		err = u.s.shared.Retire(order.Ref)
	}
	return result, err
}

// RecordJob implements [dispatch.JobRecorder]. Once a runner has said which
// job it runs in, that stands.
func (u Upstream) RecordJob(ctx context.Context, c dispatch.Container, jobID string) error {
	if runner.IsWorker(c.ID) {
		_, err := u.s.changeWorker(ctx, c.ID, func(w *worker) {
			if w.at(c, task.Submitted) {
				w.JobID = jobID
			}
		})
		return err
	}
	_, err := u.edit(ctx, c.ID, func(r *record) bool {
		if !r.at(c, task.Submitted) {
			return false
		}
		a := r.attempt()
		r.Resubmitted = r.Resubmitted || a.JobID != "" && a.JobID != jobID
		a.JobID = jobID
		return true
	})
	return err
}

// Start implements [dispatch.Starter].
func (u Upstream) Start(ctx context.Context, c dispatch.Container, job queue.Job) (dispatch.Container, error) {
	return u.edit(ctx, c.ID, func(r *record) bool {
		if !r.at(c, task.Submitted) {
			return false
		}
		r.start(job)
		return true
	})
}

// Unlock implements [dispatch.Upstream]. A task that turns out to have started
// becomes Running instead, or whatever its result makes it.
func (u Upstream) Unlock(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	if runner.IsWorker(c.ID) {
		return u.s.unlockWorker(ctx, c, why)
	}
	r, err := u.peek(ctx, c.ID)
	if err != nil || !r.at(c, task.Submitted) {
		return containerOf(c.ID, r), err
	}
	started, err := u.s.opts.Launcher.callOff(ctx, u.s, r.ref(), why.Job)
	if err != nil {
		return c, err
	}
	if !started {
		c.State = dispatch.Locked
		return u.s.conclude(ctx, c, why, nil)
	}
	return u.Start(ctx, c, why.Job)
}

// Cancel implements [dispatch.Upstream].
func (u Upstream) Cancel(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	if runner.IsWorker(c.ID) {
		return u.s.cancelWorker(ctx, c, why)
	}
	r, err := u.peek(ctx, c.ID)
	if err != nil {
		return c, err
	}
	if r != nil && held(r.state) && r.holder() == "" {
		started, err := u.s.opts.Launcher.callOff(ctx, u.s, r.ref(), why.Job)
		if err == nil && started {
			err = u.s.opts.Launcher.keepOutput(ctx, u.s, r.ref(), why.Job)
		}
		if err != nil { // The job is killed in any case.
			u.s.log.WithError(err).WithField("container", c.ID).Warn("cannot tidy up after a cancelled task")
		}
	}
	return u.edit(ctx, c.ID, func(r *record) bool {
		if r.state.Finished() {
			return false
		}
		if r.holder() != "" { // Only its worker's word can end it.
			r.Cancelling = true
		} else {
			r.abandon(why)
		}
		return true
	})
}

// Finish implements [dispatch.Upstream]. It waits for a record that may be
// late, and for a pod's log that cannot be had.
func (u Upstream) Finish(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	if runner.IsWorker(c.ID) {
		return u.s.finishWorker(ctx, c, how)
	}
	r, err := u.peek(ctx, c.ID)
	if err != nil || !r.at(c, task.Running) && (!r.at(c, task.Submitted) || !r.Purged) {
		return containerOf(c.ID, r), err
	}
	return u.s.opts.Launcher.finish(ctx, u.s, r, how)
}

// Note implements [dispatch.Upstream]. It stores nothing, since a [View] asks
// the dispatcher itself.
func (Upstream) Note(context.Context, dispatch.Container, dispatch.Explanation) error { return nil }
