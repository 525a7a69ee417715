package standalone

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file is what [Upstream] does for the containers that are workers.

func workerContainer(id string, w *worker) dispatch.Container {
	if w == nil {
		return dispatch.Container{ID: id, State: dispatch.NotFound}
	}
	return w.container()
}

func (s *Store) peekWorker(ctx context.Context, id string) (*worker, error) {
	return read(ctx, s, func(t *tx) (*worker, error) { return t.findWorker(id) })
}

// changeWorker stores what change does to a worker, if that is live.
func (s *Store) changeWorker(ctx context.Context, id string, change func(*worker)) (dispatch.Container, error) {
	return s.changeWorkerAndTasks(ctx, id, func(_ *tx, w *worker) error {
		change(w)
		return nil
	})
}

func (s *Store) changeWorkerAndTasks(ctx context.Context, id string, change func(*tx, *worker) error) (dispatch.Container, error) {
	return update(ctx, s, func(t *tx) (dispatch.Container, error) {
		w, err := t.findWorker(id)
		if err == nil && w != nil && w.live() {
			t.keepWorker(w)
			err = change(t, w)
		}
		return workerContainer(id, w), err
	})
}

// withQueuedWorkers puts the queued workers into a page of tasks, each in its place by priority and age.
func (s *Store) withQueuedWorkers(page dispatch.Page, after dispatch.Container, limit int) dispatch.Page {
	order := func(a, b dispatch.Container) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(s.seqOf(a.ID), s.seqOf(b.ID)))
	}
	tasks := len(page.Containers)
	for _, w := range s.crew.all() {
		if w.State != task.Queued {
			continue
		}
		page.Total++
		if after.ID == "" || order(after, w.container()) < 0 {
			page.Containers = append(page.Containers, w.container())
		}
	}
	if len(page.Containers) > tasks {
		slices.SortFunc(page.Containers, order)
		page.Containers = page.Containers[:min(limit, len(page.Containers))]
	}
	return page
}

// seqOf returns the sequence number of a task or a worker, or 0.
func (s *Store) seqOf(id string) int64 {
	seq, ok := s.ids.seq(id)
	if runner.IsWorker(id) {
		seq, ok = s.ids.workerSeq(id)
	}
	if !ok {
		return 0
	}
	return seq
}

// workerSpec is for the next attempt of a worker that is not held, else for the present one.
func (s *Store) workerSpec(t *tx, w *worker) (dispatch.Spec, error) {
	spec, ref := s.fitted(SpecOf(w.Request)), w.ref()
	if !held(w.State) {
		ref.Attempt++
	}
	launcher, _ := s.opts.Launcher.(ThroughRunner) // No other accepts packed tasks.
	spec = launcher.running(s, ref, spec)
	spec.Name = "worker"
	if !w.live() {
		return spec, nil
	}
	env, err := t.envOfWorker(w)
	spec.SubmitterEnv = env.forBsub()
	return spec, err
}

func (s *Store) lockWorker(ctx context.Context, c dispatch.Container) (dispatch.Container, error) {
	order, err := read(ctx, s, func(t *tx) (runner.Order, error) {
		w, err := t.findWorker(c.ID)
		if err != nil || !w.at(c, task.Queued) {
			return runner.Order{}, err
		}
		env, err := t.envOfWorker(w)
		return runner.Order{
			Ref: runner.Ref{Task: w.id, Attempt: w.Attempt + 1}, Captured: env.Captured, Shift: &runner.Shift{Length: w.Shift, Pace: s.pace()},
		}, err
	})
	due := order.Task != ""
	if err == nil && due {
		err = s.opts.Launcher.prepare(s, order)
	}
	if err != nil {
		return c, fmt.Errorf("cannot prepare %s: %w", c.ID, err)
	}
	locked := false
	result, err := s.changeWorker(ctx, c.ID, func(w *worker) {
		locked = due && w.at(c, task.Queued)
		if locked {
			w.State, w.Attempt, w.JobID = task.Submitted, w.Attempt+1, ""
		}
	})
	switch {
	case err != nil || locked:
	case result.State == dispatch.Locked:
		err = fmt.Errorf("cannot lock %s: it is locked already", c.ID)
	case due && (result.State == dispatch.Cancelled || result.State == dispatch.NotFound): // In the moment since its order was posted.
		err = s.shared.FS.Remove(s.shared.Task(c.ID))
	}
	return result, err
}

