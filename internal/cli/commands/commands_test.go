package commands

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/spf13/cobra"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

func Test(t *testing.T) { check.TestingT(t) }

// Suite runs the commands against the management API, as with Arvados. Those
// of the built-in queue are tested end to end, in internal/e2e/standalone.
type Suite struct {
	cfg     *config.Config
	servers []*httptest.Server
}

var _ = check.Suite(&Suite{})

const token = "0123456789abcdef0123456789abcdef"

func (s *Suite) SetUpTest(*check.C) {
	*s = Suite{cfg: config.Default()}
	s.cfg.Cluster, s.cfg.Management.Token = &config.Cluster{}, token
	s.cfg.Cluster.Services.DispatchLSF.InternalURLs = map[string]config.InternalURL{}
}

func (s *Suite) TearDownTest(*check.C) {
	for _, server := range s.servers {
		server.Close()
	}
}

// dispatcher is the state behind a management API.
type dispatcher struct {
	status     dispatch.Status
	hosts      []dispatch.AvoidedHost
	containers []dispatch.Summary
	cancelled  []string
}

func (d *dispatcher) Status() dispatch.Status              { return d.status }
func (d *dispatcher) AvoidedHosts() []dispatch.AvoidedHost { return d.hosts }

func (d *dispatcher) ReleaseHost(host string) bool {
	before := len(d.hosts)
	d.hosts = slices.DeleteFunc(d.hosts, func(h dispatch.AvoidedHost) bool { return h.Host == host })
	return len(d.hosts) < before
}

func (d *dispatcher) Containers(_ context.Context, f dispatch.Filter) (page []dispatch.Summary, _ error) {
	for _, s := range d.containers {
		if s.ID > f.After && (f.State == "" || f.State == s.State) && len(page) < f.Limit {
			page = append(page, s)
		}
	}
	return page, nil
}

func (d *dispatcher) Explain(_ context.Context, id string) (dispatch.Detail, error) {
	for _, s := range d.containers {
		if s.ID == id {
			return dispatch.Detail{Summary: s, Timeline: []dispatch.Event{{Time: time.Now(), Explanation: s.Explanation}}}, nil
		}
	}
	return dispatch.Detail{}, dispatch.ErrNotFound
}

func (d *dispatcher) Cancel(ctx context.Context, id string) error {
	_, err := d.Explain(ctx, id)
	if err == nil {
		d.cancelled = append(d.cancelled, id)
	}
	return err
}

func (s *Suite) newServer(d *dispatcher) *httptest.Server {
	quiet, _ := test.NewNullLogger()
	server := httptest.NewUnstartedServer(manage.New(manage.Options{
		Dispatcher: d, Containers: d, Metrics: prometheus.NewRegistry(), Token: token, Logger: quiet,
		SetPaused: func(paused bool) error { d.status.Paused = paused; return nil },
	}).Handler())
	s.servers = append(s.servers, server)
	return server
}

func (s *Suite) serve(d *dispatcher) *httptest.Server {
	server := s.newServer(d)
	server.Start()
	s.cfg.Cluster.Services.DispatchLSF.InternalURLs[server.URL] = config.InternalURL{}
	return server
}

// run returns standard output and standard error together.
func (s *Suite) run(args ...string) (string, error) {
	root := &cobra.Command{Use: "prog", SilenceErrors: true, SilenceUsage: true}
	root.AddGroup(Groups()...)
	root.AddCommand(New("prog", false, func() (*config.Config, error) { return s.cfg, nil })...)
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(args)
	err := root.Execute()
	return out.String(), err
}

func (s *Suite) ok(c *check.C, args ...string) string {
	out, err := s.run(args...)
	c.Assert(err, check.IsNil)
	return out
}

