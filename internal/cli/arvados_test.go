package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const managementToken = "managementToken0123456789abcdefghijklmnop"

var endless = arvadostest.Request{Behavior: arvadostest.Behavior{Work: arvadostest.Forever}}

// A site is a fake Arvados and a fake LSF, with a config.yml for them.
type site struct {
	arvados *arvadostest.Server
	lsf     *fakelsf.Cluster
	url     string
}

func (s *Suite) startSite(c *check.C) *site {
	at := &site{arvados: arvadostest.New(arvadostest.Options{})}
	server := httptest.NewTLSServer(at.arvados)
	s.cleanups = append(s.cleanups, server.Close)
	at.url = server.URL
	at.lsf = s.startCluster(c, func(ctx context.Context, p *fakelsf.Process) int {
		// With no signals to hear, it lasts until SIGKILL.
		if at.arvados.CrunchRun(ctx, p.Name, nil) != nil {
			return 1
		}
		return 0
	})
	s.write(c, "config.yml", at.config("127.0.0.1:0"))
	return at
}

func (at *site) config(listen string) string {
	return fmt.Sprintf(`Clusters:
  zzzzz:
    SystemRootToken: %s
    ManagementToken: %s
    TLS: {Insecure: true}
    SystemLogs: {LogLevel: debug}
    Services:
      Controller: {ExternalURL: "%s"}
      DispatchLSF: {InternalURLs: {"http://%s": {}}}
    Containers: {CloudVMs: {PollInterval: 200ms}}
`, arvadostest.RootToken, managementToken, at.url, listen)
}

func (at *site) await(c *check.C, uuid string, state arvadostest.State) {
	testkit.Eventually(c, uuid+" is "+string(state), func() bool {
		container, _ := at.arvados.Container(uuid)
		return container.State == state
	})
}

func (s *Suite) TestArvadosFromStartToStop(c *check.C) {
	at := s.startSite(c)
	s.env = append(s.env, "ARVADOS_API_TOKEN=someoneElsesToken")
	quick, long := at.arvados.Add(arvadostest.Request{}), at.arvados.Add(endless)
	p := s.serve(c, "-skip-legacy", "-pprof", "127.0.0.1:0")
	at.await(c, quick, arvadostest.Complete)
	at.await(c, long, arvadostest.Running)

	base := "http://" + p.Address(c)
	c.Check(statusOf(c, base+"/_health/ping", ""), check.Equals, 401)
	c.Check(statusOf(c, base+"/_health/ping", "wrong"), check.Equals, 403)
	c.Check(statusOf(c, base+"/debug/pprof/", managementToken), check.Equals, 404)
	c.Check(statusOf(c, p.AwaitLog(c, `"(http://[^"]+/debug/pprof/)"`)+"heap", ""), check.Equals, 200)
	_, metrics := testkit.Get(c, base+"/metrics", managementToken)
	c.Check(metrics, check.Matches, fmt.Sprintf(`(?s).*\narvados_config_source_timestamp_seconds{sha256="%x"} 1\.\d+e\+09\n.*`,
		sha256.Sum256([]byte(at.config("127.0.0.1:0")))))
	c.Check(metrics, check.Not(check.Matches), `(?s).*arvados_version_running.*`)

	p.Stop(c)
	c.Check(p.Log(), check.Matches, `(?s).*the cluster lock is a file.*ARVADOS_API_TOKEN in the environment disagrees.*`)
	c.Check(p.Log(), check.Not(check.Matches), "(?s).*("+arvadostest.RootToken+"|"+managementToken+"|someoneElsesToken).*")

	s.serve(c)
	at.arvados.Hold(long)
	at.await(c, long, arvadostest.Cancelled)
	c.Assert(at.lsf.Jobs(), check.HasLen, 2)
	for _, job := range at.lsf.Jobs() {
		c.Check(job.User, check.Equals, "crunch")
		c.Check(slices.Contains(job.Env, "ARVADOS_API_TOKEN="+arvadostest.RootToken), check.Equals, true)
	}
}

func (s *Suite) TestPortInUse(c *check.C) {
	at := s.startSite(c)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	defer func() { _ = other.Close() }()
	s.write(c, "config.yml", at.config(other.Addr().String()))
	out, status := s.run()
	c.Check(status, check.Equals, 1)
	c.Check(out, check.Matches, `lsf-dispatch: cannot listen on 127.0.0.1:\d+: .*address already in use; .*`)
}

func (s *Suite) TestStandbyTakesOver(c *check.C) {
	at := s.startSite(c)
	long := at.arvados.Add(endless)
	first := s.serve(c)
	at.await(c, long, arvadostest.Running)

	second := s.serve(c)
	second.AwaitLog(c, "standing by")
	_, status := testkit.Get(c, "http://"+second.Address(c)+"/manage/v1/status", managementToken)
	c.Check(status, check.Matches, `(?s).*"standby": ?true.*`)
	second.Stop(c)

	// A standby with the holder's very port waits for that too.
	s.write(c, "config.yml", at.config(first.Address(c)))
	third := s.serve(c)
	first.Signal(c, syscall.SIGKILL)
	third.AwaitLog(c, "opened the management port")
	at.await(c, at.arvados.Add(arvadostest.Request{}), arvadostest.Complete)
	c.Check(s.mustRun(c, "explain", long), check.Matches, `(?is).*running.*`)
	c.Check(at.lsf.Jobs(), check.HasLen, 2)
}

