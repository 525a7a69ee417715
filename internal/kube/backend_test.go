package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gopkg.in/check.v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/backendtest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var _ = check.Suite(&backendtest.Suite{Setup: func(c *check.C) backendtest.Subject { return subject(c, 0) }})

// SlowWatchContract has a server that answers requests before its watches tell
// of them, as a busy one does.
type SlowWatchContract struct{ backendtest.Suite }

var _ = check.Suite(&SlowWatchContract{backendtest.Suite{Setup: func(c *check.C) backendtest.Subject {
	return subject(c, 20*time.Millisecond)
}}})

func subject(c *check.C, watchDelay time.Duration) backendtest.Subject {
	f := newFakeCluster(c)
	f.watchDelay = watchDelay
	return backendtest.Subject{
		Open:   func() dispatch.Backend { return f.watching(Options{}) },
		Spec:   dispatch.Spec{Env: []string{"A=b"}},
		Outage: f.outage,
		Close:  f.close,
		Stranger: func(name string) (string, func() bool) {
			f.do(func() { f.put("jobs", &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}}) })
			return name, func() (alive bool) {
				f.do(func() { alive = f.objects["jobs"][name] != nil })
				return alive
			}
		},
	}
}

type BackendSuite struct{ *fakeCluster }

var _ = check.Suite(&BackendSuite{})

var ctx = context.Background()

func (s *BackendSuite) SetUpTest(c *check.C)  { s.fakeCluster = newFakeCluster(c) }
func (s *BackendSuite) TearDownTest(*check.C) { s.close() }

func eventually(c *check.C, what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

func submission(container string, spec dispatch.Spec) dispatch.Submission {
	if spec.Command == nil {
		spec.Command = []string{"sleep", "600"}
	}
	return dispatch.Submission{Container: container, Attempt: 1, Spec: spec}
}

func submit(c *check.C, b *Backend, container string, spec dispatch.Spec) queue.Job {
	id, err := b.Submit(ctx, submission(container, spec))
	c.Assert(err, check.IsNil)
	return queue.Job{ID: id, Container: container}
}

// listed waits until the job is listed in this phase.
func listed(c *check.C, b *Backend, job queue.Job, phase queue.Phase) queue.Job {
	eventually(c, fmt.Sprint(job.ID, " to be ", phase), func() bool {
		list, _ := b.List(ctx)
		i := slices.IndexFunc(list, func(j queue.Job) bool { return j.ID == job.ID && j.Phase == phase })
		if i >= 0 {
			job = list[i]
		}
		return i >= 0
	})
	return job
}

func (s *BackendSuite) checkNothingLeft(c *check.C, b *Backend) {
	list, err := b.List(ctx)
	c.Check(err, check.IsNil)
	c.Check(list, check.HasLen, 0)
	s.do(func() {
		c.Check(len(s.objects["jobs"])+len(s.objects["pods"])+len(s.objects["secrets"]), check.Equals, 0)
	})
}

// on answers one kind of call, and leaves the others to the cluster.
func (s *BackendSuite) on(wanted string, answer func(http.ResponseWriter, *http.Request) bool) {
	s.setIntercept(func(call string, w http.ResponseWriter, r *http.Request) bool { return call == wanted && answer(w, r) })
}

func refusing(code int32, message string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		return refuse(w, &apierrors.StatusError{ErrStatus: metav1.Status{Status: "Failure", Code: code, Message: message}})
	}
}

func classOf(err error) dispatch.Refusal {
	if refusal, ok := errors.AsType[*dispatch.SubmitError](err); ok {
		return refusal.Class
	}
	return ""
}

// stuck waits until the job is listed as stuck.
func stuck(c *check.C, b *Backend, job queue.Job) queue.Job {
	eventually(c, job.ID+" to be stuck", func() bool {
		list, _ := b.List(ctx)
		if i := slices.IndexFunc(list, func(j queue.Job) bool { return j.ID == job.ID }); i >= 0 {
			job = list[i]
		}
		return job.Stuck
	})
	return job
}

