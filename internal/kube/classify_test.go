package kube

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

type ClassifySuite struct{}

var _ = check.Suite(&ClassifySuite{})

const grace = 10 * time.Minute

// status is a file of testdata/statuses, recorded from Kubernetes 1.34.
type status struct {
	Job           batchv1.Job
	Pods          []corev1.Pod
	WarningEvents []struct{ Kind, Reason, Message string }
}

func loadStatus(c *check.C, name string) *status {
	text, err := os.ReadFile(filepath.Join("testdata", "statuses", name+".json"))
	c.Assert(err, check.IsNil)
	s := &status{}
	c.Assert(json.Unmarshal(text, s), check.IsNil)
	return s
}

// scene plays statuses to a view, as the watches would.
type scene struct {
	*view
	now  time.Time
	site site
}

func newScene() *scene {
	return &scene{view: newView(func(string) bool { return true }), now: time.Unix(1e9, 0), site: site{grace: grace, inventory: &inventory{}}}
}

func (s *scene) show(st *status) *scene {
	own := func(o metav1.Object, name, uid string) {
		o.SetName(name)
		o.SetUID(types.UID(uid))
		o.SetLabels(map[string]string{labelJob: "job", labelQueue: o.GetLabels()[labelQueue]})
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{noteContainer: "task"}))
		s.put(o, false)
	}
	own(st.Job.DeepCopy(), "job", "Job")
	listed := map[types.UID]bool{}
	for i := range st.Pods {
		uid := "Pod" + strings.Repeat("'", i)
		own(st.Pods[i].DeepCopy(), "pod", uid)
		listed[types.UID(uid)] = true
	}
	s.keep(pods, listed)
	for _, e := range st.WarningEvents {
		object := types.UID(e.Kind)
		if s.put(&corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{ResourceVersion: s.now.String() + e.Message},
			InvolvedObject: corev1.ObjectReference{UID: object}, Reason: e.Reason, Message: e.Message,
		}, false) {
			w := s.warnings[object]
			w.seen = s.now
			s.warnings[object] = w
		}
	}
	return s
}

func (s *scene) after(d time.Duration) *scene {
	s.now = s.now.Add(d)
	return s
}

func (s *scene) job() (job queue.Job) {
	s.each(func(r *record) { job = r.report(s.now, s.site) })
	job.ID, job.Container, job.Queue = "", "", ""
	return job
}

// settled is the job once its pod has had time to catch up with its Job.
func (s *scene) settled() queue.Job {
	s.job()
	return s.after(statusLag).job()
}

// checkJob takes want.Text as a pattern, and leaves out the details.
func checkJob(c *check.C, got, want queue.Job, name string) {
	c.Check(got.Text, check.Matches, want.Text, check.Commentf(name))
	got.Text = want.Text
	c.Check(got.With(queue.Details{}), check.Equals, want, check.Commentf(name))
}

func exited(code int32, cause queue.Cause, text string) queue.Job {
	return queue.Job{Phase: queue.Ended, Started: true, ExitKnown: true, ExitCode: code, Cause: cause, Text: text}
}

func lost(cause queue.Cause, text string) queue.Job {
	return queue.Job{Phase: queue.Ended, Started: true, Cause: cause, Text: text}
}

