package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// inventory is the nodes that the template selects, as they were at one time.
type inventory struct {
	nodes []node
	// takenAt is zero if they have never been listed.
	takenAt time.Time
}

// node is what the scheduler goes by.
type node struct {
	// Node holds only the name, the labels and the taints.
	*corev1.Node
	// room is what it has for pods, less what DaemonSets hold for good.
	room corev1.ResourceList
	// down is set if it is not ready, or is cordoned.
	down bool
}

func newNode(n corev1.Node, daemons []demand) node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	made := node{
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}, Spec: corev1.NodeSpec{Taints: n.Spec.Taints}},
		room: n.Status.Allocatable.DeepCopy(), down: !ready || n.Spec.Unschedulable,
	}
	for _, daemon := range daemons {
		if _, barred := daemon.barredBy(made, isLasting); barred || !daemon.selects(made) {
			continue
		}
		for name, held := range daemon.requests {
			if left, ok := made.room[name]; ok && left.Cmp(held) >= 0 {
				left.Sub(held)
				made.room[name] = left
			}
		}
	}
	return made
}

// passingTaints begin the keys of the taints on a node that is unwell, is
// starting, or is being removed.
var passingTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node.cilium.io/",
	"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt", "karpenter.sh/unregistered",
}

func isPassing(t corev1.Taint) bool {
	return slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(t.Key, prefix) })
}

// isLasting reports whether a taint reserves its node for other work.
func isLasting(t corev1.Taint) bool { return !isPassing(t) }

// demand is what a pod asks of a node.
type demand struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	requests    corev1.ResourceList
}

func demandOf(spec corev1.PodSpec) demand {
	p := &corev1.Pod{Spec: spec}
	return demand{nodeaffinity.GetRequiredNodeAffinity(p), spec.Tolerations, resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{})}
}

func (d demand) selects(n node) bool {
	matches, _ := d.affinity.Match(n.Node) // A rule that cannot be read matches nothing.
	return matches
}

// barredBy returns a taint of that sort which keeps the pod off the node.
func (d demand) barredBy(n node, sort func(corev1.Taint) bool) (corev1.Taint, bool) {
	bars := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && sort(*t) }
	return schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, n.Spec.Taints, d.tolerations, bars, true)
}

// fits reports whether the pod would fit if nothing but DaemonSets ran there. A
// node that has yet to report its size has the benefit of the doubt.
func (d demand) fits(n node) bool {
	for name, amount := range d.requests {
		if amount.Cmp(n.room[name]) > 0 {
			return n.room.Memory().IsZero()
		}
	}
	return true
}

// takeInventory lists the nodes. DaemonSets that cannot be listed count for
// nothing, which errs on the side of letting a task wait.
func (b *Backend) takeInventory(ctx context.Context) (*inventory, error) {
	taken := &inventory{takenAt: time.Now()}
	var daemons []demand
	var sets appsv1.DaemonSetList
	if b.api.list(ctx, daemonSets, metav1.ListOptions{}, &sets) == nil {
		for _, set := range sets.Items {
			if set.Status.DesiredNumberScheduled > 0 && set.Spec.Template.Spec.NodeName == "" {
				daemons = append(daemons, demandOf(set.Spec.Template.Spec))
			}
		}
	}
	page := metav1.ListOptions{LabelSelector: labels.Set(b.template.Spec.Template.Spec.NodeSelector).String(), Limit: 500}
	for more := true; more; more = page.Continue != "" {
		var list corev1.NodeList
		if err := b.api.list(ctx, nodes, page, &list); err != nil {
			return nil, err
		}
		for _, n := range list.Items {
			taken.nodes = append(taken.nodes, newNode(n, daemons))
		}
		page.Continue = list.Continue
	}
	b.inventory.Store(taken)
	return taken, nil
}

// Hosts returns the most that a task may ask of each node that the template
// selects. Tainted nodes count, since a taint may be lifted. It never returns
// [errors.ErrUnsupported], which would cancel jobs: a busy cluster gives the same
// reason as a small one.
func (b *Backend) Hosts(ctx context.Context) ([]dispatch.Size, error) {
	taken, err := b.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	if len(taken.nodes) == 0 {
		return nil, errors.New("the cluster has no node that tasks may use at present")
	}
	sizes := make([]dispatch.Size, len(taken.nodes))
	for i, n := range taken.nodes {
		sizes[i] = nodeSize(n.room)
	}
	return sizes, nil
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

// inventoryPolls is how old the inventory may be while a pod finds no node.
const inventoryPolls = 3

// refreshInventory makes no request while every pod has a node.
func (b *Backend) refreshInventory(ctx context.Context) {
	needed := false
	b.view.each(func(r *record) {
		p, ok := r.pod()
		needed = needed || ok && !p.over() && p.condition(corev1.PodScheduled).Status == corev1.ConditionFalse
	})
	if needed && time.Since(b.inventory.Load().takenAt) >= inventoryPolls*b.opts.PollInterval {
		ctx, cancel := context.WithTimeout(ctx, b.patience())
		defer cancel()
		_, _ = b.takeInventory(ctx) // The last one stands, and a call of Hosts reports the failure.
	}
}
