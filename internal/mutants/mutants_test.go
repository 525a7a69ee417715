package mutants

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

var plant = flag.String("plant", "", "plant the bugs whose names match this, and run the simulation on each")

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// A mutant is one bug.
type mutant struct {
	name string
	// It must be seen to break this promise, by these seeded runs.
	breaks string
	by     runs
	edits  []edit
}

// An edit replaces text that stands once in a file. In the replacement, SAME is
// the old text, and BUG is a condition that holds while the bug is planted.
type edit struct{ file, old, replacement string }

// runs names a test of the simulation, and the most seeds that it may need.
type runs struct {
	test  string
	seeds int
}

var (
	storms  = runs{"TestSeeds", 900}
	ordeals = runs{"TestOrdeals", 900} // One for every ten.
)

const (
	repository = "../.."
	variable   = "PLANTED_BUG"
)

var all = slices.Concat(verdictMutants, workerMutants, podMutants, coreMutants)

// sources returns the files that differ from the repository's, with every bug
// dormant in them.
func sources(c *check.C) map[string]string {
	files := map[string]string{}
	for _, m := range all {
		for _, e := range m.edits {
			if files[e.file] == "" {
				text, err := os.ReadFile(filepath.Join(repository, e.file))
				c.Assert(err, check.IsNil)
				files[e.file] = string(text)
				clause := regexp.MustCompile(`(?m)^package \w+`).Find(text)
				files[filepath.Join(filepath.Dir(e.file), "planted.go")] = fmt.Sprintf("%s\nimport \"os\"\nvar plantedBug = os.Getenv(%q)\n", clause, variable)
			}
			c.Check(strings.Count(files[e.file], e.old), check.Equals, 1, check.Commentf("%s: %q in %s", m.name, e.old, e.file))
			replacement := strings.NewReplacer("SAME", e.old, "BUG", "(plantedBug == "+strconv.Quote(m.name)+")").Replace(e.replacement)
			files[e.file] = strings.Replace(files[e.file], e.old, replacement, 1)
		}
	}
	return files
}

// This much runs in `make test`, so that a change to the code soon says which
// mutants must follow it.
func (*Suite) TestEveryMutantFitsTheCode(c *check.C) {
	c.Check(len(all) >= 25, check.Equals, true)
	sources(c)
}

// build returns the simulation's test binary, with every bug dormant in it.
func build(c *check.C) string {
	dir := c.MkDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, text := range sources(c) {
		path, err := filepath.Abs(filepath.Join(repository, file))
		c.Assert(err, check.IsNil)
		overlay.Replace[path] = filepath.Join(dir, strings.ReplaceAll(file, "/", "_"))
		c.Assert(os.WriteFile(overlay.Replace[path], []byte(text), 0o600), check.IsNil)
	}
	data, err := json.Marshal(overlay)
	c.Assert(err, check.IsNil)
	overlayFile, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "simulation")
	c.Assert(os.WriteFile(overlayFile, data, 0o600), check.IsNil)
	out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlayFile, "-o", binary, "../simulation").CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%s", out))
	return binary
}

func (*Suite) TestTheSeedsCatchEveryMutant(c *check.C) {
	if *plant == "" {
		c.Skip("this is `make test-mutants`")
	}
	binary := build(c)
	simulate := func(bug string, args ...string) (string, error) {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = "../simulation", append(os.Environ(), variable+"="+bug)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	planted, caught := 0, 0
	for _, m := range all {
		if !regexp.MustCompile(*plant).MatchString(m.name) {
			continue
		}
		planted++
		out, _ := simulate(m.name, "-check.f", m.by.test, "-seeds", strconv.Itoa(m.by.seeds), "-until-broken", m.breaks)
		verdict := regexp.MustCompile(`(?m)^seed (\d+) breaks ` + regexp.QuoteMeta(strconv.Quote(m.breaks)) + `.{0,120}`).FindStringSubmatch(out)
		if verdict == nil {
			c.Errorf("%q survives: no seed breaks %q\n%.1000s", m.name, m.breaks, out)
			continue
		}
		if out, err := simulate("", "-check.f", m.by.test, "-seed", verdict[1]); err != nil {
			c.Errorf("seed %s fails without %q too:\n%.1000s", verdict[1], m.name, out)
			continue
		}
		caught++
		fmt.Printf("%s: %s\n", m.name, verdict[0])
	}
	fmt.Printf("%d of %d mutants caught\n", caught, planted)
	c.Check(planted, check.Not(check.Equals), 0)
}
