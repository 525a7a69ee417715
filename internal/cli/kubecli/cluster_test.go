//go:build kube

package kubecli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func (s *ClusterSuite) TestCheckAndItsTrial(c *check.C) {
	s.serve(c, site{})
	args := []string{"check", "--config", filepath.Join(s.dir, "config.yml"), "--namespace", s.namespace, "--timeout", "2m", "--trial", "--default-image"}
	out := s.run(append(args, busybox)...)
	c.Log(out)
	c.Check(out, check.Matches, `(?s).*held by a running service.*ok +Result +the job on \S+ got its environment.*no job is left.*`)
	failed, err := s.command(append(args, busybox+"-absent")...).Output()
	c.Check(err, check.NotNil)
	c.Check(string(failed), check.Matches, `(?s).*FAIL +Result +the job cannot start: .*-absent.*ok +Clean-up.*`)
}

func (s *ClusterSuite) TestSuccessWithOutput(c *check.C) {
	s.serve(c, site{})
	const text, secret = `$(HOME) $$ "it's"`, "hunter2 $(HOME)"
	id := s.run("submit", "--cpus", "0.25", "--scratch", "1M", "--dir", s.shared, "--env", "TOKEN="+secret, "--", "sh", "-c",
		`until [ -e go ]; do sleep 0.1; done; touch "$TMPDIR/x" && echo "$1|$TOKEN|$CAPTURED|$PWD"`, "sh", text)
	s.reach(id, task.Running)
	c.Check(s.kubectl("get", "jobs,pods", "-o", "yaml"), check.Not(check.Matches), "(?s).*hunter2.*")
	c.Check(s.kubectl("get", "pods", "-l", "kube-dispatch/owner=root", "-o", "jsonpath={.items[*].spec.containers[0].resources.limits.cpu}"), check.Equals, "250m")
	c.Assert(os.WriteFile(filepath.Join(s.shared, "go"), nil, 0o600), check.IsNil)

	c.Check(s.reach(id, task.Succeeded).Last().Host, check.Equals, "node1")
	c.Check(s.run("logs", id), check.Equals, text+"|"+secret+"||"+s.shared)
}

func (s *ClusterSuite) TestTES(c *check.C) {
	s.serve(c, site{})
	read := func(path ...string) string {
		text, err := os.ReadFile(filepath.Join(path...))
		c.Assert(err, check.IsNil)
		return strings.TrimSpace(string(text))
	}
	call := func(method, path, body string) string {
		body = strings.NewReplacer("SHARED", s.shared, "IMAGE", busybox).Replace(body)
		request, err := http.NewRequest(method, read(s.dir, "state/url")+"/ga4gh/tes/v1/tasks"+path, strings.NewReader(body))
		c.Assert(err, check.IsNil)
		request.SetBasicAuth("", read(s.dir, "state/queue.token"))
		response, err := http.DefaultClient.Do(request)
		c.Assert(err, check.IsNil)
		defer func() { _ = response.Body.Close() }()
		reply, err := io.ReadAll(response.Body)
		c.Assert(err, check.IsNil)
		c.Assert(response.StatusCode, check.Equals, http.StatusOK, check.Commentf("%s", reply))
		return string(reply)
	}
	create := func(body string) string {
		var created struct{ ID string }
		c.Assert(json.Unmarshal([]byte(call("POST", "", body)), &created), check.IsNil)
		return created.ID
	}
	c.Assert(os.WriteFile(filepath.Join(s.shared, "in"), []byte("from the volume,"), 0o600), check.IsNil)
	plain := create(`{"executors": [{"image": "IMAGE", "command": ["sh", "-c", "echo $A; exit 3"], "env": {"A": "boom"}}]}`)
	staged := create(`{
		"inputs": [{"path": "/in/a", "url": "SHARED/in"}, {"path": "/in/b", "content": " $(inline)"}],
		"outputs": [{"path": "/out", "url": "SHARED/new/out", "type": "DIRECTORY"}],
		"executors": [{"image": "IMAGE", "command": ["cat", "a", "b"], "workdir": "/in", "stdout": "/out/both"}]}`)

	s.reach(plain, task.Failed)
	c.Check(call("GET", "/"+plain+"?view=FULL", ""), check.Matches, `(?s).*"EXECUTOR_ERROR".*"stdout":"boom\\n","exit_code":3.*Kubernetes says.*`)
	s.reach(staged, task.Succeeded)
	c.Check(call("GET", "/"+staged, ""), check.Matches, `(?s).*"COMPLETE".*`)
	c.Check(read(s.shared, "new/out/both"), check.Equals, "from the volume, $(inline)")
}

