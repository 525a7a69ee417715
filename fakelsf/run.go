package fakelsf

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// Command is one run of an LSF command.
type Command struct {
	User  string   // Who runs it; root if empty.
	Args  []string // Args[0] is "bsub", "sudo" and so on, or a path to one.
	Env   []string // NAME=value.
	Dir   string   // The working directory.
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

	tryInterval       = 10 * time.Second
	thresholdInterval = 60 * time.Second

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
	"bsub":    {run: (*Cluster).bsub, changes: true},
	"bkill":   {run: (*Cluster).bkill, changes: true},
	"bstop":   {run: (*Cluster).bstop, changes: true},
	"bresume": {run: (*Cluster).bresume, changes: true},
	"btop":    {run: (*Cluster).move, changes: true},
	"bbot":    {run: (*Cluster).move, changes: true},
	"badmin":  {run: (*Cluster).badmin, changes: true},
	"bjobs":   {run: (*Cluster).bjobs},
	"bhist":   {run: (*Cluster).bhist, noDaemon: true},
	"bhosts":  {run: (*Cluster).bhosts},
	"bqueues": {run: (*Cluster).bqueues},
	"bparams": {run: (*Cluster).bparams},
	"lshosts": {run: (*Cluster).lshosts, noDaemon: true},
	"lsid":    {run: (*Cluster).lsid, noDaemon: true},
}

// request is one try of a command.
type request struct {
	Command
	fault Fault
	// trouble is why LSF cannot be asked. A program that changes things, and
	// bjobs, must then fail with these words, each in its own way.
	trouble string
	// threshold is set by bsub to whose pending limit turned the job away.
	threshold string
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
	case k.run == nil || k.fault.Kind == NotInstalled:
		r := Result{Stderr: cmd.name() + ": command not found\n", Exit: 127}
		if viaSudo {
			r = Result{Stderr: "sudo: " + r.Stderr, Exit: 1}
		}
		k.print(r)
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
		select {
		case <-k.ctx.Done():
		case <-c.ctx.Done():
		}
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
	c.after(k.fault.Duration, func() { c.deliver(func() { k.answer() }) })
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

// answer carries out one try. The lock must be held.
func (k *call) answer() (r Result, threshold string) {
	req := k.request
	r = k.run(k.cluster, &req)
	return r, req.threshold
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

// try is one sending of a request, and the answer once done is closed.
type try struct {
	done      chan struct{}
	refused   bool // Nobody listened.
	result    Result
	threshold string
}

// send makes one try. An injected stall lasts until the given time.
func (k *call) send(stalledUntil time.Time) *try {
	c := k.cluster
	c.lock()
	defer c.unlock()
	t := &try{done: make(chan struct{}), refused: c.daemon == DaemonDown && !k.noDaemon}
	expiry := c.now.Add(tryInterval)
	land := func() {
		if k.changes || !c.now.After(expiry) {
			t.result, t.threshold = k.answer()
			close(t.done)
		}
	}
	switch {
	case t.refused:
	case c.now.Before(stalledUntil):
		c.after(stalledUntil.Sub(c.now), func() { c.deliver(land) })
	case k.noDaemon:
		land()
	default:
		c.deliver(land)
	}
	return t
}

// answered reports whether the answer has come, or is due at this instant.
func (k *call) answered(t *try) bool {
	k.cluster.lock()
	defer k.cluster.unlock()
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// retry sends the request until it is answered or LSB_NTRIES is used up.
func (k *call) retry() Result {
	var stalledUntil time.Time
	if k.fault.Kind == Stall {
		stalledUntil = time.Now().Add(k.fault.Duration)
	}
	tries, _ := strconv.Atoi(getenv(k.Env, "LSB_NTRIES"))
	for n := 1; ; n++ {
		t, last := k.send(stalledUntil), n == tries
		if t.refused && last {
			return k.fail("Connection refused by server")
		}
		if !k.answered(t) && !k.wait(tryInterval, t.done) {
			return Result{Exit: abandoned}
		}
		switch answered := k.answered(t); {
		case !answered && last:
			return k.fail(timedOut)
		case !answered:
			k.printWaitLine(t.refused)
		case t.threshold == "" || last || tries <= 0 && n >= 6 && k.cluster.volclava():
			return t.result
		default:
			k.print(Result{Stderr: t.threshold + ": Pending job threshold reached. Retrying in 60 seconds...\n"})
			if !k.wait(thresholdInterval, nil) {
				return Result{Exit: abandoned}
			}
		}
	}
}

func (k *call) printWaitLine(down bool) {
	line := stillWorking
	if k.cluster.volclava() {
		line = "batch system daemon not responding ... still trying"
	} else if down {
		line = "LSF is down. Please wait ..."
	}
	if k.cluster.opts.Quirks.WaitLinesOnStdout {
		k.print(Result{Stdout: line + "\n"})
	} else {
		k.print(Result{Stderr: line + "\n"})
	}
}

// wait returns after d or when done is closed. It reports whether the caller
// is still there.
func (k *call) wait(d time.Duration, done <-chan struct{}) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-done:
		case <-k.ctx.Done():
		case <-k.cluster.ctx.Done():
		}
	}
	deadline, bounded := k.ctx.Deadline()
	if bounded && !time.Now().Before(deadline) {
		<-k.ctx.Done() // A deadline wins a tie, so that runs repeat.
	}
	return k.ctx.Err() == nil && !k.cluster.closed()
}

// sudo returns the command that a sudo command line runs.
func sudo(cmd Command) (Command, error) {
	opts, rest, err := parseOptions(cmd.Args[1:], "E n H -preserve-env -non-interactive u: -user:")
	if err != nil {
		return cmd, err
	}
	var env []string
	for _, pair := range cmd.Env {
		if opts.has("E") || opts.has("-preserve-env") || envName(pair) == "PATH" {
			env = append(env, pair)
		}
	}
	for ; len(rest) > 0 && strings.Contains(rest[0], "="); rest = rest[1:] {
		env = setenv(env, rest[0])
	}
	if len(rest) == 0 {
		return cmd, fmt.Errorf("usage: sudo [-En] [-u user] [VAR=value] command")
	}
	cmd.User, cmd.Args, cmd.Env = cmp.Or(opts.get("u"), opts.get("-user"), "root"), rest, env
	return cmd, nil
}
