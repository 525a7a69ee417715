//go:build kube

package kubecli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"gopkg.in/check.v1"
)

// ClusterSuite runs the built program on a real cluster. Each case has a namespace
// and a service of its own.
type ClusterSuite struct {
	*servedQueue
	// shared is a directory that tasks see under the same name.
	shared string
}

// TestOnCluster runs the cases side by side, since they mostly wait. To choose
// some, say -run OnCluster/Quota.
func TestOnCluster(t *testing.T) {
	var group errgroup.Group
	group.SetLimit(8)
	for method := range reflect.TypeFor[*ClusterSuite]().Methods() {
		if !strings.HasPrefix(method.Name, "Test") {
			continue
		}
		group.Go(func() error {
			t.Run(method.Name, func(t *testing.T) {
				var report strings.Builder
				result := check.Run(&ClusterSuite{}, &check.RunConf{Filter: "^" + method.Name + "$", Output: &report})
				if !result.Passed() || result.Succeeded != 1 {
					t.Errorf("%s\n%s", result, &report)
				}
			})
			return nil
		})
	}
	_ = group.Wait() // Each case has reported for itself.
}

// site is what a case adds to the usual settings.
type site struct {
	limits string
	// pod and container hold more fields for the Job template, in YAML.
	pod, container string
}

func (s *ClusterSuite) settings(site site) string {
	return fmt.Sprintf(`
PollInterval: 500ms
CommandTimeout: 1m
Limits: %[2]s
Management: {Listen: "127.0.0.1:0"}
Standalone: {TES: {AllowedDirectories: [%[1]q]}}
Kubernetes:
  Grace: 3s
  ExitCodes: {3: The reference is missing.}
  JobTemplate:
    spec:
      template:
        spec: {
          volumes: [{name: shared, hostPath: {path: %[1]q, type: Directory}}],
          containers: [{volumeMounts: [{name: shared, mountPath: %[1]q}], %[4]s}], %[3]s}
`, s.shared, cmp.Or(site.limits, "{}"), site.pod, site.container)
}

func namespaceOf(c *check.C) string {
	return strings.ToLower(strings.TrimPrefix(c.TestName(), "ClusterSuite.Test"))
}

// serve makes the case's namespace, with the shipped rights, and starts its service.
func (s *ClusterSuite) serve(c *check.C, site site) {
	s.shared = c.MkDir()
	admin := &servedQueue{tester: c, namespace: namespaceOf(c)}
	rbac, err := os.ReadFile("../../../packaging/kubernetes/rbac.yaml")
	c.Assert(err, check.IsNil)
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: " + admin.namespace + "}}"
	for document := range strings.SplitSeq(string(rbac), "\n---\n") {
		if strings.Contains(document, "\nkind: Role") {
			manifest += "\n---\n" + strings.Replace(document, "\n  namespace: kube-dispatch", "", 1)
		}
	}
	admin.apply("%s", manifest)
	admin.kubectl("wait", "--for=create", "--timeout=2m", "serviceaccount/default")
	s.servedQueue = startService(c, c.MkDir(), admin.namespace, s.settings(site))
}

// Every case must leave nothing behind.
func (s *ClusterSuite) TearDownTest(c *check.C) {
	if s.servedQueue == nil || s.process == nil {
		return
	}
	s.tester = c
	defer s.close()
	if !c.Failed() {
		s.await("the namespace to be empty", func() bool { return len(s.objects()) == 0 })
	}
}

// touch makes a file in the shared directory, for a task that waits for it.
func (s *ClusterSuite) touch(name string) {
	s.must(os.WriteFile(filepath.Join(s.shared, name), nil, 0o600))
}

// ownNodes keeps a case's tasks to the nodes that it adds.
func ownNodes(c *check.C) string {
	return "nodeSelector: {case: " + namespaceOf(c) + "}, tolerations: [{key: case, operator: Exists}]"
}

// addNode shows the scheduler a node that has no kubelet. Other cases keep off it.
func (s *ClusterSuite) addNode(name string, cpus int, ready, moreTaints string) {
	s.apply(`{apiVersion: v1, kind: Node, metadata: {name: %s-%s, labels: {case: %[1]s}},
  spec: {taints: [{key: case, effect: NoSchedule}, %[5]s]},
  status: {capacity: {cpu: %[3]d, memory: 8Gi, pods: 110}, conditions: [{type: Ready, status: %[4]q}]}}`,
		s.namespace, name, cpus, ready, moreTaints)
}
