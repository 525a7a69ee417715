package cli

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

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
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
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

func (s *Suite) serve(c *check.C, args ...string) *testkit.Service {
	p := testkit.Start(c, s.command(context.Background(), args...))
	s.cleanups = append(s.cleanups, func() {
		p.Kill()
		c.Log(p.Log())
	})
	p.AwaitLog(c, "started lsf-dispatch")
	return p
}

func statusOf(c *check.C, url, token string) int {
	status, _ := testkit.Get(c, url, token)
	return status
}
