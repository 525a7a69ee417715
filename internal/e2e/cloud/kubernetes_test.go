//go:build cloud

package cloud

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/gce/gcetest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// apiServer is etcd and Kubernetes's API server. With no kubelet or controller,
// Nodes and pods are what the test says that they are.
type apiServer struct {
	c      *check.C
	dir    string
	server *testkit.Service
}

func freePort(c *check.C) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://127.0.0.1:%d", certificate-authority: certs/apiserver.crt}}],
  users: [{name: test, user: {token: %s}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`

// startAPIServer writes admin.kubeconfig, and scaler.kubeconfig, which has no rights yet.
func (s *Suite) startAPIServer(c *check.C) (k apiServer, stop func()) {
	start := func(program, args string) *testkit.Service {
		cmd := exec.Command(tool("kube/bin/"+program), strings.Fields(args)...)
		cmd.Dir, cmd.Env = s.dir, []string{}
		return testkit.Start(c, cmd)
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.Assert(err, check.IsNil)
	s.write(c, "sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	s.write(c, "tokens.csv", "admin,admin,admin,system:masters\nscaler,scaler,scaler\n")
	port := freePort(c)
	for _, user := range []string{"admin", "scaler"} {
		s.write(c, user+".kubeconfig", fmt.Sprintf(kubeconfig, port, user))
	}
	etcdURL := fmt.Sprint("http://127.0.0.1:", freePort(c))
	etcd := start("etcd", fmt.Sprintf("--data-dir etcd --unsafe-no-fsync --listen-client-urls %s --advertise-client-urls %[1]s --listen-peer-urls http://127.0.0.1:0", etcdURL))
	server := start("kube-apiserver", fmt.Sprintf(`--etcd-servers=%s --secure-port=%d --bind-address=127.0.0.1 --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC
		--disable-admission-plugins=ServiceAccount --service-cluster-ip-range=10.96.0.0/24 --service-account-key-file=sa.key
		--service-account-signing-key-file=sa.key --service-account-issuer=https://127.0.0.1`, etcdURL, port))
	return apiServer{c, s.dir, server}, func() {
		server.Kill()
		etcd.Kill()
	}
}

func (k apiServer) try(input string, args ...string) (string, error) {
	cmd := exec.Command(tool("kube/bin/kubectl"), args...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + k.dir, "KUBECONFIG=" + filepath.Join(k.dir, "admin.kubeconfig")}, strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (k apiServer) kubectl(args string) string {
	out, err := k.try("", strings.Fields(args)...)
	k.c.Assert(err, check.IsNil, check.Commentf("kubectl %s: %s", args, out))
	return out
}

func (k apiServer) create(format string, args ...any) {
	out, err := k.try(fmt.Sprintf(format, args...), "create", "--validate=false", "-f", "-")
	k.c.Assert(err, check.IsNil, check.Commentf("%s", out))
}

func (k apiServer) addNode(name, spec string) {
	k.create(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {%s}, status: {conditions: [{type: Ready, status: "True"}]}}`, name, spec)
}

func (k apiServer) addPod(node, metadata string) {
	k.create(`{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {nodeName: %s, containers: [{name: main, image: none}]}}`, metadata, node)
}

// await is slower than Eventually, since each try runs a large program.
func await(c *check.C, what string, holds func() bool) {
	testkit.Eventually(c, what, func() bool {
		time.Sleep(300 * time.Millisecond)
		return holds()
	})
}

const kubeSettings = `Name: lab
GCE: {Project: lab, CredentialsFile: key.json, Endpoint: "%s"}
Kubernetes: {Kubeconfig: scaler.kubeconfig}
Dispatcher: {URL: "%s", Token: dummy}
Pools:
  main:
    Types: {two: {CPUs: 2, Memory: 7G, Price: 0.1}}
    Zones: [a]
    MaxNodes: 2
    Machine: {Image: global/images/node, UserData: node.sh}
PollInterval: 500ms
IdleTime: 1h
StateDir: state
`

func (s *Suite) TestNodesOnARealAPIServer(c *check.C) {
	k, stop := s.startAPIServer(c)
	defer stop()
	gce := gcetest.New(gcetest.Options{})
	server := httptest.NewServer(gce)
	defer server.Close()
	key, err := gcetest.KeyFile(server.URL)
	c.Assert(err, check.IsNil)
	s.write(c, "key.json", string(key))
	s.write(c, "node.sh", "true")
	s.write(c, "lab.yml", fmt.Sprintf(kubeSettings, server.URL, s.dispatcher.URL))
	k.server.AwaitLog(c, "Serving securely")
	await(c, "the API server is ready", func() bool {
		_, err := k.try("", "get", "--raw", "/readyz")
		return err == nil
	})

	testkit.Has(c, s.fails(c, "lab", "check"), `"scaler"\s+cannot\s+list`)
	k.kubectl("create --validate=false -f " + examples + "cloud-nodes-rbac.yaml")
	k.kubectl("create clusterrolebinding scaler --clusterrole=cloud-nodes --user=scaler")
	k.kubectl("create namespace strangers")
	k.addNode("on-premises", "")
	k.addPod("on-premises", "name: bystander")
	testkit.Has(c, s.works(c, "lab", "check"), "Nodes can be cordoned and removed")

	// One Node is known by its providerID, and one by its name.
	s.waiting.Store(2)
	service := testkit.Start(c, s.command("lab", "serve"))
	defer service.Kill()
	testkit.Eventually(c, "two instances start", func() bool { return len(gce.VMs()) == 2 })
	s.waiting.Store(0)
	names := slices.Sorted(maps.Keys(gce.VMs()))
	drained, lost := names[0], names[1]
	k.addNode("drained", `providerID: "gce://lab/a/`+drained+`"`)
	k.addNode(lost+".internal", "")
	k.addPod("drained", "name: job, namespace: strangers")
	k.addPod("drained", `name: daemon, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: d, controller: true}]`)
	k.addPod(lost+".internal", "name: doomed")
	await(c, "both are busy", func() bool { return strings.Count(s.works(c, "lab", "list"), "It has jobs.") == 2 })

	s.works(c, "lab", "drain", "drained")
	c.Check(k.kubectl("get node drained -o jsonpath={.spec.unschedulable}"), check.Equals, "true")

	// The passes that clear up after this loss must leave the other Node's pod be.
	gce.Reclaim(lost)
	await(c, "the lost Node goes", func() bool { return !strings.Contains(k.kubectl("get nodes -o name"), lost) })
	c.Check(s.lost.Load(), check.Equals, lost+".internal")
	c.Check(k.kubectl("get pods -A -o name"), check.Equals, "pod/bystander\npod/daemon\npod/job\n")
	await(c, "only the other is left", func() bool { return !strings.Contains(s.works(c, "lab", "list"), lost) })
	testkit.Has(c, s.works(c, "lab", "list"), drained+".* draining .*An operator drained it")
	c.Check(gce.VMs(), check.HasLen, 1)

	k.kubectl(`patch pod job -n strangers --subresource=status --type=merge -p {"status":{"phase":"Succeeded"}}`)
	await(c, "the drained Node goes", func() bool { return k.kubectl("get nodes -o name") == "node/on-premises\n" })
	c.Check(gce.VMs(), check.HasLen, 0)
	c.Check(k.kubectl("get node on-premises -o jsonpath={.spec.unschedulable}"), check.Equals, "")
	service.Stop(c)
	c.Check(service.Log(), check.Not(check.Matches), `(?s).*level=warning.*`)

	k.kubectl("label node on-premises cloud.google.com/gke-nodepool=default")
	testkit.Has(c, s.fails(c, "lab", "check"), `managed cluster`, `own\s+autoscaler`)
}
