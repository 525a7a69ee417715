package simulation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A bug is put in on purpose, to show that a checker can fail.
type bug string

const (
	trustsNotSubmitted bug = "takes a lost reply for a refusal"
	trustsOneAbsence   bug = "takes a job missing once for ended"
	forgetsToKill      bug = "never runs bkill"
	blamesTheJob       bug = "cancels what a closed queue refuses"
	killsAtExit        bug = "kills its jobs when it stops"
	listsAllUsers      bug = "matches jobs by name alone"
	scriptsTheSecret   bug = "writes the environment into the script"
	cancelsSilently    bug = "cancels without saying why"
)

func (s *SeedSuite) TestEachCheckerCatchesItsBug(c *check.C) {
	for planted, broken := range map[bug]promise{
		trustsNotSubmitted: oneJob, trustsOneAbsence: noFalseDeaths, forgetsToKill: noLeftovers, blamesTheJob: outagesAreFree,
		killsAtExit: stoppingIsSafe, listsAllUsers: onlyOurs, scriptsTheSecret: secretsStayPut, cancelsSilently: alwaysAReason,
	} {
		caught := false
		for seed := uint64(0); seed < quickSeeds && !caught; seed += uint64(len(sites)) {
			site := randomSetup(seed)
			site.bug = planted
			caught = strings.Contains(simulate(rootT, site, storm).verdict(), strconv.Quote(string(broken)))
		}
		c.Check(caught, check.Equals, true, check.Commentf("a dispatcher that %s keeps %q", planted, broken))
	}
}

func (b bug) plant(opts *dispatch.Options) {
	if b == cancelsSilently {
		opts.Upstream = silentUpstream{opts.Upstream}
	} else if b != "" {
		opts.Backend = buggyBackend{opts.Backend.(*lsf.Backend), b}
	}
}

func (b bug) rewrite(argv []string) []string {
	if i := slices.Index(argv, submitUser); b == listsAllUsers && argv[0] == "bjobs" && i >= 0 {
		return slices.Replace(slices.Clone(argv), i, i+1, "all")
	}
	return argv
}

func (b bug) atExit(w *world) {
	if jobs := w.liveJobs(""); b == killsAtExit && len(jobs) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), poll)
		defer cancel()
		w.cluster.Run(ctx, fakelsf.Command{Args: []string{"bkill", strconv.Itoa(jobs[0].ID)}})
	}
}

type buggyBackend struct {
	*lsf.Backend
	bug bug
}

func (b buggyBackend) Submit(ctx context.Context, s dispatch.Submission) (string, error) {
	if b.bug == scriptsTheSecret {
		s.Spec.Command = slices.Concat([]string{"env"}, s.Spec.Env, s.Spec.Command)
	}
	id, err := b.Backend.Submit(ctx, s)
	if refusal := (*dispatch.SubmitError)(nil); errors.As(err, &refusal) {
		switch {
		case b.bug == trustsNotSubmitted && refusal.Class == dispatch.OutcomeUnknown:
			refusal.Class = dispatch.TryLater
		case b.bug == blamesTheJob && refusal.Class == dispatch.TryLater:
			refusal.Class = dispatch.JobFault
		}
	}
	return id, err
}

func (b buggyBackend) Inspect(ctx context.Context, jobs []queue.Job) ([]queue.Job, error) {
	if b.bug != trustsOneAbsence {
		return b.Backend.Inspect(ctx, jobs)
	}
	ended := slices.Clone(jobs)
	for i := range ended {
		ended[i].Phase = queue.Ended
	}
	return ended, nil
}

func (b buggyBackend) Kill(ctx context.Context, jobs []queue.Job, force bool) []error {
	if b.bug == forgetsToKill {
		return make([]error, len(jobs))
	}
	return b.Backend.Kill(ctx, jobs, force)
}

type silentUpstream struct{ dispatch.Upstream }

func (u silentUpstream) Cancel(ctx context.Context, c dispatch.Container, _ dispatch.Outcome) (dispatch.Container, error) {
	return u.Upstream.Cancel(ctx, c, dispatch.Outcome{})
}
