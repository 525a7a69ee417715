package cli

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	checks "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
)

// check runs the built command. It returns the findings of a level, one a line.
func (s *Suite) check(c *check.C, level checks.Level, args ...string) string {
	out, status := s.run(append([]string{"check", "--json"}, args...)...)
	var report struct {
		Passed   bool
		Findings []checks.Finding
	}
	c.Assert(json.Unmarshal([]byte(out), &report), check.IsNil, check.Commentf("%s", out))
	failed := slices.ContainsFunc(report.Findings, func(f checks.Finding) bool { return f.Level == checks.Failure })
	c.Check(report.Passed, check.Equals, !failed)
	c.Check(status == exitFailure, check.Equals, failed)
	c.Check(failed && level != checks.Failure, check.Equals, false, check.Commentf("%s", out))
	c.Check(out, check.Not(check.Matches), "(?s).*("+arvadostest.RootToken+"|"+managementToken+"|hunter2).*")
	var lines []string
	for _, f := range report.Findings {
		c.Check(f.Fix != "", check.Equals, f.Level == checks.Failure || f.Level == checks.Warning, check.Commentf("%+v", f))
		if f.Level == level {
			lines = append(lines, fmt.Sprintf("%s: %s => %s", f.Topic, f.Text, f.Fix))
		}
	}
	return strings.Join(lines, "\n")
}

func (s *Suite) takePort(c *check.C) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	s.cleanups = append(s.cleanups, func() { _ = l.Close() })
	return l.Addr().String()
}

func (s *Suite) TestCheckNamesWhatIsBrokenWithArvados(c *check.C) {
	at := s.startSite(c)
	good := at.config("127.0.0.1:0")
	with := func(old, new string) string { return strings.Replace(good, old, new, 1) }
	template := func(args string) string {
		return with("Containers: {", "Containers: {LSF: {BsubArgumentsList: ["+args+"]}, ")
	}
	for want, file := range map[string]string{
		`File: .*config.yml:\d+: .*PollInterval: .* => .+`:                    with("200ms", "soon"),
		`Arvados: .*SystemRootToken: not set => Give the token .*`:            with(arvadostest.RootToken, `""`),
		`API and token: .*401 Unauthorized.* => Check that SystemRootToken.*`: with(arvadostest.RootToken, strings.Repeat("hunter2", 8)),
		`API and token: .*certificate.* => .*TLS.Insecure.`:                   with("Insecure: true", "Insecure: false"),
		`Cluster lock: cannot connect to PostgreSQL.* => Correct Postgre.*`:   good + "    PostgreSQL: {Connection: {host: " + s.dir + ", password: hunter2}}\n",
		`Port: .*already in use => This is expected while .*stop what.*`:      at.config(s.takePort(c)),
		`Port: .*https needs a certificate => Set TLS.Certificate .*`:         with(`"http://`, `"https://`),
		`Templates: .*config.yml:10: .*no name => Add "-J", "%U".*`:           template("-n, '%C'"),
		`Queue lnog: LSF has no such queue => .*normal.`:                      template("-J, '%U', -q, lnog"),
		`State directory: .*not a directory => Set StateDir.*`:                "Arvados: arvados.yml\nStateDir: arvados.yml/state",
	} {
		s.write(c, "arvados.yml", good)
		s.write(c, "config.yml", file)
		c.Check(s.check(c, checks.Failure), check.Matches, want)
	}
	c.Check(at.lsf.Jobs(), check.HasLen, 0)

	s.write(c, "config.yml", with(managementToken, `""`))
	at.lsf.Inject("lshosts", 1, fakelsf.Fault{Kind: fakelsf.NotInstalled})
	c.Check(s.check(c, checks.Warning), check.Matches, `(?s).*ManagementToken is not set.* => Set it .*Workbench: .*DispatchCloud.*Host sizes: there is no lshosts.* => .*InstanceTypes.`)
	_, err := os.Stat(filepath.Join(s.dir, "state"))
	c.Check(os.IsNotExist(err), check.Equals, true, check.Commentf("check created the state directory"))
}

