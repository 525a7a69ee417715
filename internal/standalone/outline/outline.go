// Package outline works out what a submit comes to: which task comes after which
// and, for a run, which tasks must be queued, kept or retired. It holds an outline
// of each task, with no command or environment. It does no I/O and reads no clock.
package outline

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Task is what a submitted and a stored task have in common.
type Task struct {
	Name  string
	Index int
	Tags  []string
	// Fingerprint is zero outside runs.
	Fingerprint Fingerprint
}

// Label is the name with any index. It is empty for a task that has neither.
func (t Task) Label() string { return task.Request{Name: t.Name, Index: t.Index}.FullName() }

// Identity tells a task from the others of its run. One that has no name is
// known by what it does, so that any change makes it another task.
func (t Task) Identity() string {
	if t.Name != "" {
		return t.Label()
	}
	return "\x00" + strconv.Itoa(t.Index) + string(t.Fingerprint.work())
}

// Stored is a task that the queue has already.
type Stored struct {
	Task
	// Seq is its number in the store, and After and AfterAny hold those of its prerequisites.
	Seq             int64
	After, AfterAny []int64
	State           task.State
}

// Outside finds the stored tasks that do not belong to the batch's run.
type Outside interface {
	// ByID returns the number of the task with that id or prefix, whatever its run.
	ByID(prefix string) (int64, error)
	ByTag(tag string) ([]Stored, error)
}

// Batch is the outline of a submit. Add every task in order, and then Compare.
type Batch struct {
	head task.Batch
	// script is a hash of the batch's script, which may be large.
	script uint64
	tasks  []submitted
}

type submitted struct {
	Task
	after, afterAny, afterTag []string
}

// New returns an empty outline. It does not look at the batch's Tasks.
func New(head task.Batch) *Batch { return &Batch{head: head, script: hashOf(string(head.Script))} }

// Needed reports whether a request has dependencies that [task.Graph] cannot resolve.
func Needed(r task.Request) bool {
	return len(r.AfterAny)+len(r.AfterTag) > 0 || slices.ContainsFunc(r.After, isWildcard)
}

func isWildcard(name string) bool { return strings.Contains(name, "*") }

// Add takes the batch's next task, with its directory filled in.
func (b *Batch) Add(r task.Request) {
	t := submitted{Task{Name: r.Name, Index: r.Index, Tags: r.Tags}, r.After, r.AfterAny, r.AfterTag}
	if b.head.Run != "" {
		t.Fingerprint = b.fingerprint(r)
	}
	b.tasks = append(b.tasks, t)
}
