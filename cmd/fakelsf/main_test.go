package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func TestMain(m *testing.M) { binaries.Main(m, "fakelsf") }

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{ tmp string }

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) { s.tmp = c.MkDir() }

func (s *Suite) command(c *check.C, args ...string) *exec.Cmd {
	cmd := exec.Command(binaries.Path("fakelsf"), args...)
	cmd.Dir, cmd.Env = c.MkDir(), append(os.Environ(), "TMPDIR="+s.tmp)
	return cmd
}

// cleanedUp reports whether the run's files, and the given processes, are gone.
func (s *Suite) cleanedUp(pids string) bool {
	for pid := range strings.FieldsSeq(pids) {
		if commandLine, _ := os.ReadFile("/proc/" + pid + "/cmdline"); len(commandLine) > 0 {
			return false
		}
	}
	files, err := os.ReadDir(s.tmp)
	return err == nil && len(files) == 0
}

func (s *Suite) TestExitStatusAndMessages(c *check.C) {
	for _, tc := range []struct {
		args   []string
		exit   int
		output string
	}{
		{[]string{"run", "--", "sh", "-c", "exit 7"}, 7, ""},
		{[]string{"run", "sh", "-c", "kill -9 $$"}, 137, ""},
		{[]string{"run", "--first-job-id", "40", "--", "bsub", "-K", "exit 3"}, 3, "Job <40> is submitted .*"},
		{[]string{"run", "--", "no-such-command"}, 127, "fakelsf: no-such-command: command not found\n"},
		{[]string{"run", "--", "/dev/null"}, 126, "fakelsf: .*permission denied\n"},
		{[]string{"run"}, 2, "fakelsf: run needs a command.*"},
		{[]string{"walk"}, 2, `fakelsf: unknown command "walk".*`},
		{[]string{"run", "--host", "a:memory=16", "true"}, 2, ".*memory: want a size with a unit.*"},
		{[]string{"run", "--host", "a:cpu=1", "true"}, 2, `.*"cpu" is none of count, cpus, .*`},
		{[]string{"run", "--queue", "q:hosts=moon", "true"}, 2, `.*queue q names host "moon".*`},
		{[]string{"run", "--help"}, 0, "fakelsf simulates .*"},
	} {
		cmd := s.command(c, tc.args...)
		out, _ := cmd.CombinedOutput()
		c.Check(cmd.ProcessState.ExitCode(), check.Equals, tc.exit, check.Commentf("%q", tc.args))
		c.Check(string(out), check.Matches, "(?s)"+tc.output)
		c.Check(s.cleanedUp(""), check.Equals, true)
	}
}

func (s *Suite) TestNothingIsLeftBehind(c *check.C) {
	pids, err := s.command(c, "run", "--", "sh", "-c", `
		mkfifo pipe
		bsub '(setsid sleep 600 & echo $$ $! > pipe); sleep 600' > /dev/null
		cat pipe
		setsid sleep 600 & echo $!`).Output()
	c.Assert(err, check.IsNil)
	c.Check(strings.Fields(string(pids)), check.HasLen, 3)
	c.Check(s.cleanedUp(string(pids)), check.Equals, true)
}

func (s *Suite) TestSignals(c *check.C) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		cmd := s.command(c, "run", "--", "sh", "-c", `
			trap 'exit 42' INT TERM
			mkfifo pipe
			bsub 'echo $$ > pipe; exec sleep 600' > /dev/null
			echo $$ $(cat pipe)
			while :; do sleep 0.05; done`)
		stdout, err := cmd.StdoutPipe()
		c.Assert(err, check.IsNil)
		c.Assert(cmd.Start(), check.IsNil)
		pids, _ := bufio.NewReader(stdout).ReadString('\n')
		c.Check(cmd.Process.Signal(sig), check.IsNil)
		_, _ = io.Copy(io.Discard, stdout)
		if err := cmd.Wait(); sig != syscall.SIGKILL {
			c.Check(err, check.ErrorMatches, "exit status 42")
		}
		for deadline := time.Now().Add(time.Minute); !s.cleanedUp(pids); time.Sleep(10 * time.Millisecond) {
			c.Assert(sig == syscall.SIGKILL && time.Now().Before(deadline), check.Equals, true, check.Commentf("%v", sig))
		}
	}
}

func (*Suite) TestFlags(c *check.C) {
	opts, command, err := parseFlags(strings.Fields(`--no-exec --latency 20ms --dialect volclava --quirk refuse-root
		--host n:count=2,cpus=8,memory=1.5GiB,resources=a+b --host x:size-unknown
		--queue short:max-run-time=1h,hosts=n1+x,closed -- bsub --host`))
	c.Assert(err, check.IsNil)
	c.Check(command, check.DeepEquals, []string{"bsub", "--host"})
	c.Check(opts, check.DeepEquals, fakelsf.Options{
		Latency: 20 * time.Millisecond, Dialect: fakelsf.Volclava, Quirks: fakelsf.Quirks{RefuseRoot: true},
		Hosts: []fakelsf.Host{
			{Name: "n1", CPUs: 8, MemoryMiB: 1536, Resources: []string{"a", "b"}},
			{Name: "n2", CPUs: 8, MemoryMiB: 1536, Resources: []string{"a", "b"}},
			{Name: "x", SizeUnknown: true},
		},
		Queues: []fakelsf.Queue{{Name: "short", MaxRunTime: time.Hour, Hosts: []string{"n1", "x"}, Closed: true}},
	})
}

// FuzzFlags checks that whatever is accepted makes a cluster.
func FuzzFlags(f *testing.F) {
	f.Add("--host a:count=2,memory=1G --queue q:hosts=a1,slots=1 --quirk refuse-root=false --unit GB --max-job-id 3")
	f.Fuzz(func(_ *testing.T, line string) {
		if opts, _, err := parseFlags(strings.Fields(line)); err == nil {
			fakelsf.New(opts).Close()
		}
	})
}
