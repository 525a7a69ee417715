// Package kube runs each attempt of a container as one Kubernetes Job. Three
// watches (Jobs, pods and warning events) feed one view, which serves every
// listing. A job is listed, with its pod and log, until it is released, and
// stopping the service deletes nothing.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Options configures a Backend. No field is required.
type Options struct {
	// Kubeconfig is a path. Without it, kubectl's usual places are tried, then
	// the credentials of the pod that the service runs in.
	Kubeconfig string
	// Namespace defaults to the one that comes with the credentials.
	Namespace string
	// DefaultImage is for containers that name none.
	DefaultImage string
	// JobTemplate is a Job manifest, in YAML or JSON, that each job starts from.
	JobTemplate []byte
	// Owner is the name that each Job and pod bears.
	Owner string
	// ExitCodes holds advice on failures, by exit code in decimal.
	ExitCodes map[string]string
	// Grace is how long a pod may be stuck: ten minutes by default.
	Grace time.Duration
	// PollInterval paces what no watch tells: ten seconds by default.
	PollInterval time.Duration
	// Owns tells our containers from those of another service in the same
	// namespace. By default all are ours.
	Owns   func(container string) bool
	Logger logrus.FieldLogger
}

// Backend is a [dispatch.Backend], [dispatch.Sizer] and [dispatch.Releaser].
// It can list jobs only while [Backend.Watch] runs.
type Backend struct {
	opts      Options
	api       *client
	template  *batchv1.Job
	view      *view
	inventory atomic.Pointer[inventory]
	logs      logs
	kueue     kueue
}

// New checks the options and loads the credentials. It makes no request.
func New(opts Options) (*Backend, error) {
	opts.Grace = cmp.Or(opts.Grace, 10*time.Minute)
	opts.PollInterval = cmp.Or(opts.PollInterval, 10*time.Second)
	if opts.Owns == nil {
		opts.Owns = func(string) bool { return true }
	}
	if opts.Logger == nil {
		quiet := logrus.New()
		quiet.SetLevel(logrus.PanicLevel)
		opts.Logger = quiet
	}
	template, err := parseTemplate(opts.JobTemplate)
	if err != nil {
		return nil, &TemplateError{err}
	}
	api, err := connect(opts.Kubeconfig, opts.Namespace)
	if err != nil {
		return nil, err
	}
	b := &Backend{opts: opts, api: api, template: template, view: newView(opts.Owns)}
	b.inventory.Store(&inventory{})
	return b, nil
}

// List returns every job that has not been released. It makes no request, and
// fails unless the watches are up and the API server answers.
func (b *Backend) List(ctx context.Context) ([]queue.Job, error) {
	if err := b.view.fresh(ctx); err != nil {
		return nil, fmt.Errorf("cannot follow the Jobs in namespace %s: %w", b.api.namespace, err)
	}
	var list []queue.Job
	b.view.each(func(r *record) { list = append(list, b.report(r)) })
	slices.SortFunc(list, func(a, b queue.Job) int { return strings.Compare(a.ID, b.ID) })
	return list, nil
}

// Inspect returns those of the jobs that exist. It asks the API server for any
// that the watches have not shown.
func (b *Backend) Inspect(ctx context.Context, asked []queue.Job) ([]queue.Job, error) {
	records, err := b.find(ctx, asked)
	if err != nil {
		return nil, err
	}
	var found []queue.Job
	for _, r := range records {
		if r != nil {
			found = append(found, b.report(r))
		}
	}
	return found, nil
}

func (b *Backend) report(r *record) queue.Job {
	return r.report(time.Now(), site{
		grace: b.opts.Grace, inventory: b.inventory.Load(), template: b.template.Annotations[noteTemplate], exitCodes: b.opts.ExitCodes,
	})
}

// find returns a private record for each job, or nil where there is none.
//
// The watches run apart, so one may have shown a pod before the other has shown
// its Job. To act on that half would delete the pod and leave the Job.
func (b *Backend) find(ctx context.Context, wanted []queue.Job) ([]*record, error) {
	records := make([]*record, len(wanted))
	var missing []string
	for i, job := range wanted {
		if records[i] = b.view.copyOf(job.ID); records[i] == nil || records[i].job == nil {
			missing = append(missing, job.ID)
		}
	}
	live, err := b.read(ctx, missing...)
	if err != nil {
		return nil, err
	}
	for i, job := range wanted {
		r := cmp.Or(records[i], live[job.ID])
		if r != nil && r.job == nil && live[job.ID] != nil {
			r.job = live[job.ID].job
		}
		if r != nil && r.container != job.Container {
			r = nil
		}
		records[i] = r
	}
	return records, nil
}

// read asks the API server for jobs by name, in two requests for each hundred.
func (b *Backend) read(ctx context.Context, names ...string) (map[string]*record, error) {
	names = slices.DeleteFunc(names, func(name string) bool { return validation.IsDNS1123Label(name) != nil })
	live := newView(b.opts.Owns)
	for batch := range slices.Chunk(names, 100) {
		selected := metav1.ListOptions{LabelSelector: labelJob + " in (" + strings.Join(batch, ",") + ")"}
		var jobList batchv1.JobList
		if err := b.api.list(ctx, jobs, selected, &jobList); err != nil {
			return nil, err
		}
		var podList corev1.PodList
		if err := b.api.list(ctx, pods, selected, &podList); err != nil {
			return nil, err
		}
		for i := range jobList.Items {
			live.put(&jobList.Items[i], false)
		}
		for i := range podList.Items {
			live.put(&podList.Items[i], false)
		}
	}
	return live.records, nil
}
