package standalone_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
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
	testkit.Has(c, r.stderr, `^All 2 tasks succeeded\.$`)
	c.Check(s.read("one.txt")+s.read("two.txt"), check.Equals, "one\nTWO\n")
}

// onTerminal gives a script's standard input and error to a new terminal, and
// returns the terminal's other end.
func (s *Suite) onTerminal(c *check.C, script string) (*process, *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	c.Assert(err, check.IsNil)
	s.cleanups = append(s.cleanups, func() { _ = screen.Close() })
	c.Assert(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0), check.IsNil)
	n, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	c.Assert(err, check.IsNil)
	tty, err := os.OpenFile("/dev/pts/"+strconv.Itoa(n), os.O_RDWR|syscall.O_NOCTTY, 0)
	c.Assert(err, check.IsNil)
	defer func() { _ = tty.Close() }()
	return s.start(c, script, func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stderr, cmd.SysProcAttr = tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}), screen
}

func (s *Suite) TestAServiceInTheBackgroundLeavesTheTerminalAlone(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.killService(c)
	for i, jobControl := range []string{"set -m", "set +m"} {
		p, screen := s.onTerminal(c, jobControl+`
			lsf-dispatch serve --standalone -config settings.yml &
			trap 'kill $!; wait' EXIT
			until lsf-dispatch list 2>/dev/null; do :; done
			case $- in *m*) ;; *) kill -INT $! ;; esac # A script's Ctrl-C does not stop it.
			lsf-dispatch submit --wait -- true`)
		shown, _ := io.ReadAll(screen) // It fails when the last process has gone.
		c.Check(p.result().status, check.Equals, 0)
		c.Check(string(shown), check.Matches, `(?s).*the log goes on in .* succeeded.*`)
		c.Check(string(shown), check.Not(check.Matches), `(?s).*(job submitted|stopped;).*`)
		c.Check(strings.Count(s.read(".local/state/lsf-dispatch/service.log"), `msg="stopped;`), check.Equals, i+1)
	}
}

// TestManual runs every sh block of the manual's page, in order, as one session.
func (s *Suite) TestManual(c *check.C) {
	page, err := os.ReadFile(repository + "/docs/standalone.md")
	c.Assert(err, check.IsNil)
	s.write(c, "commands.txt", "bwa index ref.fa\n")
	r := s.underFakeLSF(c, examples(c, "docs/standalone.md"))
	c.Assert(r.status, check.Equals, 0, check.Commentf("%s%s", r.stdout, r.stderr))
	testkit.Has(c, r.stdout, `^multiqc \.$`, `^Healthy\.$`)

	flags := regexp.MustCompile(`--[a-z-]+`).FindAllString(s.ok(c, "submit --help"), -1)
	for _, flag := range flags {
		c.Check(flag == "--help" || strings.Contains(string(page), flag[1:]), check.Equals, true, check.Commentf("the page lacks %s", flag))
	}
}

func (s *Suite) TestAnotherUsersServiceIsNotTrusted(c *check.C) {
	if os.Geteuid() != 0 {
		c.Skip("it takes two users")
	}
	s.startSite(c, fakelsf.Options{})
	state := filepath.Join(s.home, ".local/state/lsf-dispatch")
	for path := filepath.Join(state, "service.sock"); path != filepath.Dir(s.home); path = filepath.Dir(path) {
		c.Assert(os.Chmod(path, 0o777), check.IsNil)
	}
	r := s.start(c, "lsf-dispatch submit -- true", func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}).result()
	testkit.Has(c, r.stderr, `another user \(0\) serves`)
	c.Check(s.tasks(c, ""), check.HasLen, 0)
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
	testkit.Has(c, r.stdout,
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
	testkit.Has(c, demo.stdout.String(), `at http://127.0.0.1:\d+/ui/$`, `^Its token: \S{16,}$`)
	c.Assert(demo.cmd.Process.Signal(syscall.SIGTERM), check.IsNil)
	c.Check(demo.result().status, check.Equals, 0)
	s.checkNothingIsLeft(c)
}
