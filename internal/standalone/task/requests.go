package task

import "iter"

// Requests yields the tasks of a batch one at a time, so that nobody need hold
// them all. An error ends it.
type Requests = iter.Seq2[Request, error]

// Requests yields the batch's Tasks.
func (b Batch) Requests() Requests {
	return func(yield func(Request, error) bool) {
		for _, r := range b.Tasks {
			if !yield(r, nil) {
				return
			}
		}
	}
}

// Check calls visit with each of tasks, which stand in for the batch's own, and
// with its index. It stops at the first error, which for a fault of the batch or
// of a task is an [*Error].
func (b Batch) Check(tasks Requests, visit func(int, Request) error) error {
	if err := b.fault(); err != nil {
		return err
	}
	n := 0
	for r, err := range tasks {
		if err != nil {
			return err
		}
		if n == MaxBatch {
			return ErrTooMany
		}
		if err := r.fault(); err != nil {
			return err.At(n)
		}
		if err := visit(n, r); err != nil {
			return err
		}
		n++
	}
	if n == 0 {
		return Errorf(Invalid, "tasks", "a batch holds from 1 to %d tasks, not 0", MaxBatch)
	}
	return nil
}

// ErrTooMany refuses a batch of more than MaxBatch tasks.
var ErrTooMany = Errorf(TooLarge, "tasks", "a batch holds at most %d tasks", MaxBatch)

// ErrRequestTooLarge refuses a task of more than MaxRequestSize bytes.
var ErrRequestTooLarge = Errorf(TooLarge, "", "a task, or another field of a batch, must be at most %d bytes as JSON", MaxRequestSize)
