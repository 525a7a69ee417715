package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// releaseWait is how long one call of Release waits for a deletion.
const releaseWait = 10 * time.Second

// Kill ends jobs, which stay listed until they are released. With force, pods
// are dropped without a word from their node.
func (b *Backend) Kill(ctx context.Context, unwanted []queue.Job, force bool) []error {
	results := make([]error, len(unwanted))
	records, err := b.find(ctx, unwanted)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range unwanted {
		if results[i] = err; err == nil && records[i] != nil && b.report(records[i]).Alive() {
			group.Go(func() error {
				results[i] = b.stop(ctx, records[i], cmp.Or(records[i].stuck, stopKilled), force)
				return nil
			})
		}
	}
	_ = group.Wait() // Each result is in its place.
	return results
}

// stop ends a job. Deleting a pod would lose its log, so one that has started
// is given a deadline in the past instead: its node then signals it as usual.
func (b *Backend) stop(ctx context.Context, r *record, why stop, force bool) error {
	b.view.markStopped(r, why)
	if p, ok := r.pod(); ok && p.started && !p.over() && !force {
		return b.setDeadline(ctx, p, 1, map[string]string{noteStop: string(why)})
	}
	return b.remove(ctx, r, force)
}

func (b *Backend) setDeadline(ctx context.Context, p pod, seconds int64, notes map[string]string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Deadline int64 `json:"activeDeadlineSeconds"`
		} `json:"spec"`
	}
	patch.Metadata, patch.Spec.Deadline = metav1.ObjectMeta{UID: p.UID, Annotations: notes}, seconds
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	err = b.api.request("PATCH", pods).Name(p.Name).SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot set the deadline of pod %s: %w", p.Name, err)
	}
	return nil
}

// remove deletes a Job in the foreground, so that it outlasts its pods, and any
// pod that no Job would take along.
func (b *Backend) remove(ctx context.Context, r *record, force bool) error {
	var errs []error
	if r.jobExists() && r.job.DeletionTimestamp == nil {
		errs = append(errs, b.api.delete(ctx, jobs, r.job, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	}
	for _, p := range r.pods {
		switch {
		case p.gone:
		case force:
			errs = append(errs, b.api.delete(ctx, pods, p, *metav1.NewDeleteOptions(0)))
		case !r.jobExists() || len(p.OwnerReferences) == 0:
			errs = append(errs, b.api.delete(ctx, pods, p, metav1.DeleteOptions{}))
		}
	}
	return errors.Join(errs...)
}

// Release deletes an ended job. It returns nil once the API server has neither
// its Job nor a pod of it, and from then on the job is not listed.
func (b *Backend) Release(ctx context.Context, job queue.Job) error {
	records, err := b.find(ctx, []queue.Job{job})
	if err != nil || records[0] == nil {
		return err
	}
	if err := b.remove(ctx, records[0], false); err != nil {
		return err
	}
	b.view.markReleased(records[0])
	waiting, cancel := context.WithTimeout(ctx, releaseWait)
	defer cancel()
	lingers := await(waiting, func() bool {
		r := b.view.copyOf(job.ID)
		return r == nil || !r.exists()
	})
	live, err := b.read(ctx, job.ID)
	if err != nil {
		return err
	}
	if lingers != nil || live[job.ID] != nil {
		return fmt.Errorf("the deletion of Job %s is still under way", job.ID)
	}
	b.view.forget(job.ID)
	b.logs.forget(job.ID)
	return nil
}
