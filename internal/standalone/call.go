package standalone

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A submit, a cancel or a retry is a call, and its work is cut into pieces that
// each take one short turn at the database. A call of one piece is one
// transaction. A big call goes through three stages:
//
//  1. Its pieces are stored. So far nothing has changed, and it can be refused.
//  2. One transaction decides it.
//  3. The pieces are applied, each in a transaction that also removes it.
//
// Whatever cuts the third stage short, be it a crash, a full disk or a caller who
// leaves, [Store.Run] completes it. So a call takes effect whole or not at all,
// and all other work goes on between its turns. Big calls take place one at a time.

// defaultStepSize is how many tasks or links make a piece: some tens of milliseconds.
const defaultStepSize = 500

// call is what the pieces of a call have in common. One of its parts is set.
type call struct {
	ID int64 `json:"id"`
	// Signature is set if a token made the call.
	Signature *signature `json:"signature,omitempty"`

	Submit *submitCall `json:"submit,omitempty"`
	Cancel *cancelCall `json:"cancel,omitempty"`
	Retry  *retryCall  `json:"retry,omitempty"`
	Pause  *pauseCall  `json:"pause,omitempty"`
	Modify *modifyCall `json:"modify,omitempty"`
	Forget *forgetCall `json:"forget,omitempty"`
}

// piece is one turn's work.
type piece struct {
	// Position orders a call's pieces. In a cancel or a retry it is the last of Seqs.
	Position int64 `json:"-"`
	// Seqs are the tasks to cancel or to retry, in order.
	Seqs []int64 `json:"seqs,omitempty"`
	// The links and Tasks are what a submit adds.
	Links       []newLink `json:"links,omitempty"`
	AnyEndLinks []newLink `json:"any_end_links,omitempty"`
	Tasks       []newTask `json:"tasks,omitempty"`
	rework
}

// step is what one turn of a call did.
type step struct {
	// changed counts the tasks that a piece changed, and moves is what the news of that did.
	changed int
	moves   []move
	more    bool
}

// plan is a call that is ready to be made.
type plan struct {
	// big must be set if there can be more than one piece.
	big bool
	// pieces is run once no other big call is under way, if big is set.
	pieces iter.Seq2[piece, error]
	// decide returns the call, or nil if there is nothing to do after all. It
	// runs in the transaction from which there is no way back.
	decide func(*tx) (*call, error)
	// observe, if set, hears of each step once it is committed.
	observe func(step)
}

