package arvados

import (
	"strings"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func outcome(cause queue.Cause, sentence string) dispatch.Outcome {
	return dispatch.Outcome{Explanation: dispatch.Explanation{Sentence: sentence}, Job: queue.Job{Phase: queue.Ended, Cause: cause}}
}

func (*Suite) TestLock(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		ids := s.arvados.AddMany(5, fake.Request{})
		queued, err := s.Get(s.ctx, ids)
		s.ok(err)
		s.arvados.Hold(ids[1])
		s.ok(s.arvados.LockAsOther(ids[2]))
		s.ok(s.arvados.Delete(ids[3]))
		for i, want := range []dispatch.Container{
			{ID: ids[0], State: dispatch.Locked, Priority: queued[0].Priority, Attempt: 1},
			{ID: ids[1], State: dispatch.Queued},
			{ID: ids[2], State: dispatch.Locked, Priority: queued[2].Priority, Attempt: 1, Foreign: true},
			{ID: ids[3], State: dispatch.NotFound},
		} {
			got, err := s.Lock(s.ctx, queued[i])
			s.ok(err)
			c.Check(got, check.Equals, want)
		}

		s.arvados.ResetStats()
		s.failNext(1, fake.Fault{LoseReply: true})
		_, err = s.Lock(s.ctx, queued[4])
		c.Check(err, check.ErrorMatches, "cannot lock .*: no answer from .*")
		c.Check(s.arvados.Stats().Requests, check.Equals, 1)
		_, err = s.Lock(s.ctx, queued[4])
		c.Check(err, check.ErrorMatches, ".*cannot lock when Locked.*")
	})
}

func (*Suite) TestUnlockLogsOnlyAFailure(c *check.C) {
	for cause, want := range map[queue.Cause][]string{
		queue.CauseHostLost: {"log The host was lost.\n", "unlock "},
		queue.CauseUnwanted: {"unlock "},
		"":                  {"unlock "},
	} {
		atSite(c, fake.Options{}, func(s site) {
			got, err := s.Unlock(s.ctx, s.get(s.arvados.Add(fake.Request{State: fake.Locked})), outcome(cause, "The host was lost."))
			s.ok(err)
			c.Check([]any{got.State, got.Attempt}, check.DeepEquals, []any{dispatch.Queued, 1})
			var steps []string
			for _, e := range s.arvados.History()[1:] {
				steps = append(steps, string(e.Kind)+" "+e.Text)
			}
			c.Check(steps, check.DeepEquals, want)
		})
	}
}

func (*Suite) TestUnlockOfTheLastAttemptCancels(c *check.C) {
	atSite(c, fake.Options{MaxDispatchAttempts: 1}, func(s site) {
		locked := s.get(s.arvados.Add(fake.Request{State: fake.Locked}))
		s.failNext(1, fake.Fault{Status: 422}) // A log that is refused holds nothing up.
		got, err := s.Unlock(s.ctx, locked, outcome(queue.CauseSignal, "Killed."))
		s.ok(err)
		c.Check(got.State, check.Equals, dispatch.Cancelled)
	})
}

func (*Suite) TestFinishKeepsWhatOthersWrote(c *check.C) {
	for before, after := range map[string]string{
		`{}`:                                   `{"error":"Out of memory."}`,
		`{"activity":"Dispatcher: Waiting."}`:  `{"error":"Out of memory."}`,
		`{"n":9007199254740993,"warning":"w"}`: `{"error":"Out of memory.","n":9007199254740993,"warning":"w"}`,
		`{"error":"e"}`:                        `{"error":"e","errorDetail":"Out of memory."}`,
		`{"error":"e","errorDetail":"d"}`:      `{"error":"e","errorDetail":"d\nOut of memory."}`,
	} {
		atSite(c, fake.Options{}, func(s site) {
			id := s.arvados.Add(fake.Request{State: fake.Running})
			s.ok(s.arvados.SetRuntimeStatus(id, before))
			got, err := s.Finish(s.ctx, s.get(id), outcome(queue.CauseMemoryLimit, "Out of\x00 memory.\xff"))
			s.ok(err)
			c.Check(got.State, check.Equals, dispatch.Cancelled)
			c.Check(s.truth(id).RuntimeStatus, check.Equals, after)
			c.Check(s.arvados.Stats().Requests, check.Equals, 2)
		})
	}
}

func (*Suite) TestCancelNeverOverwritesWhatHappenedSinceTheRead(c *check.C) {
	complete := func(s site, id string) {
		for _, state := range []fake.State{fake.Locked, fake.Running, fake.Complete} {
			_ = s.arvados.SetState(id, state) // It may be past the first of these.
		}
	}
	for name, tc := range map[string]struct {
		state     fake.State
		meanwhile func(site, string)
		want      dispatch.State
	}{
		"running completes": {fake.Running, complete, dispatch.Complete},
		"queued completes":  {fake.Queued, complete, dispatch.Complete},
		"queued is taken":   {fake.Queued, func(s site, id string) { s.ok(s.arvados.LockAsOther(id)) }, dispatch.Locked},
		"locked requeues":   {fake.Locked, func(s site, id string) { s.ok(s.arvados.SetState(id, fake.Queued)) }, dispatch.Queued},
		"queued stays":      {fake.Queued, func(site, string) {}, dispatch.Cancelled},
	} {
		atSite(c, fake.Options{}, func(s site) {
			id := s.arvados.Add(fake.Request{State: tc.state})
			s.arvados.SetFaults(func(call fake.Call) fake.Fault {
				if call.Kind == fake.KindUpdate {
					tc.meanwhile(s, id)
				}
				return fake.Fault{}
			})
			got, err := s.Cancel(s.ctx, s.get(id), dispatch.Outcome{})
			s.ok(err)
			c.Check([]any{got.State, states[string(s.truth(id).State)]}, check.DeepEquals, []any{tc.want, tc.want}, check.Commentf("%s", name))
		})
	}
}

