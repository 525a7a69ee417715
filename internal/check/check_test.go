package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

// InBubble runs body on a fake clock.
func InBubble(body func(context.Context)) { testkit.InBubble(rootT, body) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestAFixComesFromTheErrorAndNotFromItsText(c *check.C) {
	advised := advice.Errorf("no /a; b").Fix("name /c; d")
	for err, want := range map[error]Finding{
		advised:                                Fail("no /a; b", "Name /c; d."),
		fmt.Errorf("f:1: %w (twice)", advised): Fail("f:1: no /a; b (twice)", "Name /c; d."),
		advice.Errorf("bad").Fix("did you mean X?"): Fail("bad", "Did you mean X?"),
		errors.New("cannot read /a; b"):             Fail("cannot read /a; b", "other"),
	} {
		c.Check(FailOf(err, "other"), check.DeepEquals, want)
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
