package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// Finding is the result of one step of [Backend.Probe].
type Finding struct {
	Step, Detail string
	// Fix is empty if the step went well.
	Fix string
	// Optional is set if the service works, less well, without the fix.
	Optional bool
}

// permission is something that the service does. Those without which it still
// works say what is lost.
type permission struct {
	kind        kind
	subresource string
	verbs       []string
	without     string
}

var permissions = []permission{
	{kind: jobs, verbs: []string{"create", "list", "watch", "delete"}},
	{kind: pods, verbs: []string{"list", "watch", "patch", "delete"}},
	{kind: pods, subresource: "log", verbs: []string{"get"}},
	{kind: events, verbs: []string{"list", "watch"}},
	{kind: secrets, verbs: []string{"create"}},
	{kind: podMetrics, verbs: []string{"list"}, without: "a pod stuck at its memory limit is not noticed"},
	{kind: quotas, verbs: []string{"list"}, without: "this check cannot tell what a quota demands of tasks"},
	{kind: limitRanges, verbs: []string{"list"}, without: "this check cannot tell what a quota demands of tasks"},
	{kind: nodes, verbs: []string{"list"}, without: "a task too big for any node waits, unless the settings declare Hosts"},
	{kind: daemonSets, verbs: []string{"list"}, without: "a task that fits no node beside its DaemonSets waits, as on a busy cluster"},
}

// Probe tries the API server, each permission and a dry run of a Job. It
// changes nothing, and does not need Watch.
func (b *Backend) Probe(ctx context.Context) []Finding {
	server := b.probeServer(ctx)
	findings := []Finding{server}
	if server.Fix != "" {
		return findings
	}
	for _, p := range permissions {
		findings = append(findings, b.probePermission(ctx, p))
	}
	return append(findings, b.probeJob(ctx), b.probeQuotas(ctx), b.probeHosts(ctx))
}

func (b *Backend) probeServer(ctx context.Context) Finding {
	const step = "API server"
	var server struct{ GitVersion string }
	body, err := b.api.ping(ctx)
	if err == nil {
		err = json.Unmarshal(body, &server)
	}
	if err != nil {
		return Finding{Step: step, Detail: err.Error(), Fix: cmp.Or(siteHelp(err),
			"Check that this host can reach "+b.api.host+", or correct Kubernetes.Kubeconfig.")}
	}
	return Finding{Step: step, Detail: fmt.Sprintf("%s at %s, namespace %s", server.GitVersion, b.api.host, b.api.namespace)}
}

func (b *Backend) probePermission(ctx context.Context, p permission) Finding {
	name := strings.Trim(p.kind.name+"."+p.kind.group, ".")
	if p.subresource != "" {
		name += "/" + p.subresource
	}
	finding := Finding{Step: "Access to " + name, Detail: strings.Join(p.verbs, ", "), Optional: p.without != ""}
	namespace, role := b.api.namespace, "a Role in namespace "+b.api.namespace
	if p.kind.clusterWide {
		namespace, role = "", "a ClusterRole"
	}
	var denied []string
	for _, verb := range p.verbs {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: p.kind.group, Resource: p.kind.name, Subresource: p.subresource,
		}
		if err := b.api.create(ctx, reviews, review); err != nil {
			finding.Detail, finding.Fix = err.Error(), "Check the service's credentials: any account may ask what it is allowed."
			return finding
		}
		if !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	if denied != nil {
		verbs := strings.Join(denied, ", ")
		finding.Detail = "may not " + verbs
		if p.without != "" {
			finding.Detail += ", so " + p.without
		}
		finding.Fix = fmt.Sprintf("Grant %s on %s in %s, as rbac.yaml does.", verbs, name, role)
	}
	return finding
}

