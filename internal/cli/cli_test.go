package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/e2e/binaries"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

var rootT *testing.T

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct {
	dir string
	// env is added to the environment of the processes that a test starts.
	env      []string
	cleanups []func()
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	*s = Suite{dir: c.MkDir()}
	rootT.Setenv("LSF_DISPATCH_STATE_DIR", filepath.Join(s.dir, "state"))
	rootT.Setenv("ARVADOS_CONFIG", filepath.Join(s.dir, "config.yml"))
	for _, name := range []string{"ARVADOS_SERVICE_INTERNAL_URL", "ARVADOS_SERVER_ADDRESS", "NOTIFY_SOCKET"} {
		rootT.Setenv(name, "")
	}
}

func (s *Suite) TearDownTest(*check.C) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *Suite) write(c *check.C, name, text string) string {
	path := filepath.Join(s.dir, name)
	c.Assert(private.WriteFile(path, strings.NewReader(text), 0o600, false), check.IsNil)
	return path
}

func parse(c *check.C, text string) *config.Config {
	cfg, err := config.Parse("f.yml", []byte(text))
	c.Assert(err, check.IsNil)
	return cfg
}

func (*Suite) TestOneDash(c *check.C) {
	for typed, want := range map[string]string{
		"-config f -skip-legacy -pprof=:1 -version -help -h": "--config f --skip-legacy --pprof=:1 --version --help -h",
		"-config - serve -standalone":                        "--config - serve --standalone",
		"-config serve -typo":                                "--config serve --typo",
		"serve -bsub-arg -app --bsub-arg -listen":            "serve --bsub-arg -app --bsub-arg -listen",
		"explain ID -config f":                               "explain ID --config f",
		"submit -cpus 4 -- find . -name x":                   "submit --cpus 4 -- find . -name x",
		"logs -f ID":                                         "logs -f ID",
	} {
		c.Check(strings.Join(withTwoDashes(Root(LSF()), strings.Fields(typed)), " "), check.Equals, want)
	}
}

func (s *Suite) TestExitStatus(c *check.C) {
	const cluster = "Clusters:\n zzzzz:\n  SystemRootToken: a\n  Services: {Controller: {ExternalURL: 'https://127.0.0.1:1'}}\n"
	for _, test := range []struct {
		args, file string
		status     int
		output     string
	}{
		{"-version", "", 0, `lsf-dispatch \S+ \(commit \S+, go1.*\)`},
		{"-help", "", 0, `(?s).*serve --standalone.*`},
		{"-bogus", "", 2, `lsf-dispatch: unknown flag: --bogus\nSee "lsf-dispatch --help".`},
		{"serv", "", 2, `(?s)lsf-dispatch: unknown command "serv".*Did you mean.*serve.*`},
		{"serve extra", "", 2, `(?s).*See "lsf-dispatch serve --help".`},
		{"serve --poll-interval 5", "", 2, `(?s).*needs a unit.*`},
		{"serve --listen 9009", "", 2, `(?s).*HOST:PORT.*`},
		{"-config missing.yml -legacy-ws-config x", "", 1, `lsf-dispatch: cannot read missing.yml: no such file or directory; check the path`},
		{"", "", 1, `.*config.yml: the file has neither Clusters nor Arvados; .*`},
		{"", "Clusters: {zzzzz: {}}", 1, `.*config.yml:1: Services.Controller.ExternalURL: not set; .*`},
		{"", cluster, 1, `.*config.yml:4: Services.DispatchLSF.InternalURLs: there is no address to listen on; .*`},
		{"", cluster + "  Containers: {LSF: {BsubArgumentsList: [-J, '%U',\n   '%Z']}}", 1, `.*config.yml:6: Containers.LSF.BsubArgumentsList\[2\]: .*%Z.*`},
		{"", cluster + "  Containers: {LSF: {BsubArgumentsList: []}}", 1, `.*config.yml:5: Containers.LSF.BsubArgumentsList: .*-J.*`},
		{"--standalone -config FILE", cluster, 1, `.*config.yml: the file is for Arvados; .*`},
		{"--standalone -config FILE", "LSF:\n Routes:\n - BsubArguments: [a]\n - BsubArguments: ['%Z']", 1, `.*config.yml:4: LSF.Routes\[1\].BsubArguments\[0\]: .*`},
	} {
		path := s.write(c, "config.yml", test.file)
		var out strings.Builder
		root := Root(LSF())
		root.SetOut(&out)
		root.SetErr(&out)
		status := execute(root, strings.Fields(strings.ReplaceAll(test.args, "FILE", path)), &out)
		c.Check(status, check.Equals, test.status, check.Commentf("%s", test.args))
		c.Check(strings.TrimSpace(out.String()), check.Matches, test.output)
	}
}

