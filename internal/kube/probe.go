package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	{kind: nodes, verbs: []string{"list"}, without: "a task too big for any node waits, unless the settings declare Hosts"},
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
	return append(findings, b.probeJob(ctx), b.probeHosts(ctx))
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