func (s *Suite) TestUnreachableDatabaseIsUnhealthy(c *check.C) {
	at := s.startSite(c)
	s.write(c, "config.yml", at.config("127.0.0.1:0")+"    PostgreSQL: {Connection: {host: "+s.dir+", password: hunter2}}\n")
	uuid := at.arvados.Add(endless)
	p := s.serve(c)
	p.AwaitLog(c, "cannot reach the cluster lock")
	_, ping := testkit.Get(c, "http://"+p.Address(c)+"/_health/ping", managementToken)
	c.Check(ping, check.Matches, `(?s).*"ERROR".*`)
	c.Check(ping, check.Matches, `(?s).*cluster lock cannot be reached.*`)
	_, metrics := testkit.Get(c, "http://"+p.Address(c)+"/metrics", managementToken)
	c.Check(metrics, check.Matches, `(?s).*\nlsf_dispatch_lock_unreachable 1\n.*`)
	p.Stop(c)
	c.Check(ping+p.Log(), check.Not(check.Matches), `(?s).*hunter2.*`)
	container, _ := at.arvados.Container(uuid)
	c.Check(container.LockCount, check.Equals, 0)
}

func (s *Suite) TestReload(c *check.C) {
	at := s.startSite(c)
	ours := func(text string) string { return s.write(c, "ours.yml", "Arvados: config.yml\n"+text) }
	p := s.serve(c, "-config", ours("Limits: {Jobs: 1}\nLog: {Level: info}"))
	at.await(c, at.arvados.Add(endless), arvadostest.Running)
	held := at.arvados.Add(arvadostest.Request{VCPUs: 2})
	base := "http://" + p.Address(c)
	shows := func(path, text string) func() bool {
		return func() bool {
			_, body := testkit.Get(c, base+path, managementToken)
			return strings.Contains(body, text)
		}
	}
	testkit.Eventually(c, "the limit holds it", shows("/manage/v1/containers/"+held, "job_limit"))

	ours("LSF:\n  ExtraBsubArguments: ['%Z']")
	p.Signal(c, syscall.SIGHUP)
	p.AwaitLog(c, `ours.yml:3: LSF.ExtraBsubArguments\[0\].*the old settings stay`)
	c.Check(shows("/metrics", "lsf_dispatch_reload_failed 1")(), check.Equals, true)
	c.Check(shows("/manage/v1/containers/"+held, "job_limit")(), check.Equals, true)

	ours("SettleTime: 1h\nLSF: {Routes: [{MinCPUs: 2, BsubArguments: [-P, routed]}]}")
	p.Signal(c, syscall.SIGHUP)
	p.AwaitLog(c, "changes under SettleTime need a restart")
	at.await(c, held, arvadostest.Complete)
	c.Check(strings.Join(at.lsf.Jobs()[1].Args, " "), check.Matches, ".* -P routed")
	testkit.Eventually(c, "the failure is forgotten", shows("/metrics", "lsf_dispatch_reload_failed 0"))
}

func (s *Suite) TestSystemd(c *check.C) {
	at := s.startSite(c)
	// A path under the test's directory may be too long for a socket.
	dir, err := os.MkdirTemp("/tmp", "notify-")
	c.Assert(err, check.IsNil)
	defer func() { _ = os.RemoveAll(dir) }()
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	c.Assert(err, check.IsNil)
	defer func() { _ = socket.Close() }()
	c.Assert(socket.SetReadDeadline(time.Now().Add(testkit.Patience)), check.IsNil)
	next := func() string {
		buf := make([]byte, 4096)
		n, _, err := socket.ReadFrom(buf)
		c.Assert(err, check.IsNil)
		return string(buf[:n])
	}
	await := func(prefix string) {
		for !strings.HasPrefix(next(), prefix) {
		}
	}

	s.env = append(s.env, "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=30000000")
	at.arvados.Add(endless)
	p := s.serve(c)
	c.Check(next(), check.Equals, "READY=1")
	await("STATUS=1 running, 0 locked, 0 queued.")
	c.Check(strings.Join(at.lsf.Jobs()[0].Env, "\n"), check.Not(check.Matches), `(?s).*(NOTIFY_SOCKET|WATCHDOG_USEC).*`)

	c.Assert(at.lsf.SetDaemon(fakelsf.DaemonDown), check.IsNil)
	await("STATUS=1 running, 0 locked, 0 queued. LSF")
	await("WATCHDOG=1")
	p.Signal(c, syscall.SIGTERM)
	await("STOPPING=1")
}
