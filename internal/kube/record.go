package kube

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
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
	// stop is why we ended the job, if we did.
	stop stop
	// trouble is what has kept the job from starting, ever since troubleSince.
	trouble      trouble
	troubleSince time.Time
	// finishedSince is when a listing first found the Job finished.
	finishedSince time.Time
	// stalledSince is since when the pod has idled at its memory limit.
	stalledSince time.Time
	// ending is how the job ended, fixed when first reported.
	ending *queue.Job
}

// pod is the last state seen of a pod, or its first final one.
type pod struct {
	*corev1.Pod
	gone bool
	// started is set once its command has been seen to begin.
	started bool
}

// stop is why the service itself ended a job.
type stop string

const (
	stopKilled   stop = "killed"
	stopMemory   stop = "memory"
	stopNoSecret stop = "no-secret"
)

// report says what the job is doing, and notes how long it has been stuck.
func (r *record) report(now time.Time, grace time.Duration, hosts []dispatch.Size) queue.Job {
	if r.ending != nil {
		return *r.ending
	}
	job, obstacle := r.classify(now, hosts)
	job.ID, job.Container = r.name, r.container
	if r.job != nil {
		job.Queue = r.job.Labels[labelQueue]
	}
	if p, ok := r.pod(); ok {
		job.Host = p.Spec.NodeName
	}
	job.Started = job.Started || slices.ContainsFunc(r.pods, func(p pod) bool { return p.started })

	if obstacle.trouble != r.trouble {
		r.trouble, r.troubleSince = obstacle.trouble, now
	}
	if r.trouble != "" && r.trouble != troubleNoSecret && obstacle.seen.Sub(r.troubleSince) >= grace {
		job.Wait = queue.WaitNever
	}
	if !job.Alive() {
		r.ending = &job
	}
	return job
}

// classify reads the pod first. The Job stands in for a pod that is lost, and
// overrides one whose status has stopped moving.
func (r *record) classify(now time.Time, hosts []dispatch.Size) (queue.Job, obstacle) {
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
		return r.podWait(p, now, hosts)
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

func (p pod) resources() corev1.ResourceRequirements {
	for _, container := range p.Spec.Containers {
		if container.Name == mainContainer {
			return container.Resources
		}
	}
	return corev1.ResourceRequirements{}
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
