package kube

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// statusLag is how long a pod's news may trail that of its Job, which comes by
// another watch.
const statusLag = 15 * time.Second

// record is all that has been seen of one job. It outlives the objects, since
// only a watch sees how a deleted pod ended. The objects are never changed.
type record struct {
	name, container string
	// job is nil if only a pod has been seen.
	job     *batchv1.Job
	jobGone bool
	pods    []pod
	// warning is the latest that concerns the pod or, without one, the Job.
	warning warning
	// imageHasRun is set if this process has seen a pod start from the same image.
	imageHasRun bool
	// stuck is why the job must be killed, and stop why it was, if either is so.
	stuck, stop stop
	// trouble is what has kept the job from starting, ever since troubleSince.
	trouble      trouble
	troubleSince time.Time
	// finishedSince is when a listing first found the Job finished.
	finishedSince time.Time
	// stalledSince is since when the pod has idled at its memory limit.
	stalledSince time.Time
	// ending is how the job ended, fixed when first reported.
	ending *queue.Job
	// leaving is set while its release waits for the watches to see it go.
	leaving bool
}

// pod is the last state seen of a pod, or its first final one.
type pod struct {
	*corev1.Pod
	gone bool
	// started is set once its command has been seen to begin.
	started bool
	// demand is set until it has a node.
	demand demand
}

// stop is why the service itself ended a job.
type stop string

const (
	stopKilled   stop = "killed"
	stopMemory   stop = "memory"
	stopNoSecret stop = "no-secret"
	stopOutdated stop = "outdated"
)

// site is what a record is read against.
type site struct {
	grace     time.Duration
	inventory *inventory
	// template is the digest of the Job template in force.
	template  string
	exitCodes map[string]string
}

// report says what the job is doing, and notes how long it has been in trouble.
func (r *record) report(now time.Time, s site) queue.Job {
	if r.ending != nil {
		return *r.ending
	}
	job, obstacle := r.classify(now, s.inventory)
	job = r.afterGrace(job, obstacle, now, s.grace)
	details := job.Details()
	job.ID, job.Container = r.name, r.container
	if r.job != nil {
		job.Queue = r.job.Labels[labelQueue]
	}
	if p, ok := r.pod(); ok {
		job.Host = p.Spec.NodeName
		details.StartedAt, details.EndedAt = p.times()
	}
	if job.Cause == queue.CauseExitCode || job.Cause == queue.CauseSignal {
		details.Help = s.exitCodes[strconv.Itoa(int(job.ExitCode))]
	}
	job = job.With(details)
	job.Started = job.Started || slices.ContainsFunc(r.pods, func(p pod) bool { return p.started })
	if !job.Alive() {
		r.ending = &job
		return job
	}
	// It stays stuck, since the dispatcher may already have decided to kill it.
	r.stuck = cmp.Or(r.stuck, r.whyStuck(job, now, s))
	if r.stuck != "" {
		job.Stuck, job.Text = true, r.stuck.complaint()
	}
	return job
}

// afterGrace returns what a wait has become, if its trouble has not passed in time.
func (r *record) afterGrace(job queue.Job, o obstacle, now time.Time, grace time.Duration) queue.Job {
	if o.trouble != r.trouble {
		r.trouble, r.troubleSince = o.trouble, now
	}
	switch {
	case r.trouble == "", r.trouble == troubleNoSecret, o.seen.Sub(r.troubleSince) < grace:
	case r.trouble == troubleSite:
		return siteFault(job.Text)
	default:
		job.Wait = queue.WaitNever
	}
	return job
}

// whyStuck says why a live job will get no further unless it is killed, or "".
func (r *record) whyStuck(job queue.Job, now time.Time, s site) stop {
	awaitsTemplate := job.Wait == queue.WaitSite || r.trouble == troubleQuota
	switch {
	case !r.stalledSince.IsZero() && r.memoryLimit() > 0 && now.Sub(r.stalledSince) >= s.grace:
		return stopMemory
	case r.trouble == troubleNoSecret && now.Sub(r.troubleSince) > min(s.grace, time.Minute):
		return stopNoSecret
	case awaitsTemplate && r.job != nil && r.job.Annotations[noteTemplate] != s.template:
		return stopOutdated
	}
	return ""
}

