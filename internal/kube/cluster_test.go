//go:build kube

package kube

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/backendtest"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const busybox = "127.0.0.1:5000/busybox:1"

// onCluster returns a watching back end on the cluster of scripts/kube-cluster.
func onCluster(c *check.C, opts Options) (b *Backend, stop func()) {
	if opts.Kubeconfig = os.Getenv("SERVICE_KUBECONFIG"); opts.Kubeconfig == "" {
		c.Fatal("these tests need the cluster that `make test-kube` starts")
	}
	opts.DefaultImage, opts.PollInterval = busybox, time.Second
	b, err := New(opts)
	c.Assert(err, check.IsNil)
	return b, startWatch(b)
}

func kubectl(c *check.C, args ...string) string {
	out, err := exec.Command("kubectl", args...).CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("kubectl %s: %s", args, out))
	return strings.TrimSpace(string(out))
}

type ClusterContract struct{ backendtest.Suite }

var _ = check.Suite(&ClusterContract{backendtest.Suite{Setup: func(c *check.C) backendtest.Subject {
	var stops []func()
	return backendtest.Subject{
		Open: func() dispatch.Backend {
			b, stop := onCluster(c, Options{})
			stops = append(stops, stop)
			return b
		},
		Spec: dispatch.Spec{Env: []string{"A=b"}},
		Stranger: func(name string) (string, func() bool) {
			kubectl(c, "create", "job", name, "--image", busybox, "--", "sh", "-c", "trap exit TERM; sleep 600 & wait")
			stops = append(stops, func() { kubectl(c, "delete", "job", name, "--cascade=foreground") })
			return name, func() bool { return kubectl(c, "get", "job", name, "-o", "jsonpath={.status.active}") == "1" }
		},
		Close: func() {
			for _, stop := range stops {
				stop()
			}
		},
	}
}}})

// ClusterSuite holds what needs an administrator's hand, or another template.
type ClusterSuite struct{}

var _ = check.Suite(&ClusterSuite{})

func awaitWait(c *check.C, b *Backend, job queue.Job, wait queue.Wait) queue.Job {
	eventually(c, job.ID+" to wait as "+string(wait), func() bool {
		job = listed(c, b, job, queue.Pending)
		return job.Wait == wait
	})
	return job
}

func discard(c *check.C, b *Backend, jobs ...queue.Job) {
	c.Check(b.Kill(ctx, jobs, false), check.DeepEquals, make([]error, len(jobs)))
	for _, job := range jobs {
		listed(c, b, job, queue.Ended)
		eventually(c, "the release of "+job.ID, func() bool { return b.Release(ctx, job) == nil })
	}
}

func (*ClusterSuite) TestProbe(c *check.C) {
	failures := func(opts Options) []Finding {
		b, stop := onCluster(c, opts)
		defer stop()
		return slices.DeleteFunc(b.Probe(ctx), func(f Finding) bool { return f.Fix == "" })
	}
	c.Check(failures(Options{}), check.HasLen, 0)

	failed := failures(Options{JobTemplate: []byte(`spec: {template: {spec: {containers: [{volumeMounts: [{name: absent, mountPath: /x}]}]}}}`)})
	c.Assert(failed, check.HasLen, 1)
	c.Check(failed[0].Detail, check.Matches, `.*Not found: "absent".*`)

	failed = failures(Options{Namespace: "default"})
	c.Assert(failed, check.HasLen, 9)
	c.Check(failed[0].Detail, check.Equals, "may not create, list, watch, delete")
	c.Check(failed[8].Fix, check.Matches, "Apply rbac.yaml.*")
}

func (*ClusterSuite) TestMountThatKeepsFailing(c *check.C) {
	b, stop := onCluster(c, Options{Grace: time.Second, JobTemplate: []byte(
		`spec: {template: {spec: {volumes: [{name: scratch, hostPath: {path: /no/such, type: Directory}}]}}}`)})
	defer stop()
	job := submit(c, b, "mount", dispatch.Spec{})
	c.Check(awaitWait(c, b, job, queue.WaitSite).Text, check.Matches, "FailedMount: .*/no/such is not a directory")
	discard(c, b, job)
}

func (*ClusterSuite) TestQuota(c *check.C) {
	b, stop := onCluster(c, Options{Grace: time.Second})
	defer stop()
	kubectl(c, "create", "quota", "q", "--hard=requests.cpu=1")
	defer kubectl(c, "delete", "quota", "q")
	kubectl(c, "wait", "quota/q", "--for=jsonpath={.status.used}")
	one := dispatch.Spec{Size: dispatch.Size{CPUs: 1}}
	first := listed(c, b, submit(c, b, "first", one), queue.Running)
	second, huge := submit(c, b, "second", one), submit(c, b, "huge", dispatch.Spec{Size: dispatch.Size{CPUs: 2}})
	c.Check(awaitWait(c, b, huge, queue.WaitNever).Text, check.Matches, "FailedCreate: exceeded quota: q, requested: requests.cpu=2.*")
	awaitWait(c, b, second, queue.WaitLimit)
	discard(c, b, first, huge)
	discard(c, b, listed(c, b, second, queue.Running))
}

func (*ClusterSuite) TestEndedByOthers(c *check.C) {
	b, stop := onCluster(c, Options{})
	defer stop()
	tidy := dispatch.Spec{Command: []string{"sh", "-c", "trap 'exit 0' TERM; sleep 600 & wait"}}
	evicted, deleted, orphaned := submit(c, b, "evicted", tidy), submit(c, b, "deleted", tidy), submit(c, b, "orphaned", tidy)
	for _, job := range []queue.Job{evicted, deleted, orphaned} {
		listed(c, b, job, queue.Running)
	}
	kubectl(c, "delete", "job", orphaned.ID, "--cascade=orphan")
	kubectl(c, "delete", "job", deleted.ID)
	kubectl(c, "drain", "node1", "--pod-selector", labelJob+"="+evicted.ID, "--delete-emptydir-data")
	kubectl(c, "uncordon", "node1")

	c.Check(listed(c, b, evicted, queue.Ended).Cause, check.Equals, queue.CausePreempted)
	c.Check(listed(c, b, deleted, queue.Ended).Cause, check.Equals, queue.CauseAdmin)
	discard(c, b, evicted, deleted, listed(c, b, orphaned, queue.Running))
	c.Check(kubectl(c, "get", "jobs,pods", "-l", labelJob, "-o", "name"), check.Equals, "")
}

func (*ClusterSuite) TestJobWithoutItsSecretIsWithdrawn(c *check.C) {
	b, stop := onCluster(c, Options{Grace: time.Second})
	defer stop()
	manifest, _ := b.manifest(submission("cut-off", dispatch.Spec{Env: []string{"A=b"}}))
	c.Assert(b.api.create(ctx, jobs, manifest), check.IsNil)
	job := stuck(c, b, queue.Job{ID: manifest.Name, Container: "cut-off"})
	c.Assert(b.Kill(ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	job = listed(c, b, job, queue.Ended)
	c.Check(job.Text, check.Matches, "Withdrawn .*")
	c.Check(job.Started, check.Equals, false)
	discard(c, b, job)
}