func (s *BackendSuite) TestRepeatedSubmitMakesOneJob(c *check.C) {
	b, spec := s.open(Options{}), dispatch.Spec{Env: []string{"A=b"}}
	s.on("POST jobs", func(w http.ResponseWriter, r *http.Request) bool {
		s.setIntercept(nil)
		s.ServeHTTP(httptest.NewRecorder(), r)
		return refusing(http.StatusGatewayTimeout, "the reply is lost")(w, r)
	})
	_, err := b.Submit(ctx, submission("a", spec))
	c.Check(classOf(err), check.Equals, dispatch.OutcomeUnknown)
	c.Check(submit(c, b, "a", spec), check.Equals, submit(c, b, "a", spec))
	s.do(func() {
		c.Check(s.objects["jobs"], check.HasLen, 1)
		c.Check(s.objects["secrets"]["a-1"].GetOwnerReferences()[0].UID, check.Equals, s.objects["jobs"]["a-1"].GetUID())
	})
}

func (s *BackendSuite) TestStrangersJobIsNotAdopted(c *check.C) {
	s.do(func() { s.put("jobs", &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "a-1"}}) })
	_, err := s.open(Options{}).Submit(ctx, submission("a", dispatch.Spec{}))
	c.Check(err, check.ErrorMatches, "the name a-1 is still taken by another Job")
}

func (s *BackendSuite) TestRefusals(c *check.C) {
	b := s.open(Options{})
	for _, tc := range []struct {
		call    string
		code    int32
		message string
		want    dispatch.Refusal
	}{
		{"POST jobs", 401, "Unauthorized", dispatch.SiteFault},
		{"POST jobs", 403, `User "u" cannot create resource "jobs"`, dispatch.SiteFault},
		{"POST jobs", 404, `namespaces "tasks" not found`, dispatch.SiteFault},
		{"POST jobs", 403, "exceeded quota: q, requested: count/jobs.batch=1", dispatch.TryLater},
		{"POST jobs", 429, "slow down", dispatch.TryLater},
		{"POST jobs", 500, "failed calling webhook", dispatch.TryLater},
		{"POST jobs", 400, "admission webhook denied the request", dispatch.JobSuspect},
		{"POST jobs", 422, "is invalid", dispatch.JobSuspect},
		{"POST jobs", 500, "etcdserver: request timed out", dispatch.OutcomeUnknown},
		{"REHEARSE secrets", 403, `User "u" cannot create resource "secrets"`, dispatch.SiteFault},
		{"REHEARSE secrets", 500, "etcdserver: request timed out", dispatch.TryLater},
	} {
		s.on(tc.call, refusing(tc.code, tc.message))
		before := s.count(tc.call)
		_, err := b.Submit(ctx, submission("a", dispatch.Spec{Env: []string{"A=b"}}))
		c.Check(classOf(err), check.Equals, tc.want, check.Commentf("%v", tc))
		c.Check(err.Error(), check.Equals, tc.message)
		c.Check(s.count(tc.call), check.Equals, before+1)
	}
	s.do(func() { c.Check(len(s.objects["jobs"])+len(s.objects["secrets"]), check.Equals, 0) })

	_, err := b.Submit(ctx, dispatch.Submission{Container: "a"})
	c.Check(classOf(err), check.Equals, dispatch.JobFault)
}

func (s *BackendSuite) TestJobWithoutItsSecretIsWithdrawn(c *check.C) {
	b := s.watching(Options{Grace: time.Millisecond})
	s.on("POST secrets", refusing(http.StatusForbidden, "no"))
	_, err := b.Submit(ctx, submission("a", dispatch.Spec{Image: "slow", Env: []string{"A=b"}}))
	c.Check(err != nil && classOf(err) == "", check.Equals, true)
	s.do(func() {
		p := s.pod("a-1")
		p.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: `secret "a-1" not found`}
		s.put("pods", p)
	})
	job := stuck(c, b, queue.Job{ID: "a-1", Container: "a"})
	c.Check(s.count("DELETE jobs"), check.Equals, 0)
	c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	job = listed(c, b, job, queue.Ended)
	c.Check(job.Started, check.Equals, false)
	c.Check(job.Text, check.Matches, "Withdrawn .*")
}

