package kube

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// trouble is a kind of thing that keeps a job from starting. It may pass, so it
// ends the job only if it is still seen after the grace time.
type trouble string

const (
	troubleImage    trouble = "image"
	troubleConfig   trouble = "configuration"
	troubleMount    trouble = "mount"
	troubleQuota    trouble = "quota"
	troubleNoSecret trouble = "no secret" // Our own fault: see Submit.
)

// obstacle is a trouble, and when it was last known to hold.
type obstacle struct {
	trouble trouble
	seen    time.Time
}

func pending(wait queue.Wait, text string) queue.Job {
	return queue.Job{Phase: queue.Pending, Wait: wait, Text: text}
}

// words joins a reason and its message, either of which may be missing.
func words(reason, message string) string {
	if message = strings.TrimSpace(message); reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

func running(p pod) queue.Job {
	job := queue.Job{Phase: queue.Running}
	if c, ok := p.disruption(); ok {
		job.Text = words(c.Reason, c.Message)
	} else if p.DeletionTimestamp != nil {
		job.Text = "Terminating"
	}
	// When a node falls silent, its pods are marked unready over its head.
	silent := p.condition(corev1.PodReady).Status == corev1.ConditionFalse &&
		p.condition(corev1.ContainersReady).Status == corev1.ConditionTrue && len(p.Spec.ReadinessGates) == 0
	if silent || p.Status.Phase == corev1.PodUnknown {
		job.Phase, job.Text = queue.Unreachable, cmp.Or(words(p.Status.Reason, p.Status.Message), job.Text, "NodeNotReady")
	}
	return job
}

// podWait says why a pod has not started.
func (r *record) podWait(p pod, now time.Time, hosts []dispatch.Size) (queue.Job, obstacle) {
	scheduled := p.condition(corev1.PodScheduled)
	switch {
	case p.Status.Phase == corev1.PodUnknown:
		return running(p), obstacle{}
	case scheduled.Status == corev1.ConditionFalse:
		return unscheduled(scheduled, fitsAny(taskSize(p.resources().Requests), hosts)), obstacle{}
	case p.Spec.NodeName == "" && scheduled.Status != corev1.ConditionTrue:
		return pending(queue.WaitTurn, ""), obstacle{}
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if status.State.Waiting == nil {
			continue
		}
		reason, message := status.State.Waiting.Reason, status.State.Waiting.Message
		switch reason {
		case "", "ContainerCreating", "PodInitializing":
			continue
		case "InvalidImageName":
			return pending(queue.WaitNever, words(reason, message)), obstacle{}
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable":
			return pullWait(reason, message), obstacle{troubleImage, now}
		}
		if message == fmt.Sprintf("secret %q not found", r.name) {
			return pending(queue.WaitStarting, words(reason, message)), obstacle{troubleNoSecret, now}
		}
		return pending(queue.WaitStarting, words(reason, message)), obstacle{troubleConfig, now}
	}
	// Only an event tells of a volume or a network that cannot be set up.
	if w := r.warning; w.object == p.UID && w.reason != "" &&
		p.condition(corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue {
		job := pending(queue.WaitStarting, words(w.reason, w.message))
		if w.reason == reasonNoSandbox { // The node's trouble, not the job's.
			return job, obstacle{}
		}
		return job, obstacle{troubleMount, w.seen}
	}
	return pending(queue.WaitStarting, cmp.Or(p.main().State.Waiting, &corev1.ContainerStateWaiting{}).Reason), obstacle{}
}

var (
	backOffPrefix = regexp.MustCompile(`^Back-off pulling image "[^"]*": (\w+): `)
	noSuchImage   = regexp.MustCompile(`: not found$|manifest unknown`)
)

// pullWait gives the same words for a failed pull and for the pause after it.
// A registry that answers "no such image" needs no grace.
func pullWait(reason, message string) queue.Job {
	if m := backOffPrefix.FindStringSubmatch(message); m != nil {
		reason, message = m[1], message[len(m[0]):]
	}
	if noSuchImage.MatchString(message) {
		return pending(queue.WaitNever, words(reason, message))
	}
	return pending(queue.WaitStarting, words(reason, message))
}

// unscheduled reads the scheduler's verdict. It says "Insufficient" both of a
// node that is full and of one that is too small.
func unscheduled(c corev1.PodCondition, fits bool) queue.Job {
	verdict, _, _ := strings.Cut(c.Message, "preemption:")
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(verdict, phrase) })
	}
	wait := queue.WaitNoHost
	switch {
	case c.Reason == corev1.PodReasonSchedulingGated, says("persistentvolumeclaim", "PersistentVolumeClaim"):
		wait = queue.WaitCondition
	case c.Reason != corev1.PodReasonUnschedulable:
		wait = ""
	case fits && says("Insufficient", "Too many pods"):
		wait = queue.WaitBusy
	case says("no nodes available"), fits && says("were unschedulable", "node.kubernetes.io/"):
		wait = queue.WaitHostsDown
	}
	return pending(wait, words(c.Reason, c.Message))
}