func (*ClassifySuite) TestEveryRecordedStatus(c *check.C) {
	const pull = `ErrImagePull: failed to pull and unpack image "127.0.0.1:5000/missing:1": .*connection refused`
	cases := map[string]struct {
		want queue.Job
		// doomed is set if the same status after the grace time means "never".
		doomed bool
	}{
		"succeeded":                 {want: exited(0, "", `Completed \(ran 1s\)`)},
		"failed-exit-3":             {want: exited(3, queue.CauseExitCode, `Error: boom \(ran 1s\)`)},
		"oom-killed":                {want: exited(137, queue.CauseMemoryLimit, `OOMKilled \(ran 1s\)`)},
		"oom-child-exit-0":          {want: exited(0, queue.CauseMemoryLimit, `OOMKilled \(ran 3s\)`)},
		"start-error":               {want: exited(128, queue.CauseExitCode, `StartError: .*/no/such: no such file or directory: unknown`)},
		"evicted-ephemeral-storage": {want: exited(137, queue.CauseOtherLimit, `Evicted: Pod ephemeral local storage .* 5Mi. \(ran 52s\)`)},
		"deadline-exceeded":         {want: lost(queue.CauseRunLimit, `DeadlineExceeded: Job was active longer .*`)},
		"pod-gone-job-failed":       {want: lost(queue.CauseOther, `BackoffLimitExceeded: .*`)},

		"running":             {want: queue.Job{Phase: queue.Running, Started: true}},
		"evicting-by-api":     {want: queue.Job{Phase: queue.Running, Started: true, Text: "EvictionByEvictionAPI: Eviction API: evicting"}},
		"foreground-deleting": {want: queue.Job{Phase: queue.Running, Started: true, Text: "Terminating"}},

		"unschedulable":      {want: pending(queue.WaitNoHost, `Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.*`)},
		"quota-no-pod":       {want: pending(queue.WaitLimit, `FailedCreate: exceeded quota: q, requested: pods=1, used: pods=8, limited: pods=1`)},
		"invalid-image-name": {want: pending(queue.WaitNever, `InvalidImageName: .*must be lowercase`)},

		"err-image-pull":                {pending(queue.WaitStarting, pull), true},
		"image-pull-backoff":            {pending(queue.WaitStarting, pull), true},
		"create-container-config-error": {want: pending(queue.WaitSite, `CreateContainerConfigError: secret "absent" not found`)},
		"create-container-error":        {want: pending(queue.WaitSite, `CreateContainerError: .*seccomp.*`)},
		"failed-mount":                  {want: pending(queue.WaitSite, `FailedMount: .*/no/such is not a directory`)},
	}
	files, err := os.ReadDir(filepath.Join("testdata", "statuses"))
	c.Assert(err, check.IsNil)
	c.Check(files, check.HasLen, len(cases))
	for name, tc := range cases {
		st := loadStatus(c, name)
		s := newScene().show(st)
		checkJob(c, s.settled(), tc.want, name)
		checkJob(c, s.after(grace-statusLag-time.Second).show(st).job(), tc.want, name+" within the grace time")
		if tc.doomed {
			tc.want.Wait = queue.WaitNever
		}
		checkJob(c, s.after(time.Second).show(st).job(), tc.want, name+" after the grace time")
	}
}

func mainState(st *status) *corev1.ContainerState {
	return &st.Pods[0].Status.ContainerStatuses[0].State
}

func setCondition(st *status, c corev1.PodCondition) {
	// First, so that it hides any of its type.
	st.Pods[0].Status.Conditions = append([]corev1.PodCondition{c}, st.Pods[0].Status.Conditions...)
}

