package task

import (
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// MaxWorkers bounds what a request may name as its number of workers.
const MaxWorkers = 100_000

// Packed reports whether the task asks to run in a worker. A supervisor never
// does: the tasks that it waits for could be held behind it.
func (r Request) Packed() bool { return r.Pack != nil && *r.Pack && !r.Supervisor }

func (r Request) packFault() *Error {
	if r.Workers > 0 && r.Pack != nil && !*r.Pack {
		return Errorf(Invalid, "workers", "only packed tasks have workers")
	}
	return checkRange("workers", r.Workers, 0, MaxWorkers)
}

// Worker is a job that runs packed tasks, one after another.
type Worker struct {
	// ID is also the name of its job.
	ID string `json:"id"`
	// State is Queued, Submitted or Running.
	State State `json:"state"`
	dispatch.Explanation
	JobID string `json:"job_id,omitempty"`
	Host  string `json:"host,omitempty"`
	Queue string `json:"queue,omitempty"`
	// Task is the one that it runs now. Held counts that one and those that it
	// is to run next, and Done those that it has run.
	Task      string    `json:"task,omitempty"`
	Held      int       `json:"held"`
	Done      int       `json:"done"`
	CreatedAt time.Time `json:"created_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
}

// Workers lists the live workers, oldest first.
type Workers struct {
	Workers []Worker `json:"workers"`
}
