package dispatch

import (
	"os"
	"strings"
	"testing"
	"time"
	"unique"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// The loop as a whole is tested by internal/simulation.
func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const (
	now    = 100 * time.Hour
	poll   = 10 * time.Second
	settle = 6 * poll
)

// A fact changes one thing about a view.
type fact func(*view)

func jobs(phases ...queue.Phase) fact {
	return func(v *view) {
		for i, phase := range phases {
			v.alive, v.hadJob = append(v.alive, queue.Job{ID: string(rune('1' + i)), Phase: phase}), true
		}
	}
}

func waiting(w queue.Wait, d time.Duration) fact {
	return func(v *view) { jobs(queue.Pending)(v); v.alive[0].Wait, v.stuckFor, v.pendedFor = w, d, d }
}

func sought(phase queue.Phase, ago time.Duration) fact {
	return func(v *view) { v.searches = []search{{job: queue.Job{ID: "1", Phase: phase}, at: now - ago}} }
}

func killed(rounds int, ago time.Duration) fact {
	return func(v *view) { v.kills = &kills{ids: []string{"1"}, rounds: rounds, at: now - ago} }
}

func changedAgo(d time.Duration) fact { return func(v *view) { v.changed = now - d } }

func among(hosts ...Size) fact { return func(v *view) { *v.hosts = newHostSizes(hosts) } }

var (
	onHold  fact = func(v *view) { v.Priority = 0 }
	unread  fact = func(v *view) { v.read = false }
	jobOver fact = func(v *view) { v.hadJob, v.ended = true, &queue.Job{ID: "1", Phase: queue.Ended} }
	small        = Size{CPUs: 2, Memory: 1 << 30, Scratch: Unknown}
	large        = Size{CPUs: 8, Memory: 1 << 40, Scratch: Unknown}
	unsized      = Size{CPUs: Unknown, Memory: Unknown, Scratch: Unknown}
)

func (s *Suite) TestDecide(c *check.C) {
	for _, tc := range []struct {
		name   string
		state  State
		facts  []fact
		action action
		reason Reason
		kills  string
	}{
		{"never asked for", "", []fact{jobs(queue.Running)}, read, "", ""},
		{"out of date", Running, []fact{jobOver, func(v *view) { v.stale = true }}, read, "", ""},
		{"another's", Running, []fact{jobs(queue.Running), onHold, func(v *view) { v.Foreign = true }}, wait, ReasonForeign, ""},

		{"cleaning up", Complete, []fact{jobs(queue.Running)}, wait, ReasonLeftover, ""},
		{"cleaning up for too long", Complete, []fact{jobs(queue.Running), changedAgo(settle)}, kill, ReasonLeftover, "1"},
		{"pending before the end", Cancelled, []fact{jobs(queue.Pending)}, wait, ReasonLeftover, ""},
		{"pending after the end", Cancelled, []fact{jobs(queue.Pending), changedAgo(poll)}, kill, ReasonLeftover, "1"},
		{"cancelled by us", Cancelled, []fact{jobs(queue.Running), func(v *view) { v.verdict = unique.Make(Explanation{}) }}, kill, ReasonLeftover, "1"},
		{"requeued, with a job", Queued, []fact{jobs(queue.Running)}, wait, ReasonLeftover, ""},
		{"requeued, and long unread", Queued, []fact{jobs(queue.Running), unread, func(v *view) { v.asOf -= settle }}, read, "", ""},
		{"not found once", NotFound, []fact{jobs(queue.Running)}, wait, ReasonNotFound, ""},
		{"not found twice", NotFound, []fact{jobs(queue.Running), changedAgo(settle)}, kill, ReasonNotFound, "1"},

		{"priority zero", Running, []fact{jobs(queue.Unreachable), onHold}, kill, ReasonNotWanted, "1"},
		{"just killed", Running, []fact{jobs(queue.Running), onHold, killed(1, 2*poll)}, wait, ReasonNotWanted, ""},
		{"killed again", Running, []fact{jobs(queue.Running), onHold, killed(1, 3*poll)}, kill, ReasonNotWanted, "1"},
		{"beyond reach", Running, []fact{jobs(queue.Running), onHold, killed(5, poll)}, cancel, ReasonNotWanted, ""},
		{"beyond reach, and finished", Cancelled, []fact{jobs(queue.Running), killed(5, 3*poll)}, kill, ReasonLeftover, "1 by force"},
		{"beyond reach, and requeued", Queued, []fact{jobs(queue.Running), killed(5, 3*poll)}, kill, ReasonLeftover, "1"},
		{"an old snapshot's id", Running, []fact{jobs(queue.Running), onHold, func(v *view) { v.current = false }}, wait, ReasonNotWanted, ""},
		{"a job just accepted", Locked, []fact{sought(queue.Accepted, 0), onHold}, kill, ReasonNotWanted, "1"},
		{"a missing job's id", Locked, []fact{sought(queue.Missing, 0), onHold}, wait, ReasonNotWanted, ""},
		{"on hold, with no job", Locked, []fact{onHold}, unlock, ReasonNotWanted, ""},

		{"accepted", Locked, []fact{sought(queue.Accepted, poll)}, wait, ReasonSubmitted, ""},
		{"running before a snapshot has its job", Running, []fact{sought(queue.Accepted, poll)}, wait, ReasonRunning, ""},
		{"missing", Running, []fact{sought(queue.Missing, poll)}, wait, ReasonSeekingJob, ""},
		{"running", Running, []fact{jobs(queue.Running)}, wait, ReasonRunning, ""},
		{"suspended", Running, []fact{jobs(queue.Suspended)}, wait, ReasonSuspended, ""},
		{"pending copies", Locked, []fact{jobs(queue.Pending, queue.Pending, queue.Pending)}, kill, ReasonDuplicate, "23"},
		{"a started copy", Locked, []fact{jobs(queue.Pending, queue.Running, queue.Running)}, kill, ReasonDuplicate, "1"},
		{"a copy that started as it was killed", Locked, []fact{jobs(queue.Running, queue.Pending), killed(1, poll)}, wait, ReasonStarting, ""},
		{"copies, one of which must have started", Running, []fact{jobs(queue.Pending, queue.Pending)}, wait, ReasonRunning, ""},

		{"too big, so far", Locked, []fact{waiting(queue.WaitNoHost, settle-1), among(small)}, wait, ReasonNoSuitableHost, ""},
		{"too big", Locked, []fact{waiting(queue.WaitNoHost, settle), among(small)}, cancel, ReasonTooBig, ""},
		{"fits a host", Locked, []fact{waiting(queue.WaitNoHost, now), among(small, large)}, wait, ReasonNoSuitableHost, ""},
		{"fits a declared type", Locked, []fact{waiting(queue.WaitNoHost, now), among(small), func(v *view) { v.spec.Fits = true }}, wait, ReasonNoSuitableHost, ""},
		{"lacks a GPU", Locked, []fact{waiting(queue.WaitNoHost, settle), among(large), func(v *view) { v.spec.GPUs = 1 }}, cancel, ReasonTooBig, ""},
		{"hosts never told", Locked, []fact{waiting(queue.WaitNoHost, now)}, wait, ReasonNoSuitableHost, ""},
		{"hosts cannot be told", Locked, []fact{waiting(queue.WaitNoHost, settle), func(v *view) { v.hosts.unsupported = true }}, cancel, ReasonTooBig, ""},
		{"in its grace time", Locked, []fact{waiting(queue.WaitNoHost, 29*time.Minute), among(small, unsized)}, wait, ReasonNoSuitableHost, ""},
		{"past its grace time", Locked, []fact{waiting(queue.WaitNoHost, 30*time.Minute), among(small, unsized)}, cancel, ReasonTooBig, ""},
		{"too big, but the scheduler does not say so", Locked, []fact{waiting("", now), among(small)}, wait, ReasonNoSuitableHost, ""},
		{"can never start", Locked, []fact{waiting(queue.WaitNever, settle)}, cancel, ReasonCannotStart, ""},
		{"pending too long", Locked, []fact{waiting(queue.WaitBusy, time.Hour), func(v *view) { v.opts.Limits.PendingTime = time.Hour }}, cancel, ReasonPendingTooLong, ""},

		{"locked, with no job yet", Locked, nil, submit, "", ""},
		{"unrunnable", Locked, []fact{func(v *view) { v.spec.Unrunnable = "no" }}, cancel, ReasonUnrunnable, ""},
		{"refused for good", Locked, []fact{func(v *view) { v.refusal = &refusal{final: true} }}, cancel, ReasonRefused, ""},
		{"job over, container not read since", Running, []fact{jobOver, unread}, read, "", ""},
		{"job over before the start", Locked, []fact{jobOver}, unlock, ReasonJobEnded, ""},
		{"job over through the site's fault", Locked, []fact{jobOver, func(v *view) { v.keepLock = true }}, resubmit, "", ""},
		{"job over after it ran unseen", Locked, []fact{jobOver, func(v *view) { v.starter, v.ended.Started = true, true }}, start, "", ""},
		{"job over", Running, []fact{jobOver}, finish, ReasonJobEnded, ""},
		{"job over, backing off", Running, []fact{jobOver, func(v *view) { v.retryAt = now + 1 }}, wait, ReasonJobEnded, ""},
		{"job kept by the back end", Queued, []fact{func(v *view) { v.leftover = []queue.Job{{ID: "1"}} }}, release, ReasonLeftover, "1"},
		{"queued", Queued, nil, lock, "", ""},
		{"queued, on hold", Queued, []fact{onHold}, retire, ReasonOnHold, ""},
	} {
		opts := Options{}.withDefaults()
		v := view{
			entry: &entry{
				Container: Container{State: tc.state, Priority: 1}, spec: &Spec{Size: Size{CPUs: 4, Memory: 1 << 30, Scratch: 1}},
				read: true, inLine: true, asOf: now, changed: now,
			},
			opts: &opts, now: now, listedAt: now - 1, current: true, hosts: &hostSizes{},
		}
		for _, f := range tc.facts {
			f(&v)
		}
		d, ids := decide(v), ""
		for _, job := range d.jobs {
			ids += job.ID
		}
		if d.force {
			ids += " by force"
		}
		c.Check([]any{d.action.String(), d.reason, ids}, check.DeepEquals, []any{tc.action.String(), tc.reason, tc.kills}, check.Commentf(tc.name))
	}
}

func (s *Suite) TestTheTimelineIsBoundedAndSkipsRewordings(c *check.C) {
	var e entry
	for i := range moment(100) {
		c.Check(e.record(i, Explanation{Reason: Reasons()[i%2], Quote: "3 hosts"}), check.Equals, true)
	}
	c.Check(e.record(100, Explanation{Reason: Reasons()[1], Quote: "4 hosts"}), check.Equals, false)
	why, since := e.latest()
	c.Check([]any{len(e.timeline), why.Quote, since}, check.DeepEquals, []any{timelineLength, "4 hosts", moment(99)})
}

func (s *Suite) TestEveryReasonIsInTheManual(c *check.C) {
	manual, err := os.ReadFile("../docs/reasons.md")
	c.Assert(err, check.IsNil)
	source, err := os.ReadFile("reason.go")
	c.Assert(err, check.IsNil)
	c.Check(Reasons(), check.HasLen, strings.Count(string(source), ` Reason = "`))
	for _, reason := range Reasons() {
		c.Check(strings.Contains(string(manual), "| `"+string(reason)+"` |"), check.Equals, true, check.Commentf("%s", reason))
	}
}
