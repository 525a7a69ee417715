package arvados_test

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"text/template"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const (
	poll = 100 * time.Millisecond
	// settlePolls is the default settle time.
	settlePolls     = 6
	managementToken = "managementToken0123456789abcdefghijklmnop"
	anyPort         = "127.0.0.1:0"
)

var (
	quick       = arvadostest.Request{}
	endless     = arvadostest.Request{Behavior: arvadostest.Behavior{Work: arvadostest.Forever}}
	slowToStart = arvadostest.Request{Behavior: arvadostest.Behavior{Setup: arvadostest.Forever}}
	tooBig      = arvadostest.Request{VCPUs: 100}
)

// clusterConfig fills in config.yml.
type clusterConfig struct {
	RootToken, ManagementToken, Controller, SudoUser string

	Poll      time.Duration
	Addresses []string
	Database  map[string]string
}

// A site is a fake Arvados, a fake LSF, and the dispatchers between them.
type site struct {
	arvados *arvadostest.Server
	lsf     *fakelsf.Cluster

	config clusterConfig
	// settings are put in a file of ours that points at config.yml. With none,
	// dispatchers get config.yml itself.
	settings string
	dir      string
	path     string
	cleanups []func()

	mu sync.Mutex
	// polls counts listings by bjobs. Those in the spoilt range meet the fault.
	polls, spoiltFrom, spoiltUntil int
	fault                          fakelsf.Fault
}

func (s *site) SetUpTest(c *check.C) {
	s.arvados, s.dir = arvadostest.New(arvadostest.Options{}), c.MkDir()
	server := httptest.NewTLSServer(s.arvados)
	s.cleanups = append(s.cleanups, server.Close)
	s.config = clusterConfig{
		RootToken: arvadostest.RootToken, ManagementToken: managementToken,
		Controller: server.URL, SudoUser: "crunch", Poll: poll,
	}
	s.settings = "CommandTimeout: 1m" // A loaded machine may be slow to run one.

	self, err := os.Executable()
	c.Assert(err, check.IsNil)
	c.Assert(os.Symlink(self, filepath.Join(s.dir, "crunch-run")), check.IsNil)
	s.path = s.dir + ":" + os.Getenv("PATH")
}

func (s *site) TearDownTest(c *check.C) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	for _, e := range s.arvados.History() {
		c.Logf("%s %s: %s by %s, now %s %s", e.Time.Format(time.StampMilli), e.UUID, e.Kind, e.Who, e.State, e.RuntimeStatus)
	}
}

// startLSF starts a cluster with room for all, whose jobs act as crunch-run.
func (s *site) startLSF(c *check.C, opts fakelsf.Options) {
	opts.Hosts = []fakelsf.Host{{Name: "node1", CPUs: 64, GPUs: 2}}
	if opts.Body == nil {
		opts.Body = s.crunchRun
	}
	hook := opts.Hook
	opts.Hook = func(cmd fakelsf.Command) fakelsf.Fault {
		switch {
		case is(cmd, "bjobs"):
			return s.countPoll(cmd)
		case hook != nil:
			return hook(cmd)
		}
		return fakelsf.Fault{}
	}
	s.lsf = fakelsf.New(opts)
	server, err := fakelsf.Serve(s.lsf, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	s.path = server.Bin() + ":" + s.path
	s.cleanups = append(s.cleanups, func() {
		_ = server.Close()
		s.lsf.Close()
		for _, e := range s.lsf.History() {
			if e.Job.ID != 0 {
				c.Log(e)
			}
		}
	})
}

func (s *site) crunchRun(ctx context.Context, p *fakelsf.Process) int {
	signals, ended := make(chan os.Signal), make(chan error, 1)
	go func() { ended <- s.arvados.CrunchRun(ctx, p.Name, signals) }()
	var to chan os.Signal // Nil while there is no signal to pass on.
	var signal os.Signal
	for {
		select {
		case signal = <-p.Signals:
			if signal != syscall.SIGKILL { // That ends ctx.
				to = signals
			}
		case to <- signal:
			to = nil
		case err := <-ended:
			if err != nil {
				return 1
			}
			return 0
		}
	}
}

// countPoll returns the fault for a bjobs. One by id shares its listing's.
func (s *site) countPoll(cmd fakelsf.Command) fakelsf.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cmd.Args[len(cmd.Args)-1] == "-json" {
		s.polls++
	}
	if s.polls > s.spoiltFrom && s.polls <= s.spoiltUntil {
		return s.fault
	}
	return fakelsf.Fault{}
}