func (s *Suite) TestASubmitWhoseReplyWasLostStillSaysThatItQueued(c *check.C) {
	s.cfg.Cluster, s.cfg.StateDir = nil, c.MkDir()
	store, err := standalone.Open(standalone.Options{StateDir: s.cfg.StateDir, Launcher: standalone.InPod{}})
	c.Assert(err, check.IsNil)
	defer func() { c.Check(store.Close(), check.IsNil) }()
	socket, err := store.Listen()
	c.Assert(err, check.IsNil)
	var posts atomic.Int32
	queue := api.Handler(store.View(&dispatcher{}))
	server := &httptest.Server{Listener: socket, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && posts.Add(1) == 1 {
			queue.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		queue.ServeHTTP(w, r)
	})}}
	server.Start()
	defer server.Close()

	id := s.ok(c, "submit", "--", "true")
	c.Check(id, check.Equals, s.ok(c, "list", "--quiet"))
	c.Check(posts.Load(), check.Equals, int32(2))
}

func (s *Suite) TestListExplainAndCancel(c *check.C) {
	d := &dispatcher{}
	for i := range manage.MaxPageSize + 5 {
		d.containers = append(d.containers, dispatch.Summary{ID: fmt.Sprintf("c%05d", i), State: dispatch.Queued})
	}
	d.containers[7] = dispatch.Summary{ID: "c00007", State: dispatch.Locked, JobID: "42", Explanation: dispatch.Explanation{
		Reason: dispatch.ReasonClusterBusy, Sentence: "Busy\x1b[2J.", Quote: "No slots: 3 hosts;\nClosed\a: 1 host;", Help: "Wait.",
	}}
	s.serve(d)
	c.Check(s.ok(c, "list", "--state", "Locked"), check.Equals, ""+
		"ID      STATE   REASON        JOB  WHY\n"+
		`c00007  locked  cluster_busy  42   Busy\x1b[2J.`+"\n")
	c.Check(strings.Fields(s.ok(c, "list", "-q")), check.HasLen, len(d.containers))
	c.Check(s.ok(c, "list"), check.Matches, `(.*\n){51}Only 50 are shown.*\n`)
	c.Check(s.ok(c, "explain", "c00007"), check.Matches, `(?s)c00007: locked
  Busy\\x1b\[2J\. \(cluster_busy\)
  > No slots: 3 hosts;
  > Closed\\a: 1 host;
  Wait\.
.*WHEN.*Busy.*`)

	out, err := s.run("cancel", "unknown", "c00007")
	c.Check(err, check.ErrorMatches, "cannot cancel unknown: .*")
	c.Check(out, check.Matches, "Cancelled c00007.\nWarning: Arvados may start a replacement.*\n")
	c.Check(d.cancelled, check.DeepEquals, []string{"c00007"})

	for _, args := range [][]string{{"submit", "--", "true"}, {"wait", "--all"}, {"cancel", "--all"}, {"list", "--tag", "t"}} {
		_, err := s.run(args...)
		c.Check(err, check.ErrorMatches, ".*Arvados.*")
	}
}

func (s *Suite) TestStatusAndHosts(c *check.C) {
	d := &dispatcher{hosts: []dispatch.AvoidedHost{{Host: "node7", Deaths: 3}}}
	s.serve(d)
	c.Check(s.ok(c, "status"), check.Matches, `(?s)Healthy\..*Avoiding +node7\n`)
	c.Check(s.ok(c, "avoided-hosts"), check.Equals, "HOST   DEATHS\nnode7  3\n")
	c.Check(s.ok(c, "avoided-hosts", "release", "node7"), check.Equals, "Released node7.\n")
	c.Check(s.ok(c, "avoided-hosts"), check.Equals, "No host is avoided.\n")

	d.status.Problems = []dispatch.Explanation{{Reason: dispatch.ReasonSchedulerDown, Sentence: "LSF is down."}}
	out, err := s.run("status", "--json")
	c.Check(err, check.Equals, ExitError(1))
	c.Check(out, check.Matches, `\{.*"healthy":false.*scheduler_down.*\}\n`)

	s.cfg.Management.Token = "wrong"
	_, err = s.run("status")
	c.Check(err, check.ErrorMatches, ".*token.*")
}

