// Package kubenodes is Kubernetes as a [cloud.Cluster]. A Node belongs to the
// instance that its providerID names.
package kubenodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

const (
	pageSize   = "500"
	unfinished = "status.phase!=Succeeded,status.phase!=Failed"
)

// Cluster talks to one API server.
type Cluster struct{ api *rest.RESTClient }

// New reads the credentials. It makes no call.
func New(settings *cloud.Settings) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = settings.Kubernetes.Kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, settings.Errorf("Kubernetes.Kubeconfig", "cannot load the credentials: %w", err).Fix("name a kubeconfig file")
	}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler = "cloud-nodes", rest.NoWarnings{}
	config.QPS, config.Burst = 100, 200
	api, err := rest.RESTClientFor(config)
	return &Cluster{api}, err
}

func (c *Cluster) nodes(ctx context.Context) (all []corev1.Node, err error) {
	for next := ""; ; {
		var page corev1.NodeList
		if err := c.api.Get().Resource("nodes").Param("limit", pageSize).Param("continue", next).Do(ctx).Into(&page); err != nil {
			return nil, fmt.Errorf("cannot list the Nodes: %w", err)
		}
		all, next = append(all, page.Items...), page.Continue
		if next == "" {
			return all, nil
		}
	}
}

// eachJob visits the unfinished pods that a selector finds, in any namespace, but
// for those that every Node has.
func (c *Cluster) eachJob(ctx context.Context, selector string, visit func(*corev1.Pod) error) error {
	for next := ""; ; {
		var page corev1.PodList
		request := c.api.Get().Resource("pods").Param("fieldSelector", selector+","+unfinished).Param("limit", pageSize).Param("continue", next)
		if err := request.Do(ctx).Into(&page); err != nil {
			return fmt.Errorf("cannot list the pods: %w", err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; isJob(pod) {
				if err := visit(pod); err != nil {
					return err
				}
			}
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

func isJob(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return !static && (owner == nil || owner.Kind != "DaemonSet")
}

// Hosts implements [cloud.Cluster]. A Node with no providerID goes by its name,
// since to take it for no one's would have its instance terminated under its pods.
func (c *Cluster) Hosts(ctx context.Context, instances []cloud.Instance) (map[string]cloud.Host, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	jobs := map[string]int{}
	if len(instances) > 0 {
		err = c.eachJob(ctx, "spec.nodeName!=", func(pod *corev1.Pod) error {
			jobs[pod.Spec.NodeName]++
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	byID, byName := map[string]cloud.Host{}, map[string]cloud.Host{}
	for _, node := range nodes {
		host := cloud.Host{Name: node.Name, Ready: isReady(&node), Closed: node.Spec.Unschedulable, Jobs: jobs[node.Name]}
		if node.Spec.ProviderID != "" {
			byID[path.Base(node.Spec.ProviderID)] = host
		} else {
			short, _, _ := strings.Cut(node.Name, ".")
			byName[short] = host
		}
	}
	found := map[string]cloud.Host{}
	for _, instance := range instances {
		if host := cmp.Or(byID[instance.ID], byName[instance.Name]); host.Name != "" {
			found[instance.ID] = host
		}
	}
	return found, nil
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// Join implements [cloud.Cluster]. A kubelet registers itself.
func (*Cluster) Join(context.Context, cloud.Instance) error { return nil }

// Close implements [cloud.Cluster].
func (c *Cluster) Close(ctx context.Context, hosts []string) error { return c.cordon(ctx, hosts, true) }

// Open implements [cloud.Cluster].
func (c *Cluster) Open(ctx context.Context, hosts []string) error { return c.cordon(ctx, hosts, false) }

func (c *Cluster) cordon(ctx context.Context, hosts []string, on bool) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	var errs []error
	for _, host := range hosts {
		errs = append(errs, c.api.Patch(types.MergePatchType).Resource("nodes").Name(host).Body(patch).Do(ctx).Error())
	}
	return cmp.Or(errs...)
}

// Remove implements [cloud.Cluster]. Left to Kubernetes, the pods of a deleted
// Node would linger for a minute or more.
func (c *Cluster) Remove(ctx context.Context, _ cloud.Instance, host string) error {
	if err := c.Close(ctx, []string{host}); err != nil {
		return ignoreNotFound(err)
	}
	err := c.eachJob(ctx, "spec.nodeName="+host, func(pod *corev1.Pod) error {
		atOnce := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		atOnce.GracePeriodSeconds = new(int64(0))
		return ignoreNotFound(c.api.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(atOnce).Do(ctx).Error())
	})
	if err != nil {
		return err
	}
	return ignoreNotFound(c.api.Delete().Resource("nodes").Name(host).Do(ctx).Error())
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// managedLabels mark the Nodes of EKS, GKE and AKS.
var managedLabels = []string{"eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/cluster"}

// Check tries each right by dry run, and refuses a managed cluster.
func (c *Cluster) Check(ctx context.Context) error {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if slices.ContainsFunc(managedLabels, func(label string) bool { return node.Labels[label] != "" }) {
			return advice.Errorf("this is a managed cluster, as Node %s shows", node.Name).Fix("use its own autoscaler, which sees the dispatcher's pending pods")
		}
	}
	const nobody = "cloud-nodes-check" // Rights are tested before the name is looked up.
	var errs []error
	for _, request := range []*rest.Request{
		c.api.Get().Resource("pods").Param("limit", "1"),
		c.api.Patch(types.MergePatchType).Resource("nodes").Name(nobody).Body([]byte("{}")).Param("dryRun", metav1.DryRunAll),
		c.api.Delete().Resource("nodes").Name(nobody).Param("dryRun", metav1.DryRunAll),
		c.api.Delete().Namespace(metav1.NamespaceDefault).Resource("pods").Name(nobody).Param("dryRun", metav1.DryRunAll),
	} {
		errs = append(errs, ignoreNotFound(request.Do(ctx).Error()))
	}
	if err := errors.Join(errs...); err != nil {
		return advice.Errorf("%w", err).Fix("grant the rights in the package's cloud-nodes-rbac.yaml")
	}
	return nil
}
