package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func (s *Suite) TestFirstUse(c *check.C) {
	s.write(c, "commands.txt", "echo one >>out\necho two >>out\n")
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binaries.Path("fakelsf"), "run", "--", "sh", "-ec", `
		lsf-dispatch serve --standalone &
		id=$(lsf-dispatch submit --cpus 4 --memory 8G -- echo -config it)
		lsf-dispatch submit --file commands.txt --tag run7 --wait >&2
		lsf-dispatch wait "$id" >&2
		lsf-dispatch logs "$id"
		sort out
		kill $! && wait $!`)
	var log strings.Builder
	cmd.Dir, cmd.Stderr = s.dir, &log
	// An Arvados file on the same host must not lead the commands astray.
	cmd.Env = []string{"ARVADOS_CONFIG=" + s.write(c, "config.yml", "Clusters: {zzzzz: {}}"), "HOME=" + s.dir, "PATH=" + binaries.Dir() + ":" + os.Getenv("PATH")}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = testkit.Patience
	out, err := cmd.Output()
	c.Assert(err, check.IsNil, check.Commentf("%s", &log))
	c.Check(string(out), check.Equals, "-config it\none\ntwo\n")
	info, err := os.Stat(filepath.Join(s.dir, ".local/state/lsf-dispatch"))
	c.Assert(err, check.IsNil)
	c.Check(info.Mode().Perm(), check.Equals, os.FileMode(0o700))
}

func (s *Suite) TestPauseOutlastsRestart(c *check.C) {
	cluster := s.startCluster(c, fakelsf.Exec)
	args := []string{"serve", "--standalone", "--poll-interval", "200ms", "--bsub-arg=-P", "--bsub-arg", "mine"}
	first := s.serve(c, args...)
	s.mustRun(c, "pause")
	out, status := s.run(args...)
	c.Check(status, check.Equals, 1, check.Commentf("a second service: %s", out))
	first.Stop(c)

	s.serve(c, args...).AwaitLog(c, "dispatching is paused")
	s.mustRun(c, "submit", "--tag", "t", "--", "true")
	testkit.Eventually(c, "the pause holds it", func() bool { return strings.Contains(s.mustRun(c, "list", "--json"), `"paused"`) })
	c.Check(cluster.Jobs(), check.HasLen, 0)
	s.mustRun(c, "resume")
	s.mustRun(c, "wait", "--tag", "t")
	c.Check(strings.Join(cluster.Jobs()[0].Args, " "), check.Matches, ".* -P mine .*")
}

func (s *Suite) TestEachAPIHasItsOwnToken(c *check.C) {
	s.startCluster(c, nil)
	p := s.serve(c, "serve", "--standalone", "--listen", "127.0.0.1:0")
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(s.dir, "state", name))
		c.Assert(err, check.IsNil)
		return strings.TrimSpace(string(data))
	}
	base, management, queue := read("url"), read("management.token"), read("queue.token")
	for path, tokens := range map[string][2]string{"/manage/v1/status": {management, queue}, "/queue/v1/tasks": {queue, management}} {
		c.Check(statusOf(c, base+path, tokens[0]), check.Equals, 200)
		c.Check(strconv.Itoa(statusOf(c, base+path, tokens[1])), check.Matches, "40[13]")
		c.Check(statusOf(c, base+path, ""), check.Equals, 401)
	}
	p.Stop(c)
	c.Check(p.Log(), check.Not(check.Matches), "(?s).*("+management+"|"+queue+").*")
	_, err := os.Stat(filepath.Join(s.dir, "state", "url"))
	c.Check(os.IsNotExist(err), check.Equals, true)
}
