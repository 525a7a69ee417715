package fakelsf_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"gopkg.in/check.v1"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// ServedSuite has a cluster of real processes, on the real clock.
type ServedSuite struct {
	cluster *Cluster
	server  *Server
	dir     string
}

var _ = check.Suite(&ServedSuite{})

func (s *ServedSuite) SetUpTest(c *check.C) {
	self, err := os.Executable()
	c.Assert(err, check.IsNil)
	s.dir, s.cluster = c.MkDir(), New(Options{Body: Exec, KillInterval: 50 * time.Millisecond})
	s.server, err = Serve(s.cluster, self)
	c.Assert(err, check.IsNil)
}

func (s *ServedSuite) TearDownTest(c *check.C) {
	c.Check(s.server.Close(), check.IsNil)
	s.cluster.Close()
	_, err := os.Stat(filepath.Dir(s.server.Bin()))
	c.Check(os.IsNotExist(err), check.Equals, true)
}

func (s *ServedSuite) command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + s.server.Bin() + ":/usr/bin:/bin"}
	return cmd
}

func (s *ServedSuite) sh(c *check.C, script string) string {
	out, err := s.command(script).CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%s", out))
	return string(out)
}

func (s *ServedSuite) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func eventually(c *check.C, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		c.Assert(time.Now().Before(deadline), check.Equals, true, check.Commentf("waited a minute"))
	}
}

func (s *ServedSuite) ended(c *check.C, id int) (j Job) {
	eventually(c, func() bool {
		j, _ = s.cluster.Job(id)
		return j.Status.Finished()
	})
	return j
}

func (s *ServedSuite) TestWhatIsNotSimulatedSaysSo(c *check.C) {
	c.Assert(os.WriteFile(filepath.Join(s.dir, "bswitch"), []byte("#!/bin/sh\necho a real cluster\n"), 0o700), check.IsNil)
	c.Check(s.sh(c, `PATH=$PATH:$PWD; bswitch 1; echo $?; sudo -u crunch bswitch 1; bqueues -l; echo $?`), check.Equals,
		"fakelsf does not simulate bswitch\n127\nfakelsf does not simulate bswitch\n"+
			"bqueues: illegal option -- l\n(fakelsf does not simulate every option that LSF has.)\n255\n")
}

func (s *ServedSuite) TestVersionAndFieldAliases(c *check.C) {
	c.Check(s.sh(c, `bsub -V 2>&1 >/dev/null`), check.Matches, `(?s)IBM Spectrum LSF .*10\.1.*`)
	c.Check(s.sh(c, `bsub -H -J a true >/dev/null; bjobs -o 'id name'`), check.Equals, "JOBID JOB_NAME\n1 a\n")
}

func (s *ServedSuite) TestScriptRunsWithItsEnvironmentAndFiles(c *check.C) {
	s.sh(c, `mkdir work; printf '#!/bin/sh -e\n#BSUB -e err\necho "$A|$USER|$LSB_JOBID|${PWD##*/}"; echo oops >&2; false; exit 0' |
		A="$(printf 'a\n\377$b')" sudo -E -u crunch bsub -cwd work -o out.%J`)
	c.Check(s.ended(c, 1).ExitCode, check.Equals, 1)
	out := s.file("work/out.1")
	c.Check(strings.HasPrefix(out, "a\n\xff$b|crunch|1|work\n"), check.Equals, true, check.Commentf("%q", out))
	c.Check(out, check.Matches, `(?s).*# LSBATCH: User input\n#!/bin/sh -e\n.*Exited with exit code 1\..*`)
	c.Check(s.file("work/err"), check.Equals, "oops\n")

	s.sh(c, `echo old > out; bsub -K -N -cwd missing -oo "$PWD/out" sh -c 'echo "in $PWD"'`)
	c.Check(s.file("out"), check.Equals, "in /tmp\n")
	s.sh(c, `echo '#!/no/such/shell' | bsub -e err`)
	c.Check(s.ended(c, 3).ExitCode, check.Equals, 127)
	c.Check(s.file("err"), check.Matches, "cannot run the job: .*/no/such/shell.*\n")
}

