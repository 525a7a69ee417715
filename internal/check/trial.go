package check

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// TrialName returns a new name for a trial job. It has the form of no
// upstream's ids, so a running dispatcher leaves the job alone.
func TrialName() string { return "check-trial-" + strings.ToLower(rand.Text()[:10]) }

// A Need is something that containers need of a host.
type Need struct {
	// Test is a shell command that succeeds if the host has it. It is given Arg as $1.
	// All run in one shell, in order, so a Test may set a variable for later ones.
	Test, Arg string
	// Has and Lacks end the sentence "The job ...". Has is empty if it goes without saying.
	Has, Lacks, Fix string
}

// Trial is one small job that goes the way of every container's.
type Trial struct {
	Backend dispatch.Backend
	// Name is from [TrialName].
	Name string
	// Image is for a back end that needs one.
	Image string
	Needs []Need
	// Env is added to the job's environment, and Memory to the little that it asks for.
	Env    []string
	Memory int64
	// Poll is the time between two looks, Settle how long the scheduler may take
	// to show a job, and Patience how long the job has to end.
	Poll, Settle, Patience time.Duration
}

// firstNeed is the job's exit code if it lacks the first need, and so on.
const firstNeed = 80

// trial is a Trial under way.
type trial struct {
	Trial
	run *Run
	// job is as last seen. It has no ID until one is known.
	job queue.Job
	// submitted is when the submission returned.
	submitted time.Time
}

// Try submits the job and follows it to its end. Whatever happens, also when
// ctx ends, it kills what is left of the job before it returns.
func (r *Run) Try(ctx context.Context, opts Trial) {
	t := newTrial(r, opts)
	t.Needs = append([]Need{{
		Test: `test "$CHECK_TRIAL" = "$1"`, Arg: t.Name, Has: "got its environment",
		Lacks: "did not get its environment, in which secrets travel",
		Fix:   "Let the whole environment through: no -env among bsub's arguments, and no wrapper or sudo rule that clears it.",
	}}, t.Needs...)
	t.carryOut(ctx, "Result", t.spec(), t.ending)
}

func newTrial(r *Run, opts Trial) *trial {
	return &trial{Trial: opts, run: r, job: queue.Job{Container: opts.Name, Phase: queue.Accepted}}
}

// carryOut runs a job, and reports under that subject what ending makes of its end.
func (t *trial) carryOut(ctx context.Context, subject string, spec dispatch.Spec, ending func() Finding) {
	if ctx.Err() != nil {
		return
	}
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	if watcher, ok := t.Backend.(dispatch.Watcher); ok {
		watching.Go(func() { watcher.Watch(lasting, func() {}) })
	}
	// A submission that is cut short may still land, unseen.
	if t.submit(lasting, spec) {
		if f := t.follow(ctx, ending); ctx.Err() == nil {
			t.run.Add(subject, f)
		}
		t.run.Add("Clean-up", t.cleanUp(lasting))
	}
}

func (t *trial) spec() dispatch.Spec {
	var script strings.Builder
	var args []string
	for i, need := range t.Needs {
		fmt.Fprintf(&script, "%s || exit %d; shift; ", need.Test, firstNeed+i)
		args = append(args, need.Arg)
	}
	return dispatch.Spec{
		Size:    dispatch.Size{CPUs: 1, Memory: 256*units.MiB + t.Memory, Scratch: 64 * units.MiB},
		RunTime: 5 * time.Minute, Image: t.Image, Report: "/dev/null", Env: append([]string{"CHECK_TRIAL=" + t.Name}, t.Env...),
		Command: append([]string{"sh", "-c", script.String() + "exit 0", "sh"}, args...),
	}
}

// submit reports whether there may be a job.
func (t *trial) submit(ctx context.Context, spec dispatch.Spec) bool {
	ctx, cancel := t.run.Deadline(ctx)
	defer cancel()
	id, err := t.Backend.Submit(ctx, dispatch.Submission{Container: t.Name, Attempt: 1, Spec: spec})
	t.job.ID, t.submitted = id, time.Now()
	if err == nil {
		return t.run.Add("Submission", Pass("accepted as job %s, with the name %s", id, t.Name))
	}
	if refusal, ok := errors.AsType[*dispatch.SubmitError](err); ok && refusal.Class != dispatch.OutcomeUnknown {
		return t.run.Add("Submission", Fail(refusal.Text, cmp.Or(refusal.Help, "Correct the settings that these words point to.")))
	}
	return t.run.Add("Submission", Warn(fmt.Sprintf("gave no job id, so the job is looked for as %s: %v", t.Name, err),
		"If this repeats, tell the scheduler's administrator. The service bears it, but is slower."))
}

