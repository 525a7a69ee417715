// Package upstreamtest is the contract of [dispatch.Upstream] as a test suite,
// which every upstream runs:
//
//	var _ = check.Suite(&upstreamtest.Suite{With: withSite})
package upstreamtest

import (
	"context"
	"slices"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Site is an empty upstream, and the hands of its users and its jobs.
type Site struct {
	Upstream dispatch.Upstream
	// Add queues a container that asks for two CPUs, and returns its id. Its
	// priority lies between 1 and 1000.
	Add func(priority int) string
	// Withdraw is its user no longer wanting a container.
	Withdraw func(id string)
	// Start is the job of a Locked container reporting its start, and Complete
	// that of a Running one its success.
	Start, Complete func(id string)
	// Restart returns the Upstream that the next process would have.
	Restart func() dispatch.Upstream
	// Unknown is an id of the upstream's form that no container has.
	Unknown string
}

// Suite is the contract.
type Suite struct {
	// With calls body with a new Site inside a [testing/synctest] bubble, since
	// the tests sleep.
	With func(c *check.C, body func(Site))
}

// trial is a Site with calls that must not fail.
type trial struct {
	Site
	c   *check.C
	ctx context.Context
}

var (
	tooBig = dispatch.Outcome{Explanation: dispatch.Explanation{Reason: dispatch.ReasonTooBig, Sentence: "No host can hold it."}}
	lost   = dispatch.Outcome{
		Explanation: dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: "Its host was lost."},
		Job:         queue.Job{ID: "7", Phase: queue.Ended, Cause: queue.CauseHostLost},
	}
	killed = dispatch.Outcome{
		Explanation: dispatch.Explanation{Reason: dispatch.ReasonNotWanted, Sentence: "It is no longer wanted."},
		Job:         queue.Job{ID: "7", Phase: queue.Ended, Cause: queue.CauseUnwanted},
	}
)

func (s *Suite) try(c *check.C, body func(*trial)) {
	s.With(c, func(site Site) {
		t := &trial{site, c, context.Background()}
		c.Assert(t.changes(true), check.HasLen, 0)
		body(t)
	})
}

func (t *trial) ok(container dispatch.Container, err error) dispatch.Container {
	t.c.Assert(err, check.IsNil)
	return container
}

func (t *trial) get(id string) dispatch.Container {
	found, err := t.Upstream.Get(t.ctx, []string{id})
	t.c.Assert(err, check.IsNil)
	t.c.Assert(found, check.HasLen, 1)
	return found[0]
}

func (t *trial) locked() string {
	id := t.Add(500)
	t.c.Assert(t.ok(t.Upstream.Lock(t.ctx, t.get(id))).State, check.Equals, dispatch.Locked)
	return id
}

func (t *trial) running() string {
	id := t.locked()
	t.Start(id)
	time.Sleep(time.Second)
	t.c.Assert(t.get(id).State, check.Equals, dispatch.Running)
	return id
}

func (t *trial) complete() string {
	id := t.running()
	t.Complete(id)
	time.Sleep(time.Second)
	t.c.Assert(t.get(id).State, check.Equals, dispatch.Complete)
	return id
}

// changes is a poll, some time after the last.
func (t *trial) changes(all bool) map[string]dispatch.Container {
	time.Sleep(10 * time.Second)
	list, err := t.Upstream.Changes(t.ctx, all)
	t.c.Assert(err, check.IsNil)
	byID := map[string]dispatch.Container{}
	for _, container := range list {
		byID[container.ID] = container
	}
	return byID
}

// line reads the whole queue in pages of that size.
func (t *trial) line(size int) (ids []string) {
	for after := (dispatch.Container{}); ; {
		page, err := t.Upstream.Queue(t.ctx, after, size)
		t.c.Assert(err, check.IsNil)
		t.c.Assert(len(page.Containers) <= size, check.Equals, true)
		for _, after = range page.Containers {
			t.c.Check(after.State, check.Equals, dispatch.Queued)
			ids = append(ids, after.ID)
		}
		if len(page.Containers) < size {
			return ids
		}
	}
}

