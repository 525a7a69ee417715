package lsf

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// This file tells when bsub has refused what a container itself asked for. The
// dispatcher learns that of other refusals from the jobs that get through, but
// a queue may hold nothing else.

const (
	helpOwn = "Correct the task's own options, or the LSB_ variables that it was submitted with, and submit it again."
	// sameRefusals is how often words that point at nothing must come back to be believed.
	sameRefusals = 3
)

// topics gives, for an option, the words with which LSF and sites' hooks speak of it.
var topics = map[string]func() *regexp.Regexp{
	"-R":   words(`resource|section|rusage|select\b|span\b|licen[cs]e|-R option`),
	"-P":   words(`project|account`),
	"-G":   words(`group`),
	"-g":   words(`job group`),
	"-app": words(`application`),
	"-m":   words(`bad host|host group|not used by the queue`),
	"-M":   words(`MEMLIMI?T|memory`),
	"-n":   words(`processors|tasks|slots`),
	"-W":   words(`RUNLIMIT`),
	"-gpu": words(`gpu`),
	"-sp":  words(`priority`),
	"-sla": words(`service class`),
	"-U":   words(`reservation`),
	"-w":   words(`dependency|no matching job`),
	"-x":   words(`exclusive`),
}

// standsFor gives the option that bsub takes from a variable when it is not given.
var standsFor = map[string]string{
	"LSB_DEFAULTQUEUE": "-q", "LSB_DEFAULTPROJECT": "-P", "LSB_DEFAULT_USERGROUP": "-G", "LSB_DEFAULT_JOBGROUP": "-g",
}

// soundsPassing matches a hook that is in trouble itself.
var soundsPassing = words(`try again|later|temporar|time[ds]? ?out|busy|overload|unavailable|cannot (connect|reach)|maintenance`)

// chosenOptions returns what a container asked for beyond sizes: its arguments,
// and what its submitter's variables add to the command.
func chosenOptions(spec dispatch.Spec, argv, serviceEnv []string) []bsubargs.Option {
	options := ownOptions(spec)
	for variable, name := range standsFor {
		value := jobenv.Get(spec.SubmitterEnv, variable)
		if value != "" && value != jobenv.Get(serviceEnv, variable) && !slices.Contains(argv, name) {
			options = append(options, bsubargs.With(name, value))
		}
	}
	return options
}

// speaksOf reports whether bsub's words name an option, its value or its topic.
func speaksOf(said string, o bsubargs.Option) bool {
	names := func(text string) bool {
		return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(strings.ToValidUTF8(text, "")) + `($|[^\w-])`).MatchString(said)
	}
	// A usage message lists every option, after a line that names the bad one.
	letters := strings.TrimPrefix(o.Name, "-")
	if bad := badOption().FindStringSubmatch(said); bad != nil {
		return bad[1] == letters || bad[1] == letters[:1] && len(letters) > 1
	}
	topic := topics[o.Name]
	return names(o.Name) || o.Value != "" && names(o.Value) || topic != nil && topic().MatchString(said)
}

var badOption = lazy.Regexp(`(?i)(?:illegal option|invalid option|option (?:requires|cannot have) an argument) -- '?(\w+)`)

// repeatedRefusal is what bsub last said of a container, and how often in a row.
type repeatedRefusal struct {
	text  string
	times int
}

// blameOwn makes a refusal the container's fault if bsub speaks of one of the
// options that it chose, or keeps refusing it in the same words for no reason
// that is known to be the site's.
func (s *site) blameOwn(e *dispatch.SubmitError, r result, q request, container string, chosen []bsubargs.Option) {
	earlier, _ := s.refusals.LoadAndDelete(container)
	definite := e.Class != dispatch.OutcomeUnknown || r.err == nil && notSubmitted().MatchString(r.stdout+r.stderr)
	// Where no refusal was made out, LSF's sentences for a lost reply count even if they may be an echo.
	mayPass := q.given().said(soundsPassing(), e.Text) || e.Class == dispatch.OutcomeUnknown && lastWords().MatchString(e.Text)
	if len(chosen) == 0 || !definite || e.Everywhere || e.Class == dispatch.TryLater || e.Class == dispatch.JobFault || mayPass {
		return
	}
	repeat, _ := earlier.(repeatedRefusal)
	if repeat.text != e.Text {
		repeat = repeatedRefusal{text: e.Text}
	}
	repeat.times++
	switch {
	case slices.ContainsFunc(chosen, func(o bsubargs.Option) bool { return speaksOf(r.stdout+"\n"+r.stderr, o) }):
		e.Class, e.Help = dispatch.JobFault, helpOwn
	case e.Class == dispatch.SiteFault:
	case repeat.times == sameRefusals:
		e.Class, e.Help = dispatch.JobFault, helpOwn
	default:
		s.refusals.Store(container, repeat)
	}
}
