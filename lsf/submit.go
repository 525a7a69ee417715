package lsf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/gcpace"
	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/shell"
)

// Render returns the command and the job script that a Backend with these
// options would submit. Unlike [New], it accepts a template that does not name
// the job. It runs nothing, except bparams for [PerSlotAuto].
func Render(ctx context.Context, opts Options, s dispatch.Submission) (argv []string, script string, err error) {
	t, err := compile(opts.Settings)
	if err != nil {
		return nil, "", err
	}
	return newBackend(opts).render(ctx, &site{templates: t}, s)
}

func (b *Backend) render(ctx context.Context, site *site, s dispatch.Submission) (argv []string, script string, err error) {
	if err := validate(s); err != nil {
		return nil, "", &dispatch.SubmitError{Class: dispatch.JobFault, Text: err.Error()}
	}
	perSlot, err := b.memoryPerSlot(ctx, site, s.Spec)
	if err != nil {
		return nil, "", &dispatch.SubmitError{Class: dispatch.TryLater, Everywhere: true, Text: err.Error(),
			Help: "Wait for LSF to answer. If only bparams fails, set MemoryPerSlot to something other than auto."}
	}
	args := site.arguments(values{s.Container, s.Spec, perSlot}, s.Avoid)
	return slices.Concat(b.sudo, []string{"bsub"}, args), jobScript(s.Spec.Command), nil
}

// QueueFor names the queue that bsub would be told to use, by an argument or by
// the submitter's variable, or returns "" for the default: see [Backend.DefaultQueue].
func (b *Backend) QueueFor(spec dispatch.Spec) string {
	return cmp.Or(option(b.site.Load().arguments(values{spec: spec}, nil), "-q"), jobenv.Get(spec.SubmitterEnv, "LSB_DEFAULTQUEUE"))
}

// Submit runs bsub once and returns the job's id. Every error is a
// [*dispatch.SubmitError].
func (b *Backend) Submit(ctx context.Context, s dispatch.Submission) (string, error) {
	if err := b.awaitSurvivor(s.Container); err != nil {
		return "", err
	}
	site := b.site.Load()
	argv, script, err := b.render(ctx, site, s)
	if err != nil {
		return "", err
	}
	env := b.env
	if len(s.Spec.SubmitterEnv) > 0 {
		env = jobenv.ForBsub(b.env, s.Spec.SubmitterEnv)
	}
	gcpace.CountSubmission()
	q := request{s.Spec, argv, site.useDefault}
	r := b.run(ctx, command{argv: argv, env: submitEnv(env, s.Spec.Env), stdin: script})
	if len(s.Spec.SubmitterEnv) > 0 && jobID(r, q) == "" && environmentMayBeAtFault(r, q) {
		// One submitter's PATH or expired ticket must not pass for a fault of the site.
		env = jobenv.ForBsub(b.env, jobenv.OfLSF(s.Spec.SubmitterEnv))
		r = b.run(ctx, command{argv: argv, env: submitEnv(env, s.Spec.Env), stdin: script})
	}
	if left, ok := errors.AsType[survivor](r.err); ok {
		b.survivors.Store(s.Container, left)
	}
	if id := jobID(r, q); id != "" {
		site.refusals.Delete(s.Container)
		return id, nil
	}
	refusal := refusalOf(r, q)
	site.blameOwn(refusal, r, q, s.Container, chosenOptions(s.Spec, argv, b.env))
	return "", refusal
}

var submitted = words(`\bJob <\d+> is submitted\b`)

// jobID returns the id that bsub printed, or "" if there is none.
func jobID(r result, q request) string {
	for _, said := range q.given().allSaid(submitted(), r.stdout+"\n"+r.stderr) {
		if id := strings.TrimFunc(said, func(r rune) bool { return !unicode.IsDigit(r) }); validID(id) {
			return id
		}
	}
	return ""
}

var cannotLoad = words(`error while loading shared libraries|symbol lookup error`)

// environmentMayBeAtFault reports whether bsub is certain to have queued
// nothing, for a cause that can lie in its variables.
func environmentMayBeAtFault(r result, q request) bool {
	e := refusalOf(r, q)
	return errors.Is(r.err, syscall.E2BIG) || r.err == nil && (e.Class == dispatch.SiteFault && e.Everywhere || q.given().said(cannotLoad(), r.stderr))
}

