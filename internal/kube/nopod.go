package kube

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var (
	podNamePrefix = regexp.MustCompile(`^.*?pods "[^"]*" is forbidden: `)
	quotaAmounts  = regexp.MustCompile(`exceeded quota: .*, requested: (\S+), used: \S+, limited: (\S+)`)
	// As in "must specify limits.cpu for: main; requests.memory for: main,sidecar".
	quotaDemand = regexp.MustCompile(`([\w.]+) for: ([\w,-]+)`)
	// templateRefused is what would be said of any task's pod.
	templateRefused = regexp.MustCompile(`violates PodSecurity|service account|PriorityClass|RuntimeClass|security context constraint`)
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
		return advised(queue.WaitLimit, text, "Ask for what the namespace allows."), obstacle{troubleQuota, w.seen}
	case amounts != nil:
		return pending(queue.WaitLimit, text), obstacle{}
	case strings.Contains(text, "must specify"):
		if omitted := omittedByTask(text); omitted != nil {
			return advised(queue.WaitLimit, text, quotaAdvice(omitted)), obstacle{troubleQuota, w.seen}
		}
		return siteFault(text), obstacle{}
	case templateRefused.MatchString(text):
		return siteFault(text), obstacle{}
	case strings.Contains(w.message, "is forbidden"):
		return advised(queue.WaitHeld, text, "A policy of the cluster forbids its pod. Ask the cluster's administrator, or cancel it."), obstacle{}
	}
	return pending("", text), obstacle{}
}

// omittedByTask returns the amounts that a quota misses in the task's own container.
func omittedByTask(refusal string) (amounts []string) {
	for _, m := range quotaDemand.FindAllStringSubmatch(refusal, -1) {
		if slices.Contains(strings.Split(m[2], ","), mainContainer) {
			amounts = append(amounts, m[1])
		}
	}
	return amounts
}

// quotaAdvice names the flags for amounts such as requests.cpu and limits.memory.
func quotaAdvice(amounts []string) string {
	var flags []string
	for _, flag := range []struct{ resource, name string }{{"cpu", "--cpus"}, {"memory", "--memory"}} {
		if slices.ContainsFunc(amounts, func(amount string) bool { return strings.HasSuffix(amount, flag.resource) }) {
			flags = append(flags, flag.name)
		}
	}
	return fmt.Sprintf("Give %s, as the namespace's quota demands, or set defaults in Kubernetes.JobTemplate.", strings.Join(flags, " and "))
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
