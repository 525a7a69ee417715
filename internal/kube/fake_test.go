package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"gopkg.in/check.v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lsf-dispatch/lsf-dispatch/internal/backendtest"
)

func Test(t *testing.T) { check.TestingT(t) }

type object interface {
	metav1.Object
	runtime.Object
}

var fakeKinds = map[string]struct {
	apiVersion, kind string
	zero             object
}{
	"jobs":           {"batch/v1", "Job", &batchv1.Job{}},
	"pods":           {"v1", "Pod", &corev1.Pod{}},
	"events":         {"v1", "Event", &corev1.Event{}},
	"secrets":        {"v1", "Secret", &corev1.Secret{}},
	"daemonsets":     {"apps/v1", "DaemonSet", &appsv1.DaemonSet{}},
	"resourcequotas": {"v1", "ResourceQuota", &corev1.ResourceQuota{}},
	"limitranges":    {"v1", "LimitRange", &corev1.LimitRange{}},
	"nodes":          {"v1", "Node", &corev1.Node{}},
}

// fakeCluster is an API server with a Job controller and one node, all of which
// act at once. The tests with the build tag "kube" hold it to the real thing.
type fakeCluster struct {
	c          *check.C
	server     *httptest.Server
	kubeconfig string
	stops      []func()
	// watchDelay is how long a watch takes to tell of each change.
	watchDelay time.Duration

	mu      sync.Mutex
	objects map[string]map[string]object
	history []change
	changed chan struct{}
	// requests holds "VERB kind" for each request.
	requests []string
	// intercept may answer a request in the cluster's place.
	intercept func(call string, w http.ResponseWriter, r *http.Request) bool
	denied    []string
	// lagging are the kinds whose watches hold their news back.
	lagging []string
}

type change struct {
	kind   string
	Type   string `json:"type"`
	Object object `json:"object"`
}

func newFakeCluster(c *check.C) *fakeCluster {
	f := &fakeCluster{c: c, objects: map[string]map[string]object{}, changed: make(chan struct{})}
	f.server = httptest.NewTLSServer(f)
	f.kubeconfig = filepath.Join(c.MkDir(), "kubeconfig")
	f.writeKubeconfig(f.server.URL, "first-token")
	f.put("nodes", &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node1"}, Status: corev1.NodeStatus{
		Allocatable: corev1.ResourceList{"cpu": resource.MustParse("7900m"), "memory": resource.MustParse("16Gi")},
	}})
	return f
}

func (f *fakeCluster) writeKubeconfig(server, token string) {
	f.c.Assert(os.WriteFile(f.kubeconfig, fmt.Appendf(nil, `
current-context: c
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: {token: %s}}]
contexts: [{name: c, context: {cluster: c, user: u, namespace: tasks}}]
`, server, token), 0o600), check.IsNil)
}

// open returns a back end that is not watching.
func (f *fakeCluster) open(opts Options) *Backend {
	opts.Kubeconfig, opts.DefaultImage, opts.PollInterval = f.kubeconfig, "busybox", 20*time.Millisecond
	b, err := New(opts)
	f.c.Assert(err, check.IsNil)
	return b
}

// watching returns a back end whose first listing is over, as it is when a
// dispatcher begins to submit. No watch shows a job that came and went before that.
func (f *fakeCluster) watching(opts Options) *Backend {
	b := f.open(opts)
	f.stops = append(f.stops, startWatch(b))
	_, _ = b.List(context.Background()) // Some tests have made it fail.
	return b
}

func startWatch(b *Backend) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { b.Watch(ctx, func() {}) })
	return func() { cancel(); group.Wait() }
}

func (f *fakeCluster) close() {
	for _, stop := range f.stops {
		stop()
	}
	f.server.Close()
}

// do runs change with the cluster locked.
func (f *fakeCluster) do(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeCluster) count(call string) (n int) {
	f.do(func() {
		for _, made := range f.requests {
			if made == call {
				n++
			}
		}
	})
	return n
}

func (f *fakeCluster) setIntercept(intercept func(string, http.ResponseWriter, *http.Request) bool) {
	f.do(func() { f.intercept = intercept })
}

// outage cuts every connection and refuses every request until it is ended.
func (f *fakeCluster) outage() (end func()) {
	f.setIntercept(func(_ string, w http.ResponseWriter, _ *http.Request) bool {
		return refuse(w, apierrors.NewServiceUnavailable("down"))
	})
	f.server.CloseClientConnections()
	return func() { f.setIntercept(nil) }
}

func (f *fakeCluster) put(kind string, o object) {
	if f.objects[kind] == nil {
		f.objects[kind] = map[string]object{}
	}
	if o.GetUID() == "" {
		o.SetUID(types.UID(fmt.Sprint("uid-", len(f.history))))
	}
	f.objects[kind][o.GetName()] = o
	f.record(kind, "MODIFIED", o)
}

func (f *fakeCluster) drop(kind, name string) {
	if o := f.objects[kind][name]; o != nil {
		delete(f.objects[kind], name)
		f.record(kind, "DELETED", o)
	}
}

func (f *fakeCluster) record(kind, verb string, o object) {
	o.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(fakeKinds[kind].apiVersion, fakeKinds[kind].kind))
	o.SetResourceVersion(strconv.Itoa(len(f.history) + 1))
	f.history = append(f.history, change{kind, verb, o.DeepCopyObject().(object)})
	f.wakeWatches()
}

func (f *fakeCluster) wakeWatches() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// lag holds back the watches of some kinds until they are let go.
func (f *fakeCluster) lag(kinds ...string) (letGo func()) {
	f.do(func() { f.lagging = kinds })
	return func() { f.do(func() { f.lagging = nil; f.wakeWatches() }) }
}

