package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// statusUnknown is the kubelet's reason for a container that it cannot find.
// The exit code beside it is made up.
const statusUnknown = "ContainerStatusUnknown"

// podEnding says how a pod that is over ended.
func (r *record) podEnding(p pod) queue.Job {
	job := queue.Job{Phase: queue.Ended}
	job.Cause, job.Text = r.podCause(p)
	if end := p.main().State.Terminated; end != nil && end.Reason != statusUnknown {
		job.ExitCode, job.ExitKnown = end.ExitCode, true
		if end.StartedAt.Unix() > 0 {
			// The stamps are whole seconds, and leave out the image pull.
			ran := max(end.FinishedAt.Sub(end.StartedAt.Time), time.Second)
			job.Text += " (ran " + units.FormatDuration(ran) + ")"
		}
	}
	return job
}

// podCause looks for an outside cause first: the container then says only
// "Error", or even "Completed" if it left tidily when told to.
func (r *record) podCause(p pod) (queue.Cause, string) {
	end := cmp.Or(p.main().State.Terminated, &corev1.ContainerStateTerminated{})
	own, outer := words(end.Reason, end.Message), words(p.Status.Reason, p.Status.Message)
	disruption, disrupted := p.disruption()
	deleted := p.DeletionTimestamp != nil || !p.final()
	failure := cmp.Or(r.jobCondition(batchv1.JobFailureTarget, batchv1.JobFailed), &batchv1.JobCondition{})
	stopped := cmp.Or(stop(p.Annotations[noteStop]), r.stop)

	switch {
	case end.Reason == "Completed" && end.ExitCode == 0 && outer == "" && !disrupted && !deleted && !p.overran():
		return "", own
	case stopped != "":
		return stopped.cause()
	case end.Reason == "OOMKilled":
		return queue.CauseMemoryLimit, own
	case p.Status.Reason == "DeadlineExceeded":
		return queue.CauseRunLimit, outer
	case p.overran():
		return queue.CauseRunLimit, "Stopped by its node at its time limit"
	case p.Status.Reason == "Evicted" && strings.Contains(outer, " exceed") && !strings.Contains(outer, "was low on"):
		return queue.CauseOtherLimit, outer
	case p.Status.Reason == "Evicted", p.Status.Reason == "Preempting":
		return queue.CausePreempted, outer
	case slices.Contains([]string{"NodeLost", "NodeShutdown", "Shutdown", "Terminated"}, p.Status.Reason):
		return queue.CauseHostLost, outer
	case disrupted && (disruption.Reason == "DeletionByPodGC" || disruption.Reason == "DeletionByTaintManager"):
		return queue.CauseHostLost, words(disruption.Reason, disruption.Message)
	case disrupted:
		return queue.CausePreempted, words(disruption.Reason, disruption.Message)
	case deleted && failure.Reason == batchv1.JobReasonDeadlineExceeded:
		return queue.CauseRunLimit, words(failure.Reason, failure.Message)
	case deleted && r.suspended():
		return queue.CausePreempted, "The Job was suspended"
	case deleted:
		return queue.CauseAdmin, "The pod was deleted"
	case outer != "": // The node turned it away.
		return queue.CauseOther, outer
	case end.Reason == statusUnknown, end.Reason == "Unknown":
		return queue.CauseHostLost, own
	case end.Signal != 0, end.ExitCode > 128 && end.ExitCode <= 128+64:
		return queue.CauseSignal, own
	case end.ExitCode != 0:
		return queue.CauseExitCode, own
	}
	for _, init := range p.Status.InitContainerStatuses {
		if end := init.State.Terminated; end != nil && end.ExitCode != 0 {
			return queue.CauseOther, fmt.Sprintf("Init container %s exited with %d: %s", init.Name, end.ExitCode, words(end.Reason, end.Message))
		}
	}
	return queue.CauseOther, cmp.Or(own, string(p.Status.Phase))
}

// jobEnding says how a job ended when no pod tells. A pod that is counted may
// have run, so the job counts as started and is not silently run again.
func (r *record) jobEnding(verdict *batchv1.JobCondition) queue.Job {
	job := queue.Job{Phase: queue.Ended, Cause: queue.CauseAdmin, Text: "The Job was deleted"}
	if verdict != nil {
		job.Cause, job.Text = queue.CauseOther, words(verdict.Reason, verdict.Message)
		job.Started = r.job.Status.Succeeded+r.job.Status.Failed > 0
		if verdict.Type == batchv1.JobComplete {
			job.Cause, job.ExitKnown = "", true
			return job
		}
		switch verdict.Reason {
		case batchv1.JobReasonDeadlineExceeded:
			job.Cause = queue.CauseRunLimit
		case batchv1.JobReasonPodFailurePolicy: // See recordDisruption.
			job.Cause = queue.CausePreempted
		}
	}
	if r.stop != "" {
		job.Cause, job.Text = r.stop.cause()
	}
	return job
}

func (s stop) cause() (queue.Cause, string) {
	switch s {
	case stopMemory:
		return queue.CauseMemoryLimit, "Stopped by " + program + ": " + s.complaint()
	case stopNoSecret, stopOutdated:
		return queue.CauseOther, "Withdrawn by " + program + ": " + s.complaint()
	}
	return queue.CauseOwner, "Stopped by " + program
}

// complaint says what is wrong with a job that is stuck.
func (s stop) complaint() string {
	return map[stop]string{
		stopMemory:   "stuck at its memory limit",
		stopNoSecret: "its environment was never stored",
		stopOutdated: "it cannot start, and the Job template has changed",
	}[s]
}
