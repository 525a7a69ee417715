package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	noMatch          = "No matching job found"
	alreadyFinished  = "Job has already finished"
	permissionDenied = "User permission denied"
	filterOptions    = " J: q: u: g: m:"
)

// filter selects jobs by the options that bjobs and bkill share.
type filter struct{ user, name, queue, group, host string }

func newFilter(r *request, opts optionList) filter {
	return filter{cmp.Or(opts.get("u"), r.User), opts.get("J"), opts.get("q"), opts.get("g"), opts.get("m")}
}

func (f filter) selects(j *job) bool {
	return (f.user == "all" || f.user == j.User) &&
		(f.name == "" || j.hasName(f.name)) &&
		(f.queue == "" || f.queue == j.Queue) &&
		(f.host == "" || f.host == j.Host) &&
		(f.group == "" || strings.HasPrefix(j.options.get("g")+"/", strings.TrimSuffix(f.group, "/")+"/"))
}

func parseIDs(args []string) ([]int, error) {
	ids := make([]int, len(args))
	for i, arg := range args {
		id, err := strconv.ParseUint(arg, 10, 31)
		if err != nil {
			return nil, words(arg + ": Illegal job ID.")
		}
		ids[i] = int(id)
	}
	return ids, nil
}

// targets returns the ids that a command acts on: 0 stands for every match,
// and no id for the latest.
func (c *Cluster) targets(r *request, opts optionList, args []string) ([]jobRef, error) {
	ids, err := c.parseRefs(args)
	f := newFilter(r, opts)
	switch {
	case err != nil || len(ids) > 0 && !slices.Contains(ids, jobRef{}):
		return ids, err
	case len(ids) == 0 && f == filter{user: r.User} && !opts.has("u"):
		return nil, words("Job ID or one of '-m', '-u', '-q', '-g' and '-J' must be specified.")
	case r.trouble != "":
		return nil, words(r.trouble)
	}
	var found []jobRef
	for _, j := range c.jobs {
		if !j.Status.Finished() && f.selects(j) {
			found = append(found, j.ref())
		}
	}
	switch {
	case found == nil:
		return nil, words(noMatch)
	case len(ids) == 0:
		return found[len(found)-1:], nil
	}
	return found, nil
}

// eachJob calls act for every target that the user may act on, and prints a
// line for each. act returns why it failed, if it did.
func (c *Cluster) eachJob(r *request, opts optionList, args []string, doing string, act func(*job) string) Result {
	ids, err := c.targets(r, opts, args)
	if err != nil {
		return failure("%v", err)
	}
	var stdout, stderr strings.Builder
	exit := 0
	for _, id := range ids {
		j := c.find(id)
		why := c.obstacle(r, j)
		if why == "" && r.fault.Kind != Lie {
			why = act(j)
		}
		if why == "" {
			fmt.Fprintf(&stdout, "Job <%v> is being %s\n", id, doing)
		} else {
			fmt.Fprintf(&stderr, "Job <%v>: %s\n", id, why)
			exit = failed
		}
	}
	return Result{stdout.String(), stderr.String(), exit}
}

// obstacle says why a request cannot act on j, which may be nil, if so.
func (c *Cluster) obstacle(r *request, j *job) string {
	switch {
	case r.trouble != "":
		return r.trouble
	case j == nil:
		return noMatch
	case j.User != r.User && !c.isAdmin(r.User):
		return permissionDenied
	case j.Status.Finished():
		return alreadyFinished
	}
	return ""
}

func (c *Cluster) bkill(r *request) Result {
	opts, args, err := parseOptions(r.Args[1:], "r b s: C:"+filterOptions)
	if err != nil {
		return c.usage(r, err)
	}
	if opts.has("s") {
		sig := parseSignal(opts.get("s"))
		if sig == 0 {
			return failure("%s: Illegal signal value", opts.get("s"))
		}
		return c.eachJob(r, opts, args, "signaled", func(j *job) string { return c.sendSignal(j, sig, r.User) })
	}
	force := opts.has("r") && (c.isAdmin(r.User) || !c.opts.Quirks.NoUserForceKill)
	bulk := opts.has("b") && !force
	result := c.eachJob(r, opts, args, "terminated", func(j *job) string {
		if !bulk {
			return c.kill(j, r.User, force)
		}
		j.ExitReason = cmp.Or(j.ExitReason, "TERM_BUCKET_KILL")
		if c.kill(j, r.User, false); j.Starts == 0 {
			c.forget(j)
		}
		return ""
	})
	switch {
	case !bulk:
		return result
	case result.Stdout != "":
		return Result{Stderr: "The requested operation is in progress.\n"}
	}
	first, _, _ := strings.Cut(result.Stderr, "\n")
	if _, why, ok := strings.Cut(first, ">: "); ok {
		first = why
	}
	return failure("%s", first)
}

func parseSignal(text string) syscall.Signal {
	if n, ok := parseCount(text, 1); ok && n < 32 {
		return syscall.Signal(n)
	}
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
}

func (c *Cluster) kill(j *job, by string, force bool) (failure string) {
	killer := "OWNER"
	if by != j.User {
		killer = "ADMIN"
	}
	if j.ExitReason = cmp.Or(j.ExitReason, "TERM_"+killer); force {
		j.ExitReason = "TERM_FORCE_" + killer
	}
	c.record(j, Event{Kind: JobKilled, By: by})
	c.noteRequest(j, "KILL", by)
	p := j.process
	switch {
	case p == nil || force:
		c.finish(j, Exited, 0)
	case !p.host.reachable() && c.volclava():
		c.finish(j, Exited, 0)
		failure = "Operation is in progress"
	case !p.host.reachable():
		c.setStatus(j, Zombie)
	}
	if p != nil {
		c.onHost(p, func() { c.terminate(p, by) })
	}
	return failure
}

func (c *Cluster) sendSignal(j *job, sig syscall.Signal, by string) (failure string) {
	switch p := j.process; {
	case sig == syscall.SIGSTOP:
		c.suspend(j, UserSuspended, by)
	case sig == syscall.SIGCONT:
		c.resume(j, by)
	case sig == syscall.SIGKILL, p == nil && (sig == syscall.SIGINT || sig == syscall.SIGTERM):
		failure = c.kill(j, by, false)
		if p != nil {
			c.onHost(p, func() { c.signal(p, sig, by) })
		}
	case p == nil:
		return "Job has not started yet"
	default:
		c.onHost(p, func() { c.signal(p, sig, by) })
	}
	return failure
}

func (c *Cluster) brequeue(r *request) Result {
	opts, args, err := parseOptions(r.Args[1:], "J: u:")
	if err != nil {
		return c.usage(r, err)
	}
	return c.eachJob(r, opts, args, "requeued", func(j *job) string {
		return when(!c.beginRequeue(j, r.User), "Job has not started yet")
	})
}

func (c *Cluster) bstop(r *request) Result   { return c.signalCommand(r, syscall.SIGSTOP, "stopped") }
func (c *Cluster) bresume(r *request) Result { return c.signalCommand(r, syscall.SIGCONT, "resumed") }

func (c *Cluster) signalCommand(r *request, sig syscall.Signal, doing string) Result {
	opts, args, err := parseOptions(r.Args[1:], filterOptions)
	if err != nil {
		return c.usage(r, err)
	}
	return c.eachJob(r, opts, args, doing, func(j *job) string { return c.sendSignal(j, sig, r.User) })
}
