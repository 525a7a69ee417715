package kube

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	claimMissing = regexp.MustCompile(`persistentvolumeclaim "[^"]*" not found`)
	// inUse is what the scheduler says of a node that other pods are in the way on.
	inUse = regexp.MustCompile(`Insufficient|Too many pods|free ports|anti-affinity|topology spread|max volume count`)
)

// unscheduled says why the scheduler finds no node for a pod. That is judged by
// the nodes: the scheduler says "Insufficient" both of one that is full and of one
// that is too small, and "taint" both of one that is down and one that is another's.
func unscheduled(c corev1.PodCondition, d demand, known *inventory) queue.Job {
	text := words(c.Reason, c.Message)
	verdict, _, _ := strings.Cut(c.Message, "preemption:")
	switch {
	case claimMissing.MatchString(verdict):
		return siteFault(text)
	case c.Reason == corev1.PodReasonSchedulingGated, strings.Contains(strings.ToLower(verdict), "persistentvolumeclaim"):
		return pending(queue.WaitCondition, text)
	case c.Reason != corev1.PodReasonUnschedulable:
		return pending("", text)
	case strings.Contains(verdict, "no nodes available"):
		return pending(queue.WaitHostsDown, text)
	}

	best := pending(queue.WaitNoHost, text)
	for _, n := range known.nodes {
		if !d.fits(n) || !d.selects(n) {
			continue
		}
		taint, reserved := d.barredBy(n, isLasting)
		_, unwell := d.barredBy(n, isPassing)
		switch {
		case reserved && best.Wait == queue.WaitNoHost:
			help := fmt.Sprintf("Node %s is big enough, but has the taint %s. Ask for less, or tolerate it in Kubernetes.JobTemplate.", n.Name, taint.ToString())
			best = advised(queue.WaitNoHost, text, help)
		case reserved:
		case n.down || unwell:
			best = pending(queue.WaitHostsDown, text)
		case inUse.MatchString(verdict):
			return pending(queue.WaitBusy, text)
		default: // Something else is in the way, or the node has changed since.
			return pending("", text)
		}
	}
	return best
}