// These are recorded statuses, changed to what a one-node cluster cannot show.
func (*ClassifySuite) TestVariants(c *check.C) {
	podReason := func(reason, message string) func(*status) {
		return func(st *status) { st.Pods[0].Status.Reason, st.Pods[0].Status.Message = reason, message }
	}
	disrupted := func(reason string) func(*status) {
		return func(st *status) {
			setCondition(st, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: "True", Reason: reason})
		}
	}
	scheduler := func(reason, message string) func(*status) {
		return func(st *status) {
			setCondition(st, corev1.PodCondition{Type: corev1.PodScheduled, Status: "False", Reason: reason, Message: message})
		}
	}
	event := func(message string) func(*status) {
		return func(st *status) { st.WarningEvents[1].Message = message }
	}
	for name, tc := range map[string]struct {
		from   string
		change func(*status)
		want   queue.Job
	}{
		"pod deadline":   {"failed-exit-3", podReason("DeadlineExceeded", ""), exited(3, queue.CauseRunLimit, "DeadlineExceeded .*")},
		"tidy at TERM":   {"succeeded", podReason("DeadlineExceeded", ""), exited(0, queue.CauseRunLimit, "DeadlineExceeded .*")},
		"node pressure":  {"failed-exit-3", podReason("Evicted", "The node was low on resource: memory. Container main was using 1Gi, which exceeds its request"), exited(3, queue.CausePreempted, "Evicted: .*")},
		"node shutdown":  {"failed-exit-3", podReason("Terminated", ""), exited(3, queue.CauseHostLost, "Terminated .*")},
		"drained tidily": {"succeeded", disrupted("EvictionByEvictionAPI"), exited(0, queue.CausePreempted, "EvictionByEvictionAPI .*")},
		"node removed":   {"failed-exit-3", disrupted("DeletionByPodGC"), exited(3, queue.CauseHostLost, "DeletionByPodGC .*")},
		"deleted tidily": {"succeeded", func(st *status) { st.Pods[0].DeletionTimestamp = new(metav1.Now()) }, exited(0, queue.CauseAdmin, "The pod was deleted .*")},
		"signal":         {"failed-exit-3", func(st *status) { mainState(st).Terminated.ExitCode = 139 }, exited(139, queue.CauseSignal, "Error.*")},
		"container lost": {"failed-exit-3", func(st *status) { mainState(st).Terminated.Reason = statusUnknown }, lost(queue.CauseHostLost, statusUnknown+".*")},
		"stopped before a restart": {"failed-exit-3", func(st *status) {
			podReason("DeadlineExceeded", "")(st)
			st.Pods[0].Annotations = map[string]string{noteStop: "memory"}
		}, exited(3, queue.CauseMemoryLimit, "Stopped by .*")},
		"done before the stop": {"succeeded", func(st *status) {
			st.Pods[0].Annotations = map[string]string{noteStop: "killed"}
		}, exited(0, "", "Completed .*")},
		"injected sidecar": {"succeeded", func(st *status) {
			p := &st.Pods[0].Status
			p.Phase, p.ContainerStatuses = corev1.PodRunning, append([]corev1.ContainerStatus{{Name: "proxy"}}, p.ContainerStatuses...)
		}, exited(0, "", "Completed .*")},
		"turned away by the node": {"unschedulable", func(st *status) {
			st.Pods[0].Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu"}
		}, queue.Job{Phase: queue.Ended, Cause: queue.CauseOther, Text: "OutOfcpu"}},
		"init container failed": {"failed-mount", func(st *status) {
			st.Pods[0].Status.Phase = corev1.PodFailed
			st.Pods[0].Status.InitContainerStatuses = loadStatus(c, "failed-exit-3").Pods[0].Status.ContainerStatuses
		}, queue.Job{Phase: queue.Ended, Cause: queue.CauseOther, Text: "Init container main exited with 3: Error: boom"}},
		"complete, pod collected": {"succeeded", func(st *status) { st.Pods = nil }, exited(0, "", "CompletionsReached: .*")},

		"unknown phase": {"running", func(st *status) { st.Pods[0].Status.Phase = corev1.PodUnknown }, queue.Job{Phase: queue.Unreachable, Started: true, Text: "NodeNotReady"}},
		"silent node": {"running", func(st *status) {
			setCondition(st, corev1.PodCondition{Type: corev1.PodReady, Status: "False"})
		}, queue.Job{Phase: queue.Unreachable, Started: true, Text: "NodeNotReady"}},
		"failed Job, pod still terminating": {"evicting-by-api", func(st *status) {
			st.Job = loadStatus(c, "pod-gone-job-failed").Job
		}, queue.Job{Phase: queue.Running, Started: true, Text: "Eviction.*"}},
		"live pod listed second": {"failed-exit-3", func(st *status) {
			st.Job.Status, st.Pods = batchv1.JobStatus{}, append(st.Pods, loadStatus(c, "running").Pods...)
		}, queue.Job{Phase: queue.Running, Started: true}},

		"no pod, no status": {"running", func(st *status) { *st = status{} }, pending(queue.WaitTurn, "")},
		"suspended":         {"quota-no-pod", func(st *status) { st.Job.Spec.Suspend = new(true) }, pending(queue.WaitHeld, "Suspended")},
		"in Kueue": {"quota-no-pod", func(st *status) {
			st.Job.Spec.Suspend, st.Job.Labels = new(true), map[string]string{labelQueue: "long"}
		}, pending(queue.WaitLimit, ".*Kueue admits it to long")},
		"pod security":                 {"quota-no-pod", event(`Error creating: pods "x" is forbidden: violates PodSecurity`), pending(queue.WaitSite, "FailedCreate: violates PodSecurity")},
		"no service account":           {"quota-no-pod", event(`Error creating: pods "x-" is forbidden: error looking up service account a/b`), pending(queue.WaitSite, ".*service account.*")},
		"another policy":               {"quota-no-pod", event(`Error creating: pods "x" is forbidden: ValidatingAdmissionPolicy 'images'`), pending(queue.WaitHeld, ".*images.*")},
		"quota wants a sidecar's size": {"quota-no-pod", event(`Error creating: pods "x" is forbidden: failed quota: q: must specify requests.cpu for: domain`), pending(queue.WaitSite, ".*must specify.*")},
		"no claim":                     {"unschedulable", scheduler("Unschedulable", `0/1 nodes are available: persistentvolumeclaim "data" not found.`), pending(queue.WaitSite, ".*not found.")},
		"unbound claim":                {"unschedulable", scheduler("Unschedulable", "pod has unbound immediate PersistentVolumeClaims."), pending(queue.WaitCondition, ".*unbound.*")},
		"lost while the service was stopped": {"pod-gone-job-failed", func(st *status) {
			st.Job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: "True", Reason: "PodFailurePolicy"}}
		}, lost(queue.CausePreempted, "PodFailurePolicy")},
		"webhook down": {"quota-no-pod", event(`Error creating: failed calling webhook`), pending("", "FailedCreate: .*webhook")},
		"no nodes":     {"unschedulable", scheduler("Unschedulable", "no nodes available to schedule pods"), pending(queue.WaitHostsDown, ".*no nodes.*")},
		"gated":        {"unschedulable", scheduler("SchedulingGated", ""), pending(queue.WaitCondition, "SchedulingGated")},
		"no such image": {"image-pull-backoff", func(st *status) {
			mainState(st).Waiting.Message = `Back-off pulling image "x:1": ErrImagePull: failed to resolve reference "x:1": x:1: not found`
		}, pending(queue.WaitNever, "ErrImagePull: failed to resolve.*")},
		"init container's image": {"failed-mount", func(st *status) {
			st.Pods[0].Status.InitContainerStatuses = loadStatus(c, "invalid-image-name").Pods[0].Status.ContainerStatuses
			st.Pods[0].Status.InitContainerStatuses[0].Name = "sidecar"
		}, pending(queue.WaitSite, "InvalidImageName: .*")},
	} {
		st := loadStatus(c, tc.from)
		tc.change(st)
		checkJob(c, newScene().show(st).settled(), tc.want, name)
	}
}