// finish asks until the upstream can tell, as the dispatcher does.
func (t *trial) finish(id string, how dispatch.Outcome) (container dispatch.Container) {
	for range 100 {
		if container = t.ok(t.Upstream.Finish(t.ctx, t.get(id), how)); container.State != dispatch.Running {
			break
		}
		time.Sleep(10 * time.Second)
	}
	return container
}

// TestOwnsOnlyItsOwnIDs guards other people's jobs.
func (s *Suite) TestOwnsOnlyItsOwnIDs(c *check.C) {
	s.try(c, func(t *trial) {
		id := t.Add(1)
		c.Check(t.Upstream.Owns(id), check.Equals, true)
		c.Check(t.Upstream.Owns(t.Unknown), check.Equals, true)
		for _, name := range []string{"", "0", "my-job", id[1:], id[:len(id)-1], id + "0", id + "[1]", " " + id, id + "\n"} {
			c.Check(t.Upstream.Owns(name), check.Equals, false, check.Commentf("%q", name))
		}
	})
}

// TestGetAndLoadOfAnUnknownContainer tells absence from failure.
func (s *Suite) TestGetAndLoadOfAnUnknownContainer(c *check.C) {
	s.try(c, func(t *trial) {
		known, unknown := t.get(t.Add(1)), t.get(t.Unknown)
		c.Check([]any{unknown.ID, unknown.State}, check.DeepEquals, []any{t.Unknown, dispatch.NotFound})
		specs, err := t.Upstream.Load(t.ctx, []dispatch.Container{known, unknown})
		c.Assert(err, check.IsNil)
		c.Check(specs, check.HasLen, 1)
		c.Check(t.ok(t.Upstream.Lock(t.ctx, dispatch.Container{ID: t.Unknown, State: dispatch.Queued, Priority: 1})).State,
			check.Equals, dispatch.NotFound)
	})
}

// TestSpecIsTheSameOnceLocked lets the dispatcher load a spec before it locks.
func (s *Suite) TestSpecIsTheSameOnceLocked(c *check.C) {
	s.try(c, func(t *trial) {
		queued := t.get(t.Add(1))
		before, err := t.Upstream.Load(t.ctx, []dispatch.Container{queued})
		c.Assert(err, check.IsNil)
		spec := before[queued.ID]
		c.Check([]any{spec.CPUs, len(spec.Command) > 0, spec.Unrunnable}, check.DeepEquals, []any{2, true, ""})
		after, err := t.Upstream.Load(t.ctx, []dispatch.Container{t.ok(t.Upstream.Lock(t.ctx, queued))})
		c.Assert(err, check.IsNil)
		c.Check(after, check.DeepEquals, before)
	})
}

// TestQueueIsInOrderOfUrgency holds for pages of any size, also among equals.
func (s *Suite) TestQueueIsInOrderOfUrgency(c *check.C) {
	s.try(c, func(t *trial) {
		low, high := t.Add(1), t.Add(1000)
		equals := []string{t.Add(500), t.Add(500), t.Add(500)}
		t.locked()
		t.Withdraw(t.Add(700))
		page, err := t.Upstream.Queue(t.ctx, dispatch.Container{}, 2)
		c.Assert(err, check.IsNil)
		c.Check(page.Total, check.Equals, 5)
		whole := t.line(100)
		c.Assert(whole, check.HasLen, 5)
		c.Check([]string{whole[0], whole[4]}, check.DeepEquals, []string{high, low})
		c.Check(slices.Sorted(slices.Values(whole[1:4])), check.DeepEquals, slices.Sorted(slices.Values(equals)))
		for _, size := range []int{1, 2, 5} {
			c.Check(t.line(size), check.DeepEquals, whole)
		}
	})
}

