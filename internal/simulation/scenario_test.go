package simulation

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// A scenario suite plays scripted stories on one kind of upstream.
type scenarios struct{ site func(*world) site }

// SetUpTest leaves out, with -short, what takes minutes under the race detector.
func (s scenarios) SetUpTest(c *check.C) {
	if testing.Short() && slices.ContainsFunc(large, func(name string) bool { return strings.HasSuffix(c.TestName(), name) }) {
		c.Skip("-short")
	}
}

// large names the scenarios of hundreds of containers or polls.
var large = []string{
	"TestABadHostIsAvoided", "TestABadHostCostsNoContainerWithoutLimits", "TestWhenEveryHostIsBadNothingIsCancelled",
	"TestABlockedQueueStarvesNoOther", "TestAnUrgentContainerTakesTheNextFreeSlot", "TestEveryBsubFails",
	"TestALongTimeWithAWrongQueueName", "TestALongTimeWithoutLSF",
}

// play runs a script, and holds it to the promises too.
func (s scenarios) play(c *check.C, site setup, script func(*world)) *world {
	// A world mostly runs one goroutine at a time, so a second thread would only look for work.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	site.site, site.quiet = s.site, true
	w := simulate(rootT, site, func(w *world) {
		w.pass(poll / 10)
		script(w)
	})
	c.Check(w.verdict(), check.Equals, "")
	return w
}

func slots(hostCount, cpus int) fakelsf.Options {
	return fakelsf.Options{Hosts: hosts(hostCount, cpus), Queues: []fakelsf.Queue{{Name: "normal"}, {Name: "other"}}}
}

// commands returns the runs of one LSF command so far.
func (w *world) commands(name string) []fakelsf.Event {
	return slices.DeleteFunc(w.cluster.History(), func(ev fakelsf.Event) bool {
		return ev.Kind != fakelsf.CommandEnded || ev.Command.Args[0] != name
	})
}

func (w *world) setLSFFault(f func(fakelsf.Command) fakelsf.Fault) {
	w.locked(func() { w.lsfFault = f })
}

// refuse makes every run of one command fail in some way.
func (w *world) refuse(command string, f fakelsf.Fault) {
	w.setLSFFault(func(cmd fakelsf.Command) fakelsf.Fault {
		if cmd.Args[0] != command {
			return fakelsf.Fault{}
		}
		return f
	})
}

func (w *world) logLines() (n int) {
	w.locked(func() { n = strings.Count(w.log.String(), "\n") })
	return n
}

// reasons counts the containers that have each reason.
func (w *world) reasons() map[dispatch.Reason]int {
	counts := map[dispatch.Reason]int{}
	for _, n := range w.dispatcher.Status().Counts {
		counts[n.Reason] += n.Count
	}
	return counts
}

func (w *world) mostAttempts() (n int) {
	for _, st := range w.truth() {
		n = max(n, st.attempts)
	}
	return n
}
