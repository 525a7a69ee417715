package standalone

import (
	"context"
	"fmt"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// shownTo returns as much of a request as the caller of ctx may see, or search in.
// The management token is often given to monitoring. It learns what a task is
// called and what it asks for, and nothing of what it runs.
func shownTo(ctx context.Context, r task.Request) task.Request {
	if !httpapi.CallerOf(ctx).IsManagement() {
		return r
	}
	return task.Request{
		Name: fmt.Sprintf("%.*s", task.MaxLabel, r.Label()), Index: r.Index,
		Queue: r.Queue, Priority: r.Priority, TimeLimit: r.TimeLimit, Retries: r.Retries,
	}
}
