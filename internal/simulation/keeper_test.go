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
	return append(kept, listed...), err
}

func (k *keeper) Release(_ context.Context, job queue.Job) error {
	id, _ := strconv.Atoi(job.ID)
	if truth, known := k.w.cluster.Job(id); known {
		k.w.released.Store(truth.Serial, true)
	}
	return nil
}
