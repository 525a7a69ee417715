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
	Run   string `json:"run,omitempty"`
	// Withdraw is set if a pending job can be taken back.
	Withdraw bool `json:"withdraw,omitempty"`
}

// taskRef names a task before its batch has sequence numbers. Above zero it is
// a stored task's number, and otherwise minus an index among the new tasks.
type taskRef int64

func (r taskRef) isNew() bool { return r <= 0 }

// seq returns the task's number, given that of the first new one.
func (r taskRef) seq(first int64) int64 {
	if r.isNew() {
		return first - int64(r)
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
	AfterAny []taskRef    `json:"after_any,omitempty"`
	Document []byte       `json:"document,omitempty"`

	// The rest is for a run. Replaces is the task that it has under this name so
	// far, and Follows holds earlier ones whose jobs are still being stopped.
	Fingerprint []byte  `json:"fingerprint,omitempty"`
	Replaces    int64   `json:"replaces,omitempty"`
	Follows     []int64 `json:"follows,omitempty"`
}

// rework is the part of a piece that concerns tasks which are stored already.
type rework struct {
	// Holds are applied before all else in the piece, and Releases after.
	Holds    []hold  `json:"holds,omitempty"`
	Releases []int64 `json:"releases,omitempty"`
	// Updates are tasks that a run keeps, with their new settings.
	Updates []newTask `json:"updates,omitempty"`
	Pruned  []int64   `json:"pruned,omitempty"`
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

func (c *cutter) addLink(l newLink, anyEnd bool) error {
	if anyEnd {
		c.AnyEndLinks = append(c.AnyEndLinks, l)
	} else {
		c.Links = append(c.Links, l)
	}
	return c.added(1)
}

func (c *cutter) addTask(t newTask) error {
	const idsPerTask = 20
	c.Tasks = append(c.Tasks, t)
	return c.added(weigh(t.Request) + (len(t.After)+len(t.AfterAny))/idsPerTask)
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
	if sub.outline != nil {
		return sub.cutCompared(ctx, c)
	}
	if sub.linked {
		err := sub.eachTask(ctx, func(t newTask) error {
			for _, prerequisite := range t.After {
				if err := c.addLink(newLink{prerequisite, t.Ref}, false); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := sub.eachTask(ctx, c.addTask); err != nil {
		return err
	}
	return c.flush()
}

// eachRequest visits the batch's requests, completed.
func (sub *submission) eachRequest(visit func(int, task.Request) error) error {
	i := 0
	for r, err := range sub.tasks {
		if err == nil {
			r, err = sub.complete(i, r)
		}
		if err == nil {
			err = visit(i, r)
		}
		if err != nil {
			return err
		}
		i++
	}
	return nil
}

// eachTask visits the tasks of a batch without an outline, as they are to be stored.
func (sub *submission) eachTask(ctx context.Context, visit func(newTask) error) error {
	known := map[string]taskRef{}
	return sub.eachRequest(func(i int, r task.Request) error {
		after, err := sub.prerequisites(ctx, i, r.After, known)
		if err != nil {
			return err
		}
		r.After = nil
		return visit(newTask{Ref: taskRef(-i), Request: r, After: after, Document: r.Document})
	})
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
	for _, h := range p.Holds {
		if err := c.startOver(t, h); err != nil {
			return err
		}
	}
	if err := t.addLinks(p, c.First); err != nil {
		return err
	}
	for _, n := range p.Tasks {
		if err := c.add(t, n); err != nil {
			return err
		}
	}
	for _, n := range p.Updates {
		if err := t.update(n, c.Withdraw); err != nil {
			return err
		}
	}
	for _, seq := range p.Pruned {
		if _, err := t.retire(seq, ""); err != nil {
			return err
		}
	}
	return t.release(p.Releases)
}

// addLinks stores a piece's links, given the number of the first new task.
func (t *tx) addLinks(p piece, first int64) error {
	for i, l := range slices.Concat(p.Links, p.AnyEndLinks) {
		if err := t.link(l[0].seq(first), l[1].seq(first), linkKind{toCome: l[0].isNew(), anyEnd: i >= len(p.Links)}); err != nil {
			return err
		}
	}
	return nil
}

func (c *submitCall) add(t *tx, n newTask) error {
	idsOf := func(refs []taskRef) []string {
		ids := slices.Grow([]string(nil), len(refs))
		for _, ref := range refs {
			ids = append(ids, t.ids.id(ref.seq(c.First)))
		}
		return ids
	}
	seq := n.Ref.seq(c.First)
	r := &record{seq: seq, batch: c.Batch, run: c.Run, id: t.ids.id(seq), created: c.Created, request: n.Request}
	r.Limit = c.Limit
	r.request.Document, r.request.After, r.request.AfterAny = n.Document, idsOf(n.After), idsOf(n.AfterAny)
	if err := t.takeOver(r, n); err != nil {
		return err
	}
	return t.insert(r, n.Fingerprint)
}

func (t *tx) addTags(seq int64, tags []string, state task.State) error {
	for _, tag := range tags {
		if err := t.exec(`INSERT INTO tags (seq, tag, state) VALUES (?, ?, ?)`, seq, tag, string(state)); err != nil {
			return err
		}
	}
	return nil
}

// insert stores a new task, whose links are stored already.
func (t *tx) insert(r *record, fingerprint []byte) error {
	if err := t.placeBehindLinks(r); err != nil {
		return err
	}
	if err := t.holdBack(r); err != nil {
		return err
	}
	if err := t.keepPacked(r); err != nil {
		return err
	}
	if err := t.addTags(r.seq, r.request.Tags, r.state); err != nil {
		return err
	}
	if len(r.request.Env) > 0 || r.request.Document != nil {
		err := t.exec(`INSERT INTO inputs (seq, env, document) VALUES (?, ?, ?)`, r.seq, toJSON{r.request.Env}, []byte(r.request.Document))
		if err != nil {
			return err
		}
		r.request.Env = nil
	}
	t.noteAction(r)
	t.count(r, r.state, +1)
	var ended any
	if r.state.Finished() {
		ended = r.ended.UnixNano()
		if err := t.announce(r.seq); err != nil {
			return err
		}
	}
	return t.exec(`INSERT INTO tasks (seq, id, batch, name, state, priority, created, ended, pack, progress, request, run, fingerprint)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''), ?)`,
		r.seq, r.id, r.batch, r.request.Name, string(r.state), r.request.Priority, r.created.UnixNano(), ended, r.kind,
		toJSON{r.progress}, toJSON{r.request}, r.run, fingerprint)
}