func (*ClassifySuite) TestPullAndBackOffAreOneWait(c *check.C) {
	s := newScene().show(loadStatus(c, "err-image-pull"))
	first := s.job()
	c.Check(s.after(grace/2).show(loadStatus(c, "image-pull-backoff")).job(), check.Equals, first)
	c.Check(s.after(grace/2).show(loadStatus(c, "err-image-pull")).job().Wait, check.Equals, queue.WaitNever)
	checkJob(c, s.show(loadStatus(c, "running")).job(), queue.Job{Phase: queue.Running, Started: true}, "pulled")
}

func (*ClassifySuite) TestEachTroubleHasItsOwnGrace(c *check.C) {
	s := newScene().show(slowMount(c))
	s.job()
	c.Check(s.after(grace).show(loadStatus(c, "err-image-pull")).job().Wait, check.Equals, queue.WaitStarting)
}

// A mount that failed once may be followed by a long pull, with the same status.
func (*ClassifySuite) TestOldEventEndsNothing(c *check.C) {
	s := newScene().show(slowMount(c))
	s.job()
	c.Check(s.after(5*grace).job().Wait, check.Equals, queue.WaitStarting)
}

func (*ClassifySuite) TestQuotaEndsOnlyWhatCanNeverFit(c *check.C) {
	for message, want := range map[string]queue.Wait{
		"exceeded quota: q, requested: pods=1,requests.cpu=8, used: pods=0,requests.cpu=0, limited: pods=5,requests.cpu=4":             queue.WaitNever,
		"exceeded quota: q, requested: limits.memory=1536Mi, used: limits.memory=1Gi, limited: limits.memory=2Gi":                      queue.WaitLimit,
		"exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0":                                                          queue.WaitLimit,
		"exceeded quota: q, requested: requests.nvidia.com/gpu=1, used: requests.nvidia.com/gpu=0, limited: requests.nvidia.com/gpu=0": queue.WaitNever,
		"maximum cpu usage per Container is 2, but limit is 4":                                                                         queue.WaitNever,
	} {
		st := loadStatus(c, "quota-no-pod")
		st.WarningEvents = st.WarningEvents[:1]
		st.WarningEvents[0].Message = `Error creating: pods "job-x" is forbidden: ` + message
		s := newScene().show(st)
		c.Check(s.job().Wait, check.Equals, queue.WaitLimit)
		c.Check(s.after(grace).show(st).job().Wait, check.Equals, want, check.Commentf(message))
	}
}

