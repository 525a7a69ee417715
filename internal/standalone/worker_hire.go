package standalone

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// mostPending bounds the workers of all kinds that have yet to start, and the
	// kinds for which workers are hired at one time.
	mostPending = 2000
	// queueLimitLife is for how long a queue's run limit is remembered.
	queueLimitLife = 10 * time.Minute
)

// hirer keeps the number of workers in step with the queued tasks.
type hirer struct {
	*Store
	// surplusSince holds since when each kind has had more pending workers than tasks.
	surplusSince map[kind]time.Time
	runLimits    map[string]runLimit
	// sweptAt is when unused workers were last looked for.
	sweptAt time.Time
}

// runLimit is what the scheduler has said of a queue.
type runLimit struct {
	most    time.Duration
	askedAt time.Time
}

func (s *Store) tendHiring(ctx context.Context) {
	h := &hirer{Store: s, runLimits: map[string]runLimit{}}
	s.every(ctx, s.opts.ScanInterval, "keep workers", func(ctx context.Context) error { return errors.Join(h.adjust(ctx), h.tidy(ctx), h.removeUnused(ctx)) })
}

// adjust hires and withdraws workers.
func (h *hirer) adjust(ctx context.Context) error {
	workers := h.crew.all()
	if len(workers) == 0 && !h.crew.mayHaveWork.Load() {
		return nil
	}
	queued, err := read(ctx, h.Store, func(t *tx) (map[kind]int, error) {
		workers = h.crew.all()
		queued, err := t.queuedByKind(mostPending)
		h.crew.mayHaveWork.Store(len(queued) > 0 || err != nil)
		for k := range byKind(workers) {
			if _, counted := queued[k]; !counted && err == nil {
				var l line
				l, err = t.lineOf(k)
				queued[k] = l.queued
			}
		}
		return queued, err
	})
	if err != nil {
		return err
	}
	room, ofBatch := mostPending, map[int64]int{}
	for _, w := range workers {
		if w.pending() {
			room--
		}
		if !w.Withdrawn {
			ofBatch[w.Batch]++
		}
	}
	policy, kinds, surplusSince := workerPolicy{time.Now(), h.pace()}, byKind(workers), map[kind]time.Time{}
	defer func() { h.surplusSince = surplusSince }()
	for _, k := range slices.Sorted(maps.Keys(queued)) {
		switch more := policy.staffing(kinds[k], queued[k]); {
		case more < 0:
			surplusSince[k] = cmp.Or(h.surplusSince[k], policy.now)
			if policy.now.Sub(surplusSince[k]) >= policy.pace.Times(surplusPaces) {
				err = h.withdraw(ctx, kinds[k], -more)
			}
		case more > 0 && room > 0:
			more, err = h.hire(ctx, k, min(more, room), ofBatch)
			room -= more
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withdraw gives up the n newest of the workers that have yet to start.
func (h *hirer) withdraw(ctx context.Context, workers []*worker, n int) error {
	pending := slices.DeleteFunc(slices.Clone(workers), func(w *worker) bool { return !w.pending() })
	return commitOnly(ctx, h.Store, func(t *tx) error {
		for _, seen := range pending[len(pending)-n:] {
			w, err := t.editWorker(seen.id)
			if err != nil {
				return err
			} else if w == nil || !w.pending() {
				continue
			}
			w.Withdrawn = true
			if w.State == task.Queued {
				w.end()
			}
		}
		return nil
	})
}

// hire makes up to n workers of a kind, and returns how many. ofBatch counts the
// workers of each batch that caps them.
func (h *hirer) hire(ctx context.Context, k kind, n int, ofBatch map[int64]int) (int, error) {
	var first *record
	env, err := read(ctx, h.Store, func(t *tx) (env workerEnv, err error) {
		seqs, err := t.firstInLine(k, 1)
		if err == nil {
			err = t.each(seqs, func(r *record) (err error) {
				first = r
				env, err = t.workerEnvOf(r.batch)
				return err
			})
		}
		return env, err
	})
	if err != nil || first == nil {
		return 0, err
	}
	model := worker{Kind: k, jobNeeds: first.jobNeeds(), Priority: first.request.Priority, State: task.Queued, CreatedAt: now()}
	if most := model.Request.Workers; most > 0 {
		n = min(n, most-ofBatch[model.Batch])
	}
	if n <= 0 {
		return 0, nil
	}
	ofBatch[model.Batch] += n
	h.fitShift(ctx, &model, env)
	return n, commitOnly(ctx, h.Store, func(t *tx) error {
		next, err := queryOne[int64](t.database, `UPDATE store SET next_seq = next_seq + ?1 RETURNING next_seq - ?1`, n)
		for seq := next; seq < next+int64(n) && err == nil; seq++ {
			w := model
			w.seq, w.id = seq, t.ids.workerID(seq)
			t.keepWorker(&w)
			err = t.exec(`INSERT INTO worker_inputs (seq, env) VALUES (?, ?)`, seq, toJSON{env})
		}
		return err
	})
}

// fitShift gives a new worker the time limit that suits its tasks and its queue.
func (h *hirer) fitShift(ctx context.Context, w *worker, env workerEnv) {
	scheduler := h.opts.Launcher.scheduler()
	queueWith := func(limit time.Duration) string {
		if scheduler == nil {
			return w.Request.Queue
		}
		spec := SpecOf(w.Request.Raised(0, task.SecondsOf(limit)))
		spec.SubmitterEnv = env.forBsub()
		return scheduler.QueueFor(spec)
	}
	own := queueWith(0)
	queueLimit := h.runLimitOf(ctx, own)
	jobLimit, shift := shiftFor(w.Request.TimeLimit.Duration(), queueLimit, func(limit time.Duration) bool { return queueWith(limit) == own })
	w.Request, w.Shift, w.QueueTime = w.Request.Raised(0, task.SecondsOf(jobLimit)), shift, task.SecondsOf(queueLimit)
}

// runLimitOf returns zero if a queue has no limit, or the scheduler does not tell.
// If it then refuses the workers, their tasks get jobs of their own.
func (h *hirer) runLimitOf(ctx context.Context, name string) time.Duration {
	known, scheduler := h.runLimits[name], h.opts.Launcher.scheduler()
	if scheduler == nil || time.Since(known.askedAt) < queueLimitLife {
		return known.most
	}
	ctx, cancel := h.inquiry(ctx)
	defer cancel()
	queueName := name
	if name == "" {
		queueName = scheduler.DefaultQueue(ctx)
	}
	if _, most, err := scheduler.QueueLimits(ctx, queueName); err == nil {
		known = runLimit{most, time.Now()}
		h.runLimits[name] = known
	}
	return known.most
}

// tidy removes the files that workers needed only while they were live.
func (h *hirer) tidy(ctx context.Context) (err error) {
	var tidied []string
	for _, w := range h.crew.toTidy() {
		failure := h.shared.RetireWorker(w.ref())
		if err = cmp.Or(err, failure); failure == nil {
			tidied = append(tidied, w.id)
		}
	}
	if len(tidied) == 0 {
		return err
	}
	h.sweptAt = time.Time{}
	return cmp.Or(err, commitOnly(ctx, h.Store, func(t *tx) error {
		for _, id := range tidied {
			w, err := t.editWorker(id)
			if err != nil {
				return err
			}
			w.Tidied = true
		}
		return nil
	}))
}

// removeUnused forgets the workers in whose files no task has its output.
func (h *hirer) removeUnused(ctx context.Context) (err error) {
	if time.Since(h.sweptAt) < h.opts.SettleTime {
		return nil
	}
	h.sweptAt = time.Now()
	// LSF writes a job's report after its end, and mails it if the directory is gone.
	unused, failure := read(ctx, h.Store, func(t *tx) ([]int64, error) {
		return queryColumn[int64](t.database, `SELECT seq FROM workers WHERE unused_at < ? LIMIT ?`, now().Add(-h.opts.SettleTime).UnixNano(), mostPending)
	})
	if failure != nil || len(unused) == 0 {
		return failure
	}
	for _, seq := range unused {
		failure := h.shared.FS.Remove(h.shared.Task(h.ids.workerID(seq)))
		if err = cmp.Or(err, failure); errors.Is(failure, hang.ErrHung) {
			return err
		}
	}
	return cmp.Or(err, commitOnly(ctx, h.Store, func(t *tx) error {
		return t.exec(`DELETE FROM workers WHERE seq IN (SELECT value FROM json_each(?))`, toJSON{unused})
	}))
}
