package outline

import (
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Diff is what a submit does.
type Diff struct {
	// Nodes holds the submitted tasks in their order, and then those of the run
	// that the submit leaves out and that stay.
	Nodes []Node
	// Pruned holds the tasks of the run that it leaves out and that go.
	Pruned []*Stored
}

// Node is a task of the run as it will be.
type Node struct {
	Task
	// Stored is the task that the run has under this identity so far, if any.
	Stored  *Stored
	LeftOut bool
	Edges   []Edge

	// Kind is what becomes of it. Changes names the parts of a changed task that
	// differ, and Cause is the node that a dependent runs again for.
	Kind    task.DiffKind
	Changes []string
	Cause   int
}

// Edge leads to a prerequisite: a node, unless Outside holds a stored task's number.
type Edge struct {
	Node    int
	Outside int64
	AnyEnd  bool
}

// Runs reports whether the node is to run anew. A submitted task then becomes a new
// task, which replaces any stored one, and one that is left out starts over.
func (n Node) Runs() bool {
	return n.Kind == task.DiffNew || n.Kind == task.DiffChanged || n.Kind == task.DiffFailed || n.Kind == task.DiffDependent
}

// Compare works out what the batch does to its run, which has the given tasks so
// far. Outside runs there are none, and every task is new. A refusal is a [*task.Error].
func (b *Batch) Compare(run []Stored, outside Outside) (d Diff, err error) {
	if d, err = b.pair(run); err != nil {
		return d, err
	}
	bySeq := make(map[int64]int, len(run))
	for i, n := range d.Nodes {
		if n.Stored != nil {
			bySeq[n.Stored.Seq] = i
		}
	}
	r := resolver{nodes: d.Nodes, inRun: b.head.Run != "", outside: outside, bySeq: bySeq}
	if err := r.resolve(b.tasks); err != nil {
		return d, err
	}
	for i := len(b.tasks); i < len(d.Nodes); i++ {
		d.Nodes[i].Edges = storedEdges(d.Nodes[i].Stored, bySeq)
	}
	order, err := inOrder(d.Nodes)
	for _, i := range order {
		if n := &d.Nodes[i]; r.inRun && !n.LeftOut {
			n.Fingerprint.After = d.hashEdges(n.Edges)
		}
		d.judge(&d.Nodes[i])
	}
	return d, err
}

// pair makes the nodes, and finds the stored task of each.
func (b *Batch) pair(run []Stored) (d Diff, err error) {
	d.Nodes = make([]Node, len(b.tasks))
	for i, t := range b.tasks {
		d.Nodes[i].Task = t.Task
	}
	if b.head.Run == "" {
		return d, nil
	}
	byIdentity := make(map[string]int, len(b.tasks))
	for i, t := range b.tasks {
		if byIdentity[t.Identity()] = i; len(byIdentity) <= i {
			return d, twinError(t.Task).At(i)
		}
	}
	for i := range run {
		stored := &run[i]
		if node, ok := byIdentity[stored.Identity()]; ok {
			d.Nodes[node].Stored = stored
		} else if b.head.Prune {
			d.Pruned = append(d.Pruned, stored)
		} else {
			d.Nodes = append(d.Nodes, Node{Task: stored.Task, Stored: stored, LeftOut: true})
		}
	}
	if len(d.Nodes) > task.MaxBatch {
		return d, task.Errorf(task.TooLarge, "run", "a run holds at most %d tasks, and this one would have %d", task.MaxBatch, len(d.Nodes))
	}
	return d, nil
}

// Find returns the stored task of each submitted one, or nil where there is none.
func (b *Batch) Find(run []Stored) []*Stored {
	d, _ := b.pair(run) // A batch that was once accepted is paired in full, whatever else is refused.
	found := make([]*Stored, len(b.tasks))
	for i := range found {
		found[i] = d.Nodes[i].Stored
	}
	return found
}

func twinError(t Task) *task.Error {
	if t.Name == "" {
		return task.Errorf(task.Invalid, "name", "an earlier task does the very same; in a run, give each a name of its own")
	}
	return task.Errorf(task.Invalid, "name", "an earlier task is named %q too; in a run, each needs a name of its own", t.Label())
}

func storedEdges(s *Stored, bySeq map[int64]int) (edges []Edge) {
	for i, seq := range slices.Concat(s.After, s.AfterAny) {
		e := edgeTo(seq, bySeq)
		e.AnyEnd = i >= len(s.After)
		edges = append(edges, e)
	}
	return edges
}

// hashEdges is a sum, so that the order of the edges does not count.
func (d Diff) hashEdges(edges []Edge) (sum uint64) {
	for _, e := range edges {
		switch {
		case e.Outside != 0:
		case e.AnyEnd:
			sum += hashOf(d.Nodes[e.Node].Identity(), "any end")
		default:
			sum += hashOf(d.Nodes[e.Node].Identity())
		}
	}
	return sum
}

// judge is the whole policy. The node's prerequisites have been judged.
func (d Diff) judge(n *Node) {
	if n.Stored == nil {
		n.Kind = task.DiffNew
		return
	}
	n.Changes = n.Fingerprint.changes(n.Stored.Fingerprint)
	if !n.LeftOut && !slices.Contains(n.Changes, "after") && d.gainsPrerequisite(n) {
		n.Changes = append(n.Changes, "after")
	}
	cause := slices.IndexFunc(n.Edges, func(e Edge) bool { return e.Outside == 0 && d.Nodes[e.Node].Runs() })
	state := n.Stored.State
	switch {
	case len(n.Changes) > 0:
		n.Kind = task.DiffChanged
	case !n.LeftOut && (state == task.Failed || state == task.Cancelled):
		n.Kind = task.DiffFailed
	case cause >= 0:
		n.Kind, n.Cause = task.DiffDependent, n.Edges[cause].Node
	case n.LeftOut:
		n.Kind = task.DiffLeftOut
	case state == task.Skipped:
		n.Kind = task.DiffFailed
	case !sameSet(n.Tags, n.Stored.Tags), state.Unstarted() && n.Fingerprint.Settings != n.Stored.Fingerprint.Settings:
		n.Kind = task.DiffUpdated
	default:
		n.Kind = task.DiffUnchanged
	}
}

// gainsPrerequisite reports whether the node comes after a stored task that its own
// stored task does not. The fingerprint cannot tell that of a task outside the run,
// nor of one that was forgotten and then submitted again.
func (d Diff) gainsPrerequisite(n *Node) bool {
	had := slices.Concat(n.Stored.After, n.Stored.AfterAny)
	slices.Sort(had)
	return slices.ContainsFunc(n.Edges, func(e Edge) bool {
		seq := e.Outside
		if seq == 0 && d.Nodes[e.Node].Runs() {
			return false
		} else if seq == 0 {
			seq = d.Nodes[e.Node].Stored.Seq
		}
		_, found := slices.BinarySearch(had, seq)
		return !found
	})
}

// sameSet is for lists without repeats.
func sameSet(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(s string) bool { return !slices.Contains(b, s) })
}

// Counts returns how many tasks there are of each kind.
func (d Diff) Counts() (counts task.RunChange) {
	counts.Pruned = len(d.Pruned)
	for _, n := range d.Nodes {
		switch counts.Add(n.Kind); {
		case n.Runs():
		case n.LeftOut && n.Stored.State.Unsuccessful():
			counts.LeftOutUnsuccessful++
		case !n.LeftOut && !n.Stored.State.Finished():
			counts.Unfinished++
		}
	}
	return counts
}
