package kube

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// kind is a kind of object, as the API's paths name it.
type kind struct {
	group, version, name string
	clusterWide          bool
}

var (
	jobs        = kind{group: "batch", version: "v1", name: "jobs"}
	pods        = kind{version: "v1", name: "pods"}
	events      = kind{version: "v1", name: "events"}
	secrets     = kind{version: "v1", name: "secrets"}
	nodes       = kind{version: "v1", name: "nodes", clusterWide: true}
	quotas      = kind{version: "v1", name: "resourcequotas"}
	limitRanges = kind{version: "v1", name: "limitranges"}
	daemonSets  = kind{group: "apps", version: "v1", name: "daemonsets", clusterWide: true}
	podMetrics  = kind{group: "metrics.k8s.io", version: "v1beta1", name: "pods"}
	reviews     = kind{group: "authorization.k8s.io", version: "v1", name: "selfsubjectaccessreviews", clusterWide: true}
)

// client talks to the API server. It stands in for client-go's typed clients,
// each of which links every API group.
type client struct {
	kubeconfig, host, namespace string
	rest                        atomic.Pointer[rest.RESTClient]
}

func connect(kubeconfig, namespace string) (*client, error) {
	c := &client{kubeconfig: kubeconfig, namespace: namespace}
	switch err := c.load(); {
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("found no credentials for Kubernetes: set Kubernetes.Kubeconfig or KUBECONFIG, or run the service in a pod")
	case err != nil:
		return nil, fmt.Errorf("cannot load the credentials for Kubernetes: %w", err)
	}
	return c, nil
}

// load reads the credentials. The first call fixes the server and the
// namespace, so that a change of kubectl's context cannot move the service.
func (c *client) load() error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.kubeconfig, nil
	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := source.ClientConfig()
	if err != nil {
		return err
	}
	if c.namespace == "" {
		if c.namespace, _, err = source.Namespace(); err != nil {
			return err
		}
	}
	if c.host == "" {
		c.host = config.Host
	} else if config.Host != c.host {
		return fmt.Errorf("the kubeconfig now names %s, not %s", config.Host, c.host)
	}

	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, batchv1.AddToScheme, appsv1.AddToScheme, authorizationv1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return err
	}
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	release, _ := version.Get()
	config.UserAgent = program + "/" + release
	config.WarningHandler = rest.NoWarnings{}
	config.QPS, config.Burst = 100, 200
	loaded, err := rest.RESTClientFor(config)
	if err != nil {
		return err
	}
	c.rest.Store(loaded)
	return nil
}

// ping asks whether the API server answers. client-go renews token files,
// certificate files and plug-ins' tokens; a credential written in the
// kubeconfig itself is read again here, once it is refused.
func (c *client) ping(ctx context.Context) ([]byte, error) {
	result := c.rest.Load().Get().AbsPath("/version").Do(ctx)
	if err := result.Error(); apierrors.IsUnauthorized(err) {
		return nil, errors.Join(err, c.load())
	} else if err != nil {
		return nil, err
	}
	return result.Raw()
}

func (c *client) request(verb string, k kind) *rest.Request {
	prefix := path.Join("/apis", k.group, k.version)
	if k.group == "" {
		prefix = path.Join("/api", k.version)
	}
	return c.rest.Load().Verb(verb).AbsPath(prefix).NamespaceIfScoped(c.namespace, !k.clusterWide).Resource(k.name)
}

func (c *client) query(k kind, opts metav1.ListOptions) *rest.Request {
	return c.request("GET", k).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c *client) list(ctx context.Context, k kind, opts metav1.ListOptions, into runtime.Object) error {
	if err := c.query(k, opts).Do(ctx).Into(into); err != nil {
		return fmt.Errorf("cannot list %s: %w", k.name, err)
	}
	return nil
}

// create stores an object and fills in what the server added.
func (c *client) create(ctx context.Context, k kind, object runtime.Object) error {
	return c.request("POST", k).Body(object).Do(ctx).Into(object)
}

// rehearse asks whether an object would be accepted.
func (c *client) rehearse(ctx context.Context, k kind, object runtime.Object) rest.Result {
	return c.request("POST", k).Param("dryRun", metav1.DryRunAll).Body(object).Do(ctx)
}

// delete removes this very object, and no later one of its name.
func (c *client) delete(ctx context.Context, k kind, object metav1.Object, opts metav1.DeleteOptions) error {
	opts.Preconditions = metav1.NewUIDPreconditions(string(object.GetUID()))
	err := c.request("DELETE", k).Name(object.GetName()).Body(&opts).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("cannot delete %s/%s: %w", k.name, object.GetName(), err)
	}
	return nil
}