func (s *Suite) TestTheActiveDispatcherIsPreferred(c *check.C) {
	first, second := &dispatcher{}, &dispatcher{}
	s.serve(first)
	server := s.serve(second)
	for _, active := range []*dispatcher{first, second} {
		first.status, second.status = dispatch.Status{Standby: active != first}, dispatch.Status{Standby: active != second}
		s.ok(c, "pause")
		c.Check([]bool{first.status.Paused, second.status.Paused}, check.DeepEquals, []bool{active == first, active == second})
	}
	server.Close()
	c.Check(s.ok(c, "status"), check.Matches, "(?s).*On standby.*")
	c.Check(s.ok(c, "list"), check.Matches, "(?s).*on standby, so it knows no containers.*")
	s.cfg.Management.Listen = server.Listener.Addr().String()
	_, err := s.run("status")
	c.Check(err, check.ErrorMatches, "cannot reach the service: dial .*systemctl status prog.*journalctl -u prog.*")
	s.cfg.Management.Listen = ""
	s.servers[0].Close()
	_, err = s.run("status")
	c.Check(err, check.ErrorMatches, "(cannot reach the service: dial .*\n)+.*systemctl status prog.*")
}

func (s *Suite) TestOnlyTheServicesOwnCertificateIsTrusted(c *check.C) {
	server := s.newServer(&dispatcher{})
	server.StartTLS()
	s.cfg.Management.Listen = server.Listener.Addr().String()
	s.cfg.Management.TLS.Certificate = filepath.Join(c.MkDir(), "cert.pem")
	statusWith := func(certificate []byte) error {
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
		c.Assert(os.WriteFile(s.cfg.Management.TLS.Certificate, text, 0o600), check.IsNil)
		_, err := s.run("status")
		return err
	}
	c.Check(statusWith(server.Certificate().Raw), check.IsNil)
	c.Check(statusWith([]byte("another")), check.ErrorMatches, ".*not the one in .*cert.pem")
}

func (s *Suite) TestLinesOverrideFlags(c *check.C) {
	s.cfg.Cluster = nil
	file := filepath.Join(c.MkDir(), "tasks")
	c.Assert(os.WriteFile(file, []byte(`{"command": "a | b", "cpus": 0, "tags": "x", "dir": "sub", "env": {"KEY": "hush"}}
		{"command": ["c"], "memory": "1k", "tags": "y", "time": "1:30", "image": "docker://debian"}`), 0o600), check.IsNil)
	c.Check(s.ok(c, "submit", "--dry-run", "--json", "-f", file, "-n", "2", "-M", "2k", "-t", "t", "--dir", "/data", "--shell", "zsh -e", "--pipefail=false"), check.Equals, ""+
		`{"command":["zsh","-e","-c","a | b"],"dir":"/data/sub","memory":2048,"tags":["t","x"]}`+"\n"+
		`{"command":["c"],"cpus":2,"memory":1024,"time_limit":5400,"tags":["t","y"],"image":"docker://debian"}`+"\n"+
		"bsub -J ID -rn -M 1MB -R 'select[maxmem>=1MB] rusage[mem=1MB] span[hosts=1]' -o REPORT  # As for line 1.\n"+
		"bsub -J ID -rn -n 2 -M 1MB -W 90 -R 'select[ncpus>=2 && maxmem>=1MB] rusage[mem=1MB] span[hosts=1]' -o REPORT  # As for line 2.\n"+
		"This would queue 2 tasks.\n")
}

// dryRun returns all that submit would say, with a file of this text as its first flag's value.
func (s *Suite) dryRun(c *check.C, flag, text string, args ...string) string {
	s.cfg.Cluster = nil
	file := filepath.Join(c.MkDir(), "input")
	c.Assert(os.WriteFile(file, []byte(text), 0o600), check.IsNil)
	return s.ok(c, append([]string{"submit", "--dry-run", flag, file}, args...)...)
}

