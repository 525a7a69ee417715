package dispatch

import (
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"
	"pgregory.net/rapid"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// goneAfter plays refreshes that all lack a job, and returns which one proves it
// gone, or 0. In the pattern a dot is a good refresh a poll after the last, an x
// a failed one, and an s a good one after an hour's stall.
func goneAfter(s search, pattern string) int {
	r, at := usualRules(), now
	w := newWatch().afterSnapshot(at, r)
	s.from = w.now
	for i, refresh := range pattern {
		at = at.plus(poll)
		if refresh == 's' {
			at = at.plus(time.Hour)
		}
		if refresh == 'x' {
			w = w.afterFailure()
			continue
		}
		w = w.afterSnapshot(at, r)
		if s.provesGone(w, r) {
			return i + 1
		}
	}
	return 0
}

func (s *Suite) TestWhenAJobIsGone(c *check.C) {
	always := func(pattern string) string { return strings.Repeat(pattern, 100) }
	for _, tc := range []struct {
		name    string
		search  search
		pattern string
		want    int
	}{
		{"a settle time of good snapshots", search{}, always("."), 6},
		{"one of many that vanished", search{long: true}, always("."), 30},
		{"a stall counts as one poll", search{}, "s" + always("."), 6},
		{"a failure starts the count again", search{}, ".....x" + always("."), 13},
		{"an outage proves nothing", search{}, "....." + always("x"), 0},
		{"one refresh in four fails", search{}, always("...x"), 23},
		{"every other refresh fails", search{}, always(".x"), 35},
		{"other users' jobs were never looked at", search{looksDue: 1}, always("."), 0},
	} {
		c.Check(goneAfter(tc.search, tc.pattern), check.Equals, tc.want, check.Commentf(tc.name))
	}
}

func TestAbsenceTakesBetweenSixAndEighteenGoodSnapshots(t *testing.T) {
	holds(t, 1000, func(t *rapid.T) {
		pattern := rapid.StringOfN(rapid.RuneFrom([]rune("..xs")), 0, 60, -1).Draw(t, "pattern")
		good := func(p string) int { return len(p) - strings.Count(p, "x") }
		at := goneAfter(search{}, pattern)
		if at == 0 && good(pattern) >= 18 || at != 0 && good(pattern[:at]) < 6 {
			t.Fatalf("gone at refresh %d", at)
		}
	})
}

func (s *Suite) TestALookThatFindsTheJobStartsTheSearchAgain(c *check.C) {
	r, w := usualRules(), watch{now: reading(time.Hour), runBegan: 1}
	sought := search{from: 1, looksDue: looksAmongOthers}
	c.Check(sought.wantsLook(w, r), check.Equals, true)
	sought = sought.afterLook("", w).afterLook("", w)
	c.Check(sought.provesGone(w, r), check.Equals, false)
	c.Check(sought.afterLook("", w).provesGone(w, r), check.Equals, true)
	found := sought.afterLook("ann", w)
	c.Check([]any{found.otherUser, found.looksDue, found.wantsLook(w, r)}, check.DeepEquals, []any{"ann", looksAmongOthers, false})
}

func (s *Suite) TestWhichEndTellsOfTheAttempt(c *check.C) {
	ended := func(id string, cause queue.Cause) queue.Job {
		return queue.Job{ID: id, Phase: queue.Ended, Cause: cause}
	}
	held := Container{State: Running}
	for _, tc := range []struct {
		name      string
		container Container
		killed    []string
		ends      []queue.Job
		want      queue.Job
	}{
		{"our own kill", held, []string{"1"}, []queue.Job{ended("1", queue.CauseOwner)}, ended("1", queue.CauseUnwanted)},
		{"a limit during our kill", held, []string{"1"}, []queue.Job{ended("1", queue.CauseRunLimit)}, ended("1", queue.CauseRunLimit)},
		{"a killed copy", held, []string{"2"}, []queue.Job{ended("1", queue.CauseSignal), ended("2", queue.CauseOwner)}, ended("1", queue.CauseSignal)},
		{"the recorded job", Container{State: Running, JobID: "1"}, nil, []queue.Job{ended("1", queue.CauseSignal), ended("2", "")}, ended("1", queue.CauseSignal)},
		{"vanished after its work", Container{State: Complete}, nil, []queue.Job{ended("1", queue.CauseVanished)}, ended("1", "")},
	} {
		p := presence{kills: &kills{ids: tc.killed}}
		for _, job := range tc.ends {
			p.end(job, tc.container, now)
		}
		c.Check(*p.ended, check.Equals, tc.want, check.Commentf(tc.name))
	}
}

func (s *Suite) TestStrayJobs(c *check.C) {
	for _, tc := range []struct {
		name      string
		facts     *facts
		submitted bool
		want      bool
	}{
		{"our own", factsOf(Locked, jobs(queue.Pending)), true, false},
		{"one before ours", factsOf(Locked, jobs(queue.Pending)), false, true},
		{"one beside ours, which is not listed yet", factsOf(Locked, jobs(queue.Pending), sought(queue.Accepted, 0), func(f *facts) { f.alive[0].ID = "2" }), true, true},
		{"two that started", factsOf(Running, jobs(queue.Running, queue.Running)), true, true},
		{"one that ran it, while ours found it taken", factsOf(Running, jobs(queue.Running), func(f *facts) { f.ended = &queue.Job{ID: "2", Host: "a"} }), true, true},
		{"a pending copy of one that runs", factsOf(Running, jobs(queue.Running, queue.Pending)), true, false},
	} {
		c.Check(hasStrayJob(tc.facts.State, &tc.facts.jobSet, tc.submitted), check.Equals, tc.want, check.Commentf(tc.name))
	}
}

func (s *Suite) TestAWaitIsTimedFromItsFirstListingEvenWithNoReason(c *check.C) {
	w := watch{now: reading(time.Hour), runBegan: 1}
	timer := pendingTimer{}.after(queue.Job{Phase: queue.Accepted}, newWatch(), 0).after(queue.Job{Phase: queue.Pending}, w, 0)
	c.Check(w.since(timer.waitSince, usualRules()), check.Equals, time.Duration(0))
}