func (s *Suite) TestCommandsFindTheService(c *check.C) {
	s.write(c, "config.yml", "Clusters: {zzzzz: {}}")
	forArvados := func(f flags) bool {
		f.program = LSF()
		cfg, err := f.forClient()
		c.Assert(err, check.IsNil)
		return cfg.Cluster != nil
	}
	c.Check(forArvados(flags{}), check.Equals, true)
	c.Check(forArvados(flags{stateDir: s.dir}), check.Equals, false)

	rootT.Setenv("LSF_DISPATCH_STATE_DIR", s.dir)
	c.Assert(address.Announce(s.dir), check.IsNil)
	c.Check(forArvados(flags{}), check.Equals, false)
	c.Check(forArvados(flags{file: arvadosFile()}), check.Equals, true)
}

func (*Suite) TestFlagsAreDocumented(c *check.C) {
	page, err := os.ReadFile("../../docs/configuration.md")
	c.Assert(err, check.IsNil)
	root := Root(LSF())
	root.InitDefaultVersionFlag()
	var documented []string
	for _, m := range regexp.MustCompile("(?m)^\\| `--?([a-z-]+)").FindAllSubmatch(page, -1) {
		documented = append(documented, string(m[1]))
		c.Check(root.Flag(string(m[1])), check.NotNil, check.Commentf("%s", m[1]))
	}
	root.LocalFlags().VisitAll(func(f *pflag.Flag) {
		c.Check(f.Name, check.Matches, "legacy-.*|"+strings.Join(documented, "|"))
	})
}

func (*Suite) TestNeedRestart(c *check.C) {
	for _, test := range []struct{ old, fresh, want string }{
		{"", "{Limits: {Jobs: 1}, Log: {Level: debug}, LSF: {ExtraBsubArguments: [a]}}", ""},
		{"", "{PollInterval: 1s, Log: {Format: json}, LSF: {SudoUser: u}}", "PollInterval Log LSF"},
		{"Clusters: {zzzzz: {}}", "Clusters: {zzzzz: {Users: {}, Containers: {LSF: {BsubArgumentsList: [a]}}}}", ""},
		{"Clusters: {zzzzz: {}}", "Clusters: {zzzzz: {InstanceTypes: {a: {}}}}", "InstanceTypes"},
	} {
		c.Check(strings.Join(needRestart(parse(c, test.old), parse(c, test.fresh)), " "), check.Equals, test.want)
	}
}

func (s *Suite) TestPipeIsNotReloaded(c *check.C) {
	pipe := filepath.Join(s.dir, "pipe")
	c.Assert(syscall.Mkfifo(pipe, 0o600), check.IsNil)
	for _, file := range []string{"-", pipe} {
		c.Check((&service{flags: &flags{file: file}}).reload(), check.ErrorMatches, ".* cannot be read again")
	}
}