// classify reads the pod first. The Job stands in for a pod that is lost, and
// overrides one whose status has stopped moving.
func (r *record) classify(now time.Time, known *inventory) (queue.Job, obstacle) {
	p, hasPod := r.pod()
	verdict := r.jobCondition(batchv1.JobComplete, batchv1.JobFailed)
	if verdict != nil && r.finishedSince.IsZero() {
		r.finishedSince = now
	}
	overdue := verdict != nil && now.Sub(r.finishedSince) >= statusLag
	switch {
	case hasPod && p.gone && !p.final() && r.jobCondition(batchv1.JobComplete) != nil:
		return r.jobEnding(verdict), obstacle{}
	case hasPod && !p.over() && overdue && p.DeletionTimestamp == nil:
		return r.jobEnding(verdict), obstacle{}
	case hasPod && !p.over() && p.started:
		return running(p), obstacle{}
	case hasPod && !p.over():
		return r.podWait(p, now, known)
	case hasPod && (p.started || p.DeletionTimestamp == nil && p.final() || verdict != nil || !r.jobExists()):
		return r.podEnding(p), obstacle{}
	case overdue || !r.jobExists():
		return r.jobEnding(verdict), obstacle{}
	}
	// There is no pod yet, or one was withdrawn unstarted and another may come.
	return r.jobWait(verdict)
}

// pod returns the pod that speaks for the job: a live one, else one that
// started, else the newest.
func (r *record) pod() (pod, bool) {
	if len(r.pods) == 0 {
		return pod{}, false
	}
	rank := func(p pod) int {
		switch {
		case !p.over():
			return 2
		case p.started:
			return 1
		}
		return 0
	}
	return slices.MaxFunc(r.pods, func(a, b pod) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	}), true
}

func (r *record) jobExists() bool { return r.job != nil && !r.jobGone }

// exists reports whether any object of the job is left.
func (r *record) exists() bool {
	return r.jobExists() || slices.ContainsFunc(r.pods, func(p pod) bool { return !p.gone })
}

func (r *record) suspended() bool {
	return r.job != nil && r.job.Spec.Suspend != nil && *r.job.Spec.Suspend
}

// jobCondition returns a true condition of one of these types, or nil.
func (r *record) jobCondition(types ...batchv1.JobConditionType) *batchv1.JobCondition {
	if r.job == nil {
		return nil
	}
	for _, c := range r.job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type) {
			return &c
		}
	}
	return nil
}

// over reports whether the pod's command cannot run now or later.
func (p pod) over() bool { return p.gone || p.final() }

// final reports whether the status tells how the pod ended. A container that a
// webhook injected can keep a pod running after its command.
func (p pod) final() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed ||
		len(p.Status.ContainerStatuses) > 1 && p.main().State.Terminated != nil
}

func (p pod) main() corev1.ContainerStatus {
	for _, status := range p.Status.ContainerStatuses {
		if status.Name == mainContainer {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// began reports whether this status shows that the command was run. One that
// the runtime could not execute counts, as it would in a shell.
func (p pod) began() bool {
	main := p.main()
	end := main.State.Terminated
	return main.State.Running != nil || main.LastTerminationState.Terminated != nil ||
		end != nil && (end.StartedAt.Unix() > 0 || end.Reason == "StartError")
}

// times returns when the command started and ended, in Unix seconds, or zero.
func (p pod) times() (started, ended int64) {
	switch state := p.main().State; {
	case state.Running != nil:
		return max(state.Running.StartedAt.Unix(), 0), 0
	case state.Terminated != nil && state.Terminated.StartedAt.Unix() > 0:
		return state.Terminated.StartedAt.Unix(), max(state.Terminated.FinishedAt.Unix(), 0)
	}
	return 0, 0
}

// container returns the task's own.
func (p pod) container() corev1.Container {
	for _, container := range p.Spec.Containers {
		if container.Name == mainContainer {
			return container
		}
	}
	return corev1.Container{}
}

// condition returns the pod's condition of this type, or the zero one.
func (p pod) condition(t corev1.PodConditionType) corev1.PodCondition {
	for _, c := range p.Status.Conditions {
		if c.Type == t {
			return c
		}
	}
	return corev1.PodCondition{}
}

// disruption returns why the cluster is taking the pod away, if it is.
func (p pod) disruption() (corev1.PodCondition, bool) {
	c := p.condition(corev1.DisruptionTarget)
	return c, c.Status == corev1.ConditionTrue
}
