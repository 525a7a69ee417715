package task

import "time"

// Run is an entry in the list of runs and batches: a run with all of its
// submits, or one batch that belongs to no run.
type Run struct {
	// Name is empty for a batch that belongs to no run.
	Name string `json:"run,omitempty"`
	// Batch is the batch itself, or the latest that added tasks to the run.
	Batch int64 `json:"batch"`
	// Label is the name or the command of a batch's first task.
	Label     string    `json:"label,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// Counts leaves out retired tasks.
	Counts Counts `json:"counts"`
}

// Selection picks the tasks of the run or batch.
func (r Run) Selection() Selection {
	if r.Name != "" {
		return Selection{Run: r.Name}
	}
	return Selection{Batch: r.Batch}
}

// RunFilter asks for one page of runs and batches, the latest first.
type RunFilter struct {
	// Run, if set, asks for that run alone.
	Run string
	// After is the Next of the page before.
	After string
	// Limit defaults to DefaultPage, and is at most MaxPage.
	Limit int
}

// RunPage is a stretch of the list of runs and batches.
type RunPage struct {
	Runs []Run `json:"runs"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// DiffKind is what a submit does about one task of a run.
type DiffKind string

// The first four kinds run, and the others do not.
const (
	DiffNew       DiffKind = "new"
	DiffChanged   DiffKind = "changed"
	DiffFailed    DiffKind = "failed"    // It is unchanged, and failed, or was cancelled or skipped.
	DiffDependent DiffKind = "dependent" // It comes after one that runs.
	DiffUpdated   DiffKind = "updated"   // It takes new tags or, not having started, new sizes or options.
	DiffUnchanged DiffKind = "unchanged"
	DiffLeftOut   DiffKind = "left_out" // It is not in the submit, and stays as it is.
	DiffPruned    DiffKind = "pruned"
)

// RunChange counts the tasks of a run by what a submit does about them.
type RunChange struct {
	New       int `json:"new"`
	Changed   int `json:"changed"`
	Failed    int `json:"failed"`
	Dependent int `json:"dependent"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	LeftOut   int `json:"left_out"`
	Pruned    int `json:"pruned"`
	// Unfinished counts those of the unchanged and updated tasks that have yet to end.
	// LeftOutUnsuccessful counts those left out that failed, or were cancelled or skipped.
	Unfinished          int `json:"unfinished"`
	LeftOutUnsuccessful int `json:"left_out_unsuccessful"`
}

// Add counts one task.
func (c *RunChange) Add(kind DiffKind) {
	switch kind {
	case DiffNew:
		c.New++
	case DiffChanged:
		c.Changed++
	case DiffFailed:
		c.Failed++
	case DiffDependent:
		c.Dependent++
	case DiffUpdated:
		c.Updated++
	case DiffUnchanged:
		c.Unchanged++
	case DiffLeftOut:
		c.LeftOut++
	case DiffPruned:
		c.Pruned++
	}
}

// ToRun counts the tasks that the submit queues or starts over.
func (c RunChange) ToRun() int { return c.New + c.Changed + c.Failed + c.Dependent }

// MaxDifferences is how many tasks a dry run tells of, one by one.
const MaxDifferences = 10_000

// Difference is what a submit would do about a task that it does not leave as it is.
type Difference struct {
	// Name has any index. Task is the index in the batch, and ID is the stored
	// task's, where there are such.
	Name string   `json:"name,omitempty"`
	Task *int     `json:"task,omitempty"`
	ID   string   `json:"id,omitempty"`
	Kind DiffKind `json:"kind"`
	// Why is a phrase for people.
	Why string `json:"why"`
}

// Unstarted reports whether a task in that state has yet to start its next attempt.
func (s State) Unstarted() bool { return s == Waiting || s == Queued || s == Submitted }

// Unsuccessful reports whether the state is one of [Unsuccessful].
func (s State) Unsuccessful() bool { return s == Failed || s == Cancelled || s == Skipped }
