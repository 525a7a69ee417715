package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/e2e/binaries"
)

// patience is only ever used up by a test that fails.
const patience = time.Minute

func eventually(c *check.C, what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("timed out waiting until %s", what)
		}
	}
}

// startCluster puts a fake LSF on the PATH of the processes that a test starts.
func (s *Suite) startCluster(c *check.C, body fakelsf.Body) *fakelsf.Cluster {
	cluster := fakelsf.New(fakelsf.Options{Body: body, KillInterval: 50 * time.Millisecond})
	server, err := fakelsf.Serve(cluster, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	s.env = append(s.env, "PATH="+server.Bin()+":"+os.Getenv("PATH"))
	s.cleanups = append(s.cleanups, func() {
		c.Check(server.Close(), check.IsNil)
		cluster.Close()
	})
	return cluster
}

func (s *Suite) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binaries.Path("lsf-dispatch"), args...)
	cmd.Env, cmd.Dir = append(os.Environ(), s.env...), s.dir
	return cmd
}

// run returns all that the built binary prints, and its exit status.
func (s *Suite) run(args ...string) (string, int) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := s.command(ctx, args...)
	out, _ := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), cmd.ProcessState.ExitCode()
}

func (s *Suite) mustRun(c *check.C, args ...string) string {
	out, status := s.run(args...)
	c.Assert(status, check.Equals, 0, check.Commentf("%v: %s", args, out))
	return out
}

// A process is the built binary, serving.
type process struct {
	cmd     *exec.Cmd
	logFile string
}

func (s *Suite) serve(c *check.C, args ...string) *process {
	p := &process{cmd: s.command(context.Background(), args...), logFile: filepath.Join(c.MkDir(), "log")}
	log, err := os.Create(p.logFile)
	c.Assert(err, check.IsNil)
	p.cmd.Stderr = log
	c.Assert(p.cmd.Start(), check.IsNil)
	c.Assert(log.Close(), check.IsNil)
	s.cleanups = append(s.cleanups, func() {
		_, _ = p.cmd.Process.Kill(), p.cmd.Wait() // It may have ended already.
		c.Log(p.log())
	})
	p.awaitLog(c, "started lsf-dispatch")
	return p
}

func (p *process) log() string {
	data, _ := os.ReadFile(p.logFile)
	return string(data)
}

// awaitLog returns the last group of the pattern's first match.
func (p *process) awaitLog(c *check.C, pattern string) string {
	var match []string
	eventually(c, "the log says "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log())
		return match != nil
	})
	return match[len(match)-1]
}

func (p *process) signal(c *check.C, signal syscall.Signal) {
	c.Assert(p.cmd.Process.Signal(signal), check.IsNil)
}

func (p *process) stop(c *check.C) {
	p.signal(c, syscall.SIGTERM)
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	c.Assert(p.cmd.Wait(), check.IsNil)
}

func get(c *check.C, url, token string) (status int, body string) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	c.Assert(err, check.IsNil)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	c.Assert(err, check.IsNil)
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	c.Assert(err, check.IsNil)
	return resp.StatusCode, string(data)
}

func statusOf(c *check.C, url, token string) int {
	status, _ := get(c, url, token)
	return status
}