// TestQueueGoesOnAfterAContainerThatLeft is how the dispatcher pages while it locks.
func (s *Suite) TestQueueGoesOnAfterAContainerThatLeft(c *check.C) {
	s.try(c, func(t *trial) {
		first, second := t.get(t.Add(2)), t.Add(1)
		t.ok(t.Upstream.Lock(t.ctx, first))
		page, err := t.Upstream.Queue(t.ctx, first, 10)
		c.Assert(err, check.IsNil)
		c.Assert(page.Containers, check.HasLen, 1)
		c.Check(page.Containers[0].ID, check.Equals, second)
	})
}

// TestOnlyOneLockSucceeds is what keeps an attempt to one job.
func (s *Suite) TestOnlyOneLockSucceeds(c *check.C) {
	s.try(c, func(t *trial) {
		queued := t.get(t.Add(1))
		got := t.ok(t.Upstream.Lock(t.ctx, queued))
		c.Check([]any{got.State, got.Attempt, got.Foreign, got.Priority > 0}, check.DeepEquals, []any{dispatch.Locked, 1, false, true})
		again, err := t.Upstream.Lock(t.ctx, queued)
		c.Check(err != nil || again.State != dispatch.Locked || again.Foreign, check.Equals, true)
		c.Check(t.get(queued.ID).Attempt, check.Equals, 1)
	})
}

// TestAWithdrawnContainerCannotBeLocked covers a stale view of the queue.
func (s *Suite) TestAWithdrawnContainerCannotBeLocked(c *check.C) {
	s.try(c, func(t *trial) {
		queued := t.get(t.Add(1))
		t.Withdraw(queued.ID)
		c.Check(t.ok(t.Upstream.Lock(t.ctx, queued)).State, check.Not(check.Equals), dispatch.Locked)
	})
}

// TestUnlockQueuesForAnotherAttempt also repeats the call, as after a lost reply.
func (s *Suite) TestUnlockQueuesForAnotherAttempt(c *check.C) {
	s.try(c, func(t *trial) {
		locked := t.get(t.locked())
		for range 2 {
			got := t.ok(t.Upstream.Unlock(t.ctx, locked, lost))
			c.Check([]any{got.State, got.Attempt, got.Ran}, check.DeepEquals, []any{dispatch.Queued, 1, false})
		}
		c.Check(t.line(10), check.DeepEquals, []string{locked.ID})
		c.Check(t.ok(t.Upstream.Lock(t.ctx, t.get(locked.ID))).Attempt, check.Equals, 2)
	})
}

// TestUnlockLeavesAContainerThatHasStarted is what keeps work from running twice.
func (s *Suite) TestUnlockLeavesAContainerThatHasStarted(c *check.C) {
	s.try(c, func(t *trial) {
		locked := t.get(t.locked())
		t.Start(locked.ID)
		c.Check(t.ok(t.Upstream.Unlock(t.ctx, locked, lost)).State, check.Equals, dispatch.Running)
	})
}

// TestAttemptsThatNeverStartAreBounded ends a container that kills every job.
func (s *Suite) TestAttemptsThatNeverStartAreBounded(c *check.C) {
	s.try(c, func(t *trial) {
		container := t.get(t.Add(1))
		for container.State == dispatch.Queued && container.Attempt < 100 {
			container = t.ok(t.Upstream.Unlock(t.ctx, t.ok(t.Upstream.Lock(t.ctx, container)), lost))
		}
		c.Check([]any{container.State, container.Attempt > 1}, check.DeepEquals, []any{dispatch.Cancelled, true})
	})
}

// TestChangesOmitNothing follows a container through its life.
func (s *Suite) TestChangesOmitNothing(c *check.C) {
	s.try(c, func(t *trial) {
		id, other := t.locked(), t.locked()
		t.changes(false)
		t.Start(id)
		c.Check(t.changes(false)[id].State, check.Equals, dispatch.Running)
		t.Withdraw(other)
		got := t.changes(false)[other]
		c.Check([]any{got.State, got.Priority}, check.DeepEquals, []any{dispatch.Locked, int64(0)})
		t.Complete(id)
		c.Check(t.changes(false)[id].State, check.Equals, dispatch.Complete)
	})
}