// pod returns a Job's pod, or nil.
func (f *fakeCluster) pod(job string) *corev1.Pod {
	p, _ := f.objects["pods"][job+"-pod"].(*corev1.Pod)
	return p
}

func (f *fakeCluster) start(job *batchv1.Job) {
	template := job.Spec.Template.DeepCopy()
	p := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	p.Name = job.Name + "-pod"
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: job.Name, UID: job.UID, Controller: new(true)}}
	main := p.Spec.Containers[0]
	if main.Resources.Requests.Memory().Value() > 16<<30 {
		p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "0/1 nodes are available: 1 Insufficient memory.",
		}}}
		f.put("pods", p)
		return
	}
	now := metav1.Now()
	p.Spec.NodeName = "node1"
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(now.Add(-time.Minute)))}
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	if main.Image == "slow" {
		p.Status.Phase, state = corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: main.Name, State: state}}
	f.put("pods", p)
	if code, exits := backendtest.Outcome(main.Command...); exits {
		f.exit(p, int32(code))
	}
}

func (f *fakeCluster) exit(p *corev1.Pod, code int32) {
	end := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", StartedAt: metav1.Now(), FinishedAt: metav1.Now()}
	if p.Status.Phase = corev1.PodFailed; code == 0 {
		p.Status.Phase, end.Reason = corev1.PodSucceeded, "Completed"
	}
	p.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: end}
	f.put("pods", p)
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) bool {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
	return true
}

func (f *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, rest, namespaced := strings.Cut(r.URL.Path, "/namespaces/tasks/")
	if !namespaced {
		rest = filepath.Base(r.URL.Path)
	}
	kind, name, _ := strings.Cut(rest, "/")
	verb := r.Method
	switch {
	case strings.Contains(r.URL.Path, "metrics"):
		kind = "metrics"
	case strings.HasSuffix(name, "/log"):
		kind = "log"
	case r.FormValue("watch") != "":
		verb = "WATCH"
	case r.FormValue("dryRun") != "":
		verb = "REHEARSE"
	}
	var intercept func(string, http.ResponseWriter, *http.Request) bool
	f.do(func() { f.requests, intercept = append(f.requests, verb+" "+kind), f.intercept })
	switch {
	case intercept != nil && intercept(verb+" "+kind, w, r):
	case verb == "WATCH":
		f.watch(w, r, kind)
	default:
		body, _ := io.ReadAll(r.Body)
		f.do(func() {
			if reply, err := f.answer(r, verb, kind, name, body); err != nil {
				refuse(w, err)
			} else {
				_ = json.NewEncoder(w).Encode(reply)
			}
		})
	}
}

func selects(r *http.Request, o object) bool {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	return err == nil && selector.Matches(labels.Set(o.GetLabels()))
}

func (f *fakeCluster) watch(w http.ResponseWriter, r *http.Request, kind string) {
	next, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	for {
		var news []change
		var changed chan struct{}
		f.do(func() {
			if changed = f.changed; !slices.Contains(f.lagging, kind) {
				news, next = f.history[next:], len(f.history)
			}
		})
		for _, change := range news {
			if change.kind == kind && selects(r, change.Object) {
				time.Sleep(f.watchDelay)
				_ = json.NewEncoder(w).Encode(change)
			}
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func (f *fakeCluster) answer(r *http.Request, verb, kind, name string, body []byte) (any, *apierrors.StatusError) {
	about, old := schema.GroupResource{Resource: kind}, f.objects[kind][name]
	switch {
	case kind == "version":
		return json.RawMessage(`{"gitVersion": "v1.34.3"}`), nil
	case kind == reviews.name:
		var review authorizationv1.SelfSubjectAccessReview
		_ = json.Unmarshal(body, &review)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = !slices.Contains(f.denied, asked.Verb+" "+asked.Resource)
		return review, nil
	case kind == "metrics", kind == "log", kind == "kueue.x-k8s.io", name != "" && old == nil:
		return nil, apierrors.NewNotFound(about, name)
	case verb == "GET":
		return f.list(r, kind), nil
	case verb == "PATCH":
		p := old.(*corev1.Pod)
		_ = json.Unmarshal(body, p)
		if f.put(kind, p); *p.Spec.ActiveDeadlineSeconds == 1 {
			p.Status.Reason = "DeadlineExceeded"
			f.exit(p, 143)
		}
		return p, nil
	case verb == "DELETE":
		var opts metav1.DeleteOptions
		if _ = json.Unmarshal(body, &opts); opts.PropagationPolicy != nil && *opts.PropagationPolicy == metav1.DeletePropagationForeground {
			f.drop("pods", name+"-pod")
			f.drop("secrets", name)
		}
		f.drop(kind, name)
		return old, nil
	}
	o := fakeKinds[kind].zero.DeepCopyObject().(object)
	_ = json.Unmarshal(body, o)
	if f.objects[kind][o.GetName()] != nil {
		return nil, apierrors.NewAlreadyExists(about, o.GetName())
	}
	if verb == "POST" {
		f.put(kind, o)
		if job, ok := o.(*batchv1.Job); ok {
			f.start(job)
		}
	}
	return o, nil
}

func (f *fakeCluster) list(r *http.Request, kind string) any {
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []object        `json:"items"`
	}
	list.APIVersion, list.Kind = fakeKinds[kind].apiVersion, fakeKinds[kind].kind+"List"
	list.Metadata.ResourceVersion = strconv.Itoa(len(f.history))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	for _, name := range slices.Sorted(maps.Keys(f.objects[kind])) {
		if o := f.objects[kind][name]; name > r.FormValue("continue") && selects(r, o) {
			if list.Items = append(list.Items, o); len(list.Items) == limit {
				list.Metadata.Continue = name
				break
			}
		}
	}
	return list
}
