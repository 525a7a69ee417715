package check_test

import (
	"context"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	checkup "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// The jobs really run, so that the script is tried too.
func (*TrialSuite) TestWhetherMemoryIsEnforced(c *check.C) {
	limited := func(ctx context.Context, p *fakelsf.Process) int {
		p.Script = "ulimit -v 100000\n" + p.Script
		return fakelsf.Exec(ctx, p)
	}
	for want, opts := range map[string]fakelsf.Options{
		"ok: enforced: .*":                  {Body: fakelsf.Exec},
		"warning: not enforced: .*":         {Body: fakelsf.Exec, Quirks: fakelsf.Quirks{SoftMemoryLimit: true}},
		"warning: enforced with no word .*": {Body: limited, Quirks: fakelsf.Quirks{SoftMemoryLimit: true}},
		"info: enforced, it seems: .*":      {Body: fakelsf.Exec, Quirks: fakelsf.Quirks{MissingFields: []string{"exit_reason", "exit_code"}}},
	} {
		cluster := fakelsf.New(opts)
		backend, err := lsf.New(lsf.Options{User: "ada", Env: []string{"PATH=/usr/bin:/bin"}, Runner: cluster.Runner("ada")})
		c.Assert(err, check.IsNil)
		run := &checkup.Run{Timeout: time.Minute}
		run.TryMemoryLimit(context.Background(), checkup.Trial{
			Backend: backend, Name: "check-trial-x", Poll: 20 * time.Millisecond, Settle: 2 * time.Second, Patience: time.Minute,
		})
		cluster.Close()
		c.Assert(run.Findings, check.HasLen, 3)
		c.Check(string(run.Findings[1].Level)+": "+run.Findings[1].Text, check.Matches, want)
	}
}