// TestARestartFindsAllThatIsHeld is what lets the dispatcher keep no state.
func (s *Suite) TestARestartFindsAllThatIsHeld(c *check.C) {
	s.try(c, func(t *trial) {
		locked, running, queued := t.locked(), t.running(), t.Add(1)
		t.changes(false)
		t.Upstream = t.Restart()
		all := t.changes(true)
		c.Check([]any{all[locked].State, all[running].State, all[running].Attempt, all[running].Foreign},
			check.DeepEquals, []any{dispatch.Locked, dispatch.Running, 1, false})
		c.Check(t.line(10), check.DeepEquals, []string{queued})
	})
}

// TestWithdrawnContainersAreNotQueuedAgain covers both ways of settling them.
func (s *Suite) TestWithdrawnContainersAreNotQueuedAgain(c *check.C) {
	s.try(c, func(t *trial) {
		locked, running := t.locked(), t.running()
		t.Withdraw(locked)
		t.Withdraw(running)
		c.Check(t.ok(t.Upstream.Unlock(t.ctx, t.get(locked), killed)).State, check.Not(check.Equals), dispatch.Locked)
		c.Check(t.finish(running, killed).State, check.Equals, dispatch.Cancelled)
		c.Check(t.line(10), check.HasLen, 0)
	})
}

// TestCancelEndsAnyUnfinishedContainer also repeats the call.
func (s *Suite) TestCancelEndsAnyUnfinishedContainer(c *check.C) {
	s.try(c, func(t *trial) {
		for _, id := range []string{t.Add(1), t.locked(), t.running()} {
			before := t.get(id)
			for range 2 {
				c.Check(t.ok(t.Upstream.Cancel(t.ctx, before, tooBig)).State, check.Equals, dispatch.Cancelled)
			}
			c.Check(t.get(id).State, check.Equals, dispatch.Cancelled)
		}
	})
}

// TestFinishEndsAContainerWhoseJobDied leaves nothing Running for ever.
func (s *Suite) TestFinishEndsAContainerWhoseJobDied(c *check.C) {
	s.try(c, func(t *trial) { c.Check(t.finish(t.running(), lost).State, check.Equals, dispatch.Cancelled) })
}

// TestNoWriteOverwritesAnEnding covers a container that completes after our last read.
func (s *Suite) TestNoWriteOverwritesAnEnding(c *check.C) {
	s.try(c, func(t *trial) {
		u := t.Upstream
		for _, write := range []func(context.Context, dispatch.Container, dispatch.Outcome) (dispatch.Container, error){u.Cancel, u.Finish, u.Unlock} {
			stale := t.get(t.running())
			t.Complete(stale.ID)
			time.Sleep(time.Second)
			c.Check(t.ok(write(t.ctx, stale, lost)).State, check.Equals, dispatch.Complete)
		}
	})
}

// TestNotesChangeNoState holds also for a container that has ended.
func (s *Suite) TestNotesChangeNoState(c *check.C) {
	s.try(c, func(t *trial) {
		for _, id := range []string{t.locked(), t.complete()} {
			before := t.get(id)
			for _, note := range []dispatch.Explanation{{Reason: dispatch.ReasonClusterBusy, Sentence: "The cluster is busy."}, {}} {
				c.Check(t.Upstream.Note(t.ctx, before, note), check.IsNil)
				c.Check(t.get(id).State, check.Equals, before.State)
			}
			c.Check(t.get(id).Noted, check.Equals, false)
		}
	})
}

// TestCallsObeyTheirContext is what lets the dispatcher stop.
func (s *Suite) TestCallsObeyTheirContext(c *check.C) {
	s.try(c, func(t *trial) {
		queued := t.get(t.Add(1))
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		_, lockErr := t.Upstream.Lock(ctx, queued)
		_, getErr := t.Upstream.Get(ctx, []string{queued.ID})
		_, queueErr := t.Upstream.Queue(ctx, dispatch.Container{}, 1)
		c.Check([]bool{lockErr != nil, getErr != nil, queueErr != nil}, check.DeepEquals, []bool{true, true, true})
	})
}
