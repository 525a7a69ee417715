package executor

import (
	"fmt"
	"os"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// withStore makes "w" writable, so that tasks can change all in the store "w/s".
// It returns a directory that is not allowed.
func (s *Suite) withStore(c *check.C) (private string) {
	s.options.WritableDirectories = []string{s.data + "/w"}
	s.put(c, files{"w/s/sub/small": "own", "w/s/sub/large": large})
	private = c.MkDir()
	for _, name := range []string{"small", "large"} {
		c.Assert(os.WriteFile(private+"/"+name, []byte("private"), 0o600), check.IsNil)
	}
	return private
}

// beforeMounts runs a script after all checks, as Apptainer starts.
func (s *Suite) beforeMounts(c *check.C, script string) {
	wrapper := fmt.Sprintf("#!/bin/sh\n[ $2 = pull ] || { %s; }\nexec %s \"$@\"\n", script, s.options.Program)
	s.options.Program = c.MkDir() + "/apptainer"
	c.Assert(os.WriteFile(s.options.Program, []byte(wrapper), 0o700), check.IsNil)
}

func (s *Suite) TestSwapBetweenTheCheckAndTheMount(c *check.C) {
	for _, tc := range []struct{ input, script, want string }{
		{"sub", "cat in/small; touch in/new", "own"},
		{"sub/large", "head -c 7 in", large[:7]},
	} {
		s.SetUpTest(c)
		private := s.withStore(c)
		s.beforeMounts(c, fmt.Sprintf("mv %s/w/s/sub %[1]s/w/s/old; ln -s %s %[1]s/w/s/sub", s.data, private))
		report := s.succeed(c, document.Task{Executors: sh(tc.script), Inputs: []document.Input{{Path: "/in", URL: s.data + "/w/s/" + tc.input}}})
		c.Check(report.Executors[0].Stdout, check.Equals, tc.want)
		_, err := os.Stat(private + "/new")
		c.Check(os.IsNotExist(err), check.Equals, true)
	}
}

func (s *Suite) TestSwapCannotReachALenientTasksMounts(c *check.C) {
	s.withStore(c)
	s.rules.Lenient = true
	s.symlink(c, s.data+"/w/s/sub/large", "in/large")
	s.succeed(c, s.process("test -L large", "large", "large"))
	c.Check(s.mounted(), check.DeepEquals, []string{"/w/s,ro"})

	// A second name would let tasks change the output, or make it a link.
	input, _ := os.Stat(s.data + "/w/s/sub/large")
	output, _ := os.Stat(s.data + "/out/large")
	c.Check([]any{os.SameFile(input, output), output.Size()}, check.DeepEquals, []any{false, int64(len(large))})
}

func (s *Suite) TestSwapOfAnImage(c *check.C) {
	s.withStore(c)
	result, _ := s.run(c, document.Task{Executors: []document.Executor{{Image: s.data + "/w/s/sub/small", Command: []string{"true"}}}})
	c.Check(result.Error, check.Matches, `executors\[0\]: cannot get the image .* lies in one of Standalone.TES.WritableDirectories.*`)
}

func (s *Suite) TestSwapOfAnAllowedDirectory(c *check.C) {
	private := s.withStore(c)
	s.symlink(c, private, "w/s/nested")
	s.symlink(c, "w/s/nested", "alias")
	for _, name := range []string{"/w/s/nested", "/alias"} {
		s.options.AllowedDirectories = []string{s.data + name}
		s.options.WritableDirectories = []string{s.data + name, s.data + "/w"}
		result, _ := s.run(c, document.Task{Executors: sh("cat in"), Inputs: []document.Input{{Path: "/in", URL: s.data + name + "/small"}}})
		c.Check(result.Error, check.Matches, ".* outside the allowed.*")
	}
}

// The stand-in for Apptainer lets a script do what only the host's programs can.
func (s *Suite) TestSwapOnTheHostBetweenExecutors(c *check.C) {
	for _, name := range []string{"image.sif", "dir"} {
		s.SetUpTest(c)
		s.put(c, files{"image.sif": "", "dir/a": ""})
		t := document.Task{Inputs: []document.Input{{Path: "/in", URL: s.data + "/dir"}}}
		t.Executors = append(sh(fmt.Sprintf("rm -r %s/%s; ln -s %s %[1]s/%[2]s", s.data, name, c.MkDir())), sh("true")...)
		t.Executors[1].Image = s.data + "/image.sif"
		result, _ := s.run(c, t)
		c.Check(result.Error, check.Matches, `executors\[1\]: .*/`+name+" has been replaced by a link")
	}
}

// Apptainer makes a missing mount point on the host, through any link.
func (s *Suite) TestSwapAboveAMountPoint(c *check.C) {
	s.put(c, files{"large": large})
	result, _ := s.run(c, document.Task{
		Volumes: []string{"/v"}, Inputs: []document.Input{{Path: "/v/dir/large", URL: s.data + "/large"}},
		Executors: append(sh("mv v/dir v/old; ln -s "+c.MkDir()+" v/dir"), sh("true")...),
	})
	c.Check(result.Error, check.Equals, "executors[1]: cannot mount /v/dir/large: /v/dir has been replaced by a link")
}

func (s *Suite) TestSwapIsNotLeftToAnEarlierExecutor(c *check.C) {
	s.succeed(c, document.Task{Executors: append(sh("true"), sh("true")...)})
	c.Check(strings.Count(s.read("calls"), " --pid "), check.Equals, 2)
	scratch := map[string]bool{}
	for _, rest := range strings.Split(s.read("calls"), " --workdir ")[1:] {
		scratch[strings.Fields(rest)[0]] = true
	}
	c.Check(scratch, check.HasLen, 2)
}

func (s *Suite) TestSwapOfATasksOwnFiles(c *check.C) {
	s.withStore(c)
	s.options.WorkDir = s.data + "/w/s"
	result, _ := s.run(c, document.Task{Executors: sh("true")})
	c.Check(result.Error, check.Matches, ".*/w/s lies in one of Standalone.TES.WritableDirectories.*")
}
