package kube

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// trouble is a kind of thing that keeps a job from starting. It may pass, so it
// counts only if it is still seen after the grace time.
type trouble string

const (
	troubleImage    trouble = "image"
	troubleConfig   trouble = "configuration"
	troubleQuota    trouble = "quota"
	troubleSite     trouble = "site"      // Not the task's fault, so it never fails the task.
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

func advised(wait queue.Wait, text, help string) queue.Job {
	return pending(wait, text).With(queue.Details{Help: help})
}

// siteFault is the wait of a job that would start if the site were in order.
func siteFault(text string) queue.Job {
	return advised(queue.WaitSite, text, "An administrator must mend that in the cluster, or correct Kubernetes.JobTemplate and restart the service.")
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
func (r *record) podWait(p pod, now time.Time, known *inventory) (queue.Job, obstacle) {
	scheduled := p.condition(corev1.PodScheduled)
	switch {
	case p.Status.Phase == corev1.PodUnknown:
		return running(p), obstacle{}
	case scheduled.Status == corev1.ConditionFalse:
		return unscheduled(scheduled, p.demand, known), obstacle{}
	case p.Spec.NodeName == "" && scheduled.Status != corev1.ConditionTrue:
		return pending(queue.WaitTurn, ""), obstacle{}
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		w := status.State.Waiting
		if w == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, w.Reason) {
			continue
		}
		job, kind := r.containerWait(*w)
		if status.Name != mainContainer { // It is the template's, or a webhook's.
			kind = troubleSite
			if job.Wait == queue.WaitNever {
				job = siteFault(job.Text)
			}
		}
		return job, obstacle{kind, now}
	}
	// Only an event tells of a volume or a network that cannot be set up.
	if w := r.warning; w.object == p.UID && w.reason != "" && w.reason != reasonNoPullSecret &&
		p.condition(corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue {
		if absent.MatchString(w.message) {
			return siteFault(words(w.reason, w.message)), obstacle{}
		}
		return pending(queue.WaitStarting, words(w.reason, w.message)), obstacle{troubleSite, w.seen}
	}
	return pending(queue.WaitStarting, cmp.Or(p.main().State.Waiting, &corev1.ContainerStateWaiting{}).Reason), obstacle{}
}

var (
	// absent is said of something that the template names, and the site lacks.
	absent = regexp.MustCompile(`(?i)(secret|configmap) "[^"]*" not found|couldn't find key|non-existent \w+ key|hostPath type check failed|seccomp profile`)
	// nodeCutOff is said by a node that the API server is too slow for.
	nodeCutOff = regexp.MustCompile(`failed to sync \w+ cache`)

	backOffPrefix = regexp.MustCompile(`^Back-off pulling image "[^"]*": (\w+): `)
	noSuchImage   = regexp.MustCompile(`: not found$|manifest unknown`)
	// Many registries say this of a repository that does not exist, too.
	pullDenied = regexp.MustCompile(`(?i)401 Unauthorized|403 Forbidden|access denied|authorization failed|unauthorized:|denied:`)
)

// containerWait reads why a container cannot be created.
func (r *record) containerWait(w corev1.ContainerStateWaiting) (queue.Job, trouble) {
	text := words(w.Reason, w.Message)
	switch w.Reason {
	case "InvalidImageName":
		return pending(queue.WaitNever, text), ""
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable":
		return r.pullWait(w.Reason, w.Message)
	}
	switch {
	case w.Message == fmt.Sprintf("secret %q not found", r.name):
		return pending(queue.WaitStarting, text), troubleNoSecret
	case absent.MatchString(w.Message):
		return siteFault(text), ""
	case nodeCutOff.MatchString(w.Message):
		return pending(queue.WaitStarting, text), troubleSite
	}
	return pending(queue.WaitStarting, text), troubleConfig
}

// pullWait gives the same words for a failed pull and for the pause after it. A
// registry that answers needs no grace, unless the image is known to be sound.
func (r *record) pullWait(reason, message string) (queue.Job, trouble) {
	if m := backOffPrefix.FindStringSubmatch(message); m != nil {
		reason, message = m[1], message[len(m[0]):]
	}
	text := words(reason, message)
	switch {
	case noSuchImage.MatchString(message):
		return advised(queue.WaitNever, text, "Check the image's name and tag."), ""
	case pullDenied.MatchString(message) && r.warning.reason == reasonNoPullSecret:
		return siteFault(words(r.warning.reason, r.warning.message)), ""
	case r.imageHasRun:
		return pending(queue.WaitStarting, text), troubleSite
	case pullDenied.MatchString(message):
		return advised(queue.WaitNever, text, "The registry has no such repository, or wants a login. Check the image's name, and the imagePullSecrets in Kubernetes.JobTemplate."), ""
	}
	return pending(queue.WaitStarting, text), troubleImage
}
