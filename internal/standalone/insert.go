package standalone

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file cuts a submission into pieces, and applies them. All links come
// first, so that no task is ever stored without all that it must wait for.

// submitCall is what the pieces of a submit share.
type submitCall struct {
	Batch   int64     `json:"batch"`
	First   int64     `json:"first"`
	Created time.Time `json:"created"`
	// Limit names the batch's own limit, if it has one.
	Limit string `json:"limit,omitempty"`
}

// taskRef names a task before its batch has sequence numbers. Above zero it is
// a stored task's number, and otherwise minus an index in the batch.
type taskRef int64

func (r taskRef) isNew() bool { return r <= 0 }

func (c *submitCall) seq(r taskRef) int64 {
	if r.isNew() {
		return c.First - int64(r)
	}
	return int64(r)
}

// newLink is a prerequisite and its dependent.
type newLink [2]taskRef

type newTask struct {
	Ref taskRef `json:"ref"`
	// Request has no After: that is here, resolved.
	Request  task.Request `json:"request"`
	After    []taskRef    `json:"after,omitempty"`
	Document []byte       `json:"document,omitempty"`
}

// bytesPerTask is how much text is as much work to store as a plain task.
const bytesPerTask = 2000

// weigh returns how many plain tasks are as much work to store as this one.
func weigh(r task.Request) int {
	size := len(r.Document)
	for _, texts := range [][]string{r.Command, r.Env} {
		for _, text := range texts {
			size += len(text)
		}
	}
	return 1 + len(r.Tags)/2 + size/bytesPerTask
}

// errEnough ends a walk through a batch whose pieces are no longer wanted.
var errEnough = errors.New("no more pieces are wanted")

// cutter gathers work until it makes a piece.
type cutter struct {
	piece
	weight, stepSize int
	emit             func(piece) bool
}

// added notes that work of that weight has joined the piece.
func (c *cutter) added(weight int) error {
	if c.weight += weight; c.weight < c.stepSize {
		return nil
	}
	return c.flush()
}

func (c *cutter) flush() error {
	if c.weight > 0 && !c.emit(c.piece) {
		return errEnough
	}
	c.piece, c.weight = piece{Position: c.Position + 1}, 0
	return nil
}

// cut emits the submission's pieces, for as long as emit returns true.
func (sub *submission) cut(ctx context.Context, emit func(piece) bool) error {
	c := &cutter{stepSize: sub.store.opts.StepSize, emit: emit}
	if sub.linked {
		err := sub.eachTask(ctx, func(t newTask) error {
			for _, prerequisite := range t.After {
				c.Links = append(c.Links, newLink{prerequisite, t.Ref})
				if err := c.added(1); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	err := sub.eachTask(ctx, func(t newTask) error {
		const idsPerTask = 20
		c.Tasks = append(c.Tasks, t)
		return c.added(weigh(t.Request) + len(t.After)/idsPerTask)
	})
	if err != nil {
		return err
	}
	return c.flush()
}

// eachTask visits the batch's tasks as they are to be stored.
func (sub *submission) eachTask(ctx context.Context, visit func(newTask) error) error {
	i, known := 0, map[string]taskRef{}
	for r, err := range sub.tasks {
		if err == nil {
			r, err = sub.complete(i, r)
		}
		t := newTask{Ref: taskRef(-i), Request: r, Document: r.Document}
		if err == nil {
			t.Request.After = nil
			t.After, err = sub.prerequisites(ctx, i, r.After, known)
		}
		if err == nil {
			err = visit(t)
		}
		if err != nil {
			return err
		}
		i++
	}
	return nil
}

// prerequisites resolves the After of the batch's task i. Known remembers some
// of the stored tasks that were looked up before.
func (sub *submission) prerequisites(ctx context.Context, i int, after []string, known map[string]taskRef) ([]taskRef, error) {
	const mostKnown = 10_000
	var refs []taskRef
	for _, name := range after {
		indexes := sub.graph.Named(name)
		for _, index := range indexes {
			refs = append(refs, taskRef(-index))
		}
		if len(indexes) > 0 {
			continue
		}
		if known[name] == 0 {
			seq, err := read(ctx, sub.store, func(t *tx) (int64, error) { return t.resolve(name) })
			if refusal, ok := errors.AsType[*task.Error](err); ok && refusal.Code == task.NotFound {
				return nil, task.UnknownPrerequisite(name).At(i)
			} else if ok {
				return nil, blame(i, "after", err)
			} else if err != nil {
				return nil, err
			}
			if len(known) == mostKnown {
				clear(known)
			}
			known[name] = taskRef(seq)
		}
		refs = append(refs, known[name])
	}
	if len(after) > 1 {
		return distinct(refs), nil
	}
	return refs, nil
}

func (c *submitCall) apply(t *tx, p piece) error {
	for _, l := range p.Links {
		if err := t.link(c.seq(l[0]), c.seq(l[1]), l[0].isNew()); err != nil {
			return err
		}
	}
	for _, n := range p.Tasks {
		seq := c.seq(n.Ref)
		r := &record{seq: seq, batch: c.Batch, id: t.ids.id(seq), created: c.Created, request: n.Request}
		r.Limit = c.Limit
		r.request.Document, r.request.After = n.Document, slices.Grow([]string(nil), len(n.After))
		for _, ref := range n.After {
			r.request.After = append(r.request.After, t.ids.id(c.seq(ref)))
		}
		if err := t.insert(r); err != nil {
			return err
		}
	}
	return nil
}

// insert stores a new task, whose links are stored already.
func (t *tx) insert(r *record) error {
	if err := t.placeBehindLinks(r); err != nil {
		return err
	}
	if err := t.holdBack(r); err != nil {
		return err
	}
	if err := t.keepPacked(r); err != nil {
		return err
	}
	for _, tag := range r.request.Tags {
		if err := t.exec(`INSERT INTO tags (seq, tag, state) VALUES (?, ?, ?)`, r.seq, tag, string(r.state)); err != nil {
			return err
		}
	}
	if len(r.request.Env) > 0 || r.request.Document != nil {
		err := t.exec(`INSERT INTO inputs (seq, env, document) VALUES (?, ?, ?)`, r.seq, toJSON{r.request.Env}, []byte(r.request.Document))
		if err != nil {
			return err
		}
		r.request.Env = nil
	}
	t.count(r, r.state, +1)
	var ended any
	if r.state.Finished() {
		ended = r.ended.UnixNano()
		if err := t.announce(r.seq); err != nil {
			return err
		}
	}
	return t.exec(`INSERT INTO tasks (seq, id, batch, name, state, priority, created, ended, pack, progress, request) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.seq, r.id, r.batch, r.request.Name, string(r.state), r.request.Priority, r.created.UnixNano(), ended, r.kind, toJSON{r.progress}, toJSON{r.request})
}