func (s *BackendSuite) TestListingIsPagedAndThenFree(c *check.C) {
	b := s.open(Options{})
	s.do(func() {
		for i := range 501 {
			job, _ := b.manifest(submission(fmt.Sprint("task", i), dispatch.Spec{}))
			s.put("jobs", job)
			s.start(job)
		}
	})
	s.stops = append(s.stops, startWatch(b))
	for range 5 {
		list, err := b.List(ctx)
		c.Assert(err, check.IsNil)
		c.Assert(list, check.HasLen, 501)
		found, err := b.Inspect(ctx, list)
		c.Assert(err, check.IsNil)
		c.Check(found, check.DeepEquals, list)
	}
	c.Check([]int{s.count("GET jobs"), s.count("GET pods")}, check.DeepEquals, []int{2, 2})
}

func (s *BackendSuite) TestStaleViewIsAnError(c *check.C) {
	b := s.watching(Options{})
	kept, removed := submit(c, b, "kept", dispatch.Spec{}), submit(c, b, "removed", dispatch.Spec{})
	listed(c, b, removed, queue.Running)
	fails := func(pattern string) {
		var err error
		eventually(c, "List to fail with "+pattern, func() bool {
			_, err = b.List(ctx)
			return err != nil && strings.Contains(err.Error(), pattern)
		})
	}

	s.on("GET version", refusing(http.StatusServiceUnavailable, "the watches are open but the server is not"))
	fails("the server is not")

	s.on("WATCH pods", refusing(http.StatusGone, "too old resource version"))
	s.server.CloseClientConnections()
	fails("cannot watch pods")
	s.do(func() { s.drop("pods", removed.ID+"-pod"); s.drop("jobs", removed.ID) })
	relisted := s.count("GET pods")
	eventually(c, "a new listing", func() bool { return s.count("GET pods") > relisted })
	s.setIntercept(nil)

	c.Check(listed(c, b, removed, queue.Ended).Cause, check.Equals, queue.CauseAdmin)
	listed(c, b, kept, queue.Running)
}

func (s *BackendSuite) TestStoppingDeletesNothingAndEndsListing(c *check.C) {
	b := s.open(Options{})
	stop := startWatch(b)
	job := listed(c, b, submit(c, b, "a", dispatch.Spec{}), queue.Running)
	stop()
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err := b.List(brief)
	c.Check(err, check.ErrorMatches, ".*the watch is not up yet")
	s.stops = append(s.stops, startWatch(b))
	c.Check(listed(c, b, job, queue.Running), check.Equals, job)
}

func (s *BackendSuite) TestWakesOnChange(c *check.C) {
	b := s.open(Options{})
	job := submit(c, b, "a", dispatch.Spec{})
	var sawEnd atomic.Bool
	watching, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.Watch(watching, func() {
			b.view.each(func(r *record) { sawEnd.Store(!b.report(r).Alive()) })
		})
	}()
	s.stops = append(s.stops, func() { cancel(); <-done })
	listed(c, b, job, queue.Running)
	s.do(func() { s.exit(s.pod(job.ID), 0) })
	eventually(c, "a wake after the end", sawEnd.Load)
}

func (s *BackendSuite) TestKilledJobKeepsItsPodUntilReleased(c *check.C) {
	b := s.watching(Options{})
	job := listed(c, b, submit(c, b, "a", dispatch.Spec{Env: []string{"A=b"}}), queue.Running)
	c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})

	successor := s.watching(Options{})
	c.Check(listed(c, successor, job, queue.Ended).Cause, check.Equals, queue.CauseOwner)
	s.do(func() { c.Check(s.pod(job.ID), check.NotNil) })

	c.Check(successor.Release(ctx, job), check.IsNil)
	c.Check(successor.Release(ctx, job), check.IsNil)
	s.checkNothingLeft(c, successor)
}

