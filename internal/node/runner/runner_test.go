package runner

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// TestMain lets the test binary be the runner, in a process of its own.
func TestMain(m *testing.M) {
	if path := os.Getenv("RUN_ORDER"); path != "" {
		os.Exit(Main(path, Options{Volatile: true}))
	}
	os.Exit(m.Run())
}

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct {
	dir  Dir
	work string
}

var (
	_   = check.Suite(&Suite{})
	ref = Ref{Task: "k3f9x2ab-7qm4zd", Attempt: 2}
)

func (s *Suite) SetUpTest(c *check.C) {
	s.dir, s.work = Dir{c.MkDir(), Disk{}}, c.MkDir()
	c.Assert(s.dir.Create(), check.IsNil)
}

func (s *Suite) post(c *check.C, o Order) {
	if o.Ref = ref; o.Dir == "" {
		o.Dir = task.Text(s.work)
	}
	c.Assert(s.dir.Post(o), check.IsNil)
}

func (s *Suite) job(env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(env, "RUN_ORDER="+s.dir.OrderPath(ref), "PATH="+os.Getenv("PATH"))
	return cmd
}

func (s *Suite) end(c *check.C) Record {
	record, err := s.dir.Read(ref.record(endFile))
	c.Assert(err, check.IsNil)
	return record
}

func (s *Suite) output(stream string) string {
	data, _ := os.ReadFile(s.dir.File(ref, stream))
	return string(data)
}

func sh(script string, args ...string) task.Strings {
	return append(task.Strings{"sh", "-c", script, "sh"}, args...)
}

func (s *Suite) TestArgumentsAndOutputPassByteForByte(c *check.C) {
	s.post(c, Order{Command: sh(`printf '[%s]' "$@" "$ODD"; pwd >&2; exit 3`, "", "a b\n", "$(id) \xff"), Env: task.Strings{"ODD=\xfe=1"}})
	job := s.job("LSB_JOBID=41", "LSB_MCPU_HOSTS=node3 2")
	c.Check(job.Run(), check.ErrorMatches, "exit status 3")
	c.Check(s.output(task.Stdout), check.Equals, "[][a b\n][$(id) \xff][\xfe=1]")
	c.Check(s.output(task.Stderr), check.Equals, s.work+"\n")
	end := s.end(c)
	c.Check([]any{end.Ref, end.Host, end.JobID, end.Result.ExitCode, end.Result.Interrupted, end.Result.PeakMemory > 0},
		check.DeepEquals, []any{ref, "node3", "41", 3, false, true})
}

func (s *Suite) TestTheEnvironmentIsTheSubmittersWithTheJobsOwn(c *check.C) {
	s.post(c, Order{
		Command:  sh(`echo "$A $B $SITE $LSB_JOBID $CUDA_VISIBLE_DEVICES ${SERVICE-unset} $LSF_DISPATCH_ATTEMPT"`),
		Captured: task.Strings{"A=captured", "B=captured", "LSB_JOBID=1", "CUDA_VISIBLE_DEVICES=0"},
		Env:      task.Strings{"B=named"},
	})
	sent := jobenv.ForBsub([]string{"A=service", "SERVICE=secret", "CUDA_VISIBLE_DEVICES=3"}, nil)
	c.Check(s.job(append(sent, "B=site", "SITE=site", "LSB_JOBID=41")...).Run(), check.IsNil)
	c.Check(s.output(task.Stdout), check.Equals, "captured named site 41 3 unset 2\n")
}

func (s *Suite) TestTheTasksOwnPathFindsAScriptWithNoInterpreterLine(c *check.C) {
	c.Assert(os.Mkdir(filepath.Join(s.work, "bin"), 0o700), check.IsNil)
	c.Assert(os.WriteFile(filepath.Join(s.work, "bin/tool"), []byte(`echo "got $1"`), 0o700), check.IsNil)
	s.post(c, Order{Command: task.Strings{"tool", "it"}, Captured: task.Strings{"PATH=/nowhere:bin"}})
	c.Check(s.job().Run(), check.IsNil)
	c.Check(s.output(task.Stdout), check.Equals, "got it\n")
}

func (s *Suite) TestWhatCannotRunFailsClearly(c *check.C) {
	for _, tc := range []struct {
		order Order
		code  int
		want  string
	}{
		{Order{Command: sh("true"), Dir: "/no/such"}, ExitSetup, `cannot enter the working directory "/no/such": no such file or directory`},
		{Order{Command: sh("true"), Dir: "/dev/null"}, ExitSetup, `cannot enter the working directory "/dev/null": not a directory`},
		{Order{Command: task.Strings{"no-such-tool"}}, ExitNotFound, `cannot find the command "no-such-tool" in the task's PATH`},
		{Order{Command: task.Strings{"./gone"}}, ExitNotFound, `cannot find the command "./gone", .*`},
		{Order{Command: task.Strings{"/dev/null"}}, ExitNotExecutable, `cannot run the command: .*permission denied`},
		{Order{Command: sh("true"), Image: "busybox"}, ExitSetup, `this runner cannot run a task in an image`},
	} {
		s.SetUpTest(c)
		s.post(c, tc.order)
		c.Check(Run(s.dir.OrderPath(ref), Options{Host: "node3", Volatile: true}, nil, &Meter{}), check.Equals, tc.code)
		c.Check(s.end(c).Result.Error, check.Matches, tc.want)
		c.Check(s.output(task.Stderr), check.Matches, "node3: "+tc.want+"\n")
	}
}

func (s *Suite) TestAnUnseenSharedDirectoryIsNamed(c *check.C) {
	output, err := s.job().CombinedOutput()
	c.Check(err, check.ErrorMatches, "exit status 125")
	c.Check(string(output), check.Matches, "(?s).*compute nodes must see the shared directory.*")
}

func (s *Suite) TestOfManyCopiesOneRuns(c *check.C) {
	s.post(c, Order{Command: sh("echo ran")})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { c.Check(s.job().Run(), check.IsNil) })
	}
	wg.Wait()
	c.Check(s.output(task.Stdout), check.Equals, "ran\n")
	started, err := s.dir.Void(ref)
	c.Check([]any{started, err}, check.DeepEquals, []any{true, nil})
}

func (s *Suite) TestAVoidedAttemptNeverStarts(c *check.C) {
	s.post(c, Order{Command: sh("true")})
	for range 2 {
		started, err := s.dir.Void(ref)
		c.Check([]any{started, err}, check.DeepEquals, []any{false, nil})
	}
	_, err := Claim(s.dir.OrderPath(ref), Options{})
	c.Check(err, check.Equals, ErrClaimed)
}

func (s *Suite) TestAnExecutorRunsDocuments(c *check.C) {
	s.post(c, Order{Command: task.Strings{"shown only"}, Document: []byte(`"inner"`)})
	code := Run(s.dir.OrderPath(ref), Options{Volatile: true, Executor: func(e Execution) Result {
		e.Command = sh(`echo "$1"`, strings.ToUpper(string(e.Document)))
		result := Exec(e)
		result.Document = []byte(`{"ok":true}`)
		return result
	}}, nil, &Meter{})
	c.Check([]any{code, s.output(task.Stdout), string(s.end(c).Result.Document)}, check.DeepEquals, []any{0, "\"INNER\"\n", `{"ok":true}`})
}
