package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
)

type label struct{ key, value string }

// spotLabels are how EKS, Karpenter, GKE and AKS mark a spot node. Where such a
// node is tainted, the taint has the same key and value.
var spotLabels = []label{
	{"eks.amazonaws.com/capacityType", "SPOT"},
	{"karpenter.sh/capacity-type", "spot"},
	{"cloud.google.com/gke-spot", "true"},
	{"cloud.google.com/gke-preemptible", "true"},
	{"kubernetes.azure.com/scalesetpriority", "spot"},
}

// place keeps a pod off the hosts to avoid, and either draws it to spot nodes
// or keeps it off them, all within what the template allows. A template whose
// nodeSelector names spot nodes has chosen them for every task.
func place(pod *corev1.PodSpec, preemptible bool, avoid []string) {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	affinity := pod.Affinity.NodeAffinity
	rule := func(key string, op corev1.NodeSelectorOperator, value string) []corev1.NodeSelectorRequirement {
		return []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: []string{value}}}
	}

	var must corev1.NodeSelectorTerm
	onlySpot := slices.ContainsFunc(spotLabels, func(spot label) bool { return pod.NodeSelector[spot.key] == spot.value })
	for _, spot := range spotLabels {
		if preemptible {
			affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
				corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{
					MatchExpressions: rule(spot.key, corev1.NodeSelectorOpIn, spot.value),
				}})
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: spot.key, Value: spot.value, Effect: corev1.TaintEffectNoSchedule})
		} else if !onlySpot {
			must.MatchExpressions = append(must.MatchExpressions, rule(spot.key, corev1.NodeSelectorOpNotIn, spot.value)...)
		}
	}
	for _, host := range avoid {
		must.MatchFields = append(must.MatchFields, rule(metav1.ObjectNameField, corev1.NodeSelectorOpNotIn, host)...)
	}
	if must.MatchExpressions == nil && must.MatchFields == nil {
		return
	}
	// A node need meet only one term, so each term gets all of our rules.
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution,
		&corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, must.MatchExpressions...)
		term.MatchFields = append(term.MatchFields, must.MatchFields...)
	}
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = required
}

// Hosts returns the most that a task may ask of each node that the template
// selects. It never returns [errors.ErrUnsupported], which would cancel jobs:
// a busy cluster gives the same reason as a small one.
func (b *Backend) Hosts(ctx context.Context) ([]dispatch.Size, error) {
	var sizes []dispatch.Size
	page := metav1.ListOptions{LabelSelector: labels.Set(b.template.Spec.Template.Spec.NodeSelector).String(), Limit: 500}
	for more := true; more; more = page.Continue != "" {
		var list corev1.NodeList
		if err := b.api.list(ctx, nodes, page, &list); err != nil {
			return nil, err
		}
		for _, node := range list.Items {
			sizes = append(sizes, nodeSize(node.Status.Allocatable))
		}
		page.Continue = list.Continue
	}
	if len(sizes) == 0 {
		return nil, errors.New("the cluster has no node that tasks may use at present")
	}
	b.sizes.Store(&sizes)
	return slices.Clone(sizes), nil
}

func nodeSize(has corev1.ResourceList) dispatch.Size {
	size := taskSize(has)
	if has.Memory().IsZero() { // It has yet to report.
		return dispatch.Size{CPUs: dispatch.Unknown, Memory: dispatch.Unknown, Scratch: dispatch.Unknown, GPUs: dispatch.Unknown}
	}
	if has.StorageEphemeral().IsZero() {
		size.Scratch = dispatch.Unknown
	}
	// A node whose device plug-in restarts reports that it has zero.
	if _, named := has[resourceGPU]; named && size.GPUs == 0 {
		size.GPUs = dispatch.Unknown
	}
	return size
}

// taskSize undoes reserve.
func taskSize(r corev1.ResourceList) dispatch.Size {
	return dispatch.Size{
		CPUs:    int(r.Cpu().MilliValue() / 1000),
		Memory:  max(r.Memory().Value()-overhead, 0),
		Scratch: max(r.StorageEphemeral().Value()-overhead, 0),
		GPUs:    int(r.Name(resourceGPU, "").Value()),
	}
}

// fitsAny reports whether some host is known to be big enough.
func fitsAny(need dispatch.Size, hosts []dispatch.Size) bool {
	return slices.ContainsFunc(hosts, func(has dispatch.Size) bool {
		return hostsize.On(hostsize.Size(need), hostsize.Size(has)) == hostsize.Fits
	})
}