func (s *ClusterSuite) TestExitCode(c *check.C) {
	s.serve(c, site{})
	absent := s.run("submit", "--", "/no/such")
	cmd := s.command("submit", "--follow", "--", "sh", "-c", "echo boom >&2; exit 3")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	c.Check(stderr.String(), check.Matches, "(?s).*The reference is missing.*")
	c.Check(cmd.ProcessState.ExitCode(), check.Equals, 3)
	c.Check(string(out), check.Equals, "boom\n")

	t := s.reach(absent, task.Failed)
	c.Check(t.Attempts, check.HasLen, 1)
	c.Check(t.Quote, check.Matches, "StartError: .*no such file.*")
}

func (s *ClusterSuite) TestOutOfMemoryIsRetriedWithMore(c *check.C) {
	s.serve(c, site{})
	t := s.reach(s.submit("exec dd if=/dev/zero of=/dev/null bs=600M count=1", "--memory", "64M"), task.Succeeded)
	c.Assert(t.Attempts, check.HasLen, 2)
	c.Check(t.Attempts[0].Cause, check.Equals, queue.CauseMemoryLimit)
	c.Check(t.Attempts[1].Memory, check.Equals, 128*units.MiB)
}

func (s *ClusterSuite) TestTimeLimitKeepsTheLog(c *check.C) {
	s.serve(c, site{})
	id := s.submit("[ -e again ] && exit; touch again; echo so far; sleep 600", "--time", "3s", "--dir", s.shared)
	c.Check(s.reach(id, task.Succeeded).Attempts[0].Cause, check.Equals, queue.CauseRunLimit)
	c.Check(s.run("logs", "--attempt", "1", id), check.Equals, "so far")
}

func (s *ClusterSuite) TestMissingImage(c *check.C) {
	s.serve(c, site{})
	t := s.reach(s.submit("true", "--image", "127.0.0.1:5000/missing:1"), task.Failed)
	c.Check(t.Reason, check.Equals, dispatch.ReasonCannotStart)
	c.Check(t.Quote, check.Matches, `ErrImagePull: .*missing:1.*`)
	c.Check(t.Attempts, check.HasLen, 1)
}

func (s *ClusterSuite) TestTooBigEndsButBusyWaits(c *check.C) {
	s.serve(c, site{})
	all, err := strconv.Atoi(s.kubectl("get", "node", "node1", "-o", "jsonpath={.status.allocatable.cpu}"))
	c.Assert(err, check.IsNil)
	most := fmt.Sprint(600*all, "m")
	hog := s.submit("sleep 600", "--cpus", most)
	s.reach(hog, task.Running)
	next := s.submit("true", "--cpus", most)
	s.await("a reason for the wait", func() bool { return s.task(next).Reason == dispatch.ReasonClusterBusy })

	t := s.reach(s.submit("true", "--cpus", "1000"), task.Failed)
	c.Check(t.Reason, check.Equals, dispatch.ReasonTooBig)
	c.Check(t.Quote, check.Matches, ".*Insufficient cpu.*")
	s.run("cancel", hog)
	s.reach(next, task.Succeeded)
}

func (s *ClusterSuite) TestCancelSignalsAndKeepsTheLog(c *check.C) {
	s.serve(c, site{})
	id := s.submit("trap 'echo told to stop; exit 0' TERM; echo begun; touch ready; sleep 600 & wait", "--dir", s.shared)
	s.await("the trap", func() bool { return exists(filepath.Join(s.shared, "ready")) })
	s.reach(id, task.Running)
	s.run("cancel", id)
	s.reach(id, task.Cancelled)
	c.Check(s.run("logs", id), check.Equals, "begun\ntold to stop")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// The service dies while it submits, while tasks run, and while they are settled.
func (s *ClusterSuite) TestKill9(c *check.C) {
	s.serve(c, site{})
	var ids, names []string
	runs := func() []string {
		text, _ := os.ReadFile(filepath.Join(s.shared, "runs"))
		return slices.Sorted(slices.Values(strings.Fields(string(text))))
	}
	for i := range 8 {
		names = append(names, fmt.Sprint("task", i))
		ids = append(ids, s.submit("echo $NAME >>runs; until [ -e go ]; do sleep 0.2; done; echo $NAME", "--dir", s.shared, "--env", "NAME="+names[i]))
		if i%2 == 1 {
			s.kill()
			s.start()
		}
	}
	s.await("every task to start", func() bool { return len(runs()) >= len(ids) })

	c.Assert(s.process.Process.Signal(syscall.SIGTERM), check.IsNil)
	c.Check(s.process.Wait(), check.IsNil)
	s.start()
	s.kill()
	c.Assert(os.WriteFile(filepath.Join(s.shared, "go"), nil, 0o600), check.IsNil)
	s.kubectl("wait", "--for=condition=Complete", "--timeout=2m", "jobs", "--all")
	s.start()
	s.kill()
	s.start()

	for i, id := range ids {
		s.reach(id, task.Succeeded)
		c.Check(s.run("logs", id), check.Equals, names[i])
	}
	c.Check(runs(), check.DeepEquals, names)
}
