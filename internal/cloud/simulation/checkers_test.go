package simulation

import (
	"bytes"
	"fmt"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

type eventKind string

const (
	launched    eventKind = "launched"
	terminated  eventKind = "terminated"
	closedHost  eventKind = "closed"
	openedHost  eventKind = "opened"
	removedHost eventKind = "removed"
	requeued    eventKind = "requeued"
)

// event is something that was truly done, with the facts of that moment.
type event struct {
	at      time.Time
	kind    eventKind
	machine *machine
	// jobs were on the host. working says that its machine was alive, and
	// reported that the dispatcher had been told of its loss.
	jobs              int
	working, reported bool

	// After a launch: all our nodes, those of them that are still booting, and
	// the jobs that have been shown as waiting since the first of those was decided on.
	nodes               []*machine
	booting, jobsWaited int
}

func (w *world) record(e event) {
	e.at = time.Now()
	w.history = append(w.history, e)
}

func (w *world) recordLaunch() {
	e := event{kind: launched, machine: w.machines[len(w.machines)-1], nodes: w.nodes()}
	since := time.Now()
	for _, m := range e.nodes {
		if m.Phase == cloud.Alive && !m.joinsAt.IsZero() && !w.looksBusy(m) {
			e.booting++
			if m.decided.Before(since) {
				since = m.decided
			}
		}
	}
	since = since.Add(-w.settings.PollInterval) // The demand was read as that pass began.
	for _, j := range w.jobs {
		if !j.shown.Before(since) {
			e.jobsWaited++
		}
	}
	w.record(e)
}

// looksBusy reports whether a booting machine's name still has the jobs of one
// that the cloud never listed. No scaler can tell that they are not its own.
func (w *world) looksBusy(m *machine) bool {
	h := w.host(m.Name)
	return h != nil && len(h.jobs) > 0 && !h.machine.listed
}

// firstSaved returns when the scaler first wrote a token down. That can be long
// before the call that works.
func (w *world) firstSaved(token string) time.Time {
	for _, save := range w.saves {
		if bytes.Contains(save.data, []byte(token)) {
			return save.at
		}
	}
	return time.Now()
}

func (w *world) events(kind eventKind) (found []event) {
	for _, e := range w.history {
		if e.kind == kind {
			found = append(found, e)
		}
	}
	return found
}

// checkers has one for each promise. Each returns how it was broken, or "". They
// are run when the work is done and the scaler has had time to clear up.
var checkers = map[string]func(*world) string{
	"no instance leaked":          checkLeaks,
	"none launched twice":         checkDoubles,
	"none terminated under a job": checkJobs,
	"no cap exceeded":             checkCaps,
	"nothing else touched":        checkStrangers,
}

func (w *world) broken() map[string]string {
	faults := map[string]string{}
	for promise, check := range checkers {
		if fault := check(w); fault != "" {
			faults[promise] = fault
		}
	}
	return faults
}

func checkLeaks(w *world) string {
	counts := map[string]int{}
	for _, m := range w.nodes() {
		counts[m.Marks.Pool]++
		if counts[m.Marks.Pool] > w.settings.Pools[m.Marks.Pool].MinNodes || m.Phase == cloud.Stopped {
			return fmt.Sprintf("%s is still %s", m.ID, m.Phase)
		}
	}
	return ""
}

// checkDoubles holds that each booting node has a job of its own to thank, or
// its pool's minimum.
func checkDoubles(w *world) string {
	minimum := w.added
	for _, pool := range w.settings.Pools {
		minimum += pool.MinNodes
	}
	for _, e := range w.events(launched) {
		if e.booting > e.jobsWaited+minimum {
			return fmt.Sprintf("with %s, %d nodes were booting for %d jobs", e.machine.ID, e.booting, e.jobsWaited)
		}
	}
	return ""
}

func checkJobs(w *world) string {
	for _, e := range w.history {
		if e.jobs > 0 && (e.kind == terminated || e.kind == removedHost && e.working) {
			return fmt.Sprintf("%s was %s under %d jobs", e.machine.ID, e.kind, e.jobs)
		}
	}
	return ""
}

func checkCaps(w *world) string {
	limits := w.settings.Limits
	for _, e := range w.events(launched) {
		price, counts := 0.0, map[string]int{}
		for _, m := range e.nodes {
			pool := w.settings.Pools[m.Marks.Pool]
			if t := pool.Types[m.Market.Type]; m.Market.Spot {
				price += t.SpotPrice
			} else {
				price += t.Price
			}
			counts[m.Marks.Pool]++
			if counts[m.Marks.Pool] > pool.MaxNodes {
				return fmt.Sprintf("%s passed its pool's cap", e.machine.ID)
			}
		}
		if limits.Nodes > 0 && len(e.nodes) > limits.Nodes || limits.PricePerHour > 0 && price > limits.PricePerHour+1e-9 {
			return fmt.Sprintf("with %s, %d nodes cost %.2f", e.machine.ID, len(e.nodes), price)
		}
	}
	return ""
}

// checkStrangers lets a dead machine's host be touched, since the name may by
// then be one of our nodes'.
func checkStrangers(w *world) string {
	for _, e := range w.history {
		if m := e.machine; e.kind != requeued && !m.isNode() && (m.endedAt.IsZero() || m.endedAt.After(e.at)) {
			return fmt.Sprintf("%s, which is not our node, was %s", m.ID, e.kind)
		}
	}
	return ""
}
