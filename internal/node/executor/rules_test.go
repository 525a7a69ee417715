package executor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// process returns a task that runs a script in /work, with inputs and outputs
// named as Nextflow names them. The inputs are in "in", and outputs go to "out".
func (s *Suite) process(script, inputs, outputs string) document.Task {
	t := document.Task{Executors: sh(script)}
	t.Executors[0].Workdir = "/work"
	for name := range strings.FieldsSeq(inputs) {
		t.Inputs = append(t.Inputs, document.Input{Path: "/work/" + name, URL: s.data + "/in/" + name})
	}
	for name := range strings.FieldsSeq(outputs) {
		out := document.Output{Path: "/work/" + name, URL: s.data + "/out/" + name, Type: document.File}
		if strings.ContainsAny(name, "*?") {
			out.PathPrefix, out.URL = "/work", s.data+"/out"
		}
		t.Outputs = append(t.Outputs, out)
	}
	return t
}

func (s *Suite) symlink(c *check.C, target, name string) {
	c.Assert(os.MkdirAll(filepath.Dir(s.data+"/"+name), 0o755), check.IsNil)
	c.Assert(os.Symlink(target, s.data+"/"+name), check.IsNil)
}

// mounted returns the mounts of the storage so far, each with its options.
func (s *Suite) mounted() (found []string) {
	mount := regexp.MustCompile(`"source=` + regexp.QuoteMeta(s.data) + `([^"]*)","[^"]*"(,ro)?`)
	for _, match := range mount.FindAllStringSubmatch(s.read("calls"), -1) {
		found = append(found, match[1]+match[2])
	}
	return found
}

func (s *Suite) TestLenientPatterns(c *check.C) {
	s.rules.Lenient = true
	s.put(c, files{"in/a.bam": large, "in/a.txt": "a", "in/dir/x.txt": "x", "ref/genome": large, "ref/sub/y": "y"})
	s.symlink(c, s.data+"/ref/genome", "in/links/deep/genome")
	s.symlink(c, "../../ref/sub", "in/links/sub")
	s.symlink(c, s.data+"/in/links", "in/links/deep/loop")
	for _, tc := range []struct {
		script, inputs, outputs string
		want                    files
	}{
		{"touch made", "", "made optional", files{"made": ""}},
		{"touch a.x a.y a.z b1 b3", "", "a.{x,y} b[12] {no,ne}", files{"a.x": "", "a.y": "", "b1": ""}},
		{"touch 'a[1]' a1", "", "a[1]", files{"a[1]": ""}},
		{"mkdir d e e/f; touch d/a e/f/b", "", "d/a e/f/* never/made", files{"d/a": "", "e/f/b": ""}},
		{"mv a.bam b.bam; mv dir moved", "a.bam dir", "b.bam moved", files{"b.bam": large[:20], "moved/x.txt": "x"}},
		{"touch b.bam b.txt", "a.bam a.txt dir", "* *.bam", files{"b.bam": "", "b.txt": ""}},
		{"mkdir -p d/e; touch d/e/f top", "a.bam dir", "**", files{"d/e/f": "", "top": ""}},
		{"mkdir -p d/e; touch d/e/f.txt g.txt h", "a.txt dir", "**.txt", files{"d/e/f.txt": "", "g.txt": ""}},
		{"printf b >>a.txt", "a.txt", "*.txt", files{"a.txt": "ab"}},
		{"true", "a.bam dir", "a.bam dir/*.txt", files{"a.bam": large[:20], "dir/x.txt": "x"}},
		{"touch dir/new", "dir", "dir/new", files{"dir/new": ""}},
		{"true", "links", "links", files{"links/deep/genome": large[:20], "links/sub/y": "y"}},
	} {
		s.succeed(c, s.process(tc.script, tc.inputs, tc.outputs))
		c.Check(s.stored(c, "out"), check.DeepEquals, tc.want, check.Commentf("%s: %s", tc.script, tc.outputs))
		c.Assert(os.RemoveAll(s.data+"/out"), check.IsNil)
	}
}

func (s *Suite) TestALargeInputIsNeverCopied(c *check.C) {
	s.rules.Lenient = true
	s.put(c, files{"in/a.bam": large, "in/a.bai": "index", "in/other": "other", "in/far/small": "small"})
	// The second output must not write through the first, which is the input.
	s.succeed(c, s.process("test -L a.bam; mv a.bam b.bam", "a.bam a.bai far/small", "{b.bam,b.ba[m]} *.bam"))
	c.Check(s.mounted(), check.DeepEquals, []string{"/in/a.bai,ro", "/in/a.bam,ro"})
	input, _ := os.Stat(s.data + "/in/a.bam")
	output, _ := os.Stat(s.data + "/out/b.bam")
	c.Check([]any{os.SameFile(input, output), input.Size()}, check.DeepEquals, []any{true, int64(len(large))})
}

func (s *Suite) TestTooManyLinksShareOneMount(c *check.C) {
	s.rules.Lenient = true
	for i := range maxMounts + 10 {
		name := fmt.Sprint("/d", i)
		c.Assert(os.Mkdir(s.data+name, 0o700), check.IsNil)
		s.symlink(c, s.data+name, "in/links"+name)
	}
	s.succeed(c, s.process("true", "links", "none"))
	c.Check(s.mounted(), check.DeepEquals, []string{",ro"})
}

