package dispatch_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// smallCluster is the least that a Backend can be. Its jobs pend until they are killed.
type smallCluster struct {
	mu   sync.Mutex
	jobs map[string]queue.Job // By id. None is ever removed.
}

func (b *smallCluster) List(context.Context) ([]queue.Job, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.jobs)), nil
}

func (b *smallCluster) Inspect(_ context.Context, jobs []queue.Job) (found []queue.Job, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, asked := range jobs {
		if job, ok := b.jobs[asked.ID]; ok && job.Container == asked.Container {
			found = append(found, job)
		}
	}
	return found, nil
}

func (b *smallCluster) QueueFor(dispatch.Spec) string { return "" }

func (b *smallCluster) Submit(_ context.Context, s dispatch.Submission) (string, error) {
	if s.Spec.Memory > 64<<30 {
		// The class tells the dispatcher that no job exists, and that another try is of no use.
		return "", &dispatch.SubmitError{Class: dispatch.JobFault, Text: "no job may have more than 64 GiB"}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	id := strconv.Itoa(len(b.jobs) + 1)
	b.jobs[id] = queue.Job{ID: id, Container: s.Container, Phase: queue.Pending}
	return id, nil
}

func (b *smallCluster) Kill(_ context.Context, jobs []queue.Job, _ bool) []error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, asked := range jobs {
		if job, ok := b.jobs[asked.ID]; ok && job.Container == asked.Container && job.Alive() {
			job.Phase, job.Cause = queue.Ended, queue.CauseOwner
			b.jobs[job.ID] = job
		}
	}
	return make([]error, len(jobs))
}

// A back end of your own says what its scheduler's answers mean, and the
// dispatcher acts on that. Here it refuses a container that asks for 1 TiB.
func ExampleBackend() {
	upstream := &oneItem{state: dispatch.Queued, ended: make(chan dispatch.Outcome, 1)}
	d := dispatch.New(dispatch.Options{
		Upstream: upstream, Backend: &smallCluster{jobs: map[string]queue.Job{}},
		Scheduler: "SmallCluster", PollInterval: 20 * time.Millisecond, CommandTimeout: time.Minute,
	})

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		why := <-upstream.ended
		fmt.Printf("%s: %s\n", why.Reason, why.Quote)
		stop()
	}()
	if err := d.Run(ctx); err != nil {
		panic(err)
	}
	// Output: refused: no job may have more than 64 GiB
}
