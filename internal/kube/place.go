package kube

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
