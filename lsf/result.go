package lsf

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// words matches kinds of message. Their wording shifts between versions and sites.
func words(pattern string) func() *regexp.Regexp { return lazy.Regexp("(?i)" + pattern) }

// usageWords complain of a command's options.
const usageWords = `usage: *b[a-z]+|(illegal|invalid|unrecogni[sz]ed|unknown) option|option (requires|cannot have) an argument`

// What any command may say.
var (
	// waitLine comes before another try, which may well succeed.
	waitLine = words(`please wait|still trying|retrying in`)
	// stalled is a wait for the answer to a request that was sent.
	stalled = words(`batch system daemon not responding|processing your request`)
	// replyLost leaves open whether the request was carried out.
	replyLost = words(`sending/receiving|time[d ]*out|\bXDR\b|internal error|connection reset|broken pipe`)
	// unreachable means that the request was never taken.
	unreachable = words(`(LIM|LSF|daemon) is down|not ready yet|non-LSF host|connection refused|cannot connect|` +
		`cannot locate master|master LIM is unknown|try later`)
	brokenClient = words(`bad configuration environment|(unable to|cannot) open .*lsf\.conf|error while loading shared libraries`)
	libraryCall  = words(`failed in an LSF library call`)
	notFound     = words(`command not found`)
	usage        = words(usageWords)
	sudoRefused  = words(`sudo:.*(password|terminal|tty|unknown user|not allowed|uid|new privileges)|not in the sudoers|is not allowed to (execute|run)`)
)

// result is how a command went.
type result struct {
	name           string
	stdout, stderr string
	exit           int
	// err is set if the command did not run to its own end.
	err error
}

func (r result) succeeded() bool { return r.err == nil && r.exit == 0 }

// missing reports whether the command is not installed.
func (r result) missing() bool {
	return errors.Is(r.err, exec.ErrNotFound) || r.err == nil && r.exit == 127
}

// crashed reports whether the command, or one that it wraps, died of a fault of its own.
func (r result) crashed() bool {
	signal := syscall.Signal(r.exit - 128)
	if death, ok := errors.AsType[*exec.ExitError](r.err); ok {
		status, _ := death.Sys().(syscall.WaitStatus)
		signal = status.Signal()
	}
	return signal == syscall.SIGSEGV || signal == syscall.SIGBUS || signal == syscall.SIGABRT
}

// outage reports whether the command got no true answer from LSF, whatever its
// exit status: some print a made-up answer beside the complaint.
func (r result) outage() bool {
	if r.err != nil {
		return !r.missing()
	}
	if r.exit != 0 {
		return slices.ContainsFunc(lines(r.stdout+"\n"+r.stderr), func(line string) bool {
			return waitLine().MatchString(line) || complains(line)
		})
	}
	return slices.ContainsFunc(lines(r.stderr), func(line string) bool {
		return !waitLine().MatchString(line) && lastWords().MatchString(line)
	})
}

// lastWords is narrower than complains, so that a site's banner about
// time-outs does not fail every command that succeeds.
var lastWords = words(`failed in an LSF library call|communication time out|LIM is down|connection refused by server|XDR encode|library internal error`)

func complains(line string) bool {
	return replyLost().MatchString(line) || unreachable().MatchString(line) || brokenClient().MatchString(line) || libraryCall().MatchString(line)
}

// failure describes the command as having failed, in LSF's own words.
func (r result) failure() error {
	said := r.words()
	switch {
	case r.missing() && r.err != nil:
		return fmt.Errorf("%w; add its directory to the service's PATH", r.err)
	case r.err != nil && said != "":
		return fmt.Errorf("%s: %w, after saying: %s", r.name, r.err, said)
	case r.err != nil:
		return fmt.Errorf("%s: %w", r.name, r.err)
	case said != "":
		return fmt.Errorf("%s exited %d: %s", r.name, r.exit, said)
	}
	return fmt.Errorf("%s exited %d and printed nothing", r.name, r.exit)
}

// words returns what the command printed, fit for a log line.
func (r result) words() string {
	const keep = 600 // At each end: the cause comes first, and the verdict last.
	complaint, _, _ := strings.Cut(r.stderr, "\nUsage:")
	text := strings.Join(slices.Compact(lines(r.stdout+"\n"+complaint)), "; ")
	if len(text) > 2*keep {
		text = text[:keep] + " ... " + text[len(text)-keep:]
	}
	return strings.ToValidUTF8(text, "?")
}

// lines returns the lines of text that are not blank, trimmed.
func lines(text string) []string {
	var all []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			all = append(all, line)
		}
	}
	return all
}

// validID reports whether id names exactly one job. To LSF, 0 means every
// job, and a number past 32 bits may wrap round to it.
func validID(id string) bool {
	n, err := strconv.ParseInt(id, 10, 32)
	return err == nil && n > 0 && strconv.FormatInt(n, 10) == id
}
