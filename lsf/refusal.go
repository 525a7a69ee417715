package lsf

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// request is what bsub was asked, which tells whose fault a refusal is.
type request struct {
	spec dispatch.Spec
	argv []string
	// exact says that the limits in argv are the container's own, with no
	// site default or overhead in them.
	exact bool
}

func (q request) given() given {
	return given{argv: q.argv, command: q.spec.Command, env: slices.Concat(q.spec.Env, q.spec.SubmitterEnv)}
}

func (q request) ownQueue() bool { return q.spec.Queue != "" }

func (q request) ownCPUs() bool {
	return q.spec.CPUs > 1 && option(q.argv, "-n") == strconv.Itoa(q.spec.CPUs)
}

func (q request) ownRunTime() bool {
	return q.exact && option(q.argv, "-W") == values{spec: q.spec}.expand(piece{code: 'W'})
}

func (q request) ownMemory() bool {
	given := func(perSlot MemoryPerSlot) bool {
		return option(q.argv, "-M") == values{spec: q.spec, perSlot: perSlot}.mebibytes(q.spec.Memory, piece{limit: true})+"MB"
	}
	return q.exact && (given(PerSlotNo) || given(PerSlotAll))
}

const (
	helpUnknown = "The job may have been queued. It is looked for by name before another is submitted."
	helpStrange = "LSF refused the job in words that are new to the dispatcher. If they last, show them to LSF's administrator."
	helpPath    = "Put LSF's bin directory on the service's PATH and, with sudo, in secure_path in sudoers."
)

// refusalKinds sorts what bsub says. The first kind that matches wins.
var refusalKinds = []struct {
	words      func() *regexp.Regexp
	class      dispatch.Refusal
	everywhere bool
	help       string
	// own, if it holds, makes the refusal plainly the container's fault.
	own func(request) bool
}{
	{words: replyLost, class: dispatch.OutcomeUnknown, everywhere: true, help: helpUnknown},
	{words: brokenClient, class: dispatch.SiteFault, everywhere: true,
		help: "Give the service LSF's environment (LSF_ENVDIR and the rest of profile.lsf), and let sudo keep it."},
	{words: unreachable, class: dispatch.TryLater, everywhere: true,
		help: "LSF does not answer this host. If that lasts, try lsid and bqueues here, and tell LSF's administrator."},
	{words: words(`pending (job|slot)s? (threshold|limit)|no job id can be used|rate limit`), class: dispatch.TryLater, everywhere: true,
		help: "LSF takes no more jobs until some start. A limit on pending jobs in the dispatcher keeps clear of LSF's."},
	{words: words(`queue (has been|is) closed`), class: dispatch.TryLater,
		help: "Wait for LSF's administrator to open the queue, or use another."},

	{words: notFound, class: dispatch.SiteFault, everywhere: true, help: helpPath},
	{words: sudoRefused, class: dispatch.SiteFault, everywhere: true,
		help: "Let the service's user run bsub as the submit user in sudoers, with NOPASSWD and SETENV, and see that this user exists."},
	{words: words(`user permission denied|root job submission`), class: dispatch.SiteFault, everywhere: true,
		help: "LSF takes no jobs from this user. Submit as an ordinary user, not as root."},
	{words: words(`no such queue|cannot use the queue|no default queue`), class: dispatch.SiteFault, own: request.ownQueue,
		help: "Name a queue that bqueues lists and that the submit user may use."},

	{words: words(`too many (processors|tasks|slots)`), class: dispatch.JobSuspect, own: request.ownCPUs,
		help: "Ask for fewer CPUs, or use a queue that allows more (see bqueues -l)."},
	{words: words(`RUNLIMIT.*exceed`), class: dispatch.JobSuspect, own: request.ownRunTime,
		help: "Ask for less run time, or use a queue that allows more (see bqueues -l)."},
	{words: words(`MEMLIMIT.*exceed`), class: dispatch.JobSuspect, own: request.ownMemory,
		help: "Ask for less memory, or use a queue that allows more (see bqueues -l)."},
	{words: words(`exceed.* limit|too few (processors|tasks|slots)`), class: dispatch.JobSuspect,
		help: "Keep the request within the queue's limits (see bqueues -l), or use another queue."},
	{words: words(`aborted by esub|\besub\b`), class: dispatch.JobSuspect,
		help: "A rule of this site refused the job. Add what it asks for, such as a project, to bsub's arguments."},

	{words: words(usageWords + `|error (near|in \w+ section)|resource requirement|(should|must) be a positive|` +
		`invalid syntax|bad (host|job|user|project|argument|\w+ specification)|does not exist|no such (application|user group|project)|` +
		`priority control undefined|no command is specified|empty job`), class: dispatch.SiteFault,
		help: "This LSF does not accept bsub's arguments. Correct them under LSF in a settings file (-config): " +
			"docs/lsf.md has the defaults, and a file that works on volclava."},
}

