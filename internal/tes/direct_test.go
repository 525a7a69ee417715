package tes

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// DirectSuite plays a back end that runs commands itself. In a task, DATA is on
// the shared volume, and OWN stands for the container's own file system.
type DirectSuite struct {
	s        Suite
	own, log string
}

var _ = check.Suite(&DirectSuite{})

// podLogs gives every job the same log.
type podLogs struct{ text *string }

func (podLogs) FollowLogs(context.Context, func(string) (string, string, bool)) {}

func (l podLogs) KeepLog(_ context.Context, _ queue.Job, stdout, _ string) error {
	return os.WriteFile(stdout, []byte(*l.text), 0o600)
}

func (d *DirectSuite) SetUpTest(c *check.C) {
	data := c.MkDir()
	store, err := standalone.Open(standalone.Options{StateDir: c.MkDir(), Launcher: standalone.InPod{
		Mounts: []string{data, "/keys"},
		Output: podLogs{&d.log},
	}})
	c.Assert(err, check.IsNil)
	d.s, d.own = Suite{store: store, data: data}, c.MkDir()
	d.s.handler = Handler(Options{
		Queue: store.View(&d.s), Scheduler: "Kubernetes",
		AllowedDirectories: []string{d.s.data, "/unmounted"},
	})
	c.Assert(os.Mkdir(d.s.data+"/old", 0o700), check.IsNil)
	c.Assert(os.WriteFile(d.s.data+"/old/kept", []byte("kept\n"), 0o600), check.IsNil)
}

func (d *DirectSuite) TearDownTest(c *check.C) { d.s.TearDownTest(c) }

func (d *DirectSuite) create(body string) (string, dispatch.Spec, *exec.Cmd) {
	id := d.s.create(strings.ReplaceAll(body, "OWN", d.own))
	d.s.lock(id)
	specs, err := d.s.store.Upstream().Load(ctx, []dispatch.Container{{ID: id}})
	d.s.c.Assert(err, check.IsNil)
	cmd := exec.Command(specs[id].Command[0], specs[id].Command[1:]...)
	cmd.Env = append(os.Environ(), specs[id].Env...)
	return id, specs[id], cmd
}

func (d *DirectSuite) run(body string) (dispatch.Spec, shown) {
	id, spec, cmd := d.create(body)
	out, err := cmd.CombinedOutput()
	d.log = string(out)
	job := queue.Job{ID: "j", Phase: queue.Ended, Started: true, ExitKnown: true, ExitCode: int32(cmd.ProcessState.ExitCode()), Text: "Words"}
	if err != nil {
		job.Cause = queue.CauseExitCode
	}
	started, err := d.s.store.Upstream().Start(ctx, d.s.container(id), job)
	d.s.c.Assert(err, check.IsNil)
	_, err = d.s.store.Upstream().Finish(ctx, started, dispatch.Outcome{Job: job})
	d.s.c.Assert(err, check.IsNil)
	return spec, get[shown](&d.s, Prefix+"tasks/"+id+"?view=FULL")
}

// volume returns each file on the shared volume, with its text.
func (d *DirectSuite) volume() map[string]string {
	files := map[string]string{}
	d.s.c.Assert(filepath.WalkDir(d.s.data, func(p string, entry os.DirEntry, err error) error {
		if text, _ := os.ReadFile(p); err == nil && (!entry.IsDir() || strings.Contains(p, ".partial")) {
			files[p[len(d.s.data)+1:]] = string(text)
		}
		return err
	}), check.IsNil)
	return files
}

func (d *DirectSuite) TestTaskWithoutFilesIsItsCommand(c *check.C) {
	d.s.c = c
	spec, t := d.run(`{"executors": [{"image": "docker://debian", "command": ["printenv", "A"], "env": {"A": "b"}}]}`)
	c.Check(spec.Image, check.Equals, "debian")
	c.Check(spec.Command, check.DeepEquals, []string{"printenv", "A"})
	c.Check(t.State, check.Equals, complete)
	c.Check(t.Logs[0].Logs[0].Stdout, check.Equals, "b\n")
	c.Check(strings.Join(t.Logs[0].SystemLogs, " "), check.Matches, ".* Kubernetes says: Words")
}

func (d *DirectSuite) TestFilesAreStaged(c *check.C) {
	d.s.c = c
	spec, t := d.run(`{
		"inputs": [{"path": "OWN/it's $(x)", "content": "hunter2 '%s\n$HOME"}, {"path": "OWN/in", "url": "file://DATA/old"}],
		"outputs": [{"path": "OWN/out", "url": "DATA/old", "type": "DIRECTORY"}, {"path": "OWN/log/out", "url": "DATA/new/a b"}],
		"executors": [{"image": "debian", "workdir": "OWN/out", "stdin": "OWN/it's $(x)", "stdout": "OWN/log/out",
			"command": ["sh", "-c", "cat; mkdir sub; cp ../in/kept sub/copy; echo $TES_STAGING >.hidden; echo spoilt >../in/kept"]}]}`)
	c.Check(t.State, check.Equals, complete, check.Commentf("%s", d.log))
	c.Check(strings.Join(spec.Command, " "), check.Not(check.Matches), "(?s).*hunter2.*")
	c.Check(d.volume(), check.DeepEquals, map[string]string{
		"old/kept": "kept\n", "old/sub/copy": "kept\n", "old/.hidden": "\n", "new/a b": "hunter2 '%s\n$HOME",
	})
}

