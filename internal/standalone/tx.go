package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var errClosed = errors.New("the queue is closed")

// tx is a turn at the database, and what follows from it once it is committed.
type tx struct {
	*database
	ids namer
	// counts holds the changes to the table of that name.
	counts map[tally]int
	// mark is how far the queue will have come.
	mark mark
	// stepSize is how much work one turn may do for a call.
	stepSize int
	// call is the call that the present write works for, or 0. hasNews is set
	// once that write may have left news for dependents.
	call    int64
	hasNews bool
	// applying is the call whose piece is being applied, if any.
	applying *call
	// untold is set if news that no call caused, or work on limits, is left for later.
	untold bool
	// dirty holds the changes that the dispatcher must hear of.
	dirty []dispatch.Container
	// over holds the attempts that have ended.
	over []runner.Ref
	// lastShare is the last answer of sharedBy.
	lastShare batchShare
	// lastEnv is the last answer of workerEnvOf.
	lastEnv workerEnv
	// workers holds those that have changed. hasPackedWork is set if a task has been queued for one.
	workers       map[int64]*worker
	hasPackedWork bool
}

type tally struct {
	scope string
	state task.State
}

// write is a change that waits to be committed.
type write struct {
	apply func(*tx) error
	done  chan struct{}
	err   error
	over  []runner.Ref
}

// read returns what look finds in the database.
func read[T any](ctx context.Context, s *Store, look func(*tx) (T, error)) (v T, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return v, err
	}
	t, err := s.begin()
	if err != nil {
		return v, err
	}
	v, err = look(t)
	return v, s.noteFailure(err)
}

// begin is for the caller whose turn it is.
func (s *Store) begin() (*tx, error) {
	s.turns.Add(1)
	if s.closed {
		return nil, errClosed
	}
	if err := s.CheckHold(); err != nil {
		return nil, err
	}
	if err := s.checkDatabase(); err != nil {
		return nil, err
	}
	return &tx{database: s.db, ids: s.ids, stepSize: s.opts.StepSize, mark: *s.mark.Load(), counts: map[tally]int{}}, nil
}

// update commits a change, whole or not at all. Changes that arrive during
// another commit share the next one, and so one sync of the disk. If one of
// them fails each is run again by itself, so change must be safe to repeat.
// If ctx ends before its turn has come, it is never made.
func update[T any](ctx context.Context, s *Store, change func(*tx) (T, error)) (T, error) {
	var v, zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	w := &write{done: make(chan struct{}), apply: func(t *tx) (err error) {
		v, err = change(t)
		return err
	}}
	s.mu.Lock()
	s.pending = append(s.pending, w)
	s.mu.Unlock()

	select {
	case s.turn <- struct{}{}:
		s.commitPending()
		<-s.turn
	case <-ctx.Done():
		if s.withdraw(w) {
			return zero, ctx.Err()
		}
	case <-w.done:
	}
	<-w.done
	if w.err != nil {
		return zero, w.err
	}
	for _, ref := range w.over {
		if err := s.shared.Retire(ref); err != nil {
			s.log.WithError(err).Warn("cannot remove the order of an attempt that is over")
		}
	}
	return v, nil
}

// commitOnly is update for a change that has no result.
func commitOnly(ctx context.Context, s *Store, change func(*tx) error) error {
	_, err := update(ctx, s, func(t *tx) (struct{}, error) { return struct{}{}, change(t) })
	return err
}

// withdraw takes a write back, unless its commit has begun.
func (s *Store) withdraw(w *write) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.pending, w)
	if i >= 0 {
		s.pending = slices.Delete(s.pending, i, i+1)
	}
	return i >= 0
}

// scanRow reads the first row of a query into fields, or returns [sql.ErrNoRows].
func (t *tx) scanRow(query string, args []any, fields ...any) error {
	statement, err := t.prepare(query)
	if err != nil {
		return err
	}
	return statement.QueryRow(args...).Scan(fields...)
}

func (s *Store) commitPending() {
	s.mu.Lock()
	group := s.pending
	s.pending = nil
	s.mu.Unlock()
	if len(group) == 0 {
		return
	}

	err := s.commit(group...)
	for _, w := range group {
		if w.err = err; err != nil && len(group) > 1 {
			w.err = s.commit(w)
		}
		close(w.done)
	}
}

func (s *Store) commit(group ...*write) error {
	t, err := s.begin()
	if err != nil {
		return err
	}
	if err := t.run(group); err != nil {
		_ = t.script(`ROLLBACK`) // After some errors SQLite has done so itself.
		if _, refusal := errors.AsType[*task.Error](err); refusal {
			return err
		}
		return fmt.Errorf("cannot write to the queue in %s: %w", s.opts.StateDir, s.noteFailure(err))
	}
	// If we stood still during the commit, it may have missed a successor's copy.
	if err := s.CheckHold(); err != nil {
		return err
	}
	if t.mark != *s.mark.Load() {
		s.setMark(t.mark)
	}
	s.crew.committed(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.untold {
		s.noteLeftovers()
	}
	for _, c := range t.dirty {
		s.dirty[c.ID] = c
		if c.State != dispatch.Running {
			delete(s.awaited, c.ID)
		}
	}
	if len(t.counts) > 0 || len(t.dirty) > 0 {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	return nil
}

func (t *tx) run(group []*write) error {
	if err := t.exec(`BEGIN`); err != nil {
		return err
	}
	for _, w := range group {
		t.call, t.hasNews = 0, false
		err := w.apply(t)
		if err == nil && t.call == 0 && t.hasNews {
			_, t.untold, err = t.propagate()
		}
		if err != nil {
			return err
		}
		w.over, t.over = t.over, nil
	}
	uneven, err := t.evenOutLimits()
	if err != nil {
		return err
	}
	t.untold = t.untold || uneven
	if err := t.saveWorkers(); err != nil {
		return err
	}
	for key, delta := range t.counts {
		err := t.exec(`INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n`, key.scope, key.state, delta)
		if err == nil && delta <= 0 {
			err = t.exec(`DELETE FROM counts WHERE scope = ? AND state = ? AND n = 0`, key.scope, key.state)
		}
		if err != nil {
			return err
		}
	}
	if len(t.counts) > 0 || len(t.dirty) > 0 {
		if err := cmp.Or(t.exec(`UPDATE store SET revision = revision + 1`), t.position(&t.mark)); err != nil {
			return err
		}
	}
	return t.exec(`COMMIT`)
}
