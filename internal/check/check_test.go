package check

import (
	"context"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

// InBubble runs body on a fake clock.
func InBubble(body func(context.Context)) { testkit.InBubble(rootT, body) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestSplit(c *check.C) {
	for message, want := range map[string][2]string{
		"f:1: bad; write it so":         {"f:1: bad", "Write it so."},
		"a; b; did you mean X?":         {"a; b", "Did you mean X?"},
		`cannot read "a; b"`:            {`cannot read "a; b"`, "other"},
		`cannot read "a; b"; write "c"`: {`cannot read "a; b"`, `Write "c".`},
		"odd; ":                         {"odd; ", "other"},
	} {
		text, fix := Split(message, "other")
		c.Check([2]string{text, fix}, check.Equals, want)
	}
}

func (*Suite) TestProbeThatIgnoresItsDeadlineIsLeftBehind(c *check.C) {
	InBubble(func(ctx context.Context) {
		r, stuck, start := &Run{Timeout: time.Minute}, make(chan Finding), time.Now()
		defer close(stuck)
		c.Check(r.Probe(ctx, "Mount", func(context.Context) Finding { return <-stuck }), check.Equals, false)
		c.Check(time.Since(start), check.Equals, time.Minute+grace)
		c.Check(r.Findings[0].Text, check.Equals, "no answer in 1m")
	})
}

func (*Suite) TestReport(c *check.C) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.width = 60
	r := &Run{Show: p.Print}
	r.Hide("0123456789")
	r.Hide("ok")
	r.Section("One")
	r.Add("Good", Pass("looks ok"))
	r.Add("A topic that is too long", Finding{Level: Info, Text: "so:", Command: []string{"bsub", "-R", "select[a && b] rusage[c] span[d]", "0123456789"}})
	r.Section("Two")
	r.Add("Odd", Warn("it said\n\x1b[2J0123456789", "Look."))
	r.Add("Bad", Fail("these words are too many for one line of the screen", "Use fewer."))
	p.Sum(r, "A hint.")
	c.Check(out.String(), check.Equals, `One
  ok    Good              looks ok
        A topic that is too long
                          so:
                          bsub -R 'select[a && b] rusage[c] span[d]' '[secret]'

Two
  warn  Odd               it said \x1b[2J[secret]
                          Fix: Look.
  FAIL  Bad               these words are too many for one
                          line of the screen
                          Fix: Use fewer.

FAILED: 1 thing to fix, with 1 warning. A hint.
`)
}