// start makes a submitted worker Running.
func (w *worker) start(jobID, host string) {
	w.State, w.JobID, w.Host = task.Running, cmp.Or(jobID, w.JobID), host
	w.StartedAt, w.ActiveAt = now(), now()
}

// applyToWorker stores a record that a worker has left in the spool.
func (t *tx) applyToWorker(news runner.Record) error {
	w, err := t.editWorker(news.Task)
	switch {
	case err != nil || w == nil || !held(w.State) || news.Attempt != w.Attempt:
	case news.CameLate:
		if !slices.Contains(w.LateJobs, news.JobID) {
			w.LateJobs = append(w.LateJobs, news.JobID)
		}
		w.Closed = w.Closed || w.State == task.Running && news.JobID == w.JobID // Its first start is over.
	case w.State == task.Submitted:
		w.start(news.JobID, news.Host)
		w.Queue = news.Queue
	}
	return err
}

// lookAtWorker stores what can be learned of a worker that has not been seen to
// start. If its order has been purged it is given up, since it holds nothing.
func (s *Store) lookAtWorker(ctx context.Context, c dispatch.Container) error {
	ref := runner.Ref{Task: c.ID, Attempt: c.Attempt}
	purged, err := s.shared.Purged(ref)
	if err == nil {
		err = s.collect(ctx, ref.Records())
	}
	if err != nil || !purged {
		return err
	}
	_, err = s.changeWorker(ctx, c.ID, func(w *worker) {
		if w.at(c, task.Submitted) {
			w.end()
		}
	})
	return err
}

func (s *Store) unlockWorker(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	w, err := s.peekWorker(ctx, c.ID)
	if err != nil || !w.at(c, task.Submitted) {
		return workerContainer(c.ID, w), err
	}
	started, err := s.shared.Void(w.ref())
	if err == nil && !started {
		err = s.shared.Retire(w.ref())
	}
	if err != nil {
		return c, fmt.Errorf("cannot call off %s: %w", c.ID, err)
	}
	return s.changeWorkerAndTasks(ctx, c.ID, func(t *tx, w *worker) error {
		switch cause := why.Job.Cause; {
		case !w.at(c, task.Submitted):
		case started:
			w.start(why.Job.ID, why.Job.Host)
			w.Closed = true // Its job is over, or is about to be killed.
		case w.Withdrawn, cause == queue.CauseOwner, cause == queue.CauseAdmin:
			w.end()
		case why.Job.Phase != queue.Ended && cause == "", cause == queue.CauseUnwanted, cause == queue.CausePreempted:
			w.State = task.Queued
		default:
			w.State, w.FalseStarts = task.Queued, w.FalseStarts+1
			if w.FalseStarts >= maxFalseStarts {
				return s.giveUpWorker(t, w)
			}
		}
		return nil
	})
}

// cancelWorker leaves one that holds tasks as it is, since only its journal or
// its job's end can say what became of those.
func (s *Store) cancelWorker(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return s.changeWorkerAndTasks(ctx, c.ID, func(t *tx, w *worker) error {
		switch {
		case len(w.Held) > 0:
		case w.Withdrawn || w.State == task.Running || why.Reason == dispatch.ReasonOperator:
			w.end()
		default:
			return s.giveUpWorker(t, w)
		}
		return nil
	})
}

// giveUpWorker ends a worker that cannot start. Unless another of its kind
// runs, the first tasks in line get jobs of their own. So each learns by the usual
// rules whether the fault is its own, and fails with the scheduler's words if it is.
func (s *Store) giveUpWorker(t *tx, w *worker) error {
	w.end()
	if slices.ContainsFunc(s.crew.with(t), func(other *worker) bool { return other.Kind == w.Kind && other.open() }) {
		return nil
	}
	seqs, err := t.firstInLine(w.Kind, t.stepSize)
	if err != nil {
		return err
	}
	return t.each(seqs, func(r *record) error {
		r.Alone = true
		return t.save(r)
	})
}

