package fakelsf

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Command is one run of an LSF command.
type Command struct {
	User  string   // Who runs it; root if empty.
	Args  []string // Args[0] is "bsub", "sudo" and so on, or a path to one.
	Env   []string // NAME=value.
	Dir   string   // The working directory.
	Umask string   // In octal, as the shell prints it. If empty, jobs get the cluster's.
	Stdin string
}

func (cmd Command) name() string {
	if len(cmd.Args) == 0 {
		return ""
	}
	return path.Base(cmd.Args[0])
}

// Result is what a command printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	// Exit is -1 if the context ended, or the cluster closed, before it did.
	Exit int
}

const (
	failed    = 255
	abandoned = -1

	tryInterval                     = 10 * time.Second
	thresholdInterval               = 60 * time.Second
	forever           time.Duration = -1

	submitHost = "submit01"
)

// failure is the usual way for a command to fail.
func failure(format string, args ...any) Result {
	return Result{Stderr: fmt.Sprintf(format, args...) + "\n", Exit: failed}
}

// add appends what another step of the same command printed.
func (r *Result) add(more Result) {
	r.Stdout += more.Stdout
	r.Stderr += more.Stderr
	r.Exit = cmp.Or(more.Exit, r.Exit)
}

// program is an LSF command. Its run is called with the lock held.
type program struct {
	run      func(*Cluster, *request) Result
	changes  bool // It does more than look.
	noDaemon bool // It works without mbatchd.
}

var programs = map[string]program{
	"bsub":     {run: (*Cluster).bsub, changes: true},
	"bkill":    {run: (*Cluster).bkill, changes: true},
	"bstop":    {run: (*Cluster).bstop, changes: true},
	"bresume":  {run: (*Cluster).bresume, changes: true},
	"brequeue": {run: (*Cluster).brequeue, changes: true},
	"btop":     {run: (*Cluster).move, changes: true},
	"bbot":     {run: (*Cluster).move, changes: true},
	"bmod":     {run: (*Cluster).bmod, changes: true},
	"badmin":   {run: (*Cluster).badmin, changes: true},
	"bjobs":    {run: (*Cluster).bjobs},
	"bhist":    {run: (*Cluster).bhist, noDaemon: true},
	"bhosts":   {run: (*Cluster).bhosts},
	"bqueues":  {run: (*Cluster).bqueues},
	"bparams":  {run: (*Cluster).bparams},
	"lshosts":  {run: (*Cluster).lshosts, noDaemon: true},
	"lsid":     {run: (*Cluster).lsid, noDaemon: true},
}

// otherCommands are LSF's too, and are not simulated. They are put on the PATH
// all the same, so that a test cannot reach a real cluster through them.
var otherCommands = strings.Fields(`bacct bapp battach bchkpnt bconf bgadd bgdel bgmod bjdepinfo bjgroup blaunch
	blimits bmgroup bmig bpeek bpost bread bresize bresources brestart brsvadd brsvdel brsvmod brsvs brun
	bsla bslots bstatus bswitch bugroup busers bwait lsadmin lsclusters lsgrun lsinfo lsload lsrun`)

// request is one try of a command.
type request struct {
	Command
	fault Fault
	// trouble is why LSF cannot be asked. A program that changes things, and
	// bjobs, must then fail with these words, each in its own way.
	trouble string
	// threshold is set by bsub to whose pending limit turned the job away.
	threshold string
	submitted *job // Set by bsub.
}

// call is a command in progress.
type call struct {
	request
	program
	cluster *Cluster
	ctx     context.Context
	print   func(Result) // Takes what is printed before the end.
}

// Run runs one command. If the command hangs, Run returns when ctx ends; as in
// LSF, a request that was already sent may still take effect later.
func (c *Cluster) Run(ctx context.Context, cmd Command) Result {
	return c.run(ctx, cmd, func(Result) {})
}

// run also passes each piece of the output to stream, as it is printed.
func (c *Cluster) run(ctx context.Context, cmd Command, stream func(Result)) Result {
	var result Result
	k := &call{cluster: c, ctx: ctx, print: func(r Result) {
		result.add(r)
		stream(r)
	}}
	cmd.User = cmp.Or(cmd.User, "root")
	caller, viaSudo := cmd.User, cmd.name() == "sudo"
	if viaSudo {
		var err error
		if cmd, err = sudo(cmd); err != nil {
			k.print(Result{Stderr: "sudo: " + err.Error() + "\n", Exit: 1})
			return result
		}
	}
	k.Command, k.program, k.fault = cmd, programs[cmd.name()], c.chooseFault(cmd)
	c.recordCommand(k, CommandBegan, caller, Result{})
	switch {
	case viaSudo && k.fault.Kind == SudoDenied:
		k.print(Result{Stderr: "sudo: a password is required\n", Exit: 1})
	case slices.Contains(otherCommands, cmd.name()):
		k.print(Result{Stderr: "fakelsf does not simulate " + cmd.name() + "\n", Exit: 127})
	case k.run == nil || k.fault.Kind == NotInstalled:
		r := Result{Stderr: cmd.name() + ": command not found\n", Exit: 127}
		if viaSudo {
			r = Result{Stderr: "sudo: " + r.Stderr, Exit: 1}
		}
		k.print(r)
	case slices.Equal(cmd.Args[1:], []string{"-V"}):
		k.print(Result{Stderr: c.version()})
	default:
		r := k.perform()
		if r.Exit != abandoned {
			r = k.fault.spoil(r)
		}
		k.print(r)
	}
	c.recordCommand(k, CommandEnded, caller, result)
	return result
}

func (c *Cluster) recordCommand(k *call, kind EventKind, by string, r Result) {
	if !c.opts.NoHistory {
		c.lock()
		defer c.unlock()
		c.record(nil, Event{Kind: kind, By: by, Command: k.Command, Fault: k.fault.Kind, Result: r})
	}
}

func (k *call) perform() Result {
	c, f := k.cluster, k.fault
	delay := c.opts.Latency
	if f.Kind == Slow {
		delay += f.Duration
	}
	if !k.wait(delay, nil) {
		return Result{Exit: abandoned}
	}
	switch f.Kind {
	case Refuse:
		return k.fail(cmp.Or(f.Text, limDown))
	case LandLate:
		k.landLater()
		return k.fail(timedOut)
	case HangAndLand:
		k.landLater()
		fallthrough
	case Hang:
		k.print(Result{Stderr: f.lines(stillWorking)})
		k.wait(forever, nil)
		return Result{Exit: abandoned}
	}
	r := k.retry()
	if f.Kind == LoseReply && r.Exit != abandoned {
		return k.fail(cmp.Or(f.Text, replyLost))
	}
	return r
}

func (k *call) landLater() {
	c := k.cluster
	c.lock()
	defer c.unlock()
	req := k.request
	c.after(k.fault.Duration, func() { c.deliver(func() { k.run(c, &req) }) })
}

// deliver hands a request to mbatchd, in whatever state that is.
func (c *Cluster) deliver(land func()) {
	switch c.daemon {
	case DaemonUp:
		land()
	case DaemonStalled:
		c.backlog = append(c.backlog, land)
	}
}

// fail returns what the command prints when it cannot ask LSF.
func (k *call) fail(trouble string) Result {
	if !k.changes && k.name() != "bjobs" {
		return failure("%s", trouble)
	}
	req := k.request
	req.trouble = trouble
	k.cluster.lock()
	defer k.cluster.unlock()
	return k.run(k.cluster, &req)
}