func (*Suite) TestStatusLine(c *check.C) {
	c.Check(statusLine(dispatch.Status{Standby: true}), check.Matches, "Standby.*")
	c.Check(statusLine(dispatch.Status{
		Paused:   true,
		Counts:   []dispatch.Count{{State: dispatch.Queued, Count: 2}, {State: dispatch.Queued, Count: 3}, {State: dispatch.Running, Count: 1}},
		Problems: []dispatch.Explanation{{Sentence: "LSF is down.", Quote: "no\nMAINPID=1"}},
	}), check.Equals, `Paused. 1 running, 0 locked, 5 queued. LSF is down. ("no MAINPID=1")`)
}

func (*Suite) TestLogFormats(c *check.C) {
	for format, want := range map[string]string{
		"json":  `{"ClusterID":"zzzzz","PID":\d+,"level":"warning","msg":"a\\nb","time":"[^"]+\.\d{9}[^"]+"}\n`,
		"text":  `time="[^"]+" level=warning msg="a\\nb" ClusterID=zzzzz PID=\d+\n`,
		"plain": `level=warning msg="a\\nb" ClusterID=zzzzz PID=\d+\n`,
	} {
		var out strings.Builder
		log := newLogger(parse(c, "Clusters: {zzzzz: {SystemLogs: {LogLevel: warn, Format: "+format+"}}}"), &out)
		log.Info("too quiet")
		log.Warn("a\nb")
		c.Check(out.String(), check.Matches, want)
	}
}

func (s *Suite) TestTheLogFileIsBounded(c *check.C) {
	log := logFile{filepath.Join(s.dir, logName), 4}
	for _, line := range []string{"1\n", "2\n", "3\n", "4\n", "5\n"} {
		_, err := log.Write([]byte(line))
		c.Assert(err, check.IsNil)
	}
	for path, want := range map[string]string{log.path: "5\n", log.path + ".old": "3\n4\n"} {
		data, _ := os.ReadFile(path)
		c.Check(string(data), check.Equals, want)
	}
}

func (*Suite) TestADirectProgramsHelpIsItsOwn(c *check.C) {
	for _, cmd := range Root(Program{Name: "prog", Direct: true}).Commands() {
		c.Check(cmd.Short+cmd.Long+cmd.UsageString(), check.Not(check.Matches), "(?is).*(arvados|--standalone).*")
	}
}

func (s *Suite) TestPauseThatCannotBeRecordedChangesNothing(c *check.C) {
	p := &pause{file: filepath.Join(s.write(c, "not-a-directory", ""), "paused"), apply: func(bool) { c.Error("applied") }}
	c.Check(p.set(true), check.ErrorMatches, "cannot record the change: .*; set StateDir.*")
}

func (s *Suite) TestFileLock(c *check.C) {
	lock := fileLock{path: filepath.Join(s.dir, "new", "lock"), period: time.Second, log: &logrus.Logger{Out: io.Discard}}
	synctest.Test(rootT, func(*testing.T) {
		var holders sync.WaitGroup
		var working [2]atomic.Bool
		var terms atomic.Int32
		start := func(i int) context.CancelFunc {
			ctx, stop := context.WithCancel(context.Background())
			holders.Go(func() {
				c.Check(lock.Hold(ctx, func(ctx context.Context) error {
					terms.Add(1)
					working[i].Store(true)
					<-ctx.Done()
					working[i].Store(false)
					return nil
				}), check.IsNil)
			})
			return stop
		}
		expect := func(first, second bool, wantTerms int32) {
			time.Sleep(time.Minute)
			synctest.Wait()
			c.Check([]any{working[0].Load(), working[1].Load(), terms.Load()}, check.DeepEquals, []any{first, second, wantTerms})
			free, err := lock.Try(context.Background())
			c.Check(err, check.IsNil)
			c.Check(free, check.Equals, !first && !second)
		}
		stopFirst := start(0)
		expect(true, false, 1)
		stopSecond := start(1)
		expect(true, false, 1)
		stopFirst()
		expect(false, true, 2)
		c.Check(os.Remove(lock.path), check.IsNil)
		expect(false, true, 3)
		stopSecond()
		expect(false, false, 3)
		holders.Wait()
	})
}
