package browsertest

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

// QueueSuite gives each test the built service, on a simulated cluster that
// really runs its tasks.
type QueueSuite struct {
	visitor
	home, address string
	env           []string
	cluster       *fakelsf.Cluster
	service       *exec.Cmd
}

var _ = check.Suite(&QueueSuite{})

// start is the first call of each test, whose own c the helpers need. The cluster's
// default queue is "normal". Jobs in the queue "later" pend until a test opens it.
func (s *QueueSuite) start(c *check.C) {
	s.c, s.home = c, c.MkDir()
	s.cluster = fakelsf.New(fakelsf.Options{
		Body: fakelsf.Exec, KillInterval: 200 * time.Millisecond,
		Queues: []fakelsf.Queue{{Name: "normal"}, {Name: "later", Inactive: true}},
	})
	commands, err := fakelsf.Serve(s.cluster, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	s.cleanUp = append(s.cleanUp, s.cluster.Close, func() { _ = commands.Close() })
	s.env = []string{
		"HOME=" + s.home, "LSF_DISPATCH_STATE_DIR=" + s.path("state"), "LSF_ENVDIR=" + commands.EnvDir(),
		"PATH=" + commands.Bin() + ":" + binaries.Dir() + ":" + os.Getenv("PATH"),
	}
	// Polls are quick, but a loaded machine may be slow to run a command.
	s.write("settings.yml", "PollInterval: 500ms\nSettleTime: 2s\nCommandTimeout: 1m\n")

	// The port is chosen here, so that it is the same after a restart.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	s.address = l.Addr().String()
	c.Assert(l.Close(), check.IsNil)
	s.serve()
	s.cleanUp = append(s.cleanUp, s.killService)
}

func (s *QueueSuite) path(name string) string { return filepath.Join(s.home, name) }

func (s *QueueSuite) write(name, text string) {
	s.c.Assert(os.WriteFile(s.path(name), []byte(text), 0o600), check.IsNil)
}

func (s *QueueSuite) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = s.home, s.env
	return cmd
}

func (s *QueueSuite) serve() {
	s.service = s.command("exec lsf-dispatch serve --standalone -config settings.yml --listen " + s.address + " 2>>service.log")
	s.c.Assert(s.service.Start(), check.IsNil)
	testkit.Eventually(s.c, "the service answers", func() bool { return s.command("lsf-dispatch list --limit 1").Run() == nil })
}

func (s *QueueSuite) signal(signal syscall.Signal) { _ = s.service.Process.Signal(signal) }

func (s *QueueSuite) killService() {
	s.signal(syscall.SIGKILL)
	_ = s.service.Wait() // It was killed.
}

// run runs lsf-dispatch, which must succeed, and returns the words of its output.
func (s *QueueSuite) run(args string) []string {
	var stderr bytes.Buffer
	cmd := s.command("lsf-dispatch " + args)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	s.c.Assert(err, check.IsNil, check.Commentf("%s: %s", args, &stderr))
	return strings.Fields(string(out))
}

// submit takes the lines of a task file, and returns their ids.
func (s *QueueSuite) submit(flags string, lines ...string) []string {
	s.write("tasks.jsonl", strings.Join(lines, "\n"))
	return s.run("submit --file tasks.jsonl " + flags)
}

// numbered returns n lines, each with its number in place of the format's %d.
func numbered(n int, format string) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf(format, i+1))
	}
	return lines
}

// await waits until "list" has so many tasks for those flags.
func (s *QueueSuite) await(n int, flags string) {
	testkit.Eventually(s.c, fmt.Sprintf("list %s has %d", flags, n), func() bool {
		time.Sleep(100 * time.Millisecond) // Each look starts a program.
		return len(s.run("list --quiet "+flags)) == n
	})
}

func (s *QueueSuite) awaitAllFinished() { s.await(0, "--state unfinished") }

// signIn follows the owner's link, and goes to a place.
func (s *QueueSuite) signIn(c *check.C, place string) {
	s.visit(c, s.run("ui")[0])
	s.expect(`$("#app").hidden`, false)
	s.goTo(place)
}

func (s *QueueSuite) signInWith(c *check.C, token, place string) {
	s.visit(c, "http://"+s.address+"/ui/#"+place)
	s.pasteToken(token)
}

func (s *QueueSuite) managementToken() string {
	token, err := os.ReadFile(s.path("state/management.token"))
	s.c.Assert(err, check.IsNil)
	return strings.TrimSpace(string(token))
}