func (s *Suite) TestCheckFindsRunningWorkThatWouldNotBeAdopted(c *check.C) {
	at := s.startSite(c)
	s.write(c, "config.yml", at.config("127.0.0.1:0"))
	runAs := func(user string) string {
		uuid := at.arvados.Add(arvadostest.Request{State: arvadostest.Running})
		_, err := at.lsf.Add(fakelsf.Job{Name: uuid, User: user, Status: fakelsf.Running})
		c.Assert(err, check.IsNil)
		return uuid
	}
	uuid := runAs("former")
	c.Check(s.check(c, checks.Failure), check.Matches, `Running work: .* 1 of 1 running container, such as `+uuid+`.* => Run: bjobs -u all -J .*`)
	runAs("crunch")
	c.Check(s.check(c, checks.Warning), check.Matches, `(?s).*Running work: .* 1 of 2 running containers, such as `+uuid+`.*`)
	c.Assert(at.arvados.SetState(uuid, arvadostest.Complete), check.IsNil)
	c.Check(s.check(c, checks.Warning), check.Not(check.Matches), `(?s).*Running work.*`)
}

func (s *Suite) TestCheckNamesWhatIsBrokenWithTheBuiltInQueue(c *check.C) {
	s.startCluster(c, nil)
	store := func(name, content string) string {
		c.Assert(os.Mkdir(filepath.Join(s.dir, name), 0o700), check.IsNil)
		s.write(c, name+"/queue.db", content)
		return "StateDir: " + name
	}
	for want, file := range map[string]string{
		`File: .*config.yml:1: .*Limts.* => .*Limits.*`:                "Limts: {}",
		`Store: .*is not a queue's database => .restore FILE.*`:        store("junk", "junk"),
		`Store: .*it has format 99, .* => Run the newer version.*`:     store("new", "SQLite format 3\x00"+strings.Repeat("\x00", 47)+"\x63"+strings.Repeat("\x00", 36)),
		`Shared directory: cannot write .* => Set Standalone.Shared.*`: "Standalone: {SharedDir: config.yml/shared}",
		`Tasks' user: jobs would run as no-one, .* => Remove LSF.*`:    "LSF: {SudoUser: no-one}",
	} {
		c.Check(s.check(c, checks.Failure, "--standalone", "-config", s.write(c, "config.yml", file)), check.Matches, want)
	}

	open := filepath.Join(s.dir, "open")
	c.Assert(os.Mkdir(open, 0o700), check.IsNil)
	c.Assert(os.Chmod(open, 0o777), check.IsNil)
	c.Check(s.check(c, checks.Warning, "-config", s.write(c, "config.yml", "StateDir: open\nStandalone: {SharedDir: open}")), check.Matches,
		`(?s)File: .*neither Clusters nor Arvados.*State directory: .* => Run: chmod 700 .*Shared directory: other users can write.*`)

	s.env = append(s.env, "PATH="+s.dir)
	c.Check(s.check(c, checks.Failure, "--standalone"), check.Matches, `Commands: no bsub, bjobs or bkill on the PATH.* => .*profile.lsf.*`)
}

func (s *Suite) TestCheckOfflineAsksNobody(c *check.C) {
	at := s.startSite(c)
	s.write(c, "config.yml", at.config(s.takePort(c)))
	c.Check(s.mustRun(c, "check", "--offline"), check.Matches,
		`(?s)Settings\n.*sudo -E -u crunch bsub .* -J zzzzz-dz642-0123456789abcde -n 4 -D 8192MB .*\nPassed, with 2 warnings. Only the settings were checked.`)
	c.Check(at.lsf.History(), check.HasLen, 0)
	c.Check(at.arvados.Stats(), check.DeepEquals, arvadostest.New(arvadostest.Options{}).Stats())
	_, status := s.run("check", "--offline", "--trial")
	c.Check(status, check.Equals, exitUsage)
}

