//go:build systemd

package arvados_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// SystemdSuite installs the deb, and has a live systemd run its units. It
// changes the machine, so it runs only inside scripts/with-systemd.
type SystemdSuite struct{ site }

func TestSystemd(t *testing.T) {
	if self, _ := os.Executable(); self != "/usr/local/bin/program" {
		t.Fatal("run this by make test-systemd")
	}
	if result := check.Run(&SystemdSuite{}, &check.RunConf{Output: t.Output()}); !result.Passed() {
		t.Error(result)
	}
}

// A shell runs commands as one user: it holds the words that go before them.
type shell []string

var asRoot shell

func (sh shell) command(args ...string) *exec.Cmd {
	args = slices.Concat(sh, args)
	return exec.Command(args[0], args[1:]...)
}

func (sh shell) run(c *check.C, args ...string) string {
	cmd, stderr := sh.command(args...), &strings.Builder{}
	cmd.Stderr = stderr
	out, err := cmd.Output()
	c.Assert(err, check.IsNil, check.Commentf("%q: %s%s", args, out, stderr))
	return strings.TrimSpace(string(out))
}

func installDeb(c *check.C) {
	debs, _ := filepath.Glob("/checkout/dist/*_" + asRoot.run(c, "dpkg", "--print-architecture") + ".deb")
	c.Assert(debs, check.HasLen, 1)
	asRoot.run(c, "dpkg", "--force-unsafe-io", "--no-triggers", "-i", debs[0])
}

func write(c *check.C, path, text string) {
	c.Assert(os.MkdirAll(filepath.Dir(path), 0o755), check.IsNil)
	c.Assert(os.WriteFile(path, []byte(text), 0o644), check.IsNil)
}

// hurry shortens a unit's waits, and leaves its rules as they are.
const hurry = "[Service]\nWatchdogSec=10s\nRestartSec=100ms\n"

// A unit is the service of the system's manager, or of a user's.
type unit struct {
	name    string
	manager shell
	// settings is the file that it reloads. works checks that it runs new work.
	settings string
	works    func()
}

func (u unit) do(c *check.C, verb string) { u.manager.run(c, verb, u.name) }

func (u unit) show(c *check.C, property string) string {
	return u.manager.run(c, "show", "--value", "-p", property, u.name)
}

// awaitSuccessor waits until the service is ready, as another process than before.
func (u unit) awaitSuccessor(c *check.C, pid string) {
	testkit.Eventually(c, "the service has restarted", func() bool {
		return u.show(c, "MainPID") != pid && u.show(c, "ActiveState") == "active"
	})
	u.works()
}

func journal(c *check.C) string { return asRoot.run(c, "journalctl", "--no-pager", "-o", "cat") }

// checkUpsAndDowns takes a unit through all that systemd may do to it.
func (u unit) checkUpsAndDowns(c *check.C) {
	good, err := os.ReadFile(u.settings)
	c.Assert(err, check.IsNil)
	pid, said := u.show(c, "MainPID"), len(journal(c))
	awaitJournal := func(text string) {
		testkit.Eventually(c, "the journal says "+text, func() bool { return strings.Contains(journal(c)[said:], text) })
	}
	testkit.Eventually(c, "there is a status line", func() bool { return strings.Contains(u.show(c, "StatusText"), "unning") })
	u.do(c, "reload")
	awaitJournal("reloaded the settings")
	write(c, u.settings, string(good)+"\nLimts: {}\n")
	c.Check(u.manager.command("reload", "lsf-dispatch").Run(), check.NotNil)
	awaitJournal("the old settings stay")
	u.works()
	c.Check(u.show(c, "MainPID"), check.Equals, pid)
	write(c, u.settings, string(good))

	for _, end := range []struct {
		signal  syscall.Signal
		journal string
	}{
		{syscall.SIGSTOP, "Watchdog timeout"},
		{syscall.SIGSEGV, "SIGSEGV: segmentation violation"}, // The runtime ends the process as after a panic.
		{syscall.SIGKILL, "status=9/KILL"},
	} {
		pid = u.show(c, "MainPID")
		number, err := strconv.Atoi(pid)
		c.Assert(number > 1, check.Equals, true, check.Commentf("process %q: %v", pid, err))
		c.Assert(syscall.Kill(number, end.signal), check.IsNil)
		u.awaitSuccessor(c, pid)
		awaitJournal(end.journal)
	}

	u.do(c, "stop")
	c.Check(u.show(c, "Result"), check.Equals, "success")
	u.do(c, "start")
	u.works()
}

