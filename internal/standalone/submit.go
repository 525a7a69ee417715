package standalone

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/outline"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// submission is a batch on its way into the store. It never holds all of its
// tasks, but goes through them once to check them, and again to store them.
type submission struct {
	task.Batch
	store *Store
	tasks task.Requests

	// The check finds these.
	size   int
	digest []byte
	graph  task.Graph
	// weight is what the tasks and their dependencies come to, as pieces count it.
	weight int
	linked bool
	limits batchLimits
	// outline stands in for graph in a run, or for dependencies that graph cannot
	// resolve. The cutting then leaves what it came to in compared.
	outline  *outline.Batch
	compared *comparison
}

// Submit queues all of a batch or none of it.
func (s *Store) Submit(ctx context.Context, b task.Batch) (task.Receipt, error) {
	return s.SubmitAll(ctx, b, b.Requests())
}

// SubmitAll is Submit for tasks that stand in for the batch's own. It goes
// through them several times, and they must be the same each time.
func (s *Store) SubmitAll(ctx context.Context, b task.Batch, tasks task.Requests) (task.Receipt, error) {
	sub := &submission{Batch: b, store: s, tasks: tasks}
	if err := sub.check(ctx); err != nil {
		return task.Receipt{}, err
	}
	var stored storedBatch
	err := s.perform(ctx, plan{
		big: sub.weight > s.opts.StepSize || sub.outline != nil,
		pieces: func(yield func(piece, error) bool) {
			// A repeat needs no pieces, and its prerequisites may be gone by now.
			earlier, err := read(ctx, s, sub.earlier)
			if err == nil && !earlier.repeat {
				err = sub.cut(ctx, func(p piece) bool { return yield(p, nil) })
			}
			if stored = earlier; err != nil && !errors.Is(err, errEnough) {
				yield(piece{}, err)
			}
		},
		decide: func(t *tx) (_ *call, err error) {
			if stored.repeat {
				return nil, nil
			}
			if stored, err = sub.earlier(t); err != nil || stored.repeat {
				return nil, err
			}
			if stored, err = sub.register(t); err != nil {
				return nil, err
			}
			if err := sub.storeOnDone(t, stored.id); err != nil {
				return nil, err
			}
			limit, err := sub.storeLimits(t, stored.id)
			return &call{Submit: &submitCall{Batch: stored.id, First: stored.first, Created: now(), Limit: limit, Run: sub.Run, Withdraw: s.canWithdraw()}}, err
		},
	})
	if err != nil {
		return task.Receipt{}, err
	}
	return sub.receipt(ctx, stored)
}

func (sub *submission) receipt(ctx context.Context, stored storedBatch) (r task.Receipt, err error) {
	r = task.Receipt{Batch: stored.id, Repeat: stored.repeat, Change: stored.change}
	switch {
	case sub.Run == "":
		r.IDs = make([]string, sub.size)
		for i := range r.IDs {
			r.IDs[i] = sub.store.ids.id(stored.first + int64(i))
		}
	case stored.repeat:
		r.IDs, err = sub.presentIDs(ctx)
	default:
		r.IDs = sub.compared.ids(sub.store.ids, sub.size, stored.first)
	}
	return r, err
}

// check refuses a batch that has a fault in itself.
func (sub *submission) check(ctx context.Context) error {
	digest, needsOutline := sha256.New(), false
	if sub.Run != "" {
		sub.outline = outline.New(sub.Batch)
	}
	err := sub.Check(sub.tasks, func(i int, r task.Request) error {
		if sub.Key != "" {
			sub.addToDigest(digest, r)
		}
		if err := sub.limits.add(i, r); err != nil {
			return err
		}
		r, err := sub.complete(i, r)
		if err != nil {
			return err
		}
		sub.size++
		sub.weight += weigh(r)
		if sub.outline != nil {
			sub.outline.Add(r)
			return ctx.Err()
		}
		sub.linked, needsOutline = sub.linked || len(r.After) > 0, needsOutline || outline.Needed(r)
		return cmp.Or(sub.graph.Add(r), ctx.Err())
	})
	if sub.Key != "" {
		// Like the environment, the umask differs from shell to shell.
		if sub.Script != "" || sub.AtOnce > 0 {
			fmt.Fprintf(digest, "%d %s", sub.AtOnce, sub.Script)
		}
		if sub.Run != "" {
			fmt.Fprintf(digest, "%q %t", sub.Run, sub.Prune)
		}
		if sub.OnDone != "" {
			fmt.Fprintf(digest, "on done %q", sub.OnDone)
		}
		sub.digest = digest.Sum(nil)
	}
	if err == nil && needsOutline {
		sub.graph, sub.outline = task.Graph{}, outline.New(sub.Batch)
		err = sub.eachRequest(func(_ int, r task.Request) error {
			sub.outline.Add(r)
			return ctx.Err()
		})
	}
	if err == nil {
		err = cmp.Or(sub.graph.Check(), sub.limits.checkKnown(ctx, sub.store), sub.checkOnDone())
	}
	sub.weight += sub.graph.Links()
	return err
}

