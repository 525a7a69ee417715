package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Watch keeps the view fresh, until ctx ends. It calls wake after each change.
// It ends no job: one that must go is listed as Stuck.
func (b *Backend) Watch(ctx context.Context, wake func()) {
	ctx = klog.NewContext(ctx, klog.Logger{}) // Failures are reported by List.
	ours := metav1.ListOptions{LabelSelector: labelJob}
	warnings := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning}
	var group sync.WaitGroup
	for _, f := range []*feed{
		{kind: jobs, selector: ours, item: &batchv1.Job{}, list: &batchv1.JobList{}},
		{kind: pods, selector: ours, item: &corev1.Pod{}, list: &corev1.PodList{}},
		{kind: events, selector: warnings, item: &corev1.Event{}, list: &corev1.EventList{}},
	} {
		f.Backend, f.wake = b, wake
		group.Go(func() { f.run(ctx) })
	}
	group.Go(func() { wait.UntilWithContext(ctx, b.heartbeat, b.opts.PollInterval) })
	group.Go(func() { wait.UntilWithContext(ctx, b.tightenDeadlines, b.opts.PollInterval) })
	group.Go(func() { wait.UntilWithContext(ctx, b.refreshInventory, b.opts.PollInterval) })
	group.Go(func() { wait.UntilWithContext(ctx, b.sampleStalls, max(b.opts.PollInterval, b.opts.Grace/10)) })
	group.Wait()
	b.view.reset()
}

// heartbeat tells a server that has nothing to say from one that has gone
// silent, which an open watch cannot.
func (b *Backend) heartbeat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, b.patience())
	defer cancel()
	_, err := b.api.ping(ctx)
	b.view.set(heart, err)
}

// patience bounds a small request that we make of our own accord.
func (b *Backend) patience() time.Duration { return max(b.opts.PollInterval, 10*time.Second) }

// feed carries one kind of object to the view. It is both the source and the
// store of a reflector, which does the paging, resuming and listing again.
type feed struct {
	*Backend
	kind       kind
	selector   metav1.ListOptions
	item, list runtime.Object
	wake       func()
}

func (f *feed) run(ctx context.Context) {
	source := &cache.ListWatch{ListWithContextFunc: f.page, WatchFuncWithContext: f.open}
	cache.NewReflectorWithOptions(listThenWatch{source}, f.item, f, cache.ReflectorOptions{
		Name:    f.kind.name,
		Backoff: &wait.Backoff{Duration: f.opts.PollInterval / 10, Cap: f.opts.PollInterval, Steps: 5, Factor: 2, Jitter: 0.5},
	}).RunWithContext(ctx)
}

// listThenWatch keeps the reflector from streaming its first listing, so that
// an open watch always means a whole view.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (f *feed) page(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, 12*f.patience())
	defer cancel()
	// Without the reflector's version the answer is current, and comes in pages.
	selector := f.selector
	selector.Limit, selector.Continue = opts.Limit, opts.Continue
	list := f.list.DeepCopyObject()
	err := f.api.list(ctx, f.kind, selector, list)
	if err != nil {
		f.view.set(f.kind.name, err)
	}
	return list, err
}

func (f *feed) open(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.LabelSelector, opts.FieldSelector, opts.Watch = f.selector.LabelSelector, f.selector.FieldSelector, true
	w, err := f.api.query(f.kind, opts).Watch(ctx)
	if err != nil {
		f.view.set(f.kind.name, fmt.Errorf("cannot watch %s: %w", f.kind.name, err))
		return nil, err
	}
	f.view.set(f.kind.name, nil)
	f.wake()
	return openWatch{w, f}, nil
}

// openWatch tells the view when the reflector is done with a watch.
type openWatch struct {
	watch.Interface
	feed *feed
}

func (w openWatch) Stop() {
	w.feed.view.set(w.feed.kind.name, errLoading)
	w.Interface.Stop()
}

func (f *feed) Add(object any) error    { return f.put(object, false) }
func (f *feed) Update(object any) error { return f.put(object, false) }
func (f *feed) Delete(object any) error { return f.put(object, true) }
func (f *feed) Resync() error           { return nil }

func (f *feed) put(object any, gone bool) error {
	if f.view.put(object.(metav1.Object), gone) {
		f.wake()
	}
	return nil
}

func (f *feed) Replace(objects []any, _ string) error {
	listed := map[types.UID]bool{}
	for _, object := range objects {
		listed[object.(metav1.Object).GetUID()] = true
		f.view.put(object.(metav1.Object), false)
	}
	f.view.keep(f.kind, listed)
	return nil
}

// errLoading is the state of a feed that is between two watches, or before its
// first, and has not failed.
var errLoading = errors.New("the watch is not up yet")

const heart = "heartbeat"

// freshness knows whether the view can be trusted.
type freshness struct {
	mu     sync.Mutex
	states map[string]error
}

func (f *freshness) set(part string, state error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.states == nil {
		f.states = map[string]error{}
	}
	f.states[part] = state
}

func (f *freshness) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.states = nil
}

// problem returns nil if the server answers and every watch is open. It prefers
// a failure to errLoading.
func (f *freshness) problem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var loading error
	for _, part := range []string{heart, jobs.name, pods.name, events.name} {
		if state, known := f.states[part]; !known || errors.Is(state, errLoading) {
			loading = errLoading
		} else if state != nil {
			return state
		}
	}
	return loading
}

// fresh is like problem, but waits for watches that are on their way up.
func (f *freshness) fresh(ctx context.Context) error {
	var problem error
	err := await(ctx, func() bool {
		problem = f.problem()
		return !errors.Is(problem, errLoading)
	})
	return cmp.Or(problem, err)
}

// await returns when a condition on the view holds, or ctx ends.
func await(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}
