package standalone

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// roundSize bounds the tasks that are given out in one turn at the database,
	// and roughly those whose news is stored.
	roundSize = 1000
	// heavyOrder is the size, in bytes, above which no worker gets a backlog of such tasks.
	heavyOrder = 64 << 10
)

// feeder works in rounds. Each reads the journals that are due, stores their
// news and gives out tasks in one commit, and then sends what was decided.
type feeder struct {
	*Store
	states    map[int64]*feedState
	decidedAt time.Time
}

// feedState is what this process knows of one worker's inbox, and when to read its journal.
type feedState struct {
	// The journal may be read from lookFrom on, and should have been by lookBy.
	lookFrom, lookBy time.Time
	// sent is the last turn that is known to be in the inbox, and recalled holds
	// the recalls that are. A new process knows of none, and so sends all again.
	sent     int
	recalled map[int]runner.Recall
	// cancelIgnoredSince is since when it has left a cancel unanswered.
	cancelIgnoredSince time.Time
}

// feedWorkers runs rounds until ctx ends.
func (s *Store) feedWorkers(ctx context.Context) {
	f := &feeder{Store: s}
	for failing := false; ctx.Err() == nil; {
		began := time.Now()
		next, err := f.round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.WithError(err).Error("cannot serve workers")
		}
		// Others get half of the database's time, and news gathers for the next commit.
		rest := min(max(time.Since(began), s.pace().Quickest()), s.pace().Times(1))
		failing = err != nil
		if failing {
			rest = s.pace().Times(1)
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-s.crew.wake:
		case <-due:
		}
	}
}

// round returns when the next is due, or zero if only a change can make it so.
func (f *feeder) round(ctx context.Context) (next time.Time, err error) {
	policy := workerPolicy{time.Now(), f.pace()}
	if !f.keepStates() {
		return next, nil
	}

	news, unread := f.readJournals()
	var orders map[int64][]runner.Message
	var more bool
	decide := func(t *tx) (err error) {
		for _, n := range news {
			if err := f.storeJournalPart(t, n); err != nil {
				return err
			}
		}
		if t.hasNews { // So that the next task of a chain goes out in this very round.
			if _, _, err := t.propagate(); err != nil {
				return err
			}
		}
		// A task that was given back may have no place within its limits, and must not go out again.
		if _, err := t.evenOutLimits(); err != nil {
			return err
		}
		orders, more, err = f.giveOut(t)
		return err
	}
	// Mostly a round finds nothing new, and then only time can call for a decision.
	isDue := f.crew.changed.Swap(false) || policy.now.Sub(f.decidedAt) >= policy.pace.Times(stallPaces/2)
	if len(news) > 0 || isDue && slices.ContainsFunc(f.crew.all(), (*worker).open) {
		f.decidedAt = policy.now
		if err := commitOnly(ctx, f.Store, decide); err != nil {
			f.crew.changed.Store(true)
			return policy.now, err
		}
	}

	policy.now = time.Now()
	for _, w := range f.crew.all() {
		fed := f.states[w.seq]
		if fed == nil {
			continue
		}
		err = cmp.Or(err, f.send(ctx, w, fed, orders[w.seq]), f.enforceCancel(ctx, w, fed, unread == nil))
		if wait := policy.nextLook(w, len(f.states)); fed.lookBy.IsZero() || policy.now.Add(wait).Before(fed.lookBy) {
			fed.lookFrom, fed.lookBy = policy.now.Add(wait/2), policy.now.Add(wait)
		}
		if next.IsZero() || fed.lookBy.Before(next) {
			next = fed.lookBy
		}
	}
	if more {
		next = policy.now
	}
	return next, cmp.Or(err, unread)
}

// keepStates has a state for each worker that may have a job, and reports whether there is any.
func (f *feeder) keepStates() bool {
	states := make(map[int64]*feedState, len(f.states))
	for _, w := range f.crew.all() {
		if held(w.State) {
			states[w.seq] = cmp.Or(f.states[w.seq], &feedState{})
		}
	}
	f.states = states
	return len(states) > 0
}

