//go:build nodes

package nodes

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const stateDir = ".local/state/lsf-dispatch"

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

// inParallel runs a suite beside the others, since a takeover is mostly waiting.
func inParallel(t *testing.T, suite any) {
	t.Parallel()
	if result := check.Run(suite, &check.RunConf{Verbose: testing.Verbose()}); !result.Passed() || result.Succeeded == 0 {
		t.Error(result)
	}
}

// site gives each test three nodes on a network that leads nowhere else, and a
// simulated cluster whose jobs run on the compute node.
type site struct {
	home, path               string
	login1, login2, compute1 *node
	// hub has the bridge that joins the nodes.
	hub      *node
	cleanups []func()
}

// node is a set of namespaces, which a process keeps alive.
type node struct {
	site     *site
	name, ip string
	pid      string
}

func (s *site) SetUpTest(c *check.C) {
	*s = site{home: c.MkDir(), path: binaries.Dir() + ":" + os.Getenv("PATH")}
	s.hub = s.newNode(c, "hub")
	s.hub.ok(c, "ip link add lan type bridge && ip link set lan up")
	s.login1, s.login2, s.compute1 = s.join(c, "login1", 1), s.join(c, "login2", 2), s.join(c, "compute1", 3)

	cluster := s.compute1.start(c, "exec fakelsf serve --host node:count=2,cpus=4 > cluster")
	s.cleanups = append(s.cleanups, func() { cluster.Stop(c) })
	testkit.Eventually(c, "the cluster is up", func() bool { return strings.HasSuffix(s.read("cluster"), "\n") })
	s.path = strings.TrimSpace(s.read("cluster")) + ":" + s.path
	// With few jobs pending, whoever takes over has most still to submit.
	s.write(c, "settings.yml", "PollInterval: 200ms\nSettleTime: 2s\nCommandTimeout: 1m\nLimits: {PendingJobs: 30}\n")
}

func (s *site) TearDownTest(*check.C) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *site) newNode(c *check.C, name string) *node {
	// cat ends with its input, and so at the latest with this process.
	keeper := exec.Command("unshare", "--net", "--uts", "--mount", "sh", "-c", "hostname "+name+" && ip link set lo up && echo ready && exec cat")
	keeper.Stderr = os.Stderr
	input, err := keeper.StdinPipe()
	c.Assert(err, check.IsNil)
	output, err := keeper.StdoutPipe()
	c.Assert(err, check.IsNil)
	c.Assert(keeper.Start(), check.IsNil)
	s.cleanups = append(s.cleanups, func() { _, _ = input.Close(), keeper.Wait() })
	line, _ := bufio.NewReader(output).ReadString('\n')
	c.Assert(line, check.Equals, "ready\n", check.Commentf("cannot make namespaces; run this as root"))
	return &node{site: s, name: name, pid: strconv.Itoa(keeper.Process.Pid)}
}

// join adds a node to the network. No node can look up another's name.
func (s *site) join(c *check.C, name string, number int) *node {
	n := s.newNode(c, name)
	n.ip = fmt.Sprintf("192.0.2.%d", number)
	s.hub.ok(c, fmt.Sprintf("ip link add %s type veth peer name eth0 netns %s && ip link set %[1]s master lan up", name, n.pid))
	n.ok(c, "ip address add "+n.ip+"/24 dev eth0 && ip link set eth0 up")
	return n
}

// unplug has the network drop all that is sent to the node or by it, without a word.
func (n *node) unplug(c *check.C) { n.site.hub.ok(c, "ip link set "+n.name+" nomaster") }

func (n *node) plugIn(c *check.C) { n.site.hub.ok(c, "ip link set "+n.name+" master lan") }

func (s *site) write(c *check.C, name, text string) {
	c.Assert(os.WriteFile(filepath.Join(s.home, name), []byte(text), 0o700), check.IsNil)
}

// read returns "" for a file that is not there.
func (s *site) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.home, name))
	return string(data)
}

// shell returns a script's process, which runs on the node in the home directory.
func (n *node) shell(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", n.pid, "--net", "--uts", "--mount", "sh", "-c", "cd || exit; "+script)
	cmd.Env = []string{"HOME=" + n.site.home, "PATH=" + n.site.path}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start runs a script until the test ends, at the latest.
func (n *node) start(c *check.C, script string) *testkit.Service {
	cmd := n.shell(script)
	process := testkit.Start(c, cmd)
	n.site.cleanups = append(n.site.cleanups, func() {
		if cmd.ProcessState == nil { // Else its id may be another's by now.
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			process.Kill()
		}
	})
	return process
}

// run returns all that a script prints.
func (n *node) run(script string) (string, error) {
	var output strings.Builder
	cmd := n.shell(script)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer time.AfterFunc(testkit.Patience, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }).Stop()
	err := cmd.Wait()
	return output.String(), err
}

func (n *node) ok(c *check.C, script string) string {
	output, err := n.run(script)
	c.Assert(err, check.IsNil, check.Commentf("on %s: %s\n%s", n.name, script, output))
	return output
}

func (n *node) fails(c *check.C, script string) string {
	output, err := n.run(script)
	c.Assert(err, check.NotNil, check.Commentf("on %s: %s\n%s", n.name, script, output))
	return output
}

// serve starts the service, and waits until it has the queue or stands by.
func (n *node) serve(c *check.C, flags string) *testkit.Service {
	service := n.start(c, "exec lsf-dispatch serve -config settings.yml "+flags)
	service.AwaitLog(c, "started lsf-dispatch|standing by")
	return service
}