// look refreshes t.job, and returns every job of its name that may be alive.
func (t *trial) look(ctx context.Context) ([]queue.Job, error) {
	ctx, cancel := t.run.Deadline(ctx)
	defer cancel()
	jobs, err := t.Backend.List(ctx)
	jobs = slices.DeleteFunc(jobs, func(j queue.Job) bool { return j.Container != t.Name })
	isIt := func(j queue.Job) bool { return j.ID == t.job.ID || t.job.ID == "" }
	if err == nil && t.job.ID != "" && !slices.ContainsFunc(jobs, isIt) {
		var found []queue.Job
		found, err = t.Backend.Inspect(ctx, []queue.Job{t.job})
		jobs = append(jobs, found...)
	}
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(jobs, isIt); i >= 0 {
		t.job = jobs[i]
	} else if t.job.Alive() && (t.job.Phase != queue.Accepted || time.Since(t.submitted) > t.Settle) {
		t.job.Phase = queue.Missing
	}
	// One that is accepted and not shown yet can be killed all the same.
	if t.job.Phase == queue.Accepted && t.job.ID != "" {
		jobs = append(jobs, t.job)
	}
	return slices.DeleteFunc(jobs, func(j queue.Job) bool { return !j.Alive() }), nil
}

func (t *trial) over() bool { return t.job.Phase == queue.Ended || t.job.Phase == queue.Missing }

// until calls done at each poll, and reports whether it held within limit.
func (t *trial) until(ctx context.Context, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(t.Poll):
		}
	}
	return true
}

func (t *trial) follow(ctx context.Context, ending func() Finding) Finding {
	var err error
	var told bool
	t.until(ctx, t.Patience, func() bool {
		_, err = t.look(ctx)
		if !told && t.job.Phase == queue.Pending && time.Since(t.submitted) > 5*t.Poll {
			told = t.run.Add("Waiting", Note("for up to %s, or until Ctrl-C; it is pending%s", units.FormatDuration(t.Patience), t.words()))
		}
		return t.over() || t.job.Wait == queue.WaitNever
	})
	switch job := t.job; {
	case job.Phase == queue.Ended:
		return ending()
	case err != nil:
		return Fail("cannot follow the job: "+err.Error(), "Try again when the scheduler answers.")
	case job.ID == "":
		return Fail("no job of that name showed: none was queued, or it ended between two looks", "Try again.")
	case job.Phase == queue.Missing, job.Phase == queue.Accepted:
		return Fail("the scheduler does not show the job, nor how it ended",
			"See that the service's user may list the submit user's jobs, and that the site does not rename jobs.")
	case job.Wait == queue.WaitNever:
		return Fail("the job cannot start"+t.words(), "Correct what the job is submitted with.")
	}
	return Warn(fmt.Sprintf("the job is still %s after %s%s", t.job.Phase, units.FormatDuration(t.Patience), t.words()),
		"If the cluster is merely busy, raise --trial-timeout. If not, compare what the job asks for with its queue's hosts.")
}

// words returns what the scheduler says of the job, to end a sentence.
func (t *trial) words() string {
	if t.job.Text == "" {
		return ""
	}
	return ": " + t.job.Text
}

func (t *trial) ending() Finding {
	job, who := t.job, "the job"
	if job.Host != "" {
		who += " on " + job.Host
	}
	var has, fixes []string
	for i, need := range t.Needs {
		if job.ExitKnown && int(job.ExitCode) == firstNeed+i {
			return Fail(who+" "+need.Lacks, need.Fix)
		}
		if fixes = append(fixes, need.Fix); need.Has != "" {
			has = append(has, need.Has)
		}
	}
	switch {
	case job.Cause == "":
		return Pass("%s %s, and ended well", who, strings.Join(has, ", "))
	case !job.ExitKnown && job.Text == "":
		return Fail(who+" failed, and the scheduler does not say how", "One of these. "+strings.Join(fixes, " "))
	case job.ExitKnown:
		who += fmt.Sprintf(" exited with code %d", job.ExitCode)
	default:
		who += " failed"
	}
	return Fail(who+t.words(), "Read the scheduler's record of job "+job.ID+": the host could not run a short sh script.")
}

func (t *trial) cleanUp(ctx context.Context) Finding {
	var trouble error
	killed := map[string]bool{}
	gone := t.until(ctx, t.Settle+t.run.Timeout, func() bool {
		alive, err := t.look(ctx)
		if err != nil && t.job.ID != "" && !t.over() {
			alive = []queue.Job{t.job}
		}
		trouble = err
		ctx, cancel := t.run.Deadline(ctx)
		defer cancel()
		for _, job := range alive {
			if !killed[job.ID] {
				refused := t.Backend.Kill(ctx, []queue.Job{job}, false)[0]
				killed[job.ID], trouble = refused == nil, cmp.Or(refused, trouble)
			}
		}
		if err != nil || len(alive) > 0 || !t.over() {
			return false
		}
		if releaser, ok := t.Backend.(dispatch.Releaser); ok && t.job.ID != "" {
			trouble = releaser.Release(ctx, t.job)
		}
		return trouble == nil
	})
	switch {
	case !gone:
		return Fail(fmt.Sprintf("the job may still be there: %v", cmp.Or(trouble, errors.New("it was killed, and has not ended"))),
			fmt.Sprintf("Remove the job %s by hand.", strings.TrimSpace(t.job.ID+" named "+t.Name)))
	case len(killed) > 0:
		return Pass("the job was killed, and is gone")
	}
	return Pass("no job is left")
}
