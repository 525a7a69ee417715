package runner

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// startScript returns a job, in a process group of its own, once its script has printed.
func (s *Suite) startScript(c *check.C, script string) *exec.Cmd {
	s.post(c, Order{Command: sh(script)})
	job := s.job("LSB_JOBID=41")
	job.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.Assert(job.Start(), check.IsNil)
	testkit.Eventually(c, "the script is ready", func() bool { return s.output(task.Stdout) != "" })
	return job
}

const idle = `echo ready; until [ -e done ]; do sleep 0.02; done`

func (s *Suite) TestASignalIsRecordedWhateverTheCommandMakesOfIt(c *check.C) {
	for _, tc := range []struct {
		script            string
		signal            syscall.Signal
		code, stop, jobIs int
	}{
		{`echo ready; exec sleep 60`, syscall.SIGUSR2, 140, 12, 140},
		{`trap 'exit 0' TERM; ` + idle, syscall.SIGTERM, 0, 15, 143},
		{`trap 'exit 0' USR1; ` + idle, syscall.SIGUSR1, 0, 0, 0},
	} {
		s.SetUpTest(c)
		job := s.startScript(c, tc.script)
		c.Check(syscall.Kill(-job.Process.Pid, tc.signal), check.IsNil)
		_ = job.Wait()
		end, stop := s.end(c), 0
		if end.Stop != nil {
			stop = end.Stop.Signal
		}
		c.Check([]any{end.Result.ExitCode, end.Result.Interrupted, stop, job.ProcessState.ExitCode()},
			check.DeepEquals, []any{tc.code, true, tc.stop, tc.jobIs})
	}
}

func (s *Suite) TestTheRunnerPassesNoSignalOnAndTellsOfItAtOnce(c *check.C) {
	job := s.startScript(c, `trap 'echo signalled' TERM; `+idle)
	c.Check(job.Process.Signal(syscall.SIGTERM), check.IsNil)
	testkit.Eventually(c, "the signal is on record", func() bool {
		record, err := s.dir.Read(ref.record(stopFile))
		return err == nil && record.Stop.Signal == int(syscall.SIGTERM) && record.JobID == "41"
	})
	c.Check(os.WriteFile(filepath.Join(s.work, "done"), nil, 0o600), check.IsNil)
	_ = job.Wait()
	c.Check(s.output(task.Stdout), check.Equals, "ready\n")
}

// pretend runs the order in a bubble, with a command that succeeds at once.
func (s *Suite) pretend(o Options, signals chan os.Signal) (code, starts int) {
	o.Volatile, o.Complaints = true, io.Discard
	o.Plain = func(Execution) Result {
		starts++
		return Result{}
	}
	code = Run(s.dir.OrderPath(ref), o, signals, &Meter{})
	return code, starts
}

func (s *Suite) TestASignalThatComesAfterTheCommandsEndCounts(c *check.C) {
	s.post(c, Order{Command: sh("true")})
	testkit.InBubble(rootT, func(context.Context) {
		signals := make(chan os.Signal, 1)
		time.AfterFunc(190*time.Millisecond, func() { signals <- syscall.SIGINT })
		code, _ := s.pretend(Options{}, signals)
		c.Check([]any{code, s.end(c).Result.Interrupted}, check.DeepEquals, []any{130, true})
	})
}

func (s *Suite) TestAJobThatStartsAgainSaysSoAndRunsNothing(c *check.C) {
	s.post(c, Order{Command: sh("echo ran")})
	for range 2 {
		c.Check(s.job("LSB_JOBID=41").Run(), check.IsNil)
	}
	late, err := s.dir.Read(ref.record(lateFile))
	c.Check([]any{late.CameLate, late.JobID, err, s.output(task.Stdout)}, check.DeepEquals, []any{true, "41", nil, "ran\n"})
}

// fullUntil is a disk with no room for the records of one kind until some time.
type fullUntil struct {
	Disk
	kind string
	time time.Time
}

func (f fullUntil) WriteFile(path string, data []byte, sync bool) error {
	if strings.HasSuffix(path, f.kind) && time.Now().Before(f.time) {
		return &os.PathError{Op: "write", Path: path, Err: syscall.EDQUOT}
	}
	return f.Disk.WriteFile(path, data, sync)
}

func (s *Suite) TestAFullDiskIsWaitedForAndCostsNoClaim(c *check.C) {
	for _, tc := range []struct {
		kind         string
		full         time.Duration
		code, starts int
	}{
		{startFile, 20 * time.Second, 0, 1},
		{startFile, time.Hour, ExitSetup, 0},
		{endFile, 9 * time.Minute, 0, 1},
		{endFile, time.Hour, exitUnrecorded, 1},
	} {
		s.SetUpTest(c)
		s.post(c, Order{Command: sh("true")})
		testkit.InBubble(rootT, func(context.Context) {
			code, starts := s.pretend(Options{FS: fullUntil{kind: tc.kind, time: time.Now().Add(tc.full)}}, nil)
			claimed, err := s.dir.Void(ref)
			c.Check([]any{code, starts, claimed, err}, check.DeepEquals, []any{tc.code, tc.starts, tc.starts == 1, nil})
		})
	}
}

func (s *Suite) TestAResultOutlivesAPurge(c *check.C) {
	s.post(c, Order{Command: sh(`rm -r "$1"`, s.dir.Path)})
	c.Check(s.job().Run(), check.IsNil)
	c.Check(s.end(c).Result.ExitCode, check.Equals, 0)
}

func (s *Suite) TestTheWholeTasksMemoryCounts(c *check.C) {
	// Each dd holds its block until the reader goes. The last two are orphans.
	const hold = `dd if=/dev/zero bs=40M count=1 2>/dev/null | { head -c1 >>full; until [ -e done ]; do sleep 0.05; done; }`
	s.post(c, Order{Command: sh(hold + " & " + hold + " & (" + hold + " & " + hold + ` &)
		until [ "$(cat full | wc -c)" = 4 ]; do sleep 0.05; done; sleep 1; touch done; wait`)})
	c.Check(s.job().Run(), check.IsNil)
	result := s.end(c).Result
	c.Check(result.PeakMemory >= 160<<20, check.Equals, true, check.Commentf("peak %d MiB", result.PeakMemory>>20))
}

func (s *Suite) TestAnOrphansCPUTimeCounts(c *check.C) {
	// The orphan works until its own clock shows a second. ulimit -t would not do, since
	// it counts timer ticks, which on a busy machine add up to more than the time used.
	const orphan = `sh -c 'until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat; [ $((user + system)) -ge 100 ]; do :; done'`
	s.post(c, Order{Command: sh(`( (` + orphan + `; touch done) & ); ` + idle)})
	c.Check(s.job().Run(), check.IsNil)
	used := s.end(c).Result.CPUTime
	c.Check(used >= time.Second, check.Equals, true, check.Commentf("CPU time %v", used))
}