// probeJob shows the template to the server's validation and policies.
func (b *Backend) probeJob(ctx context.Context) Finding {
	const step, fix = "Dry run of a Job", "Correct Kubernetes.JobTemplate."
	job, _ := b.manifest(dispatch.Submission{Container: "check", Spec: dispatch.Spec{
		Image: cmp.Or(b.opts.DefaultImage, "busybox"), Command: []string{"true"}, Size: dispatch.Size{CPUs: 1},
	}})
	result := b.api.rehearse(ctx, jobs, job)
	if err := result.Error(); err != nil && !apierrors.IsAlreadyExists(err) {
		return Finding{Step: step, Detail: err.Error(), Fix: cmp.Or(siteHelp(err), fix)}
	}
	// Pod security only warns of a Job whose pods it would refuse.
	if warnings := result.Warnings(); len(warnings) > 0 {
		return Finding{Step: step, Detail: warnings[0].Text, Fix: fix, Optional: true}
	}
	return Finding{Step: step, Detail: "accepted"}
}

// probeQuotas finds out whether a task that asks for nothing would get a pod.
func (b *Backend) probeQuotas(ctx context.Context) Finding {
	const step = "Quotas"
	var quotaList corev1.ResourceQuotaList
	var rangeList corev1.LimitRangeList
	if b.api.list(ctx, quotas, metav1.ListOptions{}, &quotaList) != nil || b.api.list(ctx, limitRanges, metav1.ListOptions{}, &rangeList) != nil {
		return Finding{Step: step, Detail: "not known, since they cannot be listed"}
	}
	missing := unmetDemands(quotaList.Items, rangeList.Items, b.template.Spec.Template.Spec.Containers[0].Resources)
	if missing != nil {
		return Finding{Step: step, Detail: "a task gets no pod unless it states " + strings.Join(missing, " and "), Fix: quotaAdvice(missing), Optional: true}
	}
	return Finding{Step: step, Detail: "a task need not say how big it is"}
}

// unmetDemands returns the amounts that quotas make every container state, and for
// which neither the template nor a LimitRange has a default.
func unmetDemands(quotas []corev1.ResourceQuota, ranges []corev1.LimitRange, template corev1.ResourceRequirements) (missing []string) {
	defaults := []corev1.ResourceRequirements{template}
	for _, r := range ranges {
		for _, item := range r.Spec.Limits {
			defaults = append(defaults, corev1.ResourceRequirements{Requests: item.DefaultRequest, Limits: item.Default})
		}
	}
	for _, amount := range []string{"cpu", "requests.cpu", "limits.cpu", "memory", "requests.memory", "limits.memory"} {
		demanded := slices.ContainsFunc(quotas, func(q corev1.ResourceQuota) bool {
			_, limited := q.Spec.Hard[corev1.ResourceName(amount)]
			return limited && len(q.Spec.Scopes) == 0 && q.Spec.ScopeSelector == nil
		})
		name := corev1.ResourceName(amount[strings.IndexByte(amount, '.')+1:])
		given := slices.ContainsFunc(defaults, func(d corev1.ResourceRequirements) bool {
			_, hasRequest := d.Requests[name]
			_, hasLimit := d.Limits[name] // A limit stands in for a request.
			return hasLimit || hasRequest && !strings.HasPrefix(amount, "limits.")
		})
		if demanded && !given {
			missing = append(missing, amount)
		}
	}
	return missing
}

func (b *Backend) probeHosts(ctx context.Context) Finding {
	const step = "Node sizes"
	sizes, err := b.Hosts(ctx)
	if err != nil {
		return Finding{Step: step, Detail: err.Error(), Optional: true, Fix: "Declare Hosts in the settings, or check the template's nodeSelector."}
	}
	var cpus int
	var memory int64
	for _, size := range sizes {
		cpus, memory = max(cpus, size.CPUs), max(memory, size.Memory)
	}
	return Finding{Step: step, Detail: fmt.Sprintf("a task may ask for up to %d CPUs and %s", cpus, units.FormatSize(memory))}
}

// siteHelp returns the fix for an error that is the site's fault, or "".
func siteHelp(err error) string {
	if refusal := classifyRefusal(err); refusal.Class == dispatch.SiteFault {
		return refusal.Help
	}
	return ""
}
