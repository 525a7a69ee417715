package standalone

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// submission is a batch that is fit to be stored.
type submission struct {
	task.Batch
	digest []byte
	// named holds the indexes of the tasks that bear each name.
	named map[string][]int
}

// Submit queues all of a batch or none of it.
func (s *Store) Submit(ctx context.Context, b task.Batch) (task.Receipt, error) {
	if err := b.Validate(); err != nil {
		return task.Receipt{}, err
	}
	sub := submission{Batch: b, named: map[string][]int{}}
	if b.Key != "" {
		sub.digest = digest(b)
	}
	sub.Tasks = slices.Clone(b.Tasks)
	for i := range sub.Tasks {
		r := &sub.Tasks[i]
		r.Dir = cmp.Or(r.Dir, b.Dir)
		r.Tags = distinct(r.Tags)
		if s.opts.Admit != nil {
			if err := s.opts.Admit(r); err != nil {
				return task.Receipt{}, blame(i, "", err)
			}
		}
		if r.Name != "" {
			sub.named[r.Name] = append(sub.named[r.Name], i)
		}
	}
	if err := sub.checkLinks(); err != nil {
		return task.Receipt{}, err
	}
	return update(ctx, s, sub.store)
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

// digest leaves out the captured environment, which differs from shell to shell.
func digest(b task.Batch) []byte {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	for _, r := range b.Tasks {
		r.Dir = cmp.Or(r.Dir, b.Dir)
		_ = encoder.Encode(r) // Neither a request nor a hash can fail.
		hash.Write(r.Document)
	}
	return hash.Sum(nil)
}

// checkLinks refuses dependencies that are too many, or that go in a circle.
func (sub submission) checkLinks() error {
	links := 0
	unmet, dependents := make([]int, len(sub.Tasks)), make([][]int, len(sub.Tasks))
	var free []int
	for i, r := range sub.Tasks {
		for _, name := range r.After {
			if links += max(len(sub.named[name]), 1); links > task.MaxLinks {
				return task.Errorf(task.Invalid, "after", "a batch has at most %d dependencies; put one task between two large steps", task.MaxLinks).At(i)
			}
			for _, j := range sub.named[name] {
				unmet[i], dependents[j] = unmet[i]+1, append(dependents[j], i)
			}
		}
		if unmet[i] == 0 {
			free = append(free, i)
		}
	}
	for n := 0; n < len(free); n++ {
		for _, i := range dependents[free[n]] {
			if unmet[i]--; unmet[i] == 0 {
				free = append(free, i)
			}
		}
	}
	if i := slices.IndexFunc(unmet, func(n int) bool { return n > 0 }); i >= 0 {
		return task.Errorf(task.Invalid, "after", "it could never run, since these dependencies lead in a circle").At(i)
	}
	return nil
}

func (sub submission) store(t *tx) (task.Receipt, error) {
	if receipt, err := sub.earlier(t); err != nil || receipt.Repeat {
		return receipt, err
	}
	first, err := queryOne[int64](t.database, `UPDATE store SET next_seq = next_seq + ?1 RETURNING next_seq - ?1`, len(sub.Tasks))
	if err != nil {
		return task.Receipt{}, err
	}
	batch, err := queryOne[int64](t.database, `INSERT INTO batches (key, digest, first, size, env) VALUES (?, ?, ?, ?, ?) RETURNING id`,
		sql.NullString{String: sub.Key, Valid: sub.Key != ""}, sub.digest, first, len(sub.Tasks), toJSON{sub.Env})
	if err != nil {
		return task.Receipt{}, err
	}
	stored, err := sub.storedPrerequisites(t)
	if err != nil {
		return task.Receipt{}, err
	}
	receipt, created := t.receipt(batch, first, len(sub.Tasks)), now()
	for i, request := range sub.Tasks {
		r := &record{seq: first + int64(i), batch: batch, id: receipt.IDs[i], state: task.Queued, created: created, request: request}
		var all, unmet []int64
		for _, name := range request.After {
			for _, j := range sub.named[name] {
				all, unmet = append(all, first+int64(j)), append(unmet, first+int64(j))
			}
			if p := stored[name]; p != nil {
				if all = append(all, p.seq); p.state != task.Succeeded {
					unmet = append(unmet, p.seq)
				}
			}
		}
		r.request.After = nil
		for _, seq := range distinct(all) {
			r.request.After = append(r.request.After, t.ids.id(seq))
		}
		if err := t.insert(r, distinct(unmet)); err != nil {
			return task.Receipt{}, err
		}
	}
	return receipt, nil
}

// storedPrerequisites finds the tasks that are named by id, by those names. It
// has the new dependents of any that has already failed learn of that.
func (sub submission) storedPrerequisites(t *tx) (map[string]*record, error) {
	stored := map[string]*record{}
	for i, request := range sub.Tasks {
		for _, name := range request.After {
			if sub.named[name] != nil || stored[name] != nil {
				continue
			}
			r, err := t.lookup(name)
			if refusal, ok := errors.AsType[*task.Error](err); ok && refusal.Code == task.NotFound {
				return nil, task.Errorf(task.Invalid, "after", "%q is neither the name of a task in this batch nor the id of a stored one", name).At(i)
			} else if ok {
				return nil, blame(i, "after", err)
			} else if err != nil {
				return nil, err
			}
			if stored[name] = r; r.state.Finished() {
				t.ended = append(t.ended, standing{r.seq, r.state})
			}
		}
	}
	return stored, nil
}

// earlier returns the receipt of the batch with the same key, if there is one.
func (sub submission) earlier(t *tx) (task.Receipt, error) {
	type row struct {
		id, first int64
		size      int
		digest    []byte
	}
	rows, err := queryRows(t.database, func(r *row) []any { return []any{&r.id, &r.first, &r.size, &r.digest} },
		`SELECT id, first, size, digest FROM batches WHERE key = ?`, sub.Key)
	if err != nil || len(rows) == 0 {
		return task.Receipt{}, err
	}
	if !bytes.Equal(rows[0].digest, sub.digest) {
		return task.Receipt{}, task.Errorf(task.Conflict, "key", "%q was used for other tasks; choose a new key", sub.Key)
	}
	receipt := t.receipt(rows[0].id, rows[0].first, rows[0].size)
	receipt.Repeat = true
	return receipt, nil
}

func (t *tx) receipt(batch, first int64, size int) task.Receipt {
	ids := make([]string, size)
	for i := range ids {
		ids[i] = t.ids.id(first + int64(i))
	}
	return task.Receipt{Batch: batch, IDs: ids}
}

// insert stores a new task that waits for the given ones.
func (t *tx) insert(r *record, prerequisites []int64) error {
	for _, seq := range prerequisites {
		r.state = task.Waiting
		if err := t.exec(`INSERT INTO links VALUES (?, ?)`, seq, r.seq); err != nil {
			return err
		}
	}
	for _, tag := range r.request.Tags {
		if err := t.exec(`INSERT INTO tags VALUES (?, ?, ?)`, r.seq, tag, string(r.state)); err != nil {
			return err
		}
	}
	if len(r.request.Env) > 0 || r.request.Document != nil {
		if err := t.exec(`INSERT INTO inputs VALUES (?, ?, ?)`, r.seq, toJSON{r.request.Env}, []byte(r.request.Document)); err != nil {
			return err
		}
		r.request.Env = nil
	}
	t.count(r, r.state, +1)
	return t.exec(`INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, NULL, '{}', ?)`,
		r.seq, r.id, r.batch, r.request.Name, string(r.state), r.request.Priority, r.created.UnixNano(), toJSON{r.request})
}