// spoilPolls has every bjobs of the next n polls meet a fault.
func (s *site) spoilPolls(n int, f fakelsf.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spoiltFrom, s.spoiltUntil, s.fault = s.polls, s.polls+n, f
}

func (s *site) pollCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls
}

// awaitPolls waits until n more polls have begun and ended.
func (s *site) awaitPolls(c *check.C, n int) {
	last := s.pollCount() + n
	testkit.Eventually(c, "bjobs has been polled enough", func() bool { return s.pollCount() > last })
}

// awaitCalm gives the dispatcher time for any mistake that it might yet make.
func (s *site) awaitCalm(c *check.C) { s.awaitPolls(c, 2*settlePolls) }

// start starts a usual cluster and a dispatcher.
func (s *site) start(c *check.C) *testkit.Service {
	s.startLSF(c, fakelsf.Options{})
	return s.serve(c)
}

// serve starts a dispatcher on a free port, which config.yml then lists.
func (s *site) serve(c *check.C) *testkit.Service {
	others := s.config.Addresses
	s.writeConfig(c, anyPort)
	p := testkit.Start(c, s.command(context.Background()))
	s.cleanups = append(s.cleanups, func() {
		p.Kill()
		c.Log(p.Log())
	})
	s.writeConfig(c, append(others, p.Address(c))...)
	return p
}

// restart replaces the only dispatcher, once it has ended.
func (s *site) restart(c *check.C) *testkit.Service {
	s.config.Addresses = nil
	return s.serve(c)
}

func (s *site) writeConfig(c *check.C, addresses ...string) {
	s.config.Addresses = addresses
	configYML, err := template.ParseFiles("testdata/config.yml")
	c.Assert(err, check.IsNil)
	var text strings.Builder
	c.Assert(configYML.Execute(&text, s.config), check.IsNil)
	for name, text := range map[string]string{"config.yml": text.String(), "ours.yml": "Arvados: config.yml\n" + s.settings} {
		c.Assert(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600), check.IsNil)
	}
}

// files lists the site's directory, where dispatchers run and keep their state.
func (s *site) files(pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(s.dir, pattern))
	return names
}

// command runs the binary as a systemd unit would.
func (s *site) command(ctx context.Context, args ...string) *exec.Cmd {
	file := "config.yml"
	if len(args) == 0 && s.settings != "" {
		file = "ours.yml"
	}
	cmd := exec.CommandContext(ctx, binaries.Path("lsf-dispatch"), append(args, "-config", file)...)
	// To LSF it is root, who may kill the submit user's jobs, whoever runs the tests.
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + s.path, "STATE_DIRECTORY=" + s.dir, "FAKELSF_USER=root"}
	return cmd
}

// run returns all that an operator's command prints, and checks its exit status.
func (s *site) run(c *check.C, status int, args ...string) string {
	out, got := s.try(args...)
	c.Check(got, check.Equals, status, check.Commentf("%q: %s", args, out))
	return out
}

func (s *site) try(args ...string) (string, int) {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	cmd := s.command(ctx, args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// awaitReply asks a dispatcher's management port until the reply holds text.
func awaitReply(c *check.C, p *testkit.Service, path, text string) (body string) {
	url := "http://" + p.Address(c) + path
	testkit.Eventually(c, path+" says "+text, func() bool {
		_, body = testkit.Get(c, url, managementToken)
		return strings.Contains(body, text)
	})
	return body
}

func metrics(c *check.C, p *testkit.Service) string {
	return awaitReply(c, p, "/metrics", "lsf_dispatch_healthy")
}

// awaitReason waits until the dispatcher gives a container a reason.
func awaitReason(c *check.C, p *testkit.Service, uuid, reason string) {
	awaitReply(c, p, "/manage/v1/containers?reason="+reason, uuid)
}
