package main

import (
	"context"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

func TestMain(m *testing.M) {
	actAsReplayer()
	binaries.Main(m, "lsf-dispatch", "fakelsf")
}

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) SetUpSuite(c *check.C) {
	if runtime.GOOS != "linux" {
		c.Skip("the bench reads Linux's /proc")
	}
}

func trial(args ...string) (string, error) {
	var out strings.Builder
	err := run(context.Background(), append([]string{"-fakelsf", binaries.Path("fakelsf"), "-divide", "1000"}, args...), &out)
	return out.String(), err
}

// Whether so small a trial meets the targets means nothing.
func (*Suite) TestEveryLoadIsMeasured(c *check.C) {
	out, err := trial(binaries.Path("lsf-dispatch"))
	if !errors.Is(err, errMissed) {
		c.Check(err, check.IsNil)
	}
	for _, l := range loads {
		c.Check(out, check.Matches, `(?s).*\| `+l.title+` +\|[^|]+\|[^|]+\| \d.*`)
	}
}

func (*Suite) TestDispatcherThatFails(c *check.C) {
	out, err := trial("-loads", "restart", "sh", "-c", "echo no database; exit 3")
	c.Check(err, check.ErrorMatches, `restart: .*exit status 3, after saying: no database\n`)
	c.Check(out, check.Matches, `(?s).*could not be measured.*missed.*`)

	_, err = trial("-loads", "idle,brust", "true")
	c.Check(err, check.ErrorMatches, `there is no load "brust"; choose from idle,burst,.*`)
}

func (*Suite) TestVerdicts(c *check.C) {
	c.Check(atMost("x", seconds, 0.15, 0.15), check.Equals, figure{what: "x", value: "150 ms", target: "≤ 150 ms", verdict: verdictMet})
	c.Check(atMost("x", bytes, 60.2e6, 60e6).verdict, check.Equals, verdictMissed)
	c.Check(timesAtMost("x", plain, 2600, 1.25, 2000, "alone"), check.Equals,
		figure{what: "x", value: "2,600 (1.30×)", floor: "2,000 alone", target: "≤ 1.25×", verdict: verdictMissed})
}

func (*Suite) TestWritePage(c *check.C) {
	dir := c.MkDir()
	page := filepath.Join(dir, "speed.md")
	curve := []cost{{jobs: 10, peak: 2e7, decoding: 1e-4}, {jobs: 1000, cpu: 0.01, peak: 3e7, decoding: 0.01}}
	c.Assert(os.WriteFile(page, []byte("above\n"+tableBegins+"old\n"+tableEnds+"below\n"), 0o600), check.IsNil)
	c.Assert(writePage(page, "new\n", curve), check.IsNil)
	text, _ := os.ReadFile(page)
	c.Check(string(text), check.Equals, "above\n"+tableBegins+"\nnew\n\n"+tableEnds+"below\n")
	svg, _ := os.ReadFile(filepath.Join(dir, "speed.svg"))
	c.Check(xml.Unmarshal(svg, new(struct{})), check.IsNil)
	c.Check(string(svg), check.Not(check.Matches), `(?s).*(NaN|Inf).*`)

	c.Assert(os.WriteFile(page, []byte("no table\n"), 0o600), check.IsNil)
	c.Check(writePage(page, "new\n", curve), check.ErrorMatches, `.* has no lines .*`)
}
