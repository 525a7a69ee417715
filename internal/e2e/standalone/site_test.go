// Package standalone_test drives the built binaries as a user of the built-in
// queue does, on a simulated cluster that really runs the jobs.
package standalone_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

func Test(t *testing.T) { testkit.SideBySide[Suite](t) }

// Suite gives each test an empty home directory, and ends what the test started.
type Suite struct {
	home, path string
	envDir     string
	cluster    *fakelsf.Cluster
	service    *process
	cleanups   []func()
}

func (s *Suite) SetUpTest(c *check.C) {
	// The directories of c.MkDir are closed to other users.
	home, err := os.MkdirTemp("", "home-")
	c.Assert(err, check.IsNil)
	*s = Suite{home: home, path: binaries.Dir() + ":" + os.Getenv("PATH")}
}

func (s *Suite) TearDownTest(c *check.C) {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
	c.Check(os.RemoveAll(s.home), check.IsNil)
}

// startSite starts a cluster and the service.
func (s *Suite) startSite(c *check.C, opts fakelsf.Options, flags ...string) {
	opts.Body, opts.KillInterval = fakelsf.Exec, 200*time.Millisecond
	s.cluster = fakelsf.New(opts)
	server, err := fakelsf.Serve(s.cluster, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	s.cleanups = append(s.cleanups, func() {
		_ = server.Close()
		s.cluster.Close()
	})
	s.path, s.envDir = server.Bin()+":"+s.path, server.EnvDir()
	// Each poll starts a process, so quicker ones would cost more time than they save.
	// A loaded machine may be slow to run a command.
	s.write(c, "settings.yml", "PollInterval: 250ms\nSettleTime: 1s\nCommandTimeout: 1m\n")
	s.serve(c, flags...)
}

func (s *Suite) serve(c *check.C, flags ...string) {
	s.service = s.start(c, "exec lsf-dispatch serve --standalone -config settings.yml "+strings.Join(flags, " "))
	testkit.Eventually(c, "the service answers", func() bool {
		c.Assert(s.service.ended(), check.Equals, false, check.Commentf("%s", s.service.stderr.String()))
		return s.sh(c, "lsf-dispatch list --limit 1").status == 0
	})
}

func (s *Suite) killService(c *check.C) {
	c.Assert(s.service.cmd.Process.Kill(), check.IsNil)
	<-s.service.done
}

func (s *Suite) write(c *check.C, name, text string) {
	path := filepath.Join(s.home, name)
	c.Assert(os.MkdirAll(filepath.Dir(path), 0o755), check.IsNil)
	c.Assert(os.WriteFile(path, []byte(text), 0o755), check.IsNil)
}

// read returns "" for a file that is not there.
func (s *Suite) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.home, name))
	return string(data)
}

// process is a shell script that runs in the home directory.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

type result struct {
	stdout, stderr string
	status         int
}

func (s *Suite) start(c *check.C, script string, setups ...func(*exec.Cmd)) *process {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	p := &process{cmd: exec.CommandContext(ctx, "sh", "-c", script), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = s.home, &p.stdout, &p.stderr
	p.cmd.Env = []string{"HOME=" + s.home, "PATH=" + s.path, "LSF_ENVDIR=" + s.envDir}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGTERM) }
	p.cmd.WaitDelay = 10 * time.Second
	for _, setup := range setups {
		setup(p.cmd)
	}
	s.cleanups = append(s.cleanups, cancel)
	c.Assert(p.cmd.Start(), check.IsNil)
	s.cleanups = append(s.cleanups, func() {
		cancel()
		<-p.done
	})
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // The status is in the result.
	}()
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) result() result {
	<-p.done
	return result{p.stdout.String(), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

func (s *Suite) sh(c *check.C, script string) result { return s.start(c, script).result() }

// ok runs lsf-dispatch, which must succeed, and returns its output less the last newline.
func (s *Suite) ok(c *check.C, args string) string {
	return strings.TrimSuffix(s.exits(c, 0, args).stdout, "\n")
}

func (s *Suite) exits(c *check.C, status int, args string) result {
	r := s.sh(c, "lsf-dispatch "+args)
	c.Assert(r.status, check.Equals, status, check.Commentf("%s\n%s%s", args, r.stdout, r.stderr))
	return r
}

func (s *Suite) tasks(c *check.C, args string) (tasks []task.Task) {
	for dec := json.NewDecoder(strings.NewReader(s.ok(c, "list --json "+args))); ; {
		var t task.Task
		err := dec.Decode(&t)
		if err == io.EOF {
			return tasks
		}
		c.Assert(err, check.IsNil)
		tasks = append(tasks, t)
	}
}

func (s *Suite) awaitState(c *check.C, id string, state task.State) {
	testkit.Eventually(c, id+" is "+string(state), func() bool { return s.tasks(c, id)[0].State == state })
}

// buffer may be read while a process writes to it.
type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

func (b *buffer) await(c *check.C, text string) {
	testkit.Eventually(c, "it prints "+text, func() bool { return strings.Contains(b.String(), text) })
}
