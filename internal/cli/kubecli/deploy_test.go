//go:build kube

package kubecli

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// nodeAddress is where pods reach the tests. See scripts/kube-cluster.
const nodeAddress = "10.89.0.1"

// roll counts how often each task has run.
type roll struct {
	mu   sync.Mutex
	runs map[string]int
	// open lets the tasks end that have been kept waiting.
	open chan struct{}
}

// ServeHTTP keeps all but the first ten callers waiting.
func (r *roll) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.runs[request.URL.Path]++
	early := len(r.runs) <= 10
	r.mu.Unlock()
	if !early {
		<-r.open
	}
	fmt.Fprint(w, request.URL.Path)
}

func (r *roll) called() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.runs)
}

// forward makes the Service reachable from outside, until stop is called.
func (s *ClusterSuite) forward() (stop func()) {
	s.kubectl("wait", "--for=create", "--timeout=3m", "pod/kube-dispatch-0")
	s.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod/kube-dispatch-0")
	cmd := exec.Command("kubectl", "port-forward", "service/kube-dispatch", "9443")
	s.must(cmd.Start())
	return sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

// The manifests are applied as they are shipped. The cluster only gets a volume to claim.
func (s *ClusterSuite) TestADeployedServiceIsDeletedAmidFiftyTasks(c *check.C) {
	s.servedQueue = &servedQueue{tester: c, dir: c.MkDir(), namespace: "kube-dispatch"}
	s.output(exec.Command("ctr", "-n", "k8s.io", "images", "import", os.Getenv("SERVICE_IMAGE_FILE")))
	s.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: state}, spec: {
  capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], local: {path: %q},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]}]}}}}`, c.MkDir())
	const manifest = "../../../packaging/kubernetes/service.yaml"
	s.kubectl("apply", "-f", manifest)
	defer func() {
		log, _ := exec.Command("sh", "-c", "kubectl describe pod kube-dispatch-0; kubectl logs --tail=50 kube-dispatch-0").CombinedOutput()
		c.Logf("%s", log)
		s.kubectl("delete", "-f", manifest, "--cascade=foreground")
	}()
	stop := s.forward()
	defer stop()
	token := s.kubectl("exec", "kube-dispatch-0", "--", "kube-dispatch", "token", "create", "ann", "--role", "run")
	s.env = []string{"KUBE_DISPATCH_SERVER=https://127.0.0.1:9443", "KUBE_DISPATCH_TOKEN=" + token, "KUBECONFIG="}
	reachable := func() bool { return s.command("list").Run() == nil }
	s.await("the service", reachable)
	c.Check(s.refusal("submit", "--on-done", "true", "--", "true"), check.Matches, "(?s).*on.done.*")

	r := &roll{runs: map[string]int{}, open: make(chan struct{})}
	listener, err := net.Listen("tcp", nodeAddress+":0")
	c.Assert(err, check.IsNil)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	server.Start()
	defer server.Close()
	open := sync.OnceFunc(func() { close(r.open) })
	defer open()
	ids := strings.Fields(s.submit("wget -qO- "+server.URL+"/$LSB_JOBINDEX", "--array", "1-50%25", "--image", busybox, "--tag", "fifty"))
	c.Assert(ids, check.HasLen, 50)

	// Some have ended, some run, some are starting, and some have no Job yet.
	s.await("tasks to run", func() bool { return r.called() >= 20 })
	s.kubectl("delete", "pod", "kube-dispatch-0")
	stop()
	open()
	defer s.forward()()
	s.await("the new service", reachable)
	s.await("every task to run", func() bool { return r.called() == len(ids) })

	for i, id := range ids {
		path := fmt.Sprint("/", i+1)
		s.reach(id, task.Succeeded)
		c.Check(s.run("logs", id), check.Equals, path)
	}
	s.await("the Jobs to go", func() bool { return len(s.objects()) == 0 })
	server.Close()
	for path, runs := range r.runs {
		c.Check(runs, check.Equals, 1, check.Commentf(path))
	}
}