// readJournals reads those that are due, the most overdue first.
func (f *feeder) readJournals() (news []journalNews, err error) {
	began, entries := time.Now(), 0
	due := slices.DeleteFunc(slices.Clone(f.crew.all()), func(w *worker) bool {
		return f.states[w.seq] == nil || f.states[w.seq].lookFrom.After(began)
	})
	slices.SortStableFunc(due, func(a, b *worker) int { return f.states[a.seq].lookBy.Compare(f.states[b.seq].lookBy) })
	for _, w := range due {
		n, failure := f.readJournal(w, false)
		f.states[w.seq].lookBy, err = time.Time{}, cmp.Or(err, failure)
		if failure == nil && n.worthStoring(w) {
			news = append(news, n)
		}
		entries += len(n.entries)
		if entries >= 2*roundSize {
			break
		}
	}
	return news, err
}

// giveOut gives queued tasks to workers and asks others back. It returns the new
// orders by worker, and whether it has stopped short.
func (f *feeder) giveOut(t *tx) (orders map[int64][]runner.Message, more bool, err error) {
	big, err := t.bigCall()
	if err != nil {
		return nil, false, err
	}
	// A big call may be about to cancel or pause any task.
	halted := big.ID != 0 && big.Submit == nil && big.Retry == nil
	open := byKind(slices.DeleteFunc(slices.Clone(f.crew.with(t)), func(w *worker) bool { return !w.open() }))
	policy, budget := workerPolicy{time.Now(), f.pace()}, roundSize
	orders = map[int64][]runner.Message{}
	for _, k := range slices.Sorted(maps.Keys(open)) {
		l, err := t.lineOf(k)
		if err == nil {
			err = f.recallFrom(t, policy, open[k], l)
		}
		if err != nil {
			return nil, false, err
		} else if halted || l.queued == 0 || f.crew.paused.Load() {
			continue
		}
		for _, g := range policy.share(open[k], l) {
			if budget == 0 {
				return orders, true, nil
			}
			given, err := t.give(g.to.id, min(g.n, budget))
			if err != nil {
				return nil, false, err
			}
			orders[g.to.seq], budget = append(orders[g.to.seq], given...), budget-len(given)
		}
	}
	return orders, false, nil
}

func (f *feeder) recallFrom(t *tx, policy workerPolicy, open []*worker, l line) error {
	anyIdle := slices.ContainsFunc(open, func(w *worker) bool { return len(w.Held) == 0 })
	for _, seen := range open {
		places := policy.toRecall(seen, l, anyIdle)
		if f.crew.paused.Load() {
			places = waitingIn(seen)
		}
		if len(places) == 0 {
			continue
		}
		w, err := t.editWorker(seen.id)
		if err != nil {
			return err
		}
		for _, i := range places {
			w.Held[i].Recall = runner.RecallUnstarted
		}
	}
	return nil
}

// give makes up to n of the first tasks in line a worker's, and returns their orders.
func (t *tx) give(id string, n int) (orders []runner.Message, err error) {
	w, err := t.findWorker(id)
	if err != nil {
		return nil, err
	}
	seqs, err := t.firstInLine(w.Kind, n)
	for _, seq := range seqs {
		r, err := t.get(seq)
		if err != nil {
			return nil, err
		}
		order, err := t.orderForWorker(r)
		if err != nil {
			return nil, err
		} else if len(w.Held) > 1 && isHeavy(order.Order) {
			break
		}
		t.keepWorker(w)
		w.Turns++
		if len(w.Held) == 0 {
			w.ActiveAt = now()
		}
		order.Turn, w.Held = w.Turns, append(w.Held, holding{Turn: w.Turns, Seq: seq, Priority: r.request.Priority})
		r.beginAttempt()
		a := r.attempt()
		a.Worker, a.JobID, a.Host, a.Queue = w.id, w.JobID, w.Host, w.Queue
		if err := t.save(r); err != nil {
			return nil, err
		}
		orders = append(orders, order)
	}
	return orders, err
}