func (*Suite) TestARefusalThatTheRecordDoesNotExplainIsAnError(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		running := s.get(s.arvados.Add(fake.Request{State: fake.Running}))
		for _, status := range []int{404, 422} {
			s.failNext(1, fake.Fault{Status: status})
			_, err := s.Finish(s.ctx, running, dispatch.Outcome{})
			c.Check(statusOf(err), check.Equals, status)
		}
	})
}

func (*Suite) TestNote(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		id := s.arvados.Add(fake.Request{State: fake.Locked})
		busy, held := dispatch.Explanation{Sentence: "Busy."}, dispatch.Explanation{Sentence: "Held.", NeedsPerson: true}
		for i, step := range []struct {
			theirs string
			note   dispatch.Explanation
			writes int
			want   string
		}{
			{`{"site":[1]}`, busy, 1, `{"activity":"Dispatcher: Busy.","site":[1],"warning":"Dispatcher: Busy."}`},
			{"", busy, 0, `{"activity":"Dispatcher: Busy.","site":[1],"warning":"Dispatcher: Busy."}`},
			{"", held, 1, `{"activity":"Dispatcher: Held.","site":[1],"warning":"Dispatcher: Held."}`},
			{"", dispatch.Explanation{}, 1, `{"site":[1]}`},
			{`{"warning":"w"}`, held, 1, `{"activity":"Dispatcher: Held.","warning":"w"}`},
			{`{"activity":"a"}`, busy, 1, `{"activity":"a","warning":"Dispatcher: Busy."}`},
			{"", dispatch.Explanation{}, 1, `{"activity":"a"}`},
			{`{"activity":"a","warning":"w"}`, busy, 0, `{"activity":"a","warning":"w"}`},
			{`{"activity":"Dispatcher: Busy."}`, dispatch.Explanation{}, 1, `{}`},
		} {
			if step.theirs != "" {
				s.ok(s.arvados.SetRuntimeStatus(id, step.theirs))
			}
			s = s.restart()
			s.ok(s.Note(s.ctx, dispatch.Container{ID: id}, step.note))
			c.Check([]any{s.truth(id).RuntimeStatus, s.arvados.Stats().ByKind[fake.KindUpdate], s.restart().changes(true)[id].Noted},
				check.DeepEquals, []any{step.want, step.writes, strings.Contains(step.want, notePrefix)}, check.Commentf("step %d", i))
		}
		s.ok(s.arvados.SetState(id, fake.Queued))
		s.ok(s.Note(s.ctx, dispatch.Container{ID: id}, busy))
		c.Check(s.truth(id).RuntimeStatus, check.Equals, "{}")
	})
}

func (*Suite) TestBurstsCostARequestAContainerInsideTheLimiter(c *check.C) {
	atSite(c, fake.Options{Latency: 5 * time.Millisecond, MaxConcurrentRequests: 8, MaxQueuedRequests: 1}, func(s site) {
		all := func(containers []dispatch.Container, write func(dispatch.Container) (dispatch.Container, error)) {
			var wg sync.WaitGroup
			for _, container := range containers {
				wg.Go(func() {
					_, err := write(container)
					c.Check(err, check.IsNil)
				})
			}
			wg.Wait()
			s.changes(false)
			stats := s.arvados.Stats()
			c.Logf("%d requests", stats.Requests)
			c.Check([]any{stats.Requests <= 2030, stats.Limited}, check.DeepEquals, []any{true, 0})
			s.arvados.ResetStats()
		}
		s.changes(true)
		ids := s.arvados.AddMany(2000, fake.Request{})
		page, err := s.Queue(s.ctx, dispatch.Container{}, 2001)
		s.ok(err)
		_, err = s.Load(s.ctx, page.Containers)
		s.ok(err)
		all(page.Containers, func(queued dispatch.Container) (dispatch.Container, error) { return s.Lock(s.ctx, queued) })

		for _, id := range ids {
			s.ok(s.arvados.SetState(id, fake.Running))
			s.arvados.Hold(id)
		}
		c.Check(s.changes(false), check.HasLen, 2000)
		unwanted, err := s.Get(s.ctx, ids)
		s.ok(err)
		all(unwanted, func(running dispatch.Container) (dispatch.Container, error) {
			return s.Finish(s.ctx, running, outcome(queue.CauseUnwanted, "Its user cancelled it."))
		})
		c.Check(s.arvados.Count(fake.Cancelled), check.Equals, 2000)
		c.Check(s.truth(ids[0]).RuntimeStatus, check.Equals, `{"activity":"Dispatcher: Its user cancelled it.","warning":"Dispatcher: Its user cancelled it."}`)
		c.Check(len(s.held.seen)+len(s.held.zero), check.Equals, 0)
	})
}
