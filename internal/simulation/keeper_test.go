package simulation

import (
	"context"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// keeper lists ended jobs until they are released, as Kubernetes does.
type keeper struct {
	*lsf.Backend
	w *world
}

func (k *keeper) List(ctx context.Context) ([]queue.Job, error) {
	listed, err := k.Backend.List(ctx)
	if err != nil {
		return nil, err
	}
	var others []queue.Job
	for _, job := range k.w.cluster.Jobs() {
		_, released := k.w.released.Load(job.Serial)
		if isOurs(job.User) && job.Status.Finished() && !job.Forgotten && !released {
			others = append(others, queue.Job{ID: strconv.Itoa(job.ID), Container: job.Name})
		}
	}
	kept, err := k.Inspect(ctx, others)
	return append(kept, k.withTroubles(listed)...), err
}

func (k *keeper) Inspect(ctx context.Context, asked []queue.Job) ([]queue.Job, error) {
	found, err := k.Backend.Inspect(ctx, asked)
	return k.withTroubles(found), err
}

func (k *keeper) withTroubles(jobs []queue.Job) []queue.Job {
	for i, job := range jobs {
		jobs[i] = k.w.troubleOf(job.ID).shownIn(job)
	}
	return jobs
}

func (k *keeper) Release(_ context.Context, job queue.Job) error {
	id, _ := strconv.Atoi(job.ID)
	if truth, known := k.w.cluster.Job(id); known {
		k.w.released.Store(truth.Serial, true)
	}
	return nil
}
