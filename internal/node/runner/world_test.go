package runner

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (s *Suite) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.work, name))
	return string(data)
}

func (s *Suite) write(c *check.C, name, text string) {
	c.Assert(os.WriteFile(filepath.Join(s.work, name), []byte(text), 0o600), check.IsNil)
}

func (s *Suite) TestOpeningAStreamByNameErasesNothing(c *check.C) {
	s.post(c, Order{Command: sh(`echo a; echo b >/dev/stdout; echo c; echo 1 >&2; echo 2 >/dev/stderr; echo 3 | tee /dev/stderr >/dev/null`)})
	c.Check(s.job().Run(), check.IsNil)
	c.Check(s.output(task.Stdout)+s.output(task.Stderr), check.Equals, "a\nb\nc\n1\n2\n3\n")
}

func (s *Suite) TestAProcessLeftBehindHoldsNothingUp(c *check.C) {
	s.post(c, Order{Command: sh(`sleep 600 & echo $! >pid; echo done`)})
	c.Check(s.job().Run(), check.IsNil)
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("pid")))
	c.Assert(err, check.IsNil)
	_ = syscall.Kill(pid, syscall.SIGKILL)
	c.Check(s.output(task.Stdout), check.Equals, "done\n")
}

func (s *Suite) TestFilesFollowTheSubmittersUmask(c *check.C) {
	s.post(c, Order{Command: sh("touch made"), Common: task.Common{Umask: new(0o007)}, Files: task.Files{OutputFile: "logs/out"}})
	c.Check(s.job().Run(), check.IsNil)
	for path, want := range map[string]os.FileMode{
		s.work + "/made": 0o660, s.work + "/logs": 0o770, s.work + "/logs/out": 0o660, s.dir.File(ref, task.Stdout): 0o600,
	} {
		info, err := os.Stat(path)
		c.Assert(err, check.IsNil)
		c.Check(info.Mode().Perm(), check.Equals, want, check.Commentf("%s", path))
	}
}

func (s *Suite) TestStreamsGoToTheUsersFiles(c *check.C) {
	for _, tc := range []struct {
		files task.Files
		want  map[string]string
		log   string
	}{
		{task.Files{OutputFile: "old"}, map[string]string{"old": "old\n1\n2\n3\n"}, "1\n2\n3\n|"},
		{task.Files{OutputFile: "old", ErrorFile: "old", OverwriteOutput: true}, map[string]string{"old": "1\n2\n3\n"}, "1\n2\n3\n|"},
		{task.Files{OutputFile: "o.%J.%I.%%J.%x", ErrorFile: "old", OverwriteError: true}, map[string]string{"o.41.7.%J.%x": "1\n3\n", "old": "2\n"}, "1\n3\n|2\n"},
		{task.Files{OutputFile: "new/", ErrorFile: "."}, map[string]string{"new/41.7.out": "1\n3\n", "41.7.err": "2\n"}, "1\n3\n|2\n"},
		{task.Files{InputFile: "old", ErrorFile: "/dev/null"}, nil, "old\n1\n3\n|2\n"},
	} {
		s.SetUpTest(c)
		s.write(c, "old", "old\n")
		s.post(c, Order{Command: sh("cat; echo 1; echo 2 >&2; echo 3"), Index: 7, Files: tc.files})
		c.Check(s.job("LSB_JOBID=41").Run(), check.IsNil)
		for name, want := range tc.want {
			c.Check(s.read(name), check.Equals, want, check.Commentf("%+v", tc.files))
		}
		c.Check(s.output(task.Stdout)+"|"+s.output(task.Stderr), check.Equals, tc.log)
	}
}

func (s *Suite) TestTheLogKeepsOnlyTheStartOfWhatGoesToAFile(c *check.C) {
	s.post(c, Order{Command: sh("head -c 20000000 /dev/zero"), Files: task.Files{OutputFile: "big"}})
	c.Check(s.job().Run(), check.IsNil)
	c.Check(len(s.read("big")), check.Equals, 20_000_000)
	c.Check(s.output(task.Stdout)[maxCopy:], check.Equals, "\n[The rest is only in "+s.work+"/big]\n")
}

func (s *Suite) TestAFileThatFailsFailsTheTask(c *check.C) {
	for want, order := range map[string]Order{
		"cannot read the input file: .*/none: no such file.*": {Files: task.Files{InputFile: "none"}},
		"cannot write the output file: .*not a directory":     {Files: task.Files{OutputFile: "/dev/null/x"}},
		"cannot keep the task's output: .*no space left.*":    {Files: task.Files{OutputFile: "/dev/full"}},
		"cannot enter the working directory .*":               {Files: task.Files{OutputFile: "logs/x"}, Dir: task.Text(c.MkDir() + "/gone")},
	} {
		s.SetUpTest(c)
		order.Command = sh("echo hello")
		s.post(c, order)
		c.Check(s.job().Run(), check.ErrorMatches, "exit status 125")
		c.Check(s.end(c).Result.Error, check.Matches, want)
	}
}

func (s *Suite) TestAScriptRunsByItsInterpreterAndKnowsItsPlace(c *check.C) {
	s.post(c, Order{
		Command: task.Strings{"job.sh", "a b"}, Name: "x[7]", Index: 7, Captured: task.Strings{"PWD=/submitted/here"},
		Common: task.Common{LastIndex: 9, IndexStep: 2,
			Script: "#! /bin/sh -e\necho \"$1 $LSB_JOBNAME $LSB_JOBINDEX $LSB_JOBINDEX_END $LSB_JOBINDEX_STEP $LS_SUBCWD\"\nfalse\necho on"},
	})
	c.Check(s.job("LSB_JOBINDEX=0", "LSB_JOBNAME="+ref.Task, "LS_SUBCWD=/").Run(), check.ErrorMatches, "exit status 1")
	c.Check(s.output(task.Stdout), check.Equals, "a b x[7] 7 9 2 /submitted/here\n")
	_, err := os.Stat(s.dir.File(ref, scriptFile))
	c.Check(os.IsNotExist(err), check.Equals, true)
}