// orderForWorker is for the present attempt of a task that is held, else for its next.
func (t *tx) orderForWorker(r *record) (runner.Message, error) {
	order, err := t.order(r)
	order.Captured = nil
	if held(r.state) {
		order.Ref = r.ref()
	}
	return runner.Message{Order: &order, Priority: r.request.Priority, TimeLimit: r.asked().TimeLimit.Duration()}, err
}

func isHeavy(o *runner.Order) bool {
	return len(o.Script)+weigh(task.Request{Command: o.Command, Env: o.Env, Document: o.Document})*bytesPerTask > heavyOrder
}

// send brings a worker's inbox up to date. fresh holds the orders of this round.
func (f *feeder) send(ctx context.Context, w *worker, fed *feedState, fresh []runner.Message) error {
	if w.Closed {
		return nil
	}
	var messages []runner.Message
	var recalled map[int]runner.Recall
	for _, h := range w.Held {
		if h.Recall > 0 {
			if recalled == nil {
				recalled = map[int]runner.Recall{}
			}
			recalled[h.Turn] = h.Recall
		}
		i, isFresh := slices.BinarySearchFunc(fresh, h.Turn, func(m runner.Message, turn int) int { return cmp.Compare(m.Turn, turn) })
		switch {
		case h.Recall > fed.recalled[h.Turn]:
			messages = append(messages, runner.Message{Turn: h.Turn, Recall: h.Recall})
		case h.Turn <= fed.sent || h.Started:
		case isFresh:
			messages = append(messages, fresh[i])
		default:
			again, err := read(ctx, f.Store, func(t *tx) (runner.Message, error) { return t.orderAgain(w, h) })
			if err != nil {
				return err
			}
			messages = append(messages, again)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	err := f.shared.Send(w.id, messages)
	if errors.Is(err, fs.ErrNotExist) { // It was purged, and the worker leaves when it finds that out.
		return f.closeWorker(ctx, w.id)
	} else if err == nil {
		fed.sent, fed.recalled = w.Turns, recalled
	}
	return err
}

// enforceCancel has the dispatcher kill a worker that does not act on a cancel, as
// when its job is suspended, unless that would hit another task.
func (f *feeder) enforceCancel(ctx context.Context, w *worker, fed *feedState, journalsRead bool) error {
	cancelled := func(h holding) bool { return h.Recall == runner.RecallOrKill }
	runsAnother := slices.ContainsFunc(w.Held, func(h holding) bool { return h.Started && !cancelled(h) })
	if w.Withdrawn || !journalsRead || runsAnother || !slices.ContainsFunc(w.Held, cancelled) {
		fed.cancelIgnoredSince = time.Time{}
		return nil
	}
	if fed.cancelIgnoredSince.Before(w.ActiveAt) {
		fed.cancelIgnoredSince = time.Now()
	}
	if time.Since(fed.cancelIgnoredSince) < max(2*f.opts.SettleTime, time.Minute) {
		return nil
	}
	// Dismissed first, so that it starts nothing between waking and dying.
	if err := f.shared.Dismiss(w.id); err != nil {
		return err
	}
	_, err := f.changeWorker(ctx, w.id, func(w *worker) { w.Withdrawn, w.Closed = true, true })
	return err
}

// orderAgain repeats an order that may not have got through.
func (t *tx) orderAgain(w *worker, h holding) (m runner.Message, err error) {
	r, err := t.get(h.Seq)
	m.Recall = runner.RecallOrKill
	if err == nil && r != nil && r.holder() == w.id {
		m, err = t.orderForWorker(r)
	}
	m.Turn = h.Turn
	return m, err
}

// closeWorker has a worker get no more tasks.
func (s *Store) closeWorker(ctx context.Context, id string) error {
	_, err := s.changeWorker(ctx, id, func(w *worker) { w.Closed = true })
	return err
}
