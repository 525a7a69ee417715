package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

// A unit is one of the packaged systemd units, with settings that suit it.
type unit struct{ kind, settings string }

var packagedUnits = []unit{
	{"user", "PollInterval: 1s\n"},
	{"system", "Clusters:\n zzzzz:\n  SystemRootToken: a\n  Containers: {LSF: {BsubSudoUser: ''}}\n  Services:\n" +
		"   Controller: {ExternalURL: 'https://127.0.0.1:1'}\n   DispatchLSF: {InternalURLs: {'http://127.0.0.1:0': {}}}\n"},
}

func (u unit) values(c *check.C, key string) (values []string) {
	text, err := os.ReadFile(filepath.Join("../../packaging/systemd", u.kind, "lsf-dispatch.service"))
	c.Assert(err, check.IsNil)
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), key+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// restarts reports whether systemd would start the unit again after this ending.
func (u unit) restarts(c *check.C, ending *os.ProcessState) bool {
	c.Assert(u.values(c, "Restart"), check.DeepEquals, []string{"always"})
	prevented := strings.Fields(strings.Join(u.values(c, "RestartPreventExitStatus"), " "))
	c.Assert(strings.Join(prevented, ""), check.Matches, `\d*`, check.Commentf("teach this test the names of signals"))
	return !slices.Contains(prevented, strconv.Itoa(ending.ExitCode()))
}

// unitCommand runs a line of a unit as systemd would, but with the built program.
func (s *Suite) unitCommand(c *check.C, line string, env ...string) *exec.Cmd {
	wrapper, err := filepath.Abs("../../packaging/systemd/with-lsf")
	c.Assert(err, check.IsNil)
	line = strings.NewReplacer("/usr/libexec/lsf-dispatch/with-lsf", wrapper, "/usr/bin/lsf-dispatch", binaries.Path("lsf-dispatch"), "$$", "$").Replace(line)
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	s.cleanups = append(s.cleanups, cancel)
	cmd := exec.CommandContext(ctx, "sh", "-c", "ulimit -c 0; exec "+line)
	cmd.Env, cmd.Dir = slices.Concat(os.Environ(), s.env, []string{"GOTRACEBACK=", "LSF_PROFILE="}, env), s.dir
	return cmd
}

// startUnit returns the unit's process, once it serves, and its EXTRA_OPTS.
func (s *Suite) startUnit(c *check.C, u unit) (cmd *exec.Cmd, process *testkit.Service, options string) {
	options = "EXTRA_OPTS=-config " + s.write(c, "unit.yml", u.settings)
	cmd = s.unitCommand(c, u.values(c, "ExecStart")[0], options)
	process = testkit.Start(c, cmd)
	s.cleanups = append(s.cleanups, process.Kill)
	process.AwaitLog(c, "started lsf-dispatch")
	return cmd, process, options
}

// panicVariable makes the test binary a service that panics as it starts.
const panicVariable = "TEST_SERVE_AND_PANIC"

func serveAndPanic() {
	program := LSF()
	program.NewBackend = func(service.BackendOptions) (service.Backend, error) { panic("on purpose") }
	os.Exit(execute(Root(program), []string{"serve", "--standalone"}, os.Stderr))
}

func (s *Suite) TestSystemdRestartsAfterAWatchdogTimeoutOrAPanicButNotBadUsage(c *check.C) {
	s.startCluster(c, nil)
	self, err := os.Executable()
	c.Assert(err, check.IsNil)
	panicked := s.unitCommand(c, self, panicVariable+"=1")
	said, _ := panicked.CombinedOutput()
	testkit.Has(c, string(said), "^panic: on purpose")

	for _, u := range packagedUnits {
		c.Check(u.restarts(c, panicked.ProcessState), check.Equals, true, check.Commentf("%s: %v", u.kind, panicked.ProcessState))

		c.Check(u.values(c, "WatchdogSignal"), check.HasLen, 0)
		hung, process, _ := s.startUnit(c, u)
		process.Signal(c, syscall.SIGABRT)
		_ = hung.Wait()
		c.Check(u.restarts(c, hung.ProcessState), check.Equals, true, check.Commentf("%s: %v", u.kind, hung.ProcessState))
		testkit.Has(c, process.Log(), `^goroutine \d+`)

		misused := s.unitCommand(c, u.values(c, "ExecStart")[0], "EXTRA_OPTS=--bogus")
		_ = misused.Run()
		c.Check(u.restarts(c, misused.ProcessState), check.Equals, false, check.Commentf(u.kind))
	}
}

func (s *Suite) TestSystemdsReloadFailsOnABadFile(c *check.C) {
	s.startCluster(c, nil)
	for _, u := range packagedUnits {
		cmd, process, options := s.startUnit(c, u)
		reloads := func() bool {
			return !slices.ContainsFunc(u.values(c, "ExecReload"), func(line string) bool {
				return s.unitCommand(c, line, options, "MAINPID="+strconv.Itoa(cmd.Process.Pid)).Run() != nil
			})
		}
		c.Check(reloads(), check.Equals, true, check.Commentf(u.kind))
		process.AwaitLog(c, "reloaded the settings")
		s.write(c, "unit.yml", u.settings+"[")
		c.Check(reloads(), check.Equals, false, check.Commentf(u.kind))
		process.AwaitLog(c, "the old settings stay")
		process.Stop(c)
	}
}
