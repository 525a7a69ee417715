package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

var rootT *testing.T

func TestMain(m *testing.M) {
	if os.Getenv(panicVariable) != "" {
		serveAndPanic()
	}
	binaries.Main(m, "lsf-dispatch", "fakelsf")
}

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
	var documented []string
	for _, m := range regexp.MustCompile("(?m)^\\| `--?([a-z-]+)").FindAllSubmatch(page, -1) {
		documented = append(documented, string(m[1]))
		c.Check(root.Flag(string(m[1])), check.NotNil, check.Commentf("%s", m[1]))
	}
	root.LocalFlags().VisitAll(func(f *pflag.Flag) {
		c.Check(f.Name, check.Matches, "legacy-.*|"+strings.Join(documented, "|"))
	})
}

func (*Suite) TestADirectProgramsHelpIsItsOwn(c *check.C) {
	for _, cmd := range Root(service.Program{Name: "prog", Launch: service.InPod{}, QueueOnly: true}).Commands() {
		c.Check(cmd.Short+cmd.Long+cmd.UsageString(), check.Not(check.Matches), "(?is).*(arvados|--standalone).*")
	}
}

// One use of text/template anywhere undoes what addVersionFlag is for.
func (*Suite) TestTheLinkerMayDropUnusedMethods(c *check.C) {
	program, err := os.ReadFile(binaries.Path("lsf-dispatch"))
	c.Assert(err, check.IsNil)
	c.Check(bytes.Contains(program, []byte("cli.addVersionFlag")), check.Equals, true)
	c.Check(bytes.Contains(program, []byte("text/template.(*Template).Execute")), check.Equals, false)
}