var (
	podNamePrefix = regexp.MustCompile(`^.*?pods "[^"]*" is forbidden: `)
	quotaAmounts  = regexp.MustCompile(`exceeded quota: .*, requested: (\S+), used: \S+, limited: (\S+)`)
)

// jobWait says why a Job has no pod.
func (r *record) jobWait(verdict *batchv1.JobCondition) (queue.Job, obstacle) {
	w := r.warning
	switch {
	case verdict != nil || r.job.DeletionTimestamp != nil:
		return pending(queue.WaitTurn, "Terminating"), obstacle{}
	case r.suspended() && r.job.Labels[labelQueue] != "":
		return pending(queue.WaitLimit, "Suspended until Kueue admits it to "+r.job.Labels[labelQueue]), obstacle{}
	case r.suspended():
		return pending(queue.WaitHeld, "Suspended"), obstacle{}
	case w.reason == "" || w.object != r.job.UID:
		return pending(queue.WaitTurn, ""), obstacle{}
	}
	// Each try names another pod, and the words should stay the same.
	text := words(w.reason, podNamePrefix.ReplaceAllString(w.message, ""))
	amounts := quotaAmounts.FindStringSubmatch(text)
	switch {
	case amounts != nil && overQuota(amounts[1], amounts[2]), strings.Contains(text, " usage per "): // Of a LimitRange.
		return pending(queue.WaitLimit, text), obstacle{troubleQuota, w.seen}
	case amounts != nil:
		return pending(queue.WaitLimit, text), obstacle{}
	case strings.Contains(w.message, "is forbidden"): // A policy, or a missing service account.
		return pending(queue.WaitHeld, text), obstacle{}
	}
	return pending("", text), obstacle{}
}

// overQuota reports whether a request, such as "pods=1,requests.cpu=8", would
// exceed the limits in an empty namespace. A limit of zero on what every pod
// needs is a namespace closed for now, which must not drain the queue.
func overQuota(requested, limited string) bool {
	limits := quantities(limited)
	for name, amount := range quantities(requested) {
		limit, ok := limits[name]
		if ok && amount.Cmp(limit) > 0 && (!limit.IsZero() || strings.HasSuffix(name, string(resourceGPU))) {
			return true
		}
	}
	return false
}

var plainQuantity = regexp.MustCompile(`^[0-9.]{1,30}[a-zA-Z]{0,2}$`)

func quantities(list string) map[string]resource.Quantity {
	amounts := map[string]resource.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		if name, text, _ := strings.Cut(pair, "="); plainQuantity.MatchString(text) {
			if amount, err := resource.ParseQuantity(text); err == nil {
				amounts[name] = amount
			}
		}
	}
	return amounts
}