// awaitSurvivor returns an error while an earlier bsub for the container runs
// on, and once more when it has ended: until then, it may queue its job.
func (b *Backend) awaitSurvivor(container string) error {
	stored, _ := b.survivors.Load(container)
	left, found := stored.(survivor)
	if !found {
		return nil
	}
	text := "an earlier bsub, which could not be killed, is still running"
	select {
	case <-left:
		b.survivors.Delete(container)
		text = "an earlier bsub, which could not be killed, has only now ended"
	default:
	}
	return &dispatch.SubmitError{Class: dispatch.OutcomeUnknown, Everywhere: true, Text: text, Help: helpUnknown}
}

// plainName is what LSF cannot take for an option, an array or a pattern.
var plainName = lazy.Regexp(`^\w[\w.+@-]*$`)

const maxNameLength = 255

// validate refuses a submission that no command line could carry.
func validate(s dispatch.Submission) error {
	isPlain := func(name string) bool { return len(name) <= maxNameLength && plainName().MatchString(name) }
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	switch {
	case !isPlain(s.Container):
		return fmt.Errorf("%.300q cannot be the name of an LSF job", s.Container)
	case s.Spec.Queue != "" && !isPlain(s.Spec.Queue):
		return fmt.Errorf("%.300q cannot be the name of an LSF queue", s.Spec.Queue)
	case len(s.Spec.Command) == 0:
		return errors.New("there is no command to run")
	case slices.ContainsFunc(s.Spec.Command, hasNUL), slices.ContainsFunc(s.Spec.Env, hasNUL), hasNUL(s.Spec.Report):
		return errors.New("the command, its environment or its report's path holds a NUL character")
	case slices.ContainsFunc(s.Spec.Arguments, hasNUL), slices.ContainsFunc(s.Spec.SubmitterEnv, hasNUL):
		return errors.New("an option or a variable holds a NUL character")
	}
	return checkOwn(s.Spec.Arguments)
}

// jobScript returns a script that runs command with its words unchanged. bsub
// takes options from whatever looks like a #BSUB line, even inside quotes or
// where it splits a long line, so the words make no new line and never spell that.
func jobScript(command []string) string {
	const start = "#!/bin/sh\nunset LSB_NTRIES\n"
	line := "exec"
	for _, word := range command {
		line += " " + strings.ReplaceAll(shell.Quote(word), "BSUB", "BS''UB")
	}
	if !strings.Contains(line, "\n") {
		return start + line + "\n"
	}
	// $1 is set to a newline: a named variable could be one that the job exports.
	return start + `set -- "$(printf '\n.')"; set -- "${1%.}"` + "\n" + strings.ReplaceAll(line, "\n", `'"$1"'`) + "\n"
}

// submitEnv returns bsub's environment, which LSF passes on to the job. Left
// to retry by itself against a stalled LSF, bsub queues a job on every try.
func submitEnv(base, job []string) []string {
	env := slices.DeleteFunc(slices.Concat(base, job), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "BSUB_QUIET" || name == "BSUB_STDERR" || name == "LSB_NTRIES"
	})
	return append(env, "LSB_NTRIES=1")
}

var reservePerSlot = lazy.Regexp(`(?im)^\s*RESOURCE_RESERVE_PER_(TASK|SLOT)\s*=\s*Y`)

// memoryPerSlot resolves PerSlotAuto, asking LSF the first time that it matters.
func (b *Backend) memoryPerSlot(ctx context.Context, site *site, spec dispatch.Spec) (MemoryPerSlot, error) {
	if site.perSlot != PerSlotAuto {
		return site.perSlot, nil
	}
	if spec.CPUs <= 1 || spec.Size == (dispatch.Size{CPUs: spec.CPUs}) {
		return PerSlotNo, nil
	}
	if detected := site.detected.Load(); detected != nil {
		return *detected, nil
	}
	parameters, err := b.parameters(ctx)
	if err != nil {
		return "", err
	}
	answer := perSlotIn(parameters)
	if site.detected.Store(&answer); answer != PerSlotNo {
		b.logOnce("LSF reserves resources per slot here, so reservations are divided by the number of CPUs")
	}
	return answer, nil
}

// parameters returns what bparams prints, or "" if this LSF does not tell.
func (b *Backend) parameters(ctx context.Context) (string, error) {
	for _, flag := range []string{"-a", "-l"} { // Relatives of LSF have only -l.
		switch r := b.run(ctx, command{argv: []string{"bparams", flag}}); {
		case r.outage():
			return "", r.failure()
		case r.succeeded():
			return r.stdout, nil
		case r.missing():
			return "", nil
		}
	}
	return "", nil
}

func perSlotIn(parameters string) MemoryPerSlot {
	if reservePerSlot().MatchString(parameters) {
		return PerSlotReservation
	}
	return PerSlotNo
}