func (s *BackendSuite) TestKilledPendingJobEndsAtOnce(c *check.C) {
	b := s.watching(Options{})
	job := submit(c, b, "a", dispatch.Spec{Image: "slow"})
	c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	job = listed(c, b, job, queue.Ended)
	c.Check(job.Cause, check.Equals, queue.CauseOwner)
	c.Check(job.Started, check.Equals, false)
	c.Check(b.Release(ctx, job), check.IsNil)
	s.checkNothingLeft(c, b)
}

// listOnceCaughtUp lists the jobs once both watches have told all that happened
// so far, which it knows by a job of its own.
func listOnceCaughtUp(c *check.C, b *Backend) []queue.Job {
	marker := submit(c, b, "marker", dispatch.Spec{})
	eventually(c, "both watches to catch up", func() bool {
		r := b.view.copyOf(marker.ID)
		return r != nil && r.job != nil && len(r.pods) > 0
	})
	list, err := b.List(ctx)
	c.Assert(err, check.IsNil)
	return slices.DeleteFunc(list, func(job queue.Job) bool { return job.ID == marker.ID })
}

// The next job may bear the released one's name, and must not get its end.
func (s *BackendSuite) TestLateNewsBringsNoReleasedJobBack(c *check.C) {
	for _, kinds := range [][]string{{"jobs"}, {"pods"}, {"jobs", "pods"}} {
		s.close()
		s.fakeCluster = newFakeCluster(c)
		b := s.watching(Options{})
		letGo := s.lag(kinds...)
		old := submit(c, b, "old", dispatch.Spec{Command: []string{"exit 1"}})
		if len(kinds) == 1 {
			eventually(c, "the other watch", func() bool { return b.view.copyOf(old.ID) != nil })
		}
		c.Assert(b.Release(ctx, old), check.IsNil)
		letGo()
		c.Assert(listOnceCaughtUp(c, b), check.HasLen, 0, check.Commentf("after %v lagged", kinds))

		again := submit(c, b, old.Container, dispatch.Spec{})
		c.Check(again.ID, check.Equals, old.ID)
		listed(c, b, again, queue.Running)
	}
}

func (s *BackendSuite) TestAJobKnownOnlyByItsPodStaysReleased(c *check.C) {
	b := s.watching(Options{})
	letGo := s.lag("jobs")
	job := listed(c, b, submit(c, b, "old", dispatch.Spec{Image: "slow"}), queue.Pending)
	c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	c.Assert(b.Release(ctx, listed(c, b, job, queue.Ended)), check.IsNil)
	letGo()
	c.Check(listOnceCaughtUp(c, b), check.HasLen, 0)
}

func (s *BackendSuite) TestOneKillEndsAJobWhicheverWatchLags(c *check.C) {
	b := s.watching(Options{})
	for _, kind := range []string{"jobs", "pods"} {
		s.checkNothingLeft(c, b)
		letGo := s.lag(kind)
		job := listed(c, b, submit(c, b, kind, dispatch.Spec{Image: "slow"}), queue.Pending)
		c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
		letGo()
		s.do(func() { c.Assert(s.objects["jobs"], check.HasLen, 0, check.Commentf("while %s lag", kind)) })
		eventually(c, "both watches", func() bool {
			r := b.view.copyOf(job.ID)
			return r != nil && r.job != nil && len(r.pods) > 0 && !r.exists()
		})
		c.Check(listed(c, b, job, queue.Ended).Cause, check.Equals, queue.CauseOwner)
		c.Check(b.Release(ctx, job), check.IsNil)
	}
}

func (s *BackendSuite) TestReleaseLastsUntilAllIsGone(c *check.C) {
	b := s.open(Options{})
	job := submit(c, b, "a", dispatch.Spec{Command: []string{"exit 0"}})
	s.on("DELETE jobs", func(http.ResponseWriter, *http.Request) bool { return true })
	c.Check(b.Release(ctx, job), check.ErrorMatches, ".*still under way")
	s.setIntercept(nil)
	c.Check(b.Release(ctx, job), check.IsNil)
}

func (s *BackendSuite) TestPodWithoutJobIsStillAJob(c *check.C) {
	job := submit(c, s.open(Options{}), "a", dispatch.Spec{})
	s.do(func() { s.drop("jobs", job.ID) })
	b := s.watching(Options{})
	c.Assert(b.Kill(ctx, []queue.Job{listed(c, b, job, queue.Running)}, false), check.DeepEquals, []error{nil})
	c.Check(b.Release(ctx, listed(c, b, job, queue.Ended)), check.IsNil)
	s.checkNothingLeft(c, b)
}

