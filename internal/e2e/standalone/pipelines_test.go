package standalone_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var realTools = flag.Bool("real-tools", false, "run docs/pipelines.md with the bwa, samtools and bcftools on PATH")

// standIn fails as the real tools do on the page: for a misspelt command, or missing reads.
const standIn = `case "$1" in cal) exit 1;; mem) test -f "$3";; sort|call) cat;; esac`

var (
	pageBlock = regexp.MustCompile("(?ms)^```(?:sh|console)\n(.*?)^```$")
	// varying matches the ids and ages in output, and spaces the padding that goes with them.
	varying, spaces = regexp.MustCompile(`\b(\w{8}-\w{6}|(\d+m)?\d+s)\b`), regexp.MustCompile(` +`)
)

func (s *Suite) TestPipelinesPage(c *check.C) {
	page, err := os.ReadFile("../../../docs/pipelines.md")
	c.Assert(err, check.IsNil)
	s.writeTools(c)
	s.writeCohort(c)
	s.startSite(c, fakelsf.Options{})

	blocks := pageBlock.FindAllStringSubmatch(string(page), -1)
	c.Assert(s.sh(c, blocks[0][1]).status, check.Equals, 0)
	steps := []struct {
		ran    string
		status int
	}{
		{"align.S1 align.S2 align.S3 call.S1 call.S3 index", 1},
		{"align.S2 call.S1 call.S3", 1},
		{"align.S2 call.S2 merge", 0},
		{"align.S4 align.S5 call.S4 call.S5 merge", 0},
		{"align.S1 call.S1 merge", 0},
		{"", 0},
	}
	c.Assert(blocks[1:], check.HasLen, len(steps))
	for i, step := range steps {
		status := s.typeSession(c, blocks[i+1][1])
		c.Check([]any{s.takeRan(c), status}, check.DeepEquals, []any{step.ran, step.status}, check.Commentf("%s", blocks[i+1][1]))
	}
	if *realTools {
		testkit.Has(c, s.sh(c, `bcftools query -f '%POS[ %GT]\n' cohort.vcf | paste -sd,`).stdout,
			`^1001 1/1( \./\.){4},2001 \./\. 1/1( \./\.){3},3001( \./\.){2} 1/1( \./\.){2},4001( \./\.){3} 1/1 \./\.,5001( \./\.){4} 1/1$`)
	}
}

func (s *Suite) TestTutorialPage(c *check.C) {
	page, err := os.ReadFile("../../../docs/tutorial.md")
	c.Assert(err, check.IsNil)
	s.startSite(c, fakelsf.Options{})
	var statuses []int
	for _, block := range pageBlock.FindAllStringSubmatch(string(page), -1) {
		statuses = append(statuses, s.typeSession(c, block[1]))
	}
	c.Check(statuses, check.DeepEquals, []int{0, 1, 0, 0})
}

// typeSession runs the commands of a block, checks that they print what it shows, and
// returns the exit status of the last, or of the first that fails.
func (s *Suite) typeSession(c *check.C, block string) int {
	steady := func(text string) string { return spaces.ReplaceAllString(varying.ReplaceAllString(text, "X"), " ") }
	script, shown := "set -e; exec 2>&1\n", []string{}
	for line := range strings.Lines(block) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			script += command
		} else {
			shown = append(shown, steady(line))
		}
	}
	r := s.sh(c, script)
	c.Log(r.stdout)
	rest := "\n" + steady(r.stdout)
	for _, line := range shown {
		_, after, found := strings.Cut(rest, "\n"+line)
		c.Assert(found, check.Equals, true, check.Commentf("no line %q", line))
		rest = "\n" + after
	}
	return r.status
}

// writeTools makes tools that note which attempt of which task has called them.
func (s *Suite) writeTools(c *check.C) {
	for _, tool := range []string{"bwa", "samtools", "bcftools"} {
		work := standIn
		if *realTools {
			path, err := exec.LookPath(tool)
			c.Assert(err, check.IsNil)
			work = "exec " + path + ` "$@"`
		}
		s.write(c, "tools/"+tool, "#!/bin/sh\necho \"$LSB_JOBNAME $LSF_DISPATCH_TASK $LSF_DISPATCH_ATTEMPT\" >>ran\n"+work+"\n")
	}
	s.path = filepath.Join(s.home, "tools") + ":" + s.path
}

// takeRan returns a name for each attempt since the last call.
func (s *Suite) takeRan(c *check.C) string {
	var names []string
	for _, attempt := range slices.Compact(slices.Sorted(strings.Lines(s.read("ran")))) {
		names = append(names, strings.Fields(attempt)[0])
	}
	s.write(c, "ran", "")
	return strings.Join(names, " ")
}

// writeCohort makes a genome, and reads in which sample N differs from it at N thousand
// and one. The first reads of S1 lack that difference.
func (s *Suite) writeCohort(c *check.C) {
	const bases, readLength = "ACGT", 100
	random, genome := rand.New(rand.NewPCG(1, 0)), make([]byte, 6000)
	for i := range genome {
		genome[i] = bases[random.IntN(len(bases))]
	}
	reads := func(of []byte) string {
		var fastq strings.Builder
		for at := 0; at+readLength <= len(of); at += 5 {
			fmt.Fprintf(&fastq, "@r%d\n%s\n+\n%s\n", at, of[at:at+readLength], strings.Repeat("I", readLength))
		}
		return fastq.String()
	}
	for n := 1; n <= 5; n++ {
		sample := slices.Clone(genome)
		sample[n*1000] = bases[(strings.IndexByte(bases, sample[n*1000])+1)%len(bases)]
		s.write(c, fmt.Sprintf("delivery/S%d.fq", n), reads(sample))
	}
	s.write(c, "ref.fa", ">chr1\n"+string(genome)+"\n")
	s.write(c, "S1.fq", reads(genome))
	s.write(c, "S3.fq", s.read("delivery/S3.fq"))
}