var notSubmitted = words(`not submitted`)

// refusalOf explains a bsub that printed no job id.
func refusalOf(r result, q request) *dispatch.SubmitError {
	given, output, verdict := q.given(), r.stdout+"\n"+r.stderr, verdictOf(r, q.given())
	r.stdout, r.stderr = redact(r.stdout, q.spec.Env), redact(r.stderr, q.spec.Env)
	e := &dispatch.SubmitError{Class: dispatch.OutcomeUnknown, Text: r.failure().Error(), Help: helpUnknown}
	switch {
	case errors.Is(r.err, syscall.E2BIG):
		e.Class, e.Help = dispatch.JobSuspect, "Make the environment smaller."
	case r.missing(), errors.Is(r.err, fs.ErrPermission), errors.Is(r.err, fs.ErrNotExist), errors.Is(r.err, syscall.ENOEXEC):
		e.Class, e.Everywhere, e.Help = dispatch.SiteFault, true, helpPath
	case errors.Is(r.err, errNotStarted):
		e.Class, e.Everywhere, e.Help = dispatch.TryLater, true, "The submit host may be short of memory, processes or open files."
	case r.err != nil, len(given.allSaid(waitLine(), output)) > 1, given.said(stalled(), output):
		e.Everywhere = true // Whatever the last try came to, an earlier one may have landed.
	default:
		if notSubmitted().MatchString(verdict) {
			e.Help = helpStrange // The class stays: bsub says this after a lost reply too.
		}
		for _, kind := range refusalKinds {
			// One message can tell of both a lost reply and a refused connection. Even
			// if the first may be an echo, the second then proves nothing.
			if !given.said(kind.words(), verdict) || kind.words() == unreachable() && replyLost().MatchString(verdict) {
				continue
			}
			e.Class, e.Everywhere, e.Text, e.Help = kind.class, kind.everywhere, r.words(), kind.help
			if kind.own != nil && kind.own(q) {
				e.Class = dispatch.JobFault
			}
			break
		}
	}
	return e
}

// verdictOf picks bsub's refusal out of its output. A site's banner may speak
// of closed queues too, and must never pass for proof that no job was queued.
func verdictOf(r result, given given) string {
	all := lines(r.stdout + "\n" + r.stderr)
	for i, line := range slices.Backward(all) {
		if strings.EqualFold(strings.Trim(line, ". "), "Job not submitted") && i > 0 {
			return all[i-1]
		}
		if notSubmitted().MatchString(line) {
			return line
		}
	}
	// Only what stops bsub before it reaches LSF goes without that sentence.
	for _, early := range []func() *regexp.Regexp{sudoRefused, brokenClient, notFound, usage} {
		if said := given.allSaid(early(), r.stderr); r.exit != 0 && len(said) > 0 {
			return said[0]
		}
	}
	// A lone line beside a plain failure is no banner.
	if len(all) == 1 && (r.exit == 1 || r.exit == 255) && !waitLine().MatchString(all[0]) {
		return all[0]
	}
	return ""
}

// redact hides the job's secrets, which a site's hook or wrapper may echo.
func redact(text string, env []string) string {
	const shortestSecret = 12
	for _, pair := range env {
		if _, value, _ := strings.Cut(pair, "="); len(value) >= shortestSecret {
			text = strings.ReplaceAll(text, value, "[hidden]")
		}
	}
	return text
}
