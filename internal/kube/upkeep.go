package kube

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const (
	// A pod is stalled if it is this near its memory limit and all but idle.
	// Memory alone proves nothing: the page cache fills a busy pod's limit too.
	stallMargin     = 2 * units.MiB
	stallMillicores = 100
)

// upkeep starts the clock of each command that has begun, and withdraws the
// jobs whose submission was cut off before their Secret, so that they are tried
// again. It makes no request while there is none of either.
func (b *Backend) upkeep(ctx context.Context) {
	b.forThose(ctx, func(r *record) bool { return r.deadline() > 0 }, func(ctx context.Context, r *record) error {
		p, _ := r.pod()
		return b.setDeadline(ctx, p, r.deadline(), nil)
	})
	b.forThose(ctx, func(r *record) bool {
		return b.report(r).Alive() && r.trouble == troubleNoSecret && time.Since(r.troubleSince) > min(b.opts.Grace, time.Minute)
	}, func(ctx context.Context, r *record) error { return b.stop(ctx, r, stopNoSecret, false) })
}

// forThose acts on the jobs that need it, provided that the view is fresh. What
// fails is still needed next time.
func (b *Backend) forThose(ctx context.Context, needs func(*record) bool, act func(context.Context, *record) error) {
	if b.view.problem() != nil {
		return
	}
	var chosen []*record
	b.view.each(func(r *record) {
		if needs(r) {
			chosen = append(chosen, r.clone())
		}
	})
	for _, r := range chosen {
		bounded, cancel := context.WithTimeout(ctx, b.patience())
		if err := act(bounded, r); err != nil && ctx.Err() == nil {
			b.opts.Logger.WithField("job", r.name).WithError(err).Warn("cannot look after a job; will try again")
		}
		cancel()
	}
}

// deadline returns what a running pod's deadline should be lowered to, or zero.
// Kubernetes counts it from before the image pull, and a task's time limit
// counts from the start of its command.
func (r *record) deadline() int64 {
	p, ok := r.pod()
	if !ok || p.over() || p.main().State.Running == nil || p.Status.StartTime == nil || p.Spec.ActiveDeadlineSeconds == nil {
		return 0
	}
	runTime, err := strconv.ParseInt(p.Annotations[noteRunTime], 10, 64)
	setUp := max(p.main().State.Running.StartedAt.Unix()-p.Status.StartTime.Unix(), 0) + 1
	if err != nil || setUp+runTime >= *p.Spec.ActiveDeadlineSeconds {
		return 0
	}
	return setUp + runTime
}

// stopStalled ends the pods that have been stalled in every sample for the
// grace time. Such a pod may never be killed by its kernel. Without metrics,
// none is stalled.
func (b *Backend) stopStalled(ctx context.Context) {
	limited := false
	b.view.each(func(r *record) { limited = limited || r.memoryLimit() > 0 })
	if !limited {
		return
	}
	usage := b.usage(ctx)
	// Also while the view is stale, or an outage would count as time stalled.
	b.view.each(func(r *record) {
		p, _ := r.pod()
		if limit := r.memoryLimit(); limit == 0 || !stalled(usage[p.Name], limit) {
			r.stalledSince = time.Time{}
		} else if r.stalledSince.IsZero() {
			r.stalledSince = time.Now()
		}
	})
	b.forThose(ctx, func(r *record) bool {
		return !r.stalledSince.IsZero() && time.Since(r.stalledSince) >= b.opts.Grace
	}, func(ctx context.Context, r *record) error { return b.stop(ctx, r, stopMemory, false) })
}

func stalled(used corev1.ResourceList, limit int64) bool {
	return used != nil && used.Memory().Value() >= limit-stallMargin && used.Cpu().MilliValue() < stallMillicores
}

// memoryLimit is that of a running command which we have not stopped, or zero.
func (r *record) memoryLimit() int64 {
	p, ok := r.pod()
	if !ok || !p.started || p.over() || p.Annotations[noteStop] != "" {
		return 0
	}
	limits := p.resources().Limits
	return limits.Memory().Value()
}

// usage returns what each pod's command uses, or nil, in one request.
func (b *Backend) usage(ctx context.Context) map[string]corev1.ResourceList {
	ctx, cancel := context.WithTimeout(ctx, b.patience())
	defer cancel()
	var list struct {
		Items []struct {
			Metadata   struct{ Name string }
			Containers []struct {
				Name  string
				Usage corev1.ResourceList
			}
		}
	}
	body, err := b.api.query(podMetrics, metav1.ListOptions{LabelSelector: labelJob}).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		b.opts.Logger.WithError(err).Debug("no pod metrics")
		return nil
	}
	usage := map[string]corev1.ResourceList{}
	for _, item := range list.Items {
		for _, container := range item.Containers {
			if container.Name == mainContainer {
				usage[item.Metadata.Name] = container.Usage
			}
		}
	}
	return usage
}