func (s *Suite) TestCheckTakesTheFlagsOfAStandby(c *check.C) {
	c.Check(s.mustRun(c, "check", "--standby", "--offline"), check.Matches, `(?s).*the built-in queue with its defaults.*Passed.*`)
}

func (s *Suite) TestCheckAndItsTrialBesideARunningDispatcher(c *check.C) {
	at := s.startSite(c)
	cluster := s.startCluster(c, fakelsf.Exec)
	p := s.serve(c)
	p.AwaitLog(c, "took the cluster lock")
	with := func(program string) {
		s.write(c, "config.yml", strings.Replace(at.config(p.Address(c)), "Containers: {",
			"Containers: {CrunchRunCommand: "+program+", LSF: {BsubArgumentsList: [-J, '%U']}, ", 1))
	}
	install := func(name, script string) {
		c.Assert(os.WriteFile(filepath.Join(s.dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700), check.IsNil)
	}
	s.env = append(s.env, strings.Replace(s.env[len(s.env)-1], "PATH=", "PATH="+s.dir+":", 1))
	install("arv-mount", `test "$ARVADOS_API_TOKEN" = `+arvadostest.RootToken)
	install("docker", "true")
	with("sh")
	c.Check(s.check(c, checks.Info, "--trial"), check.Matches, `(?s)Cluster lock: held by a running dispatcher.*\nPort: in use.*`)
	install("arv-mount", "false")
	c.Check(s.check(c, checks.Failure, "--trial"), check.Matches, `Result: the job on node\d cannot start arv-mount => .*`)
	with("no-crunch-run")
	c.Check(s.check(c, checks.Failure, "--trial"), check.Matches, `Result: the job on node\d did not find no-crunch-run => Install crunch-run.*`)
	c.Check(cluster.Jobs(), check.HasLen, 3)
	c.Check(p.Log(), check.Not(check.Matches), `(?s).*check-trial.*`)
}

func (s *Suite) TestCheckAndItsTrialBesideTheBuiltInQueue(c *check.C) {
	s.startCluster(c, fakelsf.Exec)
	p := s.serve(c, "serve", "--standalone", "--poll-interval", "100ms")
	c.Check(s.check(c, checks.Info, "--standalone"), check.Matches, `(?s)Store: held by a running service: process \d+ on .*`)
	c.Check(s.check(c, checks.OK, "--standalone", "--trial", "--poll-interval", "100ms"), check.Matches, `(?s).*reached the shared directory, and ended well.*Memory limit: enforced: .*`)
	c.Check(s.check(c, checks.Failure, "--standalone", "--trial", "--poll-interval", "100ms", "--bsub-arg=-env", "--bsub-arg=PATH"), check.Matches, `Result: .*did not get its environment.*`)
	left, err := filepath.Glob(filepath.Join(s.dir, "state/shared/.check*"))
	c.Check(err, check.IsNil)
	c.Check(left, check.HasLen, 0)
	p.Stop(c)
	c.Check(s.check(c, checks.OK, "--standalone"), check.Matches, `(?s).*Store: this version reads it.*`)
}

func (s *Suite) TestNoUpstreamOwnsATrialJob(c *check.C) {
	cfg, err := config.Parse("f.yml", []byte("Clusters: {check: {SystemRootToken: a, Services: {Controller: {ExternalURL: 'https://127.0.0.1:1'}}}}"))
	c.Assert(err, check.IsNil)
	cluster, err := service.OpenArvados(cfg, nil)
	c.Assert(err, check.IsNil)
	store, err := standalone.Open(standalone.Options{StateDir: s.dir, Launcher: standalone.InPod{}})
	c.Assert(err, check.IsNil)
	defer func() { _ = store.Close() }()
	name := checks.TrialName()
	c.Check(cluster.Owns(name) || store.Upstream().Owns(name), check.Equals, false)
}