// perform makes a call, and returns once it has had all of its effects.
func (s *Store) perform(ctx context.Context, p plan) (err error) {
	p.decide = signed(ctx, p.decide)
	id := s.enterCall()
	defer func() { s.leaveCall(id, err != nil) }()
	if p.big {
		select {
		case s.bigTurn <- struct{}{}:
			defer func() { <-s.bigTurn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	begin := s.beginSmall
	if p.big {
		begin = s.beginBig
	}
	done, err := begin(ctx, id, p)
	for err == nil {
		if p.observe != nil {
			p.observe(done)
		}
		if !done.more {
			return nil
		}
		if done, err = s.advance(ctx, id); err != nil && ctx.Err() == nil {
			return task.Errorf(task.Internal, "", "the call was accepted, and the service will complete it once it can: %v", err)
		}
	}
	return err
}

// beginSmall decides a call, and applies its only piece with that.
func (s *Store) beginSmall(ctx context.Context, id int64, p plan) (step, error) {
	var pieces []piece
	for one, err := range p.pieces {
		if err != nil {
			return step{}, err
		}
		pieces = append(pieces, one)
	}
	return update(ctx, s, func(t *tx) (done step, err error) {
		c, err := p.decide(t)
		if err != nil || c == nil {
			return done, err
		}
		t.call = id
		for _, one := range pieces {
			changed, err := c.apply(t, one)
			if err != nil {
				return done, err
			}
			done.changed += changed
		}
		done.moves, done.more, err = t.propagate()
		return done, err
	})
}

// beginBig stores a call's pieces, and then decides it.
func (s *Store) beginBig(ctx context.Context, id int64, p plan) (step, error) {
	former, err := read(ctx, s, (*tx).bigCall)
	for more := former.ID != 0; err == nil && more; { // Its caller has left.
		var done step
		done, err = s.advance(ctx, former.ID)
		more = done.more
	}
	if err != nil {
		return step{}, err
	}
	for one, err := range p.pieces {
		if err == nil {
			err = commitOnly(ctx, s, func(t *tx) error {
				return t.exec(`INSERT INTO pieces (call, position, work, room) VALUES (?, ?, ?, zeroblob(?))`, id, one.Position, toJSON{one}, one.room())
			})
		}
		if err != nil {
			return step{}, err
		}
	}
	return update(ctx, s, func(t *tx) (step, error) {
		c, err := p.decide(t)
		if err == nil && c != nil {
			c.ID = id
			err = t.exec(`UPDATE store SET big_call = ?`, toJSON{c})
		}
		return step{more: true}, err
	})
}

// room is about how many more bytes of the file a piece takes once it is applied.
// Reserving them has a full disk refuse the call, and not halt it halfway.
func (p piece) room() int {
	const perTask, perLink, perTag, perChange = 200, 50, 80, 150
	room := perChange*(len(p.Seqs)+len(p.Holds)+len(p.Pruned)) + perLink*(len(p.Links)+len(p.AnyEndLinks))
	for _, t := range p.Tasks {
		room += perTask + len(t.Request.Name) + perLink*(len(t.After)+len(t.AfterAny))/2
		if t.Request.Name != "" { // For the index of names.
			room += perLink + len(t.Request.Name) + len(t.Request.Dir)
		}
		if t.Fingerprint != nil { // For its place in its run, and for the task that it may retire.
			room += perChange
		}
		for _, tag := range t.Request.Tags {
			room += perTag + 3*len(tag)
		}
	}
	return room
}

// bigCall returns the big call that is decided, or the zero call.
func (t *tx) bigCall() (c call, err error) {
	err = t.scanRow(`SELECT coalesce(big_call, '{}') FROM store`, nil, fromJSON{&c})
	return c, err
}

func (c *call) apply(t *tx, p piece) (changed int, err error) {
	t.applying = c
	defer func() { t.applying = nil }()
	switch {
	case c.Submit != nil:
		return len(p.Tasks), c.Submit.apply(t, p)
	case c.Cancel != nil:
		return c.Cancel.apply(t, p.Seqs)
	case c.Pause != nil:
		return c.Pause.apply(t, p.Seqs)
	case c.Modify != nil:
		return c.Modify.apply(t, p.Seqs)
	case c.Forget != nil:
		return c.Forget.apply(t, p.Seqs)
	}
	return c.Retry.apply(t, p)
}

// advance takes a call's next step. It applies a piece, or throws one away if the
// call was never decided. News comes last, so that it reaches no task ahead of
// the piece that names it.
func (s *Store) advance(ctx context.Context, id int64) (step, error) {
	defer s.giveWay(ctx, time.Now())
	return update(ctx, s, func(t *tx) (done step, err error) {
		t.call, done.more = id, true
		decided, err := t.bigCall()
		if err != nil {
			return done, err
		}
		var next piece
		err = t.scanRow(`SELECT position, work FROM pieces WHERE call = ? ORDER BY position LIMIT 1`, []any{id}, &next.Position, fromJSON{&next})
		if errors.Is(err, sql.ErrNoRows) {
			done.moves, done.more, err = t.propagate()
			if err == nil && !done.more && id == decided.ID {
				err = t.exec(`UPDATE store SET big_call = NULL`)
			}
			return done, err
		}
		if err == nil {
			err = t.exec(`DELETE FROM pieces WHERE call = ? AND position = ?`, id, next.Position)
		}
		if err == nil && id == decided.ID {
			done.changed, err = decided.apply(t, next)
		}
		return done, err
	})
}

// giveWay lets those who waited for a step have their next turns too, for at most
// as long as the step took. Most need several, and would wait a step for each.
func (s *Store) giveWay(ctx context.Context, began time.Time) {
	const lull = time.Millisecond
	deadline := time.Now().Add(time.Since(began))
	if len(s.turn) == 0 {
		return
	}
	for turns := int64(-1); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(lull) {
		if turns == s.turns.Load() && len(s.turn) == 0 {
			return // Nobody has wanted one for a moment.
		}
		turns = s.turns.Load()
	}
}

// enterCall returns the id for a new call, which has a caller until leaveCall.
func (s *Store) enterCall() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastCall++
	s.attended[s.lastCall] = true
	return s.lastCall
}

func (s *Store) leaveCall(id int64, unfinished bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attended, id)
	if unfinished {
		s.noteLeftovers()
	}
}

func (s *Store) noteLeftovers() {
	select {
	case s.leftovers <- struct{}{}:
	default:
	}
}

// openCalls returns the ids of the calls that have work stored, in order. News
// that no call caused goes by 0, and so does work on limits.
func (t *tx) openCalls() (ids []int64, err error) {
	for after := int64(-1); ; {
		next, err := queryOne[sql.NullInt64](t.database, `SELECT min(id) FROM (
			SELECT min(call) AS id FROM pieces WHERE call > ?1 UNION ALL SELECT min(call) FROM news WHERE call > ?1
			UNION ALL SELECT 0 WHERE 0 > ?1 AND EXISTS (SELECT 1 FROM limits WHERE uneven)
			UNION ALL SELECT big_call ->> '$.id' FROM store WHERE big_call ->> '$.id' > ?1)`, after)
		if err != nil || !next.Valid {
			return ids, err
		}
		ids, after = append(ids, next.Int64), next.Int64
	}
}

// loadCalls takes up the calls that the last service left unfinished.
func (s *Store) loadCalls(t *tx) error {
	ids, err := t.openCalls()
	if len(ids) == 0 {
		close(s.caughtUp)
		return err
	}
	s.lastCall = slices.Max(ids)
	s.log.Warn("completing what the last service left half done; commands on tasks wait for that")
	return err
}

// awaitCatchUp waits until what a crash cut short is complete, or cannot be
// completed for now, so that nobody sees half of it.
func (s *Store) awaitCatchUp(ctx context.Context) error {
	select {
	case <-s.caughtUp:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tendCalls completes the calls that have no caller, until ctx ends.
func (s *Store) tendCalls(ctx context.Context) {
	for failing := false; ; {
		err := s.completeLeftovers(ctx)
		select {
		case <-s.caughtUp:
		default:
			close(s.caughtUp)
		}
		var again <-chan time.Time
		if err != nil {
			again = time.After(time.Second)
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.log.WithError(err).Error("cannot complete a change to many tasks; trying again until it works")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-s.leftovers:
		}
	}
}

// completeLeftovers gives a step to each call without a caller in turn, until none is left.
func (s *Store) completeLeftovers(ctx context.Context) error {
	for {
		ids, err := read(ctx, s, func(t *tx) ([]int64, error) {
			ids, err := t.openCalls()
			s.mu.Lock()
			defer s.mu.Unlock()
			return slices.DeleteFunc(ids, func(id int64) bool { return s.attended[id] }), err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, id := range ids {
			if _, err := s.advance(ctx, id); err != nil {
				return err
			}
		}
	}
}
