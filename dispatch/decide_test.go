package dispatch

import (
	"os"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// The loop as a whole is tested by internal/simulation.
func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const (
	now    = moment(100 * time.Hour)
	poll   = 10 * time.Second
	settle = 6 * poll
	ages   = 100 * time.Hour
)

func usualRules() *rules { return new(rulesOf(Options{}.withDefaults())) }

// A fact changes one thing about the facts.
type fact func(*facts)

// factsOf describes a wanted container that has just been read, but for changes.
func factsOf(state State, changes ...fact) *facts {
	f := &facts{
		rules: usualRules(), now: now, Container: Container{State: state, Priority: 1, Attempt: 1},
		currency: currency{justRead: true, asOf: now, changedAt: now},
		spec:     &Spec{Size: Size{CPUs: 4, Memory: 1 << 30, Scratch: 1}, ChecksLock: true},
		inLine:   true, listedAt: now - 1, listingFresh: true, hosts: &hostSizes{},
	}
	for _, change := range changes {
		change(f)
	}
	return f
}

func jobs(phases ...queue.Phase) fact {
	return func(f *facts) {
		for i, phase := range phases {
			f.alive, f.hadJob = append(f.alive, queue.Job{ID: string(rune('1' + i)), Phase: phase}), true
		}
	}
}

func waiting(w queue.Wait, d time.Duration) fact {
	return func(f *facts) {
		jobs(queue.Pending)(f)
		f.alive[0].Wait, f.stuckFor, f.sizedAfter, f.pendedFor = w, d, d, d
	}
}

func sought(phase queue.Phase, ago time.Duration) fact {
	return func(f *facts) { f.searches = []search{{job: queue.Job{ID: "1", Phase: phase}, at: now.plus(-ago)}} }
}

func killed(rounds int, ago time.Duration) fact {
	return func(f *facts) { f.kills = &kills{ids: []string{"1"}, rounds: rounds, at: now.plus(-ago)} }
}

func changedAgo(d time.Duration) fact { return func(f *facts) { f.changedAt = now.plus(-d) } }

func among(hosts ...Size) fact { return func(f *facts) { *f.hosts = newHostSizes(hosts) } }

func sizedAfter(d time.Duration) fact { return func(f *facts) { f.sizedAfter = d } }

func milliCPUs(n int) fact { return func(f *facts) { f.spec.CPUs, f.spec.MilliCPUs = (n+999)/1000, n } }

var (
	stuck        fact = func(f *facts) { f.alive[0].Stuck = true }
	onHold       fact = func(f *facts) { f.Priority = 0 }
	unread       fact = func(f *facts) { f.justRead = false }
	jobOver      fact = func(f *facts) { f.hadJob, f.ended = true, &queue.Job{ID: "1", Phase: queue.Ended} }
	endangered   fact = func(f *facts) { f.endangered = true }
	shutOut      fact = func(f *facts) { f.excluded, f.shutOut = true, true }
	unchecked    fact = func(f *facts) { f.spec.ChecksLock = false }
	keepLock     fact = func(f *facts) { f.keepLock = true }
	jobKept      fact = func(f *facts) { f.kept = []queue.Job{{ID: "1"}} }
	besideRival  fact = func(f *facts) { f.rival = true }
	anotherUsers fact = func(f *facts) { f.searches = []search{{otherUser: "ann"}} }
	unsizedSite  fact = func(f *facts) { f.hosts.unsupported = true }
	small             = Size{CPUs: 2, Memory: 1 << 30, Scratch: Unknown}
	large             = Size{CPUs: 8, Memory: 1 << 40, Scratch: Unknown}
	unsized           = Size{CPUs: Unknown, Memory: Unknown, Scratch: Unknown}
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
		{"out of date", Running, []fact{jobOver, func(f *facts) { f.stale = true }}, read, "", ""},
		{"another's", Running, []fact{jobs(queue.Running), onHold, func(f *facts) { f.Foreign = true }}, wait, ReasonForeign, ""},

		{"stuck", Running, []fact{jobs(queue.Running), stuck}, kill, ReasonStuck, "1"},
		{"stuck, and just killed", Running, []fact{jobs(queue.Running), stuck, killed(1, 0)}, wait, ReasonStuck, ""},
		{"the site's fault never fails it", Locked, []fact{waiting(queue.WaitSite, ages), func(f *facts) { f.rules.PendingTime = poll }}, wait, ReasonSiteFault, ""},
		{"a fraction over a host's whole CPUs", Locked, []fact{waiting(queue.WaitBusy, ages), among(small), milliCPUs(2500)}, wait, ReasonClusterBusy, ""},
		{"a fraction and a CPU over", Locked, []fact{waiting(queue.WaitNoHost, ages), among(Size{2, 1 << 40, 1, 0}), milliCPUs(3500)}, cancel, ReasonTooBig, ""},

		{"cleaning up", Complete, []fact{jobs(queue.Running)}, wait, ReasonLeftover, ""},
		{"cleaning up for too long", Complete, []fact{jobs(queue.Running), changedAgo(settle)}, kill, ReasonLeftover, "1"},
		{"pending before the end", Cancelled, []fact{jobs(queue.Pending)}, wait, ReasonLeftover, ""},
		{"pending after the end", Cancelled, []fact{jobs(queue.Pending), changedAgo(poll)}, kill, ReasonLeftover, "1"},
		{"cancelled by us", Cancelled, []fact{jobs(queue.Running), func(f *facts) { f.endedByUs = true }}, kill, ReasonLeftover, "1"},
		{"requeued, with a job", Queued, []fact{jobs(queue.Running)}, wait, ReasonLeftover, ""},
		{"requeued, and long unread", Queued, []fact{jobs(queue.Running), unread, func(f *facts) { f.asOf = now.plus(-settle) }}, read, "", ""},
		{"not found once", NotFound, []fact{jobs(queue.Running)}, wait, ReasonNotFound, ""},
		{"not found twice", NotFound, []fact{jobs(queue.Running), changedAgo(settle)}, kill, ReasonNotFound, "1"},

		{"priority zero", Running, []fact{jobs(queue.Unreachable), onHold}, kill, ReasonNotWanted, "1"},
		{"just killed", Running, []fact{jobs(queue.Running), onHold, killed(1, 2*poll)}, wait, ReasonNotWanted, ""},
		{"killed again", Running, []fact{jobs(queue.Running), onHold, killed(1, 3*poll)}, kill, ReasonNotWanted, "1"},
		{"beyond reach", Running, []fact{jobs(queue.Running), onHold, killed(5, poll)}, cancel, ReasonNotWanted, ""},
		{"beyond reach, and finished", Cancelled, []fact{jobs(queue.Running), killed(5, 3*poll)}, kill, ReasonLeftover, "1 by force"},
		{"beyond reach, and requeued", Queued, []fact{jobs(queue.Running), killed(5, 3*poll)}, kill, ReasonLeftover, "1"},
		{"an old snapshot's id", Running, []fact{jobs(queue.Running), onHold, func(f *facts) { f.listingFresh = false }}, wait, ReasonNotWanted, ""},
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
		{"too big by old sizes", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small), sizedAfter(settle - 1)}, wait, ReasonNoSuitableHost, " for sizes"},
		{"past its grace time, by old sizes", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small, unsized), sizedAfter(settle)}, wait, ReasonNoSuitableHost, " for sizes"},
		{"no sizes to read again", Locked, []fact{waiting(queue.WaitNoHost, settle), unsizedSite, sizedAfter(-ages)}, cancel, ReasonTooBig, ""},
		{"old sizes, and pending too long", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small), sizedAfter(0), func(f *facts) { f.rules.PendingTime = time.Hour }}, cancel, ReasonPendingTooLong, ""},
		{"fits a host", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small, large)}, wait, ReasonNoSuitableHost, ""},
		{"fits a declared type", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small), func(f *facts) { f.spec.Fits = true }}, wait, ReasonNoSuitableHost, ""},
		{"lacks a GPU", Locked, []fact{waiting(queue.WaitNoHost, settle), among(large), func(f *facts) { f.spec.GPUs = 1 }}, cancel, ReasonTooBig, ""},
		{"hosts never told", Locked, []fact{waiting(queue.WaitNoHost, ages)}, wait, ReasonNoSuitableHost, ""},
		{"hosts cannot be told", Locked, []fact{waiting(queue.WaitNoHost, settle), func(f *facts) { f.hosts.unsupported = true }}, cancel, ReasonTooBig, ""},
		{"in its grace time", Locked, []fact{waiting(queue.WaitNoHost, 29*time.Minute), among(small, unsized)}, wait, ReasonNoSuitableHost, ""},
		{"past its grace time", Locked, []fact{waiting(queue.WaitNoHost, 30*time.Minute), among(small, unsized)}, cancel, ReasonTooBig, ""},
		{"too big, but the scheduler does not say so", Locked, []fact{waiting("", ages), among(small)}, wait, ReasonNoSuitableHost, ""},
		{"can never start", Locked, []fact{waiting(queue.WaitNever, settle)}, cancel, ReasonCannotStart, ""},
		{"pending too long", Locked, []fact{waiting(queue.WaitBusy, time.Hour), func(f *facts) { f.rules.PendingTime = time.Hour }}, cancel, ReasonPendingTooLong, ""},
		{"own options, on a site with no sizes", Locked, []fact{waiting(queue.WaitNoHost, ages), unsizedSite, func(f *facts) { f.spec.Arguments = []string{"-R"} }}, wait, ReasonNoSuitableHost, ""},
		{"spread over hosts", Locked, []fact{waiting(queue.WaitNoHost, ages), among(small), func(f *facts) { f.spec.PerHost.CPUs = 2 }}, wait, ReasonNoSuitableHost, ""},
		{"kept off hosts, on a site with no sizes", Locked, []fact{waiting(queue.WaitNoHost, settle), unsizedSite, shutOut}, wait, ReasonNoSuitableHost, ""},

		{"kept off the only hosts that suit it", Locked, []fact{waiting(queue.WaitNoHost, 3*settle), shutOut}, unlock, ReasonWithdrawn, ""},
		{"kept off them, near its last attempt", Locked, []fact{waiting(queue.WaitNoHost, ages), shutOut, func(f *facts) { f.spec.MaxAttempts = 2 }}, wait, ReasonNoSuitableHost, ""},
		{"kept off hosts, on a busy cluster", Locked, []fact{waiting(queue.WaitBusy, ages), shutOut}, wait, ReasonClusterBusy, ""},
		{"pending beside a host that destroys", Locked, []fact{waiting(queue.WaitBusy, 0), endangered}, unlock, ReasonWithdrawn, ""},
		{"accepted beside such a host", Locked, []fact{sought(queue.Accepted, 0), endangered}, unlock, ReasonWithdrawn, ""},
		{"started beside such a host", Locked, []fact{jobs(queue.Running), endangered}, wait, ReasonStarting, ""},
		{"held beside such a host", Locked, []fact{waiting(queue.WaitHeld, 0), endangered}, wait, ReasonJobHeld, ""},
		{"in danger, but would run unlocked", Locked, []fact{waiting(queue.WaitBusy, 0), endangered, unchecked}, wait, ReasonClusterBusy, ""},
		{"in danger, but short of attempts", Locked, []fact{waiting(queue.WaitBusy, 0), endangered, func(f *facts) { f.Attempt = 5 }}, wait, ReasonClusterBusy, ""},
		{"withdrawn", Queued, []fact{jobs(queue.Running), func(f *facts) { f.withdrawn = true }}, kill, ReasonWithdrawn, "1"},

		{"another user's job", Running, []fact{anotherUsers}, wait, ReasonOtherUser, ""},
		{"another user's job, on hold", Running, []fact{anotherUsers, onHold}, wait, ReasonOtherUser, ""},
		{"job over, beside a rival", Locked, []fact{jobOver, besideRival}, wait, ReasonRival, ""},
		{"a rival's pending copy", Locked, []fact{jobs(queue.Running, queue.Pending), besideRival}, kill, ReasonDuplicate, "2"},

		{"dead job kept, site's fault", Locked, []fact{jobOver, keepLock, jobKept}, release, "", "1"},
		{"dead job released, still listed", Locked, []fact{jobOver, keepLock, jobKept, func(f *facts) { f.releasedAt = now }}, wait, "", ""},
		{"locked, with no job yet", Locked, nil, submit, "", ""},
		{"unrunnable", Locked, []fact{func(f *facts) { f.spec.Unrunnable = "no" }}, cancel, ReasonUnrunnable, ""},
		{"refused for good", Locked, []fact{func(f *facts) { f.refusal = &refusal{final: true} }}, cancel, ReasonRefused, ""},
		{"job over, container not read since", Running, []fact{jobOver, unread}, read, "", ""},
		{"job over before the start", Locked, []fact{jobOver}, unlock, ReasonJobEnded, ""},
		{"job over through the site's fault", Locked, []fact{jobOver, func(f *facts) { f.keepLock = true }}, resubmit, "", ""},
		{"job over after it ran unseen", Locked, []fact{jobOver, func(f *facts) { f.starter, f.ended.Started = true, true }}, start, "", ""},
		{"job over", Running, []fact{jobOver}, finish, ReasonJobEnded, ""},
		{"job over before a restart, and reads fail", Locked, []fact{jobOver, func(f *facts) { f.unexplained, f.justRead, f.retryAt = true, false, now+1 }}, wait, ReasonJobEnded, ""},
		{"job over, backing off", Running, []fact{jobOver, func(f *facts) { f.retryAt = now + 1 }}, wait, ReasonJobEnded, ""},
		{"job kept by the back end", Queued, []fact{func(f *facts) { f.kept = []queue.Job{{ID: "1"}} }}, release, ReasonLeftover, "1"},
		{"queued", Queued, nil, lock, "", ""},
		{"queued, on hold", Queued, []fact{onHold}, retire, ReasonOnHold, ""},
	} {
		d, ids := decide(factsOf(tc.state, tc.facts...)), ""
		for _, job := range d.jobs {
			ids += job.ID
		}
		if d.force {
			ids += " by force"
		}
		if d.needsSizes {
			ids += " for sizes"
		}
		c.Check([]any{d.action.String(), d.reason, ids}, check.DeepEquals, []any{tc.action.String(), tc.reason, tc.kills}, check.Commentf(tc.name))
	}
}

func (s *Suite) TestTheTimelineIsBoundedAndSkipsRewordings(c *check.C) {
	var t timeline
	for i := range moment(100) {
		c.Check(t.record(i, Locked, Explanation{Reason: Reasons()[i%2], Quote: "3 hosts"}), check.Equals, true)
	}
	c.Check(t.record(100, Locked, Explanation{Reason: Reasons()[1], Quote: "4 hosts"}), check.Equals, false)
	why, since := t.latest()
	c.Check([]any{len(t), why.Quote, since}, check.DeepEquals, []any{timelineLength, "4 hosts", moment(99)})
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
