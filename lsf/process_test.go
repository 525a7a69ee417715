package lsf_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// TestMain lets the test binary stand in for a service that is to be killed.
func TestMain(m *testing.M) {
	if dir := os.Getenv("SUBMIT_AND_HANG"); dir != "" {
		for b := inDir(dir); ; {
			if _, err := b.Submit(ctx, submission(dispatch.Spec{})); err != nil {
				panic(err)
			}
		}
	}
	m.Run()
}

// commands writes shell scripts, each of which runs in the directory returned.
func commands(c *check.C, scripts map[string]string) string {
	dir := c.MkDir()
	for name, script := range scripts {
		text := fmt.Sprintf("#!/bin/sh\nPATH=/usr/bin:/bin\ncd '%s'\n%s\n", dir, script)
		c.Assert(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755), check.IsNil)
	}
	return dir
}

func inDir(dir string) *lsf.Backend {
	return mustNew(lsf.Options{Settings: named, Env: []string{"PATH=" + dir}})
}

func (*Suite) TestThreeShellScriptsAreEnough(c *check.C) {
	dir := commands(c, map[string]string{
		"bsub": `cat >script; n=$(($(cat last 2>/dev/null) + 1)); echo $n >last; echo "$2" >$n.job`,
		"bjobs": `printf '{"RECORDS":['; for f in *.job; do [ -e $f ] || continue
			printf '%s{"JOBID":"%s","STAT":"RUN","JOB_NAME":"%s"}' "$comma" ${f%.job} $(cat $f); comma=,; done; echo ']}'`,
		"bkill": `rm -f $1.job`,
	})
	b := inDir(dir)
	for _, name := range []string{"c1", "c2", "c3"} {
		s := submission(dispatch.Spec{})
		s.Container = name
		_, err := b.Submit(ctx, s)
		c.Check(refusal(c, err).Class, check.Equals, dispatch.OutcomeUnknown)
		c.Check(refusal(c, err).Everywhere, check.Equals, false)
	}
	script, _ := os.ReadFile(filepath.Join(dir, "script"))
	c.Check(string(script), check.Equals, "#!/bin/sh\nunset LSB_NTRIES\nexec 'true'\n")
	c.Check(summary(b.List(ctx)), check.Equals, "ok: 1 c1 running, 2 c2 running, 3 c3 running")
	c.Check(summary(b.Inspect(ctx, withIDs("2", "9"))), check.Equals, "ok: 2 c2 running")
	c.Check(b.Kill(ctx, withIDs("1", "3"), false), check.DeepEquals, []error{nil, nil})
	c.Check(summary(b.List(ctx)), check.Equals, "ok: 2 c2 running")

	_, err := b.Hosts(ctx)
	c.Check(errors.Is(err, errors.ErrUnsupported), check.Equals, true)
	c.Check(errors.Is(b.Promote(ctx, queue.Job{ID: "2"}), errors.ErrUnsupported), check.Equals, true)
}

func (*Suite) TestCommandThatCannotStart(c *check.C) {
	dir := c.MkDir()
	_, err := inDir(dir).Submit(ctx, submission(dispatch.Spec{}))
	c.Check(refusal(c, err).Class, check.Equals, dispatch.SiteFault)

	for _, content := range []string{"\x7fELF", "#!/no/such/shell\n"} {
		c.Assert(os.WriteFile(filepath.Join(dir, "bsub"), []byte(content), 0o755), check.IsNil)
		_, err = inDir(dir).Submit(ctx, submission(dispatch.Spec{}))
		c.Check(refusal(c, err).Class, check.Equals, dispatch.SiteFault)
	}

	huge := dispatch.Spec{Env: []string{"A=" + strings.Repeat("a", 8*mib)}}
	_, err = inDir(commands(c, map[string]string{"bsub": ""})).Submit(ctx, submission(huge))
	c.Check(refusal(c, err).Class, check.Equals, dispatch.JobSuspect)
}

// wrapper is a command whose child holds a pipe open for as long as it lives.
// The child ignores SIGTERM, and the wrapper notes that it got one.
const wrapper = `trap ': >term; exit' TERM; (trap '' TERM; echo $$; exec sleep 600) >pipe 2>&1 & wait`