// finishWorker ends a worker whose job is over. The task that it was running gets
// the verdict that it would have had in that job alone, and the others are queued again.
func (s *Store) finishWorker(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	w, err := s.peekWorker(ctx, c.ID)
	if err != nil || !w.at(c, task.Running) {
		return workerContainer(c.ID, w), err
	}
	// The scheduler can be wrong, as about a host that is out of contact.
	if err := cmp.Or(s.closeWorker(ctx, w.id), s.shared.Dismiss(w.id), s.collect(ctx, w.ref().Records())); err != nil {
		return c, err
	}
	waited := s.waited(w.id)
	settled := waited >= s.opts.SettleTime
	w, purged, err := s.storeWholeJournal(ctx, w.id, settled)
	if err != nil || w == nil || !w.live() || len(w.Held) > 0 && !w.Left && !settled {
		return workerContainer(c.ID, w), err
	}

	proof := workerEnding{waited: waited, purged: purged && !w.Left, most: map[int64]limits{}}
	if started := slices.ContainsFunc(w.Held, func(h holding) bool { return h.Started }); started || proof.purged {
		if known, err := s.learnEnding(ctx, w, how.Job, &proof); err != nil || !known {
			return w.container(), err
		}
		proof.learned = true
	}
	return s.changeWorkerAndTasks(ctx, c.ID, func(t *tx, w *worker) error { return s.settleWorker(t, w, proof) })
}

// workerEnding is the evidence that a worker's end gives on its tasks.
type workerEnding struct {
	// learned is set if the scheduler was asked, and job is then its word.
	learned bool
	job     queue.Job
	waited  time.Duration
	// purged is set if the journal is gone, so that any task that it held may have run.
	purged bool
	// most holds what each task could ask for at most.
	most map[int64]limits
}

// evidenceIn returns the evidence on a task that a worker held at its end. It also
// updates r: that gets the worker's late jobs and, if the journal was purged, is
// taken to have started.
func (s *Store) evidenceIn(w *worker, r *record, end workerEnding) evidence {
	r.LateJobs = w.LateJobs
	if end.purged {
		r.state, r.Purged = task.Running, true
	}
	e := s.evidence(r, &end.job)
	// The job's limits of time, and its peak of memory, are those of all its tasks together.
	e.sharedJob, e.ran, e.peak = true, 0, r.attempt().PeakMemory
	if end.job.Cause == queue.CauseMemoryLimit {
		e.peak = max(e.peak, end.job.PeakMemory)
	} else {
		e.job.PeakMemory = 0
	}
	e.waited, e.most = end.waited, end.most[r.seq]
	return e
}

// learnEnding asks the scheduler what the verdicts need, which cannot be part of
// a write. It reports false if the job may not be over after all.
func (s *Store) learnEnding(ctx context.Context, w *worker, told queue.Job, end *workerEnding) (known bool, err error) {
	// wordOn and inquire take a task's record, so the worker is presented as a
	// running task with one attempt, in the worker's job. This is never stored.
	asTask := &record{id: w.id, state: task.Running}
	asTask.Attempts, asTask.reported = []task.Attempt{{JobID: w.JobID}}, reported{Stop: w.Stop, LateJobs: w.LateJobs}
	end.job = asTask.wordOn(told)
	if scheduler := s.opts.Launcher.scheduler(); scheduler != nil {
		if end.job, known = s.inquire(ctx, scheduler, asTask, told); !known {
			return false, nil
		}
	}
	for _, h := range w.Held {
		if !h.Started {
			continue
		}
		r, err := s.Upstream().peek(ctx, s.ids.id(h.Seq))
		if err != nil {
			return false, err
		} else if r != nil && r.holder() == w.id {
			end.most[h.Seq] = s.retryCeiling(ctx, r, end.job.Queue, judge(s.evidenceIn(w, r, *end)).cause)
		}
	}
	return true, nil
}

// settleWorker ends the worker unless some verdict must wait.
func (s *Store) settleWorker(t *tx, w *worker, end workerEnding) error {
	if !end.purged {
		if err := t.takeBackUnstarted(w); err != nil {
			return err
		}
	}
	var undecided []holding
	for _, h := range w.Held {
		err := t.each([]int64{h.Seq}, func(r *record) error {
			if r.holder() != w.id {
				return nil
			}
			if !end.learned || !r.settle(s.evidenceIn(w, r, end), "") { // Its start may have shown just now.
				undecided = append(undecided, h)
				return nil
			}
			return t.save(r)
		})
		if err != nil {
			return err
		}
	}
	w.Held = undecided
	if len(undecided) == 0 {
		w.end()
	}
	return nil
}