func (d *DirectSuite) TestFailureDeliversNothing(c *check.C) {
	d.s.c = c
	for _, test := range []struct {
		inputs, exit, log string
		state             state
	}{
		{"", "3", "said", executorError},
		{"", "0", `outputs\[1\]: cannot copy .*/absent`, systemError},
		{`{"path": "OWN/in", "url": "DATA/absent"}`, "0", `inputs\[0\]: cannot bring DATA/absent to .*`, systemError},
	} {
		_, t := d.run(`{"inputs": [` + test.inputs + `],
			"outputs": [{"path": "OWN/err", "url": "DATA/err"}, {"path": "OWN/absent", "url": "DATA/out"}],
			"executors": [{"image": "debian", "stderr": "OWN/err", "command": ["sh", "-c", "echo said >&2; exit ` + test.exit + `"]}]}`)
		c.Check(t.State, check.Equals, test.state)
		c.Check(t.Logs[0].Logs[0].Stdout, check.Matches, "(?s).*"+test.log+"\n")
		c.Check(d.volume(), check.HasLen, 1)
	}
}

func (d *DirectSuite) TestSignalReachesTheExecutorAndNothingIsDelivered(c *check.C) {
	d.s.c = c
	_, _, cmd := d.create(`{"outputs": [{"path": "OWN/out", "url": "DATA/out"}], "executors": [{"image": "debian",
		"command": ["sh", "-c", "trap 'echo told; exit 0' TERM; touch OWN/out; echo ready; for i in $(seq 600); do sleep 0.1; done"]}]}`)
	pipe, err := cmd.StdoutPipe()
	c.Assert(err, check.IsNil)
	c.Assert(cmd.Start(), check.IsNil)
	lines := bufio.NewScanner(pipe)
	c.Assert(lines.Scan(), check.Equals, true)
	c.Assert(cmd.Process.Signal(syscall.SIGTERM), check.IsNil)
	lines.Scan()
	c.Check(lines.Text(), check.Equals, "told")
	c.Check(cmd.Wait(), check.ErrorMatches, "exit status 143")
	c.Check(d.volume(), check.HasLen, 1)
}

func (d *DirectSuite) TestRefusalsNameTheField(c *check.C) {
	d.s.c = c
	input := func(fields string) string { return taskWith(`"inputs": [{` + fields + `}],`) }
	output := func(fields string) string { return taskWith(`"outputs": [{` + fields + `}],`) }
	for _, test := range [][3]string{
		{"executors", "only one", `{"executors": [{"image": "a", "command": ["b"]}, {"image": "a", "command": ["b"]}]}`},
		{"executors[0].ignore_error", "ignored", `{"executors": [{"image": "a", "command": ["b"], "ignore_error": true}]}`},
		{"executors[0].image", "registry", `{"executors": [{"image": "/a.sif", "command": ["b"]}]}`},
		{"executors[0].stdout", "apart", `{"executors": [{"image": "a", "command": ["b"], "stdout": "DATA/log"}]}`},
		{"inputs[0].url", "absolute path", input(`"path": "/a", "url": "https://example.invalid/a"`)},
		{"inputs[0].url", "shared volume", input(`"path": "/a", "url": "/unmounted/a"`)},
		{"inputs[0].url", "AllowedDirectories", input(`"path": "/a", "url": "/keys/a"`)},
		{"inputs[0].path", "apart", input(`"path": "DATA/a", "content": "a"`)},
		{"inputs[0].content", "NUL", input(`"path": "/a", "content": "\u0000"`)},
		{"inputs", "must fit", input(`"path": "/a", "content": "` + strings.Repeat("a", 128<<10) + `"`)},
		{"outputs[0].url", "shared volume", output(`"path": "/a", "url": "DATA/../a"`)},
		{"outputs[0].url", "below the top", output(`"path": "/a", "url": "DATA"`)},
		{"outputs[0].path", "wildcards", output(`"path": "/a/*", "path_prefix": "/a", "url": "DATA/a"`)},
	} {
		code, reply := d.s.call("POST", Prefix+"tasks", test[2])
		c.Check(code, check.Equals, 400)
		c.Check(reply, check.Matches, ".*on Kubernetes, .*"+test[1]+".*")
		c.Check(strings.Contains(reply, `"field":"`+test[0]+`"`), check.Equals, true, check.Commentf("%s", reply))
	}
	c.Check(d.s.ids(Prefix, ""), check.HasLen, 0)
}
