package fakelsf

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Fault spoils one command. The zero value is no fault.
type Fault struct {
	Kind FaultKind
	// Duration is for the kinds that mention it. It is 25 s by default.
	Duration time.Duration
	// Text is for the kinds that mention it. Each has a default.
	Text string
	// Reply, if not nil, is answered in place of whatever the command would say.
	// With no Kind the command still takes effect; with Refuse it does not.
	Reply *Result
}

// FaultKind is a way in which a command goes wrong.
type FaultKind string

// Faults of any command.
const (
	// Slow waits Duration first. If the caller gives up, nothing happens.
	Slow FaultKind = "slow"
	// Hang prints Text, has no effect and never answers.
	Hang FaultKind = "hang"
	// HangAndLand takes effect after Duration and never answers.
	HangAndLand FaultKind = "hang-and-land"
	// LandLate reports a time-out at once, and takes effect after Duration.
	LandLate FaultKind = "land-late"
	// Stall is DaemonStalled for Duration, for this command alone. Unless
	// LSB_NTRIES is 1, bsub queues one job for every 10 s begun.
	Stall FaultKind = "stall"
	// Refuse has no effect and fails with Text, by default "LIM is down".
	Refuse FaultKind = "refuse"
	// LoseReply takes effect and fails with Text, by default a reset connection.
	LoseReply FaultKind = "lose-reply"
	// Lie reports success and has no effect. From bjobs, that is no jobs.
	Lie FaultKind = "lie"
	// Silent takes effect, prints nothing and exits 0.
	Silent FaultKind = "silent"
	// Cut takes effect and loses the second half of stdout.
	Cut FaultKind = "cut"
	// Banner prints a site's notice, Text, first and on both streams.
	Banner FaultKind = "banner"
	// WaitLines prints "Please wait" lines, or Text, first and on stdout.
	WaitLines FaultKind = "wait-lines"
	// NotInstalled exits 127, as a shell does for a missing command.
	NotInstalled FaultKind = "not-installed"
	// SudoDenied makes sudo ask for a password. Without sudo it does nothing.
	SudoDenied FaultKind = "sudo-denied"
)

// Faults of bsub. They do nothing to other commands.
const (
	// Esub is a site hook's refusal, with Text.
	Esub FaultKind = "esub"
	// RefuseExitZero refuses with Text on stdout, yet exits 0.
	RefuseExitZero FaultKind = "refuse-exit-zero"
	// PendingLimit says on every try that the pending job threshold is reached.
	PendingLimit FaultKind = "pending-limit"
)

// Faults of bjobs. They do nothing to other commands.
const (
	// Stale answers as things stood Duration ago.
	Stale FaultKind = "stale"
	// Omit leaves out the jobs named Text, or else every second job.
	Omit FaultKind = "omit"
	// OutageLooksEmpty prints a well-formed answer that knows no jobs, a
	// time-out (or Text) on stderr, and exits 255.
	OutageLooksEmpty FaultKind = "outage-looks-empty"
	// UnknownField rejects the field Text, by default pend_reason.
	UnknownField FaultKind = "unknown-field"
	// BrokenJSON adds a stranger's job whose name is not escaped.
	BrokenJSON FaultKind = "broken-json"
)

// FaultKinds returns the kinds that can spoil the named command.
func FaultKinds(command string) []FaultKind {
	kinds := []FaultKind{
		Slow, Hang, HangAndLand, LandLate, Stall, Refuse, LoseReply, Lie,
		Silent, Cut, Banner, WaitLines, NotInstalled, SudoDenied,
	}
	switch command {
	case "bsub":
		return append(kinds, Esub, RefuseExitZero, PendingLimit)
	case "bjobs":
		return append(kinds, Stale, Omit, OutageLooksEmpty, UnknownField, BrokenJSON)
	}
	return kinds
}

const (
	libraryFailure = "Failed in an LSF library call: "
	timedOut       = libraryFailure + "Communication time out"
	limDown        = libraryFailure + "LIM is down; try later"
	replyLost      = libraryFailure + "Failed in sending/receiving a message: Connection reset by peer"
	siteNotice     = "Site notice: default run time of 240 minutes applied\nJob is submitted to <genomics> project."
	cannotConnect  = "Cannot connect to LSF. Please wait ..."
	stillWorking   = "LSF is processing your request. Please wait..."
)

type injection struct {
	command string
	left    int
	fault   Fault
}

// Inject spoils the next n calls of the named command, such as "bsub", or all
// of them if n is negative. Injections are used in order, ahead of the Hook.
func (c *Cluster) Inject(command string, n int, f Fault) {
	c.lock()
	defer c.unlock()
	if n != 0 {
		c.injected = append(c.injected, injection{command, n, f})
	}
}

// ClearFaults drops what is left of every Inject.
func (c *Cluster) ClearFaults() {
	c.lock()
	defer c.unlock()
	c.injected = nil
}

func (c *Cluster) chooseFault(cmd Command) Fault {
	var f Fault
	if c.opts.Hook != nil {
		f = c.opts.Hook(cmd)
	}
	c.lock()
	defer c.unlock()
	if i := slices.IndexFunc(c.injected, func(in injection) bool { return in.command == cmd.name() }); i >= 0 {
		f = c.injected[i].fault
		if c.injected[i].left--; c.injected[i].left == 0 {
			c.injected = slices.Delete(c.injected, i, i+1)
		}
	}
	f.Duration = cmp.Or(f.Duration, 25*time.Second)
	return f
}

// lines returns the fault's text, or else the default, ending in a newline.
func (f Fault) lines(otherwise string) string {
	return strings.TrimSuffix(cmp.Or(f.Text, otherwise), "\n") + "\n"
}

// spoil applies the faults that change only what the caller is told.
func (f Fault) spoil(r Result) Result {
	if f.Reply != nil {
		return *f.Reply
	}
	switch f.Kind {
	case Silent:
		return Result{}
	case Cut:
		r.Stdout = r.Stdout[:len(r.Stdout)/2]
	case Banner:
		r.Stdout, r.Stderr = f.lines(siteNotice)+r.Stdout, f.lines("No memory requested, using 2048 MB")+r.Stderr
	case WaitLines:
		r.Stdout = f.lines(cannotConnect+"\n"+cannotConnect) + r.Stdout
	}
	return r
}