func (s *ServedSuite) TestAJobHasTheUmaskOfItsBsub(c *check.C) {
	for _, umask := range []string{"0000", "0027", "0077"} {
		s.sh(c, "umask "+umask+"; bsub -K -N -oo out umask")
		c.Check(s.file("out"), check.Equals, umask+"\n")
	}
}

func (s *ServedSuite) TestKillReachesTheWholeTree(c *check.C) {
	s.sh(c, `bsub 'trap "" INT TERM; setsid sleep 600 & echo $! > pid; wait'`)
	eventually(c, func() bool { return strings.HasSuffix(s.file("pid"), "\n") })
	s.sh(c, "bkill 1")
	c.Check(s.ended(c, 1).ExitCode, check.Equals, 137)
	eventually(c, func() bool {
		commandLine, _ := os.ReadFile("/proc/" + strings.TrimSpace(s.file("pid")) + "/cmdline")
		return len(commandLine) == 0
	})
}

func (s *ServedSuite) TestMemoryLimitCountsDescendants(c *check.C) {
	s.sh(c, `bsub -M 30MB -o out '(dd if=/dev/zero bs=40M count=1 | sleep 600); true'`)
	j := s.ended(c, 1)
	c.Check(j.ExitReason, check.Equals, "TERM_MEMLIMIT")
	c.Check(j.PeakMemoryMiB > 30, check.Equals, true)
	c.Check(s.file("out"), check.Matches, `(?s).*\nTERM_MEMLIMIT: job killed after reaching LSF memory usage limit\.\n.*`)
}

func (s *ServedSuite) TestAHangingCommandPrintsAndCanBeKilled(c *check.C) {
	s.cluster.Inject("bjobs", 1, Fault{Kind: Hang})
	cmd := s.command("exec bjobs")
	stderr, err := cmd.StderrPipe()
	c.Assert(err, check.IsNil)
	c.Assert(cmd.Start(), check.IsNil)
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	c.Check(line, check.Equals, "LSF is processing your request. Please wait...\n")
	c.Check(cmd.Process.Kill(), check.IsNil)
	c.Check(cmd.Wait(), check.NotNil)
	eventually(c, func() bool { return len(s.cluster.History()) == 2 })
}

func (s *ServedSuite) TestSudoRunsWrappersAndCommandsNeedNoEnvironment(c *check.C) {
	s.sh(c, `sudo -u crunch sh -c 'bsub -H true'; env -i "$(command -v bsub)" -H true`)
	c.Check(s.sh(c, "FAKELSF_USER=crunch bjobs -noheader -o jobid"), check.Equals, "1\n")
	c.Check(s.sh(c, "bjobs -noheader -o jobid"), check.Equals, "2\n")
	c.Check(s.sh(c, "sudo no-such-command; echo $?"), check.Equals, "sudo: no-such-command: command not found\n1\n")
}

func (s *ServedSuite) TestALongListingArrivesWhole(c *check.C) {
	for range 10_000 {
		_, err := s.cluster.Add(Job{Status: Held})
		c.Assert(err, check.IsNil)
	}
	const command = "bjobs -u all -w"
	want := s.cluster.Run(context.Background(), Command{Args: strings.Fields(command)}).Stdout
	c.Check(len(want) > 512<<10 && s.sh(c, command) == want, check.Equals, true)
}

func (s *ServedSuite) TestFakectl(c *check.C) {
	c.Check(s.sh(c, `
		fakectl inject bsub lose-reply --times always --text Gone; bsub -H true; bsub -H true; fakectl clear
		fakectl pend 1 Moon is full; fakectl resume 1; fakectl end 2 9 TERM_LOAD
		bjobs -a -noheader -o 'stat pend_reason exit_code'
		fakectl queue normal closed; bsub true
		fakectl inject bkill stale; fakectl host moon down; fakectl requeue x; echo $?`),
		check.Matches, `Gone. Job not submitted.
Gone. Job not submitted.
PEND Moon is full; -
EXIT - 9
normal: Queue has been closed. Job not submitted.
fakectl inject: "stale" is none of \[slow .*
fakectl host: there is no host "moon"
fakectl requeue: wrong arguments; .*
2
`)
	help := s.sh(c, "fakectl --help")
	for _, kind := range append(FaultKinds("bsub"), FaultKinds("bjobs")...) {
		c.Check(help, check.Matches, `(?s).*\n  `+string(kind)+` .*`)
	}
}
