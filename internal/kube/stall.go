package kube

import (
	"context"
	"encoding/json"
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

// sampleStalls notes since when each pod has been stalled. Such a pod may never be
// killed by its kernel, so it is reported as stuck after the grace time. Without
// metrics, as in an outage, none is stalled.
func (b *Backend) sampleStalls(ctx context.Context) {
	limited := false
	b.view.each(func(r *record) { limited = limited || r.memoryLimit() > 0 })
	if !limited {
		return
	}
	usage := b.usage(ctx)
	b.view.each(func(r *record) {
		p, _ := r.pod()
		if limit := r.memoryLimit(); limit == 0 || !stalled(usage[p.Name], limit) {
			r.stalledSince = time.Time{}
		} else if r.stalledSince.IsZero() {
			r.stalledSince = time.Now()
		}
	})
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
	limits := p.container().Resources.Limits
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