// watchPipe returns once the wrapper's child runs. ended waits until it is gone.
func watchPipe(c *check.C, dir string, start func()) (ended func()) {
	path := filepath.Join(dir, "pipe")
	c.Assert(syscall.Mkfifo(path, 0o600), check.IsNil)
	start()
	pipe, err := os.Open(path)
	c.Assert(err, check.IsNil)
	var group int
	_, err = fmt.Fscanln(pipe, &group)
	c.Assert(err, check.IsNil)
	return func() {
		defer func() { _ = pipe.Close() }()
		timeout := time.AfterFunc(time.Minute, func() { _ = syscall.Kill(-group, syscall.SIGKILL) })
		_, _ = io.ReadAll(pipe)
		c.Check(timeout.Stop(), check.Equals, true, check.Commentf("the command's child lived on"))
	}
}

func (*Suite) TestDeadlineKillsTheWholeGroup(c *check.C) {
	dir := commands(c, map[string]string{"bjobs": "echo 'Please wait' >&2; " + wrapper})
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan string)
	ended := watchPipe(c, dir, func() { go func() { result <- summary(inDir(dir).List(ctx)) }() })
	cancel()
	c.Check(<-result, check.Equals, "failed: bjobs: context canceled, after saying: Please wait")
	ended()
	_, err := os.Stat(filepath.Join(dir, "term"))
	c.Check(err, check.IsNil)
}

func (*Suite) TestBsubDiesWithUs(c *check.C) {
	const accept = `echo "Job <1> is submitted to queue <q>."; exit`
	const others = `$(cat /proc/$PPID/task/*/children | sed "s/\b$$\b//")`
	for name, before := range map[string]string{
		"the first bsub":                 "",
		"one whose guard served another": `echo >>count; [ $(wc -l <count) -gt 5 ] || { ` + accept + `; }; `,
		"one after guards were killed": `echo >>count; [ $(wc -l <count) -gt 5 ] || {
			for guard in ` + others + `; do kill -s KILL $guard; until grep -qs zombie /proc/$guard/status || [ ! -e /proc/$guard ]; do :; done; done
			` + accept + `; }; `,
	} {
		c.Log(name)
		dir := commands(c, map[string]string{"bsub": "cat >/dev/null; " + before + wrapper})
		service := exec.Command(os.Args[0])
		service.Env = append(service.Environ(), "SUBMIT_AND_HANG="+dir)
		ended := watchPipe(c, dir, func() { c.Assert(service.Start(), check.IsNil) })
		c.Check(service.Process.Kill(), check.IsNil)
		c.Check(service.Wait(), check.ErrorMatches, "signal: killed")
		ended()
	}
}

func (*Suite) TestChildThatKeepsTheOutputIsLeftAlone(c *check.C) {
	dir := commands(c, map[string]string{"bsub": `sleep 600 & echo "Job <$!> is submitted to queue <q>."`})
	id, err := inDir(dir).Submit(ctx, submission(dispatch.Spec{}))
	c.Assert(err, check.IsNil)
	pid, err := strconv.Atoi(id)
	c.Assert(err, check.IsNil)
	c.Check(syscall.Kill(pid, syscall.SIGKILL), check.IsNil)
}

func (*Suite) TestEndlessOutputIsStopped(c *check.C) {
	dir := commands(c, map[string]string{"bjobs": "yes; sleep 600", "bkill": "yes $(printf %0999d 0) >&2; sleep 600"})
	c.Check(summary(inDir(dir).List(ctx)), check.Matches, "failed: bjobs: .* more than 1 MiB.*")
	c.Check(inDir(dir).Kill(ctx, withIDs("1"), false)[0], check.ErrorMatches, "bkill: .* limit of 16 MiB.*")
}

func (*Suite) TestCrashIsToldFromAKill(c *check.C) {
	for signal, want := range map[string]string{"SEGV": "ok: ", "KILL": "failed: bjobs: signal: killed"} {
		dir := commands(c, map[string]string{"bjobs": `ulimit -c 0; case $4 in *queue*) kill -s ` + signal + ` $$; esac; echo '{"RECORDS":[]}'`})
		c.Check(summary(inDir(dir).List(ctx)), check.Equals, want)
	}
}
