package fakelsf

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// EventKind says what an [Event] records.
type EventKind string

// The kinds of event.
const (
	CommandBegan EventKind = "began"
	CommandEnded EventKind = "answered" // Or its caller gave up.
	JobSubmitted EventKind = "submitted"
	JobStarted   EventKind = "started"
	JobKilled    EventKind = "killed"    // A bkill reached it, pending or started.
	JobSignalled EventKind = "signalled" // Its processes got a signal.
	JobMoved     EventKind = "moved"     // By btop or bbot.
	JobRequeued  EventKind = "requeued"
	JobExited    EventKind = "exited" // Its processes are gone.
	JobEnded     EventKind = "ended"  // LSF holds it to be DONE or EXIT.
	JobForgotten EventKind = "forgotten"
)

// Event is one entry in a cluster's history.
type Event struct {
	Time time.Time
	Kind EventKind
	// By is the user who caused it, or empty for LSF. For a command behind
	// sudo it is the caller, and Command.User is whom the command ran as.
	By string

	Command Command   // For CommandBegan and CommandEnded.
	Fault   FaultKind // The fault that struck the command, if any.
	Result  Result    // For CommandEnded. Stdout is cut to 4 KiB.

	Job    Job            // For the others: the job just afterwards.
	Signal syscall.Signal // For JobSignalled.
}

const recordedOutput = 4 << 10

// String returns one line, which holds no script and no environment.
func (e Event) String() string {
	line := fmt.Sprintf("%s %-9s ", e.Time.Format("15:04:05.000"), e.Kind)
	switch e.Kind {
	case CommandBegan:
		line += fmt.Sprintf("%q", strings.Join(e.Command.Args, " "))
	case CommandEnded:
		line += fmt.Sprintf("%s exit %d %.100q", e.Command.name(), e.Result.Exit, e.Result.Stderr+e.Result.Stdout)
	default:
		line += fmt.Sprintf("job %d %q %s", e.Job.ID, e.Job.Name, e.Job.Status)
	}
	for _, part := range [][2]string{
		{" on ", e.Job.Host}, {" ", e.Job.ExitReason}, {" ", unix.SignalName(e.Signal)},
		{" by ", e.By}, {", fault ", string(e.Fault)},
	} {
		if part[1] != "" {
			line += part[0] + part[1]
		}
	}
	return line
}

// History returns all that has happened, in order.
func (c *Cluster) History() []Event {
	c.lock()
	defer c.unlock()
	return slices.Clone(c.history)
}

// record adds an event about j, or about a command if j is nil.
func (c *Cluster) record(j *job, e Event) {
	if c.opts.NoHistory || c.closed() {
		return
	}
	if j != nil {
		e.Job = j.Job
	}
	if len(e.Result.Stdout) > recordedOutput {
		e.Result.Stdout = strings.Clone(e.Result.Stdout[:recordedOutput])
	}
	e.Time = c.now
	c.history = append(c.history, e)
}
