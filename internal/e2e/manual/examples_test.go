package manual

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

const arvadosFile = "/etc/arvados/config.yml"

var (
	// Our keys and Arvados's have a capital; those of other programs have none.
	settingsKey = regexp.MustCompile(`(?m)^ *[A-Z]\w*:`)
	clusterKey  = regexp.MustCompile(`\A *(Services|Containers|InstanceTypes):`)
)

func (*Suite) TestSettingsLoad(c *check.C) {
	loaded := 0
	for _, p := range pages(c) {
		for _, block := range slices.DeleteFunc(p.blocks("yaml"), func(b string) bool { return !settingsKey.MatchString(b) }) {
			about := check.Commentf("in %s:\n%s", p.name, block)
			if clusterKey.MatchString(block) {
				block = "Clusters:\n zzzzz:\n  " + strings.ReplaceAll(block, "\n", "\n  ")
			}
			cfg, err := config.Parse("example", []byte(strings.ReplaceAll(block, arvadosFile, repository+"/config/testdata/config-3.2.yml")))
			if c.Check(err, check.IsNil, about) {
				loaded++
				_, err := lsf.New(lsf.Options{User: "me", Settings: lsf.Settings{
					Template: cfg.LSF.BsubArguments, GPUArguments: cfg.LSF.BsubGPUArguments, ExtraArguments: cfg.LSF.ExtraBsubArguments,
				}})
				c.Check(err, check.IsNil, about)
			}
		}
	}
	c.Check(loaded, check.Not(check.Equals), 0)
}

// A home is a new user's directory, with nothing of this process's environment but its PATH.
type home struct{ dir, path string }

func newHome(c *check.C) *home {
	dir := c.MkDir()
	return &home{dir, dir + ":" + binaries.Dir() + ":" + os.Getenv("PATH")}
}

func (h *home) write(c *check.C, name, text string) string {
	path := filepath.Join(h.dir, name)
	c.Assert(os.WriteFile(path, []byte(text), 0o700), check.IsNil)
	return path
}

func (h *home) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env = h.dir, []string{"HOME=" + h.dir, "PATH=" + h.path, "LSF_DISPATCH_STATE_DIR=" + filepath.Join(h.dir, "state")}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Minute
	return cmd
}

// run returns all that a script prints.
func (h *home) run(c *check.C, script, input string) string {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	cmd := h.shell(ctx, script)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%s\n%s", script, out))
	return string(out)
}

// readmeExample returns the README's one shell block that holds text.
func readmeExample(c *check.C, text string) string {
	blocks := slices.DeleteFunc(readPage(c, "README.md").blocks("sh"), func(b string) bool { return !strings.Contains(b, text) })
	c.Assert(blocks, check.HasLen, 1)
	return blocks[0]
}

func (*Suite) TestReadmeOnItsOwn(c *check.C) {
	h := newHome(c)
	h.write(c, "bwa", "#!/bin/sh\necho bwa \"$@\"\n")
	h.write(c, "commands.txt", "echo one\necho two\n")
	h.write(c, "job.sh", "#!/bin/sh\n#BSUB -J step[1-3]\necho $LSB_JOBINDEX\n")
	script := readmeExample(c, "--standalone") + "lsf-dispatch logs --follow --batch 1\nkill $!; wait\n"
	testkit.Has(c, h.run(c, "exec fakelsf run -- sh -e "+h.write(c, "script", script), ""), `^All 2 tasks succeeded\.$`, `^All 3 tasks succeeded\.$`, `^bwa mem ref.fa reads.fq$`)
}

func (*Suite) TestReadmeWithArvados(c *check.C) {
	arvados := arvadostest.New(arvadostest.Options{})
	api := httptest.NewTLSServer(arvados)
	defer api.Close()
	cluster := fakelsf.New(fakelsf.Options{Body: func(ctx context.Context, p *fakelsf.Process) int {
		c.Check(arvados.CrunchRun(ctx, p.Name, nil), check.IsNil)
		return 0
	}})
	defer cluster.Close()
	commands, err := fakelsf.Serve(cluster, binaries.Path("fakelsf"))
	c.Assert(err, check.IsNil)
	defer func() { c.Check(commands.Close(), check.IsNil) }()

	h := newHome(c)
	h.path = commands.Bin() + ":" + h.path
	file := h.write(c, "config.yml", fmt.Sprintf(`Clusters:
  zzzzz:
    SystemRootToken: %s
    TLS: {Insecure: true}
    Services:
      Controller: {ExternalURL: "%s"}
      DispatchLSF: {InternalURLs: {"http://127.0.0.1:0": {}}}
    Containers: {LSF: {BsubSudoUser: ""}}
`, arvadostest.RootToken, api.URL))
	uuid := arvados.Add(arvadostest.Request{})

	// The last line serves.
	script := strings.TrimSpace(strings.ReplaceAll(readmeExample(c, arvadosFile), arvadosFile, file))
	last := strings.LastIndex(script, "\n") + 1
	h.run(c, script[:last], "")
	service := testkit.Start(c, h.shell(context.Background(), "exec "+script[last:]))
	defer service.Kill()
	testkit.Eventually(c, "the container is complete", func() bool {
		container, _ := arvados.Container(uuid)
		return container.State == arvadostest.Complete
	})
	service.Stop(c)
}

// The session builds fakelsf and opens a shell, in which the rest is typed.
func (*Suite) TestFakeLSFSession(c *check.C) {
	var typed []string
	var shown string
	for line := range strings.Lines(readPage(c, "docs/fakelsf.md").blocks("console")[0]) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			typed = append(typed, command)
		} else {
			shown += line
		}
	}
	c.Assert(typed[0], check.Equals, "make bin/fakelsf\n")
	h := newHome(c)
	c.Assert(os.Symlink(binaries.Dir(), filepath.Join(h.dir, "bin")), check.IsNil)
	c.Check(h.run(c, "exec "+typed[1], strings.Join(typed[2:], "")), check.Equals, shown)
}
