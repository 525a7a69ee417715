package fakelsf

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// controlCommand gives a shell the methods of Cluster.
const controlCommand = "fakectl"

const controlUsage = `fakectl spoils and inspects the simulated LSF cluster on this PATH.

Usage:
  fakectl inject COMMAND FAULT [--times N|always] [--for DURATION] [--text TEXT]
  fakectl clear                       drop the faults that have not struck yet
  fakectl daemon up|down|stalled      set the state of mbatchd
  fakectl host NAME ok|closed|unreachable|down
  fakectl join NAME CPUS MEMORY_MIB [RESOURCE...]
  fakectl leave NAME                  drop a host, and end its jobs
  fakectl queue NAME open|closed|inactive
  fakectl end ID CODE [TERM_REASON]   end a job at once
  fakectl suspend|resume|requeue ID   do to a job what LSF may do by itself
  fakectl forget ID                   make a job vanish without a trace
  fakectl pend ID [REASON]            keep a job pending for REASON, or let it go
  fakectl jobs                        list what is true, whatever bjobs says
  fakectl history                     list all that has happened

Faults of any command (--for is 25s unless set):
  slow                wait --for first
  hang                never answer, do nothing
  hang-and-land       never answer, take effect after --for
  land-late           report a time-out, take effect after --for
  stall               mbatchd is stalled for --for; each try takes effect
  refuse              fail with --text, do nothing
  lose-reply          take effect, then fail with --text
  lie                 report success, do nothing
  silent              take effect, print nothing
  cut                 lose the second half of stdout
  banner              print --text first, on both streams
  wait-lines          print "Please wait" lines on stdout first
  not-installed       exit 127
  sudo-denied         sudo asks for a password
Faults of bsub:
  esub                a site hook refuses with --text
  refuse-exit-zero    refuse with --text, yet exit 0
  pending-limit       the pending job threshold is reached
Faults of bjobs:
  stale               answer as things stood --for ago
  omit                leave out the jobs named --text, or every second job
  outage-looks-empty  print a valid empty list, and a time-out on stderr
  unknown-field       reject the field --text
  broken-json         add a job whose name is not escaped

Example:
  fakectl inject bsub lose-reply; bsub sleep 60; bjobs
`

var errUsage = errors.New("wrong arguments; see `fakectl --help`")

func (c *Cluster) fakectl(cmd Command) Result {
	args := cmd.Args[1:]
	if len(args) == 0 || args[0] == "help" || slices.Contains(args, "-h") || slices.Contains(args, "--help") {
		return Result{Stdout: controlUsage}
	}
	var out strings.Builder
	if err := c.obey(&out, args[0], args[1:]); err != nil {
		return Result{Stderr: fmt.Sprintf("fakectl %s: %v\n", args[0], err), Exit: 2}
	}
	return Result{Stdout: out.String()}
}

func (c *Cluster) obey(out io.Writer, verb string, args []string) error {
	switch n := len(args); {
	case verb == "inject" && n >= 2:
		return c.injectFromShell(args[0], FaultKind(args[1]), args[2:])
	case verb == "daemon" && n == 1:
		return c.SetDaemon(DaemonState(args[0]))
	case verb == "host" && n == 2:
		return c.SetHost(args[0], HostState(args[1]))
	case verb == "join" && n >= 3:
		return c.addHostFromShell(args[0], args[1:])
	case verb == "leave" && n == 1:
		return c.RemoveHost(args[0])
	case verb == "queue" && n == 2:
		return c.SetQueue(args[0], QueueState(args[1]))
	case verb == "clear" && n == 0:
		c.ClearFaults()
	case verb == "history" && n == 0:
		for _, e := range c.History() {
			fmt.Fprintln(out, e)
		}
	case verb == "jobs" && n == 0:
		const layout = "%-7v %-10v %-5v %-10v %-6v %-5v %-9v %v\n"
		fmt.Fprintf(out, layout, "JOBID", "USER", "STAT", "HOST", "STARTS", "ALIVE", "FORGOTTEN", "JOB_NAME")
		for _, j := range c.Jobs() {
			fmt.Fprintf(out, layout, jobRef{j.ID, j.Index}, j.User, j.Status, j.Host+when(j.Host == "", "-"), j.Starts, j.Alive, j.Forgotten, j.Name)
		}
	case n > 0:
		return c.obeyOnJob(verb, args[0], args[1:])
	default:
		return errUsage
	}
	return nil
}

func (c *Cluster) obeyOnJob(verb, idText string, args []string) error {
	id, err := strconv.Atoi(idText)
	plain := map[string]func(int) error{"suspend": c.Suspend, "resume": c.Resume, "requeue": c.Requeue, "forget": c.Forget}
	switch {
	case err != nil:
	case plain[verb] != nil && len(args) == 0:
		return plain[verb](id)
	case verb == "pend":
		return c.SetPendReason(id, strings.Join(args, " "))
	case verb == "end" && len(args) > 0:
		if code, ok := parseCount(args[0], 0); ok {
			return c.End(id, code, strings.Join(args[1:], " "))
		}
	}
	return errUsage
}

func (c *Cluster) injectFromShell(command string, kind FaultKind, args []string) error {
	f, n := Fault{Kind: kind}, 1
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.DurationVar(&f.Duration, "for", 0, "")
	flags.StringVar(&f.Text, "text", "", "")
	flags.Func("times", "", func(text string) error {
		var ok bool
		if n, ok = parseCount(text, 1); text == "always" {
			n = -1
		} else if !ok {
			return errors.New(`want a number above 0, or "always"`)
		}
		return nil
	})
	if err := oneOf(command, slices.Sorted(maps.Keys(programs))...); err != nil {
		return err
	}
	if err := errors.Join(oneOf(kind, FaultKinds(command)...), flags.Parse(args)); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return errUsage
	}
	c.Inject(command, n, f)
	return nil
}
