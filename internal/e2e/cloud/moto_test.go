//go:build cloud

// Package cloud tests the built cloud-nodes against moto, which plays EC2 on the
// loopback interface. Run it with `make test-cloud`.
package cloud

import (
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

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func TestMain(m *testing.M) { binaries.Main(m, "cloud-nodes") }

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const settings = `Name: %[1]s
EC2: {Region: us-east-1, Endpoint: "%[2]s"}
LSF: {}
Dispatcher: {URL: "%[3]s", Token: dummy}
Management: {Listen: "127.0.0.1:0", Token: operator}
JoinDetails: [echo, join-secret]
Pools:
  main:
    Types: {m5.large: {CPUs: 2, Memory: 7G, Price: 0.1, SpotPrice: 0.04}}
    Zones: [us-east-1a]
    Markets: [spot, on-demand]
    MaxNodes: 3
    Machine: &machine {Image: ami-12c6146b, Disk: 20G, UserData: node.sh, Tags: {owner: lab}}
Leader: {Type: m5.large, Zone: us-east-1a, SSHFrom: [192.0.2.0/24], Machine: *machine}
PollInterval: 500ms
StateDir: %[1]s
Log: {Format: json, Level: debug}
`

func (*Suite) TestFromLaunchToDestroy(c *check.C) {
	moto := testkit.Start(c, exec.Command(os.Getenv("MOTO_SERVER"), "-H", "127.0.0.1", "-p", "0"))
	defer moto.Kill()
	endpoint := moto.AwaitLog(c, `Running on (http://127\.0\.0\.1:\d+)`)
	var waiting atomic.Int32
	dispatcher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"groups": [{"count": %d, "need": {"size": {"cpus": 2}}}]}`, waiting.Load())
	}))
	defer dispatcher.Close()

	dir := c.MkDir()
	for name, text := range map[string]string{
		"lab.yml": fmt.Sprintf(settings, "lab", endpoint, dispatcher.URL), "other.yml": fmt.Sprintf(settings, "other", endpoint, dispatcher.URL),
		"node.sh": "join {{.JoinDetails}}", // moto never runs it, so no node joins.
		"bhosts":  "#!/bin/sh\necho HOST_NAME STATUS JL/U MAX NJOBS RUN SSUSP USUSP RSV; echo head ok - 1 0 0 0 0 0\n",
	} {
		c.Assert(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700), check.IsNil)
	}
	command := func(cluster string, args ...string) *exec.Cmd {
		cmd := exec.Command(binaries.Path("cloud-nodes"), append(args, "--config", filepath.Join(dir, cluster+".yml"))...)
		cmd.Env = []string{"HOME=" + dir, "PATH=" + dir + ":/usr/bin:/bin", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_EC2_METADATA_DISABLED=true"}
		return cmd
	}
	run := func(works bool, cluster string, args ...string) string {
		out, err := command(cluster, args...).CombinedOutput()
		c.Assert(err == nil, check.Equals, works, check.Commentf("%v: %s", args, out))
		return string(out)
	}

	testkit.Has(c, run(true, "lab", "check"), `ok +pool main +m5.large \(spot\) in us-east-1a`, `ok +leader`)
	testkit.Has(c, run(true, "lab", "list"), "no instances")
	testkit.Has(c, run(true, "lab", "launch"), `The leader of lab is i-`)
	testkit.Has(c, run(false, "lab", "launch"), `cluster lab exists`)
	run(true, "other", "launch")
	waiting.Store(2)
	testkit.Has(c, run(true, "lab", "plan"), `Would launch 2 of m5.large in us-east-1a`)

	service := testkit.Start(c, command("lab", "serve"))
	defer service.Kill()
	api := "http://" + service.Address(c)
	testkit.Eventually(c, "two nodes boot", func() bool { return strings.Count(run(true, "lab", "list"), "booting") == 2 })
	testkit.Has(c, run(false, "lab", "add", "main", "--count", "2"), `started 1 of 2: pool main is at its cap of 3 nodes`)
	testkit.Eventually(c, "the spot node shows", func() bool { return strings.Contains(run(true, "lab", "list"), "(spot)") })
	status, _ := testkit.Get(c, api+"/metrics", "")
	c.Check(status, check.Equals, http.StatusUnauthorized)
	_, metrics := testkit.Get(c, api+"/metrics", "operator")
	testkit.Has(c, metrics, `^cloud_nodes_price_per_hour 0.24$`, `^cloud_nodes_healthy 1$`)
	testkit.Has(c, run(false, "lab", "destroy", "--yes"), "another cloud-nodes is at work")
	service.Stop(c)
	c.Check(service.Log(), check.Not(check.Matches), `(?s).*join-secret.*`)

	testkit.Has(c, run(false, "lab", "destroy"), `security group sg-`, "nothing was destroyed")
	testkit.Has(c, run(true, "lab", "destroy", "--yes"), "All of it is gone")
	testkit.Has(c, run(true, "lab", "destroy"), "Nothing bears the tag")
	testkit.Has(c, run(true, "other", "list"), `leader +m5.large`)
}