func (s *Suite) TestALinkOutOfTheAllowedPlacesStaysALink(c *check.C) {
	s.rules.Lenient = true
	private := c.MkDir()
	c.Assert(os.WriteFile(private+"/key", []byte(large), 0o600), check.IsNil)
	s.put(c, files{"in/dir/own": "own", "neighbour": "not an input"})
	s.symlink(c, private, "in/dir/directory")
	s.symlink(c, private+"/key", "hop")
	s.symlink(c, s.data+"/hop", "in/dir/file")
	script := fmt.Sprintf("ln -s %s%s/key guess; ln -s %[1]s%[3]s/neighbour near", mirror, private, s.data)
	report := s.succeed(c, s.process(script, "dir", "dir dir/*/* gues? nea?"))
	c.Check(s.stored(c, "out"), check.DeepEquals, files{"dir/own": "own"})
	c.Check(strings.Contains(s.read("calls"), "source="+private), check.Equals, false)
	c.Check(report.Notes[0], check.Matches, "The link /work/dir/directory is left as it is: .*outside the allowed.*")
}

func (s *Suite) TestOutputsAfterAFailure(c *check.C) {
	t := s.process("touch data .command.err; printf 3 >.exitcode; exit 3", "", ".exitcode .command.err .command.out data")
	for rules, want := range map[document.Rules]files{
		{}:                          {},
		{Lenient: true}:             {"out/.exitcode": "3", "out/.command.err": ""},
		{OutputsAfterFailure: true}: {"out/.exitcode": "3", "out/.command.err": "", "out/data": ""},
	} {
		s.rules = rules
		result, report := s.run(c, t)
		c.Check([]any{result.ExitCode, result.Setup}, check.DeepEquals, []any{3, false})
		c.Check(s.stored(c, "."), check.DeepEquals, want)
		if rules.Lenient {
			c.Check(report.Outputs[1].Path, check.Equals, "/work/.exitcode")
		}
		c.Assert(os.RemoveAll(s.data+"/out"), check.IsNil)
	}
}

func (s *Suite) TestWildcardsFollowLinks(c *check.C) {
	script := "mkdir real; touch real/f; ln -s real link; ln -s . self; ln -s /etc away"
	report := s.succeed(c, s.process(script, "", "*/f"))
	c.Check(s.stored(c, "out"), check.DeepEquals, files{"real/f": "", "link/f": ""})
	c.Check(report.Notes, check.DeepEquals, []string{"The output /work/*/f leaves out what /work/away may hold: " + errLeadsOut.Error() + "."})

	report = s.succeed(c, s.process(script, "", "**/f"))
	c.Check(report.Outputs, check.HasLen, 1)
	c.Check(strings.Join(report.Notes, "\n"), check.Matches, `.*/work/away .*\n.*/work/link .* \*\* follows none.\n.*/work/self .*`)
}

func (*Suite) TestAlternatives(c *check.C) {
	for pattern, want := range map[string]string{
		"a": "a", "{a,b/c}.{x,}": "a.x a. b/c.x b/c.", "{a,{b,c}d}": "a bd cd", `\{a,b\}[{]`: `\{a,b\}[{]`, "{[,],b}": "[,] b",
	} {
		c.Check(strings.Join(alternatives(pattern), " "), check.Equals, want)
	}
	c.Check(len(alternatives(strings.Repeat("{"+strings.Repeat(",", 400)+"}", 4))) < 5*maxAlternatives, check.Equals, true)
}

func (s *Suite) TestWritableDirectories(c *check.C) {
	s.options.WritableDirectories = []string{s.data + "/store"}
	s.put(c, files{"store/jobs/old": "old", "store/large": large, "fixed/a": "a"})
	s.symlink(c, "../fixed", "store/way-out")
	t := document.Task{Executors: sh("printf new >jobs/new"), Inputs: []document.Input{
		{Path: "/jobs", URL: s.data + "/store/jobs"}, {Path: "/large", URL: s.data + "/store/large"}, {Path: "/out", URL: s.data + "/store/way-out"},
	}}
	s.succeed(c, t)
	c.Check(s.stored(c, "store/jobs"), check.DeepEquals, files{"old": "old", "new": "new"})
	c.Check(s.mounted(), check.DeepEquals, []string{"/store/jobs", "/store/large,ro", "/fixed,ro"})

	// Neither the writable directory nor one deep in it is changed in place.
	s.put(c, files{"store/jobs/deep/a": "a"})
	t.Inputs = []document.Input{{Path: "/top", URL: s.data + "/store"}, {Path: "/jobs", URL: s.data + "/store/jobs/deep"}}
	report := s.succeed(c, t)
	c.Check(s.mounted()[3:], check.DeepEquals, []string{"/store,ro"})
	c.Check(s.stored(c, "store/jobs/deep"), check.DeepEquals, files{"a": "a"})
	c.Check(strings.Join(report.Notes, "\n"), check.Matches, `.* /top does not reach .*directly in.*\n.* /jobs does not reach .*directly in.*`)
}

func (s *Suite) TestOutputsInAWritableDirectory(c *check.C) {
	s.options.WritableDirectories = []string{s.data + "/w"}
	s.put(c, files{"w/old/kept": ""})
	t := document.Task{Executors: sh("touch o/f")}
	for name, p := range map[string]string{"": "/o", "old": "/o", "new": "/o", "file": "/o/f", "old/file": "/o/f", "made/deep/file": "/o/f"} {
		t.Outputs = append(t.Outputs, document.Output{Path: p, URL: s.data + "/w/" + name})
	}
	s.succeed(c, t)
	c.Check(s.stored(c, "w"), check.DeepEquals, files{"f": "", "old/kept": "", "old/f": "", "new/f": "", "file": "", "old/file": "", "made/deep/file": ""})
}
