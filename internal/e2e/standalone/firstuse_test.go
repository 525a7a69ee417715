package standalone_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/e2e/binaries"
	"github.com/lsf-dispatch/lsf-dispatch/internal/e2e/rig"
)

const (
	repository = "../../.."
	nobody     = 65534
)

// underFakeLSF runs a script as an ordinary user under fakelsf run, with stand-ins
// for the programs that examples use. The script must start the service first.
func (s *Suite) underFakeLSF(c *check.C, script string) result {
	for _, tool := range []string{"bwa", "samtools", "multiqc"} {
		s.write(c, "bin/"+tool, "#!/bin/sh\necho "+tool+` "$@"`+"\n")
	}
	s.write(c, "script", "trap 'kill $!; wait' EXIT\n"+script)
	s.path = filepath.Join(s.home, "bin") + ":" + s.path
	return s.start(c, "exec fakelsf run -- sh -e script", func(cmd *exec.Cmd) {
		if os.Geteuid() == 0 {
			c.Assert(os.Chown(s.home, nobody, nobody), check.IsNil)
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
	}).result()
}

func (s *Suite) TestFirstUse(c *check.C) {
	s.write(c, "commands.txt", "echo one >one.txt\necho two | tr a-z A-Z >two.txt\n")
	r := s.underFakeLSF(c, `
lsf-dispatch serve --standalone &
lsf-dispatch submit --cpus 4 --memory 8G -- bwa mem ref.fa reads.fq
lsf-dispatch submit --file commands.txt --tag run7 --wait
lsf-dispatch logs --follow --batch 1
`)
	c.Assert(r.status, check.Equals, 0, check.Commentf("%s", r.stderr))
	c.Check(r.stdout, check.Matches, `(\w+-\w+\n){3}bwa mem ref.fa reads.fq\n`)
	rig.Has(c, r.stderr, `^All 2 tasks succeeded\.$`)
	c.Check(s.read("one.txt")+s.read("two.txt"), check.Equals, "one\nTWO\n")
}

// TestManual runs every sh block of the manual's page, in order, as one session.
func (s *Suite) TestManual(c *check.C) {
	page, err := os.ReadFile(repository + "/docs/standalone.md")
	c.Assert(err, check.IsNil)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	s.write(c, "commands.txt", "bwa index ref.fa\n")
	r := s.underFakeLSF(c, script.String())
	c.Assert(r.status, check.Equals, 0, check.Commentf("%s%s", r.stdout, r.stderr))
	rig.Has(c, r.stdout, `^multiqc \.$`, `^Healthy\.$`)

	flags := regexp.MustCompile(`--[a-z-]+`).FindAllString(s.ok(c, "submit --help"), -1)
	for _, flag := range flags {
		c.Check(flag == "--help" || strings.Contains(string(page), flag[1:]), check.Equals, true, check.Commentf("the page lacks %s", flag))
	}
}

func (s *Suite) startDemo(c *check.C, flags string) *process {
	script, err := filepath.Abs(repository + "/scripts/demo")
	c.Assert(err, check.IsNil)
	return s.start(c, "TMPDIR=$HOME exec '"+script+"' "+binaries.Dir()+" "+flags)
}

func (s *Suite) checkNothingIsLeft(c *check.C) {
	left, err := os.ReadDir(s.home)
	c.Check(err, check.IsNil)
	c.Check(left, check.HasLen, 0)
}

func (s *Suite) TestDemo(c *check.C) {
	r := s.startDemo(c, "").result()
	c.Assert(r.status, check.Equals, 0, check.Commentf("%s%s", r.stdout, r.stderr))
	rig.Has(c, r.stdout,
		`count-bases +succeeded`, `^ +18 G$`, `^\d+ \d+ genome.fa$`,
		`wide +submitted .*slot`, `^ran with 4 CPUs$`,
		`giant +failed .*TiB`,
		`mistake +cancelled`, `own record:\n.*bkill.*lie\n.*bkill.*\n.*ended`,
		`hungry +retrying .*memory`, `^held 102400000 bytes$`)
	s.checkNothingIsLeft(c)
}

func (s *Suite) TestDemoWithPage(c *check.C) {
	demo := s.startDemo(c, "--ui")
	demo.stdout.await(c, "Five tasks")
	rig.Has(c, demo.stdout.String(), `at http://127.0.0.1:\d+/ui/$`, `^Its token: \S{16,}$`)
	c.Assert(demo.cmd.Process.Signal(syscall.SIGTERM), check.IsNil)
	c.Check(demo.result().status, check.Equals, 0)
	s.checkNothingIsLeft(c)
}