// complete returns the batch's task i as it is to be stored.
func (sub *submission) complete(i int, r task.Request) (task.Request, error) {
	if r.Pack == nil && (r.Workers > 0 || sub.store.opts.Pack) {
		r.Pack = new(true)
	}
	if err := sub.store.opts.Launcher.accept(r, sub.Common); err != nil {
		return r, blame(i, "", err)
	}
	r.Dir, r.Tags, r.Limits = cmp.Or(r.Dir, sub.Dir), distinct(r.Tags), limitNames(r.Limits)
	admit := sub.store.opts.Admit
	if admit == nil {
		return r, nil
	}
	// The back end must see all that the task will get, and leaves that alone.
	own := r.Env
	r.Env = slices.Concat(sub.CommonEnv, own)
	if err := admit(&r); err != nil {
		return r, blame(i, "", err)
	}
	r.Env = own
	return r, nil
}

// addToDigest leaves out the captured environment, which differs from shell to
// shell. Digests are stored, so what a request comes to here must never change.
func (sub *submission) addToDigest(digest hash.Hash, r task.Request) {
	r.Dir, r.Env = cmp.Or(r.Dir, sub.Dir), slices.Concat(sub.CommonEnv, r.Env)
	_ = json.NewEncoder(digest).Encode(r) // Neither a request nor a hash can fail.
	digest.Write(r.Document)
}

// blame makes err the fault of the batch's task i.
func blame(i int, field string, err error) error {
	if refusal, ok := errors.AsType[*task.Error](err); ok {
		return task.Errorf(task.Invalid, cmp.Or(field, refusal.Field), "%s", refusal.Message).At(i)
	}
	return task.Errorf(task.Invalid, field, "%v", err).At(i)
}

// distinct returns the first of each value, in order.
func distinct[T comparable](values []T) (first []T) {
	seen := make(map[T]bool, len(values))
	for _, v := range values {
		if !seen[v] {
			seen[v], first = true, append(first, v)
		}
	}
	return first
}

// storedBatch is where a batch's tasks are.
type storedBatch struct {
	id, first int64
	// repeat is set if it was stored by an earlier submit with the same key.
	repeat bool
	// change is set for a run.
	change *task.RunChange
}

// earlier returns the batch with the same key, if there is one.
func (sub *submission) earlier(t *tx) (b storedBatch, err error) {
	var digest []byte
	switch err := t.scanRow(`SELECT id, first, digest, coalesce(run_change, 'null') FROM batches WHERE key = ?`,
		[]any{sub.Key}, &b.id, &b.first, &digest, fromJSON{&b.change}); {
	case errors.Is(err, sql.ErrNoRows):
		return b, nil
	case err != nil:
		return b, err
	case !bytes.Equal(digest, sub.digest):
		return b, task.Errorf(task.Conflict, "key", "%q was used for other tasks; choose a new key", sub.Key)
	}
	b.repeat = true
	return b, nil
}

// register stores the batch itself, and sets aside its tasks' sequence numbers. A submit
// that adds no task to its run makes no batch.
func (sub *submission) register(t *tx) (b storedBatch, err error) {
	size := sub.size
	if sub.Run != "" {
		size, b.change = sub.compared.added, new(sub.compared.Counts())
	}
	if size == 0 {
		return b, nil
	}
	b.first, err = queryOne[int64](t.database, `UPDATE store SET next_seq = next_seq + ?1 RETURNING next_seq - ?1`, size)
	if err != nil {
		return b, err
	}
	b.id, err = queryOne[int64](t.database, `INSERT INTO batches (key, digest, first, size, env, common_env, common) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id`,
		sql.NullString{String: sub.Key, Valid: sub.Key != ""}, sub.digest, b.first, size, toJSON{sub.Env}, toJSON{sub.CommonEnv}, toJSON{sub.Common})
	if err != nil || sub.Run == "" {
		return b, err
	}
	return b, t.addBatchToRun(b, sub.Run)
}
