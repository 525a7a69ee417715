//go:build cloud

// Package cloud tests cloud-nodes against servers that others wrote, all on the
// loopback interface: moto, which plays EC2, and Kubernetes's API server. Run it
// with `make test-cloud`.
package cloud

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const examples = "../../../packaging/examples/cloud-nodes/"

// dummyAWS keeps the SDK from finding any real account, here and in children.
var dummyAWS = []string{
	"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
	"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null", "AWS_EC2_METADATA_DISABLED=true",
}

func TestMain(m *testing.M) {
	_, _ = os.Unsetenv("AWS_PROFILE"), os.Unsetenv("AWS_SESSION_TOKEN")
	for _, variable := range dummyAWS {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	binaries.Main(m, "cloud-nodes")
}

func Test(t *testing.T) {
	defer func() { stopMoto() }()
	check.TestingT(t)
}

// Suite gives each test a directory, and a dispatcher whose demand it sets.
type Suite struct {
	dir        string
	dispatcher *httptest.Server
	waiting    atomic.Int32
	// lost is the last report that named a lost host.
	lost atomic.Value
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	s.dir = c.MkDir()
	s.waiting.Store(0)
	s.lost.Store("")
	s.dispatcher = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var report capacity.Supply
		if json.NewDecoder(r.Body).Decode(&report) == nil && len(report.Lost) > 0 {
			s.lost.Store(strings.Join(report.Lost, " "))
		}
		fmt.Fprintf(w, `{"groups": [{"count": %d, "need": {"size": {"cpus": 2}}}]}`, s.waiting.Load())
	}))
}

func (s *Suite) TearDownTest(*check.C) { s.dispatcher.Close() }

func (s *Suite) write(c *check.C, name, text string) {
	c.Assert(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o700), check.IsNil)
}

// command is cloud-nodes with the settings in CLUSTER.yml.
func (s *Suite) command(cluster string, args ...string) *exec.Cmd {
	cmd := exec.Command(binaries.Path("cloud-nodes"), append(args, "--config", filepath.Join(s.dir, cluster+".yml"))...)
	cmd.Env = append([]string{"HOME=" + s.dir, "PATH=" + s.dir + ":/usr/bin:/bin"}, dummyAWS...)
	return cmd
}

func (s *Suite) works(c *check.C, cluster string, args ...string) string {
	out, err := s.command(cluster, args...).CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%v: %s", args, out))
	return string(out)
}

func (s *Suite) fails(c *check.C, cluster string, args ...string) string {
	out, err := s.command(cluster, args...).CombinedOutput()
	c.Assert(err, check.ErrorMatches, "exit status 1", check.Commentf("%v: %s", args, out))
	return string(out)
}

// tool returns the path of a program that `make test-cloud` has installed.
func tool(path string) string { return filepath.Join(os.Getenv("TOOLS"), path) }
