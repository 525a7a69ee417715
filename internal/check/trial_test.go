package check_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	checkup "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

type TrialSuite struct{}

var _ = check.Suite(&TrialSuite{})

// idle is a cluster that starts no job.
var idle = fakelsf.Options{Queues: []fakelsf.Queue{{Name: "normal", Inactive: true}}}

func exits(code int) fakelsf.Body {
	return func(context.Context, *fakelsf.Process) int {
		time.Sleep(10 * time.Second)
		return code
	}
}

func backendOn(c *check.C, cluster *fakelsf.Cluster, user string) *lsf.Backend {
	backend, err := lsf.New(lsf.Options{
		SudoUser: "crunch", Env: []string{}, Runner: cluster.Runner(user),
	})
	c.Assert(err, check.IsNil)
	return backend
}

// try returns the findings, one a line.
func try(ctx context.Context, backend dispatch.Backend) string {
	run := &checkup.Run{Timeout: 30 * time.Second}
	run.Try(ctx, checkup.Trial{
		Backend: backend, Name: "check-trial-x", Poll: 2 * time.Second, Settle: time.Minute, Patience: 5 * time.Minute,
		Needs: []checkup.Need{{Test: "true", Has: "found it", Lacks: "lacks it", Fix: "Install it."}},
	})
	var lines strings.Builder
	for _, f := range run.Findings {
		fmt.Fprintf(&lines, "%s: %s\n", f.Level, strings.TrimSpace(f.Text+" "+f.Fix))
	}
	return lines.String()
}

func (*TrialSuite) TestEveryEndLeavesNoJob(c *check.C) {
	const accepted, none, killed = `ok: accepted as job 2.*\n`, `ok: no job is left\n`, `ok: the job was killed, and is gone\n`
	for _, test := range []struct {
		cluster   fakelsf.Options
		bsub      fakelsf.FaultKind
		interrupt time.Duration
		want      string
	}{
		{cluster: fakelsf.Options{Body: exits(0), VisibilityLag: 8 * time.Second}, want: accepted + `ok: the job on node\d got its environment, found it, and ended well\n` + none},
		{cluster: fakelsf.Options{Body: exits(80)}, want: accepted + `failure: .* did not get its environment.*-env.*\n` + none},
		{cluster: fakelsf.Options{Body: exits(81)}, want: accepted + `failure: the job on node\d lacks it Install it.\n` + none},
		{cluster: fakelsf.Options{Body: exits(127)}, want: accepted + `failure: .* exited with code 127.*\n` + none},
		{cluster: fakelsf.Options{Body: exits(81), Quirks: fakelsf.Quirks{MissingFields: []string{"exit_code"}}}, want: accepted + `failure: .*does not say how.*Install it.\n` + none},
		{bsub: fakelsf.Esub, want: `failure: .*esub.*A rule of this site.*\n`},
		{cluster: idle, want: accepted + `info: for up to 5m.*inactivated.*\nwarning: the job is still pending after 5m.*\n` + killed},
		{cluster: idle, interrupt: time.Second, want: accepted + killed},
		{cluster: fakelsf.Options{VisibilityLag: 20 * time.Second}, interrupt: time.Second, want: accepted + killed},
		{cluster: fakelsf.Options{Body: exits(0)}, bsub: fakelsf.LoseReply, want: `warning: gave no job id.*\nok: .*ended well\n` + none},
		{bsub: fakelsf.LandLate, interrupt: time.Second, want: `warning: gave no job id.*\n` + killed},
		{bsub: fakelsf.HangAndLand, interrupt: time.Second, want: `warning: gave no job id.*\n` + killed},
		{bsub: fakelsf.Hang, want: `warning: gave no job id.*\nfailure: no job of that name showed.*\n` + none},
		{bsub: fakelsf.Lie, want: accepted + `failure: the scheduler does not show the job.*\n` + none},
	} {
		checkup.InBubble(func(ctx context.Context) {
			cluster := fakelsf.New(test.cluster)
			defer cluster.Close()
			other, err := cluster.Add(fakelsf.Job{Name: "a-container", User: "crunch", Status: fakelsf.Held})
			c.Assert(err, check.IsNil)
			if test.bsub != "" {
				cluster.Inject("bsub", 1, fakelsf.Fault{Kind: test.bsub})
			}
			if test.interrupt > 0 {
				var cancel func()
				ctx, cancel = context.WithTimeout(ctx, test.interrupt)
				defer cancel()
			}
			c.Check(try(ctx, backendOn(c, cluster, "root")), check.Matches, test.want)
			time.Sleep(time.Hour / 2)
			for _, job := range cluster.Jobs() {
				c.Check(job.Status.Finished(), check.Equals, job.ID != other, check.Commentf("job %d of %s", job.ID, test.want))
			}
		})
	}
}

func (*TrialSuite) TestJobThatCannotBeKilledIsNamed(c *check.C) {
	checkup.InBubble(func(ctx context.Context) {
		cluster := fakelsf.New(idle)
		defer cluster.Close()
		cluster.Inject("bkill", -1, fakelsf.Fault{Kind: fakelsf.SudoDenied})
		c.Check(try(ctx, backendOn(c, cluster, "ada")), check.Matches,
			`(?s).*failure: the job may still be there: .*permission denied.*Remove the job 1 named check-trial-x by hand.\n`)
	})
}

// keeper lists jobs only while it is watched, and wants ended ones released.
type keeper struct {
	dispatch.Backend
	watched  chan struct{}
	released []queue.Phase
}

func (k *keeper) Watch(ctx context.Context, _ func()) {
	close(k.watched)
	<-ctx.Done()
}

func (k *keeper) List(ctx context.Context) ([]queue.Job, error) {
	<-k.watched
	return k.Backend.List(ctx)
}

func (k *keeper) Release(_ context.Context, job queue.Job) error {
	if k.released = append(k.released, job.Phase); len(k.released) == 1 {
		return context.DeadlineExceeded
	}
	return nil
}

func (*TrialSuite) TestWatchesAndReleases(c *check.C) {
	checkup.InBubble(func(ctx context.Context) {
		cluster := fakelsf.New(fakelsf.Options{Body: exits(0)})
		defer cluster.Close()
		k := &keeper{Backend: backendOn(c, cluster, "root"), watched: make(chan struct{})}
		c.Check(try(ctx, k), check.Matches, `(ok: .*\n){3}`)
		c.Check(k.released, check.DeepEquals, []queue.Phase{queue.Ended, queue.Ended})
	})
}
