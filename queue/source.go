package queue

import "context"

// Source is the scheduler, as far as a snapshot needs it.
type Source interface {
	// List returns all of our unfinished jobs or an error, never a partial
	// answer. It may include ended jobs. The caller keeps the slice.
	List(ctx context.Context) ([]Job, error)
	// Inspect asks for jobs by id, and returns those that the scheduler
	// knows, ended or not. Leaving one out means "no such job", so any doubt
	// is an error. A job whose id now belongs to another is left out.
	Inspect(ctx context.Context, jobs []Job) ([]Job, error)
}