func (s *BackendSuite) TestOnlyOurs(c *check.C) {
	b := s.open(Options{})
	theirs, ours := submit(c, b, "theirs", dispatch.Spec{}), submit(c, b, "ours", dispatch.Spec{})
	s.do(func() {
		copied := s.objects["jobs"][ours.ID].DeepCopyObject().(*batchv1.Job)
		copied.Name, copied.UID = "copy", ""
		s.put("jobs", copied)
		s.start(copied)
		s.put("pods", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare", Labels: map[string]string{labelJob: "x"}}})
	})
	b = s.watching(Options{Owns: func(id string) bool { return id == "ours" }})
	list, err := b.List(ctx)
	c.Assert(err, check.IsNil)
	c.Assert(list, check.HasLen, 1)
	c.Check(b.Kill(ctx, []queue.Job{theirs, ours}, true), check.DeepEquals, []error{nil, nil})
	c.Check(b.Release(ctx, theirs), check.IsNil)
	s.do(func() {
		c.Check(s.pod(ours.ID), check.IsNil)
		c.Check(s.objects["pods"], check.HasLen, 3)
	})
}

func (s *BackendSuite) TestTimeLimitCountsFromTheCommandsStart(c *check.C) {
	b := s.watching(Options{})
	job := submit(c, b, "a", dispatch.Spec{RunTime: time.Hour})
	eventually(c, "the deadline to be set", func() bool { return s.count("PATCH pods") > 0 })
	// The fake's pods take a minute to start.
	eventually(c, "the deadline to be right", func() bool {
		r := b.view.copyOf(job.ID)
		return r != nil && *r.pods[0].Spec.ActiveDeadlineSeconds == 60+3600+1 && r.deadline() == 0
	})
}

func (s *BackendSuite) TestOnlyAnIdlePodAtItsLimitIsStuck(c *check.C) {
	b, spec := s.watching(Options{Grace: 50 * time.Millisecond}), dispatch.Spec{Size: dispatch.Size{Memory: 512 * units.MiB}}
	var spared []queue.Job
	for _, name := range []string{"busy", "idle", "unmeasured"} {
		spared = append(spared, listed(c, b, submit(c, b, name, spec), queue.Running))
	}
	stalled := listed(c, b, submit(c, b, "stuck", spec), queue.Running)
	samples := s.count("GET metrics")
	eventually(c, "samples without metrics", func() bool { return s.count("GET metrics") > samples+5 })

	s.on("GET metrics", func(w http.ResponseWriter, _ *http.Request) bool {
		const item = `{"metadata": {"name": "%s-1-pod"}, "containers": [{"name": "main", "usage": {"memory": %q, "cpu": %q}}]}`
		fmt.Fprintf(w, `{"items": [`+item+","+item+","+item+"]}", "busy", "1Gi", "900m", "idle", "1021Mi", "0", "stuck", "1022Mi", "1234567n")
		return true
	})
	stalled = stuck(c, b, stalled)
	samples = s.count("GET metrics")
	eventually(c, "more samples", func() bool { return s.count("GET metrics") > samples+5 })
	c.Check(s.count("PATCH pods")+s.count("DELETE jobs")+s.count("DELETE pods"), check.Equals, 0, check.Commentf("only Kill may end it"))
	c.Assert(b.Kill(ctx, []queue.Job{stalled}, false), check.DeepEquals, []error{nil})
	c.Check(listed(c, b, stalled, queue.Ended).Cause, check.Equals, queue.CauseMemoryLimit)
	for _, job := range spared {
		c.Check(listed(c, b, job, queue.Running).Stuck, check.Equals, false)
	}
}

func (s *BackendSuite) TestHostsInDoubtCancelNothing(c *check.C) {
	_, err := s.open(Options{JobTemplate: []byte("spec: {template: {spec: {nodeSelector: {pool: none}}}}")}).Hosts(ctx)
	c.Check(err, check.ErrorMatches, ".*no node that tasks may use.*")
	s.on("GET nodes", refusing(http.StatusForbidden, "forbidden"))
	_, err = s.open(Options{}).Hosts(ctx)
	c.Check(err != nil && !errors.Is(err, errors.ErrUnsupported), check.Equals, true)
}

func (s *BackendSuite) TestTokenInKubeconfigIsRenewed(c *check.C) {
	b := s.open(Options{})
	s.setIntercept(func(_ string, w http.ResponseWriter, r *http.Request) bool {
		return r.Header.Get("Authorization") != "Bearer second-token" && refuse(w, apierrors.NewUnauthorized("expired"))
	})
	s.writeKubeconfig(s.server.URL+"/other", "second-token")
	_, err := b.api.ping(ctx)
	c.Check(err, check.ErrorMatches, "expired\nthe kubeconfig now names .*")

	s.writeKubeconfig(s.server.URL, "second-token")
	s.stops = append(s.stops, startWatch(b))
	eventually(c, "a listing", func() bool {
		_, err := b.List(ctx)
		c.Assert(strings.Contains(fmt.Sprint(err), "-token"), check.Equals, false)
		return err == nil
	})
}

func (s *BackendSuite) TestProbe(c *check.C) {
	failures := func() (failed []Finding) {
		return slices.DeleteFunc(s.open(Options{}).Probe(ctx), func(f Finding) bool { return f.Fix == "" })
	}
	c.Check(failures(), check.HasLen, 0)
	s.do(func() {
		c.Check(s.objects["jobs"], check.HasLen, 0)
		s.denied = []string{"watch jobs", "delete jobs", "list nodes"}
	})
	s.on("REHEARSE jobs", refusing(http.StatusUnprocessableEntity, "volumeMounts[0].name: Not found"))
	failed := failures()
	c.Assert(failed, check.HasLen, 3)
	c.Check(failed[0], check.Equals, Finding{
		Step: "Access to jobs.batch", Detail: "may not watch, delete",
		Fix: "Grant watch, delete on jobs.batch in a Role in namespace tasks, as rbac.yaml does.",
	})
	c.Check(failed[1].Optional, check.Equals, true)
	c.Check(failed[2].Fix, check.Equals, "Correct Kubernetes.JobTemplate.")

	s.on("GET version", refusing(http.StatusUnauthorized, "Unauthorized"))
	c.Check(failures(), check.DeepEquals, []Finding{{Step: "API server", Detail: "Unauthorized", Fix: "Renew the service's credentials."}})
}

func (*BackendSuite) TestShippedRolesGrantJustWhatIsProbed(c *check.C) {
	text, err := os.ReadFile("../../packaging/kubernetes/rbac.yaml")
	c.Assert(err, check.IsNil)
	var granted, probed []string
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var role rbacv1.Role
		c.Assert(yaml.Unmarshal([]byte(document), &role), check.IsNil)
		for _, rule := range role.Rules {
			granted = append(granted, fmt.Sprint(role.Kind == "ClusterRole", rule.APIGroups, rule.Resources, rule.Verbs))
		}
	}
	for _, p := range permissions {
		name := strings.TrimSuffix(p.kind.name+"/"+p.subresource, "/")
		probed = append(probed, fmt.Sprint(p.kind.clusterWide, []string{p.kind.group}, []string{name}, p.verbs))
	}
	c.Check(granted, check.DeepEquals, probed)
}

func (s *BackendSuite) TestOutageIsNoTimeStalled(c *check.C) {
	b := s.watching(Options{Grace: time.Hour})
	listed(c, b, submit(c, b, "a", dispatch.Spec{Size: dispatch.Size{Memory: 1 << 30}}), queue.Running)
	defer s.outage()()
	eventually(c, "a stale view", func() bool { return b.view.problem() != nil })
	b.view.each(func(r *record) { r.stalledSince = time.Now() })
	b.sampleStalls(ctx)
	b.view.each(func(r *record) { c.Check(r.stalledSince.IsZero(), check.Equals, true) })
}
