//go:build tes

package tes_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// wrapper does what a task needs of Nextflow's .command.run.
const wrapper = `bash -ue .command.sh >.command.out 2>.command.err
code=$?
printf $code >.exitcode
exit $code
`

// process sends a task as Nextflow's plugin does. Its inputs are in "in", and
// dir is its directory among Nextflow's own.
func (s *RealSuite) process(c *check.C, dir, script, inputs, outputs string) string {
	write(c, dir, ".command.sh", script)
	write(c, dir, ".command.run", wrapper)
	t := document.Task{
		Executors: []document.Executor{{
			Image: s.image, Workdir: "/work",
			Command: []string{"bash", "-o", "pipefail", "-c", "bash /work/.command.run 2>&1 | tee /work/.command.log"},
		}},
		Resources: document.Resources{CPUCores: 1},
		Tags:      map[string]string{"dispatch_time_limit": "1h"},
	}
	for _, name := range []string{".command.sh", ".command.run"} {
		t.Inputs = append(t.Inputs, document.Input{Path: "/work/" + name, URL: dir + "/" + name, Type: document.File})
	}
	for name := range strings.FieldsSeq(inputs) {
		in := document.Input{Path: "/work/" + name, URL: s.data + "/in/" + name, Type: document.File}
		if info, err := os.Stat(in.URL); err == nil && info.IsDir() {
			in.Type = document.Directory
		}
		t.Inputs = append(t.Inputs, in)
	}
	for name := range strings.FieldsSeq(".command.out .command.err .command.log .exitcode " + outputs) {
		out := document.Output{Path: "/work/" + name, URL: dir + "/" + name, Type: document.File}
		if strings.ContainsAny(name, "*?") {
			out.PathPrefix, out.URL = "/work", dir
		}
		t.Outputs = append(t.Outputs, out)
	}
	body, err := json.Marshal(t)
	c.Assert(err, check.IsNil)
	var created reply
	call(c, "POST", s.url+"/v1/tasks", token, string(body), &created)
	return created.ID
}

// visible returns the files below a directory that are not hidden.
func visible(c *check.C, dir string) string {
	var names []string
	c.Assert(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
		return err
	}), check.IsNil)
	return strings.Join(names, " ")
}

func (s *RealSuite) TestNextflowsPatterns(c *check.C) {
	s.begin(c, "")
	write(c, s.home, "private", "private")
	// The largest input has no blocks, and no disk here could take a copy of it.
	s.sh(c, fmt.Sprintf(`set -e; cd %s; mkdir -p in/index in/plain reference
		truncate -s 1T in/huge.bam; truncate -s 2M in/large.bam reference/large
		printf index >in/huge.bai; printf a >in/a.txt; printf x >in/plain/x; printf ACGT >reference/genome
		ln -s %[1]s/reference/genome %[1]s/reference/large %[2]s/private in/index`, s.data, s.home))
	processes := []struct{ script, inputs, outputs, exitCode, stdout, files string }{
		{"cat a.txt; touch b", "a.txt", "b", "0", "a", "b"},
		{"touch made", "", "made optional *.none", "0", "", "made"},
		{"touch s.bam s.bai s.sam r1 r3", "", "s.{bam,bai} r[12]", "0", "", "r1 s.bai s.bam"},
		{"mkdir d e e/f; touch d/a e/f/b", "", "d/a e/f/*", "0", "", "d/a e/f/b"},
		{"mkdir d; touch d/a.txt b.txt", "a.txt", "d **.txt", "0", "", "b.txt d/a.txt"},
		{"mv huge.bam new.bam; mv plain dir; stat -Lc %s new.bam; cat dir/x", "huge.bam plain", "", "0", "1099511627776\nx", ""},
		{"mv large.bam new.bam", "large.bam", "*.bam", "0", "", "new.bam"},
		{`cat "$(dirname "$(readlink -f huge.bam)")/huge.bai"`, "huge.bam huge.bai", "", "0", "index", ""},
		{"cat index/genome; wc -c <index/large", "index", "", "0", "ACGT2097152\n", ""},
		{"touch sorted.bam", "huge.bam", "*.bam", "0", "", "sorted.bam"},
		{"touch half; echo failed; exit 3", "", "half", "3", "failed\n", ""},
		{"cat index/private || echo >>large.bam || touch plain/new || cat " + s.data + "/in/a.txt", "index large.bam plain", "", "1", "", ""},
	}
	var ids []string
	for i, p := range processes {
		ids = append(ids, s.process(c, fmt.Sprint(s.data, "/work/", i), p.script, p.inputs, p.outputs))
	}
	for i, p := range processes {
		dir, state := fmt.Sprint(s.data, "/work/", i), "COMPLETE"
		if p.exitCode != "0" {
			state = "EXECUTOR_ERROR"
		}
		s.await(c, ids[i], state)
		c.Check([]string{read(dir, ".exitcode"), read(dir, ".command.out"), visible(c, dir)}, check.DeepEquals,
			[]string{p.exitCode, p.stdout, p.files}, check.Commentf("%s\n%s", p.script, read(dir, ".command.err")))
	}
	c.Check(s.sh(c, "lsf-dispatch list --json "+ids[0]), check.Matches, `(?s).*"time_limit":3600.*`)
}
