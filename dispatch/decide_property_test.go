package dispatch

import (
	"flag"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// holds checks a property of many generated cases, the same ones in every run
// unless -rapid.seed says otherwise.
func holds(t *testing.T, cases int, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(cases), "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
			defer func() { _ = f.Value.Set(f.DefValue) }()
		}
	}
	rapid.Check(t, property)
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func perhaps(t *rapid.T, label string) bool { return oneOf(t, label, false, false, true) }

func someTime(t *rapid.T, label string) time.Duration {
	return oneOf(t, label, 0, poll, 3*poll, settle-1, settle, 4*settle, time.Hour)
}

// someFacts draws facts, including many that no real history leads to.
func someFacts(t *rapid.T) *facts {
	ago := func(label string) moment { return now.plus(-someTime(t, label)) }
	f := factsOf(oneOf(t, "state", Locked, Locked, Running, Queued, Complete, Cancelled, NotFound))
	f.Priority, f.Foreign = oneOf[int64](t, "priority", 1, 1, 0), f.State.held() && perhaps(t, "foreign")
	f.currency = currency{asOf: ago("as of"), changedAt: ago("changed"), justRead: !perhaps(t, "unread")}
	f.listedAt, f.listingFresh, f.stuckFor, f.pendedFor = ago("listed"), !perhaps(t, "old listing"), someTime(t, "stuck"), someTime(t, "pended")
	f.rules.PendingTime, f.spec.ChecksLock = oneOf(t, "pending time", 0, 5*settle), !perhaps(t, "unchecked")
	f.sizedAfter = someTime(t, "sized")
	*f.hosts = newHostSizes(oneOf(t, "hosts", nil, []Size{small}, []Size{large}, []Size{small, unsized}))
	for i := range oneOf(t, "jobs", 1, 1, 0, 2) {
		job := queue.Job{ID: strconv.Itoa(i + 1), Phase: oneOf(t, "phase", queue.Pending, queue.Running, queue.Unreachable)}
		if job.Phase == queue.Pending {
			job.Wait = oneOf(t, "wait", queue.WaitBusy, queue.WaitNoHost, queue.WaitNever, queue.WaitHeld, "")
		}
		f.alive = append(f.alive, job)
	}
	if perhaps(t, "searching") {
		f.searches = []search{{job: queue.Job{ID: "9", Phase: oneOf(t, "sought", queue.Accepted, queue.Missing)}, at: ago("search")}}
	}
	if perhaps(t, "killed") {
		killed(oneOf(t, "rounds", 1, 5), someTime(t, "kill"))(f)
	}
	if perhaps(t, "backing off") {
		f.retryAt = now.plus(settle)
	}
	f.hadJob, f.keepLock, f.rival = f.mayHaveJob() || perhaps(t, "had a job"), perhaps(t, "keep lock"), perhaps(t, "rival")
	f.endangered, f.excluded, f.withdrawn = perhaps(t, "endangered"), perhaps(t, "excluded"), perhaps(t, "withdrawn")
	f.shutOut = f.excluded && perhaps(t, "shut out")
	return f
}

func TestWhatNoDecisionDoes(t *testing.T) {
	holds(t, 5000, func(t *rapid.T) {
		f := someFacts(t)
		d := decide(f)
		wanted := f.ours() && f.Priority > 0
		kills := func(phase queue.Phase) bool {
			return d.action == kill && slices.ContainsFunc(d.jobs, func(j queue.Job) bool { return j.Phase == phase })
		}
		for mistake, made := range map[string]bool{
			"submits beside a job":              (d.action == lock || d.action == submit || d.action == resubmit) && f.mayHaveJob(),
			"touches another's container":       f.Foreign && d.action != wait && d.action != read && d.action != retire,
			"writes without reading":            (d.action == unlock || d.action == cancel || d.action == finish) && !f.justRead,
			"finishes beside a job":             d.action == finish && f.mayHaveJob(),
			"unlocks beside a job that can run": d.action == unlock && f.mayHaveJob() && (!f.spec.ChecksLock || !f.awaitsStart()),
			"cancels a held Locked container":   d.action == cancel && f.Priority == 0 && f.State == Locked,
			"gives up a lock beside a rival":    f.rival && (d.action == unlock || d.action == cancel),
			"kills wanted work":                 wanted && (kills(queue.Running) || kills(queue.Unreachable)),
			"kills every copy":                  wanted && d.action == kill && len(d.jobs) >= len(f.alive),
			"kills by a missing job's id":       kills(queue.Missing),
			"kills by an old listing":           d.action == kill && !f.listingFresh,
			"forces before the end":             d.force && (!f.State.finished() || !f.beyondReach()),
			"kills or ends with no reason":      (d.action == kill || d.action == cancel || d.action == finish || d.action == unlock) && d.reason == "",
		} {
			if made {
				t.Fatalf("%s: %v (%s)", mistake, d.action, d.reason)
			}
		}
	})
}

func TestADecisionStandsUntilItsRecheck(t *testing.T) {
	holds(t, 5000, func(t *rapid.T) {
		f := someFacts(t)
		first, passed := decide(f), someTime(t, "passed")
		later := *f
		later.now, later.stuckFor = now.plus(passed), f.stuckFor+passed
		if countsAsPending(f.job()) {
			later.pendedFor += passed
		}
		if passed > 0 { // Snapshots have come, or ceased to.
			later.listedAt, later.listingFresh = later.now, !perhaps(t, "listing lapses")
		}
		if first.recheckAt != 0 && later.now >= first.recheckAt {
			return
		}
		second := decide(&later)
		first.recheckAt, second.recheckAt = 0, 0
		if !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v became %+v after %v, with no recheck", first, second, passed)
		}
	})
}