func (s *Suite) TestSubmitNotesWhatMayBeAMistake(c *check.C) {
	const background, variable, array, sheet = "no wait or kill", "${sample} is", "--array", "sample,f\na,b\n"
	for _, t := range []struct {
		flag, text string
		args       []string
		note       string
	}{
		{"--file", "(sleep 4; touch LATE) & touch EARLY", nil, background},
		{"--file", strings.Repeat("a\n", maxInspected) + "gzip a & gzip b", nil, background},
		{"--file", `{"command": ["sh", "-c", "monitor & work"]}`, nil, background},
		{"--file", "a & wait; bash -c 'b & c'", nil, background},
		{"--file", "a & b; wait\nserver & client; kill $!\na && b 2>&1 'c & d'", nil, ""},
		{"--each", sheet, []string{"--", "a {f} >${sample}.sam"}, variable},
		{"--each", sheet, []string{"-o", "${sample}.log", "--", "a {f}"}, variable},
		{"--each", sheet, []string{"-e", "sample={sample}", "--", "a ${sample} ${other}"}, ""},
		{"--each", sheet, []string{"-J", "{sample}[1-10]", "--", "a"}, array},
		{"--file", `{"command": "a", "name": "x[1-10]"}`, nil, array},
		{"--file", `{"command": "a", "name": "x[1]"}`, nil, ""},
	} {
		out := s.dryRun(c, t.flag, t.text, t.args...)
		for _, note := range []string{background, variable, array} {
			c.Check(strings.Contains(out, note), check.Equals, note == t.note, check.Commentf("%q for %.60q %q", note, t.text, t.args))
		}
	}
}

func (s *Suite) TestASheetThatIsNotUTF8(c *check.C) {
	const sheet = "Sample,File\r\nS0,Möller.fq\r\nS1,M\xfcller.fq\r\nS2,\xe9\r\n"
	c.Check(s.dryRun(c, "--each", sheet, "--", "a", "{file}"), check.Matches, `Note: .*line 3 .* under File.*"CSV UTF-8".*\n[^"]*M\\xfcller[^"]*`)
	c.Check(s.dryRun(c, "--each", sheet, "--", "a", "{sample}"), check.Not(check.Matches), `(?s).*Note.*`)

	file := filepath.Join(c.MkDir(), "s.csv")
	c.Assert(os.WriteFile(file, []byte(sheet), 0o600), check.IsNil)
	_, err := s.run("submit", "--dry-run", "--each", file, "-J", "{file}", "--", "a")
	c.Check(err, check.ErrorMatches, `(?s).*line 3: name: .*"CSV UTF-8".*`)
}

func (s *Suite) TestAScriptsSlotsMaySpreadWhenAFlagCountsThem(c *check.C) {
	out := s.dryRun(c, "--script", "#!/bin/sh\n#BSUB -n 8\nmpirun a\n", "-n", "64")
	c.Check(out, check.Matches, `(?s).* -n 64 .*`)
	c.Check(out, check.Not(check.Matches), `(?s).*(span\[|ncpus>=64).*`)
}

func (s *Suite) TestMeter(c *check.C) {
	var out strings.Builder
	m := &meter{w: &out, width: 80}
	p := task.Progress{Counts: task.Counts{task.Succeeded: 2, task.Failed: 1, task.Running: 1}}
	m.update(p)
	c.Check(out.String(), check.Matches, `.* 75% .*\(3/4\).*1 failed, 1 running.*`)
	p.Problems = []dispatch.Explanation{{Sentence: "LSF is down."}}
	m.update(p)
	m.update(p)
	c.Check(strings.Count(out.String(), "Held up: LSF is down.\n"), check.Equals, 1)
}

func (s *Suite) TestText(c *check.C) {
	c.Check(terminal.Harmless("é 日本\t\x1b\u009b\u202e\xff\\"), check.Equals, `é 日本\t\x1b\u009b\u202e\xff\`)
	c.Check(terminal.ShellLine([]string{"echo", "", "it's", "$X", "a=b.c"}), check.Equals, `echo '' 'it'\''s' '$X' a=b.c`)
	c.Check([]string{clip("abcde", 5), clip("abcdef", 5), clip("日本語です", 6)}, check.DeepEquals, []string{"abcde", "abcd…", "日本…"})
}

func FuzzHarmless(f *testing.F) {
	f.Add("a\x1b]0;title\a\xff\u202e")
	f.Fuzz(func(t *testing.T, text string) {
		got := terminal.Harmless(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || terminal.Harmless(got) != got {
			t.Errorf("%q became %q", text, got)
		}
	})
}