func (*ClassifySuite) TestWatchRemembersRemovedPod(c *check.C) {
	evicted := loadStatus(c, "evicting-by-api")
	s := newScene().show(evicted)
	evicted.Pods[0].Status.Phase = corev1.PodFailed
	*mainState(evicted) = *mainState(loadStatus(c, "failed-exit-3"))
	s.show(evicted).show(loadStatus(c, "pod-gone-job-failed"))
	checkJob(c, s.job(), exited(3, queue.CausePreempted, "EvictionByEvictionAPI.*"), "evicted")

	s = newScene().show(loadStatus(c, "running")).show(loadStatus(c, "deadline-exceeded"))
	checkJob(c, s.job(), lost(queue.CauseRunLimit, "DeadlineExceeded.*"), "Job deadline")

	collected := loadStatus(c, "succeeded")
	collected.Pods = nil
	s = newScene().show(loadStatus(c, "running")).show(collected)
	checkJob(c, s.job(), exited(0, "", "CompletionsReached.*"), "ended and collected during an outage")
}

func (*ClassifySuite) TestLaterDeletionKeepsTheEnding(c *check.C) {
	st := loadStatus(c, "succeeded")
	s := newScene().show(st)
	st.Pods[0].DeletionTimestamp = new(metav1.Now())
	checkJob(c, s.show(st).job(), exited(0, "", "Completed.*"), "collected")
}

// The two watches run apart, and only the pod can tell of OOMKilled.
func (*ClassifySuite) TestFinishedJobWaitsForItsPodThenOverridesIt(c *check.C) {
	st := loadStatus(c, "running")
	st.Job = loadStatus(c, "oom-killed").Job
	s := newScene().show(st)
	c.Check(s.job().Phase, check.Equals, queue.Running)
	checkJob(c, s.after(statusLag).job(), lost(queue.CauseOther, "BackoffLimitExceeded.*"), "overridden")
}

// Kueue preempts by suspending, and would run the Job again from the start.
func (*ClassifySuite) TestSuspensionEndsOnlyAStartedJob(c *check.C) {
	suspended := &status{Job: batchv1.Job{Spec: batchv1.JobSpec{Suspend: new(true)}}}
	checkJob(c, newScene().show(loadStatus(c, "running")).show(suspended).job(), lost(queue.CausePreempted, ".*suspended"), "started")
	checkJob(c, newScene().show(loadStatus(c, "unschedulable")).show(suspended).job(), pending(queue.WaitHeld, "Suspended"), "pending")
}

func FuzzMessages(f *testing.F) {
	f.Add(`Error creating: pods "a" is forbidden: exceeded quota: q, requested: cpu=2,pods=1, used: cpu=0, limited: cpu=500m`)
	f.Add(`Back-off pulling image "x": ErrImagePull: x: not found`)
	f.Fuzz(func(t *testing.T, message string) {
		r := &record{job: &batchv1.Job{}, warning: warning{reason: "FailedCreate", message: message}}
		waiting, _ := r.jobWait(nil)
		pulling, _ := r.pullWait("ErrImagePull", message)
		for _, job := range []queue.Job{waiting, pulling, unscheduled(corev1.PodCondition{Reason: "Unschedulable", Message: message}, demand{}, &inventory{})} {
			if job.Phase != queue.Pending || job.Text == "" {
				t.Errorf("%q gives %+v", message, job)
			}
		}
	})
}