func (s *SystemdSuite) SetUpTest(c *check.C) {
	installDeb(c)
	s.site = site{}
	s.site.SetUpTest(c)
	s.cleanups = append(s.cleanups, func() { c.Log(asRoot.run(c, "journalctl", "--no-pager", "-n", "60")) })
}

func (s *SystemdSuite) TestTheSystemsUnit(c *check.C) {
	s.startLSF(c, fakelsf.Options{})
	s.writeConfig(c, anyPort)
	u := unit{name: "lsf-dispatch", manager: shell{"systemctl"}, settings: filepath.Join(s.dir, "ours.yml"), works: func() { s.runOne(c) }}
	write(c, s.dir+"/profile.lsf", "export FAKELSF_USER=root PATH="+s.path)
	write(c, "/etc/lsf-dispatch/environment", fmt.Sprintf("LSF_PROFILE=%s/profile.lsf\nEXTRA_OPTS=-config %s\n", s.dir, u.settings))
	write(c, "/etc/systemd/system/lsf-dispatch.service.d/hurry.conf", hurry)
	u.manager.run(c, "daemon-reload")
	c.Check(u.show(c, "ActiveState"), check.Equals, "inactive")

	u.manager.run(c, "enable", "--now", "lsf-dispatch")
	long := s.addRunning(c, 3)
	u.checkUpsAndDowns(c)

	pid := u.show(c, "MainPID")
	installDeb(c)
	u.awaitSuccessor(c, pid)

	asRoot.run(c, "dpkg", "--no-triggers", "--remove", "lsf-dispatch")
	c.Check(u.show(c, "ActiveState"), check.Equals, "inactive")
	s.checkUndisturbed(c, started, long...)
}

func (s *SystemdSuite) TestAUsersUnit(c *check.C) {
	const name, home = "scientist", "/home/scientist"
	asRoot.run(c, "useradd", "--create-home", name)
	account, err := user.Lookup(name)
	c.Assert(err, check.IsNil)
	asUser := shell{"setpriv", "--reuid", name, "--regid", name, "--init-groups", "--reset-env", "env", "-C", home, "XDG_RUNTIME_DIR=/run/user/" + account.Uid}
	u := unit{name: "lsf-dispatch", manager: slices.Concat(asUser, shell{"systemctl", "--user"}), settings: home + "/settings.yml", works: func() {
		id := asUser.run(c, "lsf-dispatch", "submit", "--", "id", "-un")
		asUser.run(c, "lsf-dispatch", "wait", id)
		c.Check(asUser.run(c, "lsf-dispatch", "logs", id), check.Equals, name)
	}}
	write(c, u.settings, "PollInterval: 200ms\nCommandTimeout: 1m\nSettleTime: 1m\n")
	write(c, home+"/.config/lsf-dispatch/environment", fmt.Sprintf("LSF_PROFILE=%s/profile.lsf\nEXTRA_OPTS=-config %s\n", home, u.settings))
	write(c, home+"/.config/systemd/user/lsf-dispatch.service.d/hurry.conf", hurry)
	asRoot.run(c, "chown", "-R", name, home)
	cluster := testkit.Start(c, asUser.command("fakelsf", "run", "--", "sh", "-c", `echo "export PATH=$PATH" >profile.lsf; echo ready >&2; exec sleep inf`))
	defer cluster.Kill()
	cluster.AwaitLog(c, "ready")
	asRoot.run(c, "loginctl", "enable-linger", name)
	testkit.Eventually(c, "the user has a manager", func() bool { return u.manager.command("daemon-reload").Run() == nil })

	u.manager.run(c, "enable", "--now", "lsf-dispatch")
	long := asUser.run(c, "lsf-dispatch", "submit", "--", "sh", "-c", "echo started >>starts; until [ -e enough ]; do sleep 0.5; done")
	u.checkUpsAndDowns(c)

	// The package leaves users' services alone, and a restart brings the new program.
	installDeb(c)
	u.works()
	u.do(c, "restart")
	write(c, home+"/enough", "")
	asUser.run(c, "lsf-dispatch", "wait", long)
	c.Check(asUser.run(c, "cat", "starts"), check.Equals, "started")
	u.manager.run(c, "disable", "--now", "lsf-dispatch")
}
