package arvados

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// crowd makes the scan too slow to be what finds a change. It returns the ids
// in the order that the scan reaches them last.
func (s site) crowd() []string {
	ids := s.arvados.AddMany(5*minScan, fake.Request{State: fake.Running, Age: time.Hour})
	slices.Sort(ids)
	slices.Reverse(ids)
	s.c.Assert(s.changes(true), check.HasLen, len(ids))
	return ids
}

func (*Suite) TestAStartReadsEachHeldContainerOnce(c *check.C) {
	// The first page ends in the upper half, or in the lower.
	for _, n := range []int{pageSize - 1, pageSize, pageSize + 1, 3 * pageSize / 2, 7 * pageSize / 2} {
		for _, serverLimit := range []int{pageSize, 300} {
			atSite(c, fake.Options{MaxItemsPerResponse: serverLimit}, func(s site) {
				want := s.arvados.AddMany(n, fake.Request{State: fake.Running, Age: time.Hour})
				slices.Sort(want)
				containers, err := s.Changes(s.ctx, true)
				s.ok(err)
				sameID := func(got dispatch.Container, id string) bool { return got.ID == id }
				c.Check(slices.EqualFunc(containers, want, sameID), check.Equals, true,
					check.Commentf("read %d of %d, in pages of %d", len(containers), n, serverLimit))
			})
		}
	}
}

func (*Suite) TestAStartReadsBothHalvesAtOnce(c *check.C) {
	const pages, latency = 9, 100 * time.Millisecond
	atSite(c, fake.Options{Latency: latency}, func(s site) {
		s.arvados.AddMany(pages*pageSize, fake.Request{State: fake.Running, Age: time.Hour})
		began := time.Now() // By the test's own clock.
		s.changes(true)
		c.Check(time.Since(began) < pages*latency, check.Equals, true, check.Commentf("took %v", time.Since(began)))
	})
}

func (*Suite) TestAStartFailsIfEitherHalfDoes(c *check.C) {
	for _, inLower := range []bool{true, false} {
		atSite(c, fake.Options{}, func(s site) {
			s.arvados.AddMany(3*pageSize, fake.Request{State: fake.Running, Age: time.Hour})
			s.arvados.SetFaults(func(call fake.Call) (fault fake.Fault) {
				var filters []filter
				_ = json.Unmarshal([]byte(call.Params["filters"]), &filters) // Some requests have none.
				bounded := slices.ContainsFunc(filters, func(f filter) bool { return f[1] == "<=" })
				if len(filters) > 1 && bounded == inLower {
					fault.Status = http.StatusInternalServerError
				}
				return fault
			})
			_, err := s.Changes(s.ctx, true)
			c.Check(err, check.ErrorMatches, ".*answered 500.*")
		})
	}
}

func (*Suite) TestChangesReportsOnlyWhatChanged(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		ids := s.crowd()
		c.Check(s.changes(false), check.HasLen, 0)

		s.ok(s.arvados.LockAsOther(s.arvados.Add(fake.Request{})))
		s.arvados.AddMany(3000, fake.Request{})
		s.ok(s.arvados.SetState(ids[0], fake.Complete))
		s.arvados.Hold(ids[1])
		s.arvados.ResetStats()
		got := s.changes(false)
		c.Check([]any{len(got), got[ids[0]].State, got[ids[1]].State, got[ids[1]].Priority, s.arvados.Stats().Requests},
			check.DeepEquals, []any{2, dispatch.Complete, dispatch.Running, int64(0), 2})

		s.arvados.SetPriority(ids[1], 7)
		c.Check(s.changes(false)[ids[1]].Priority, check.Equals, s.truth(ids[1]).Priority)
		c.Check(s.changes(false), check.HasLen, 0)
	})
}

func (*Suite) TestChangesUndoesAHoldThatOnlyGetSaw(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		id := s.crowd()[0]
		s.arvados.Hold(id)
		c.Check(s.get(id).Priority, check.Equals, int64(0))
		s.arvados.SetPriority(id, 7)
		c.Check(s.changes(false)[id].Priority, check.Equals, s.truth(id).Priority)
	})
}

func (*Suite) TestChangesFindsRowsCommittedOutOfOrder(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		ids := s.crowd()[:50]
		s.arvados.SetCommitLag(interval / 2)
		ended := map[string]bool{}
		for step := range 70 {
			if step < len(ids) {
				s.ok(s.arvados.SetState(ids[step], fake.Complete))
			}
			for id, container := range s.changes(false) {
				if container.State == dispatch.Complete {
					ended[id] = true
				}
			}
			time.Sleep(interval / 20)
		}
		c.Check(ended, check.HasLen, len(ids))
	})
}

func (*Suite) TestScanFindsWhatLeavesNoTrace(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		ids := s.crowd()
		s.ok(s.arvados.Delete(ids[0]))
		s.arvados.SetPriority(ids[1], 7)
		seen := map[string]dispatch.Container{}
		for range 5 {
			time.Sleep(interval)
			for id, container := range s.changes(false) {
				seen[id] = container
			}
		}
		c.Check(seen[ids[0]].State, check.Equals, dispatch.NotFound)
		c.Check(seen[ids[1]].Priority, check.Equals, s.truth(ids[1]).Priority)
		c.Check(s.held.seen, check.HasLen, len(ids)-1)
	})
}

// skewed shifts the Date header, as a proxy with a wrong clock does.
type skewed struct {
	http.RoundTripper
	by time.Duration
}

func (s skewed) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := s.RoundTripper.RoundTrip(r)
	if err == nil {
		resp.Header.Set("Date", time.Now().Add(s.by).UTC().Format(http.TimeFormat))
	}
	return resp, err
}

func (*Suite) TestWrongClocksHideNothingAndRereadingEnds(c *check.C) {
	for _, skew := range []time.Duration{-time.Minute, 0, time.Minute} {
		atSite(c, fake.Options{}, func(s site) {
			s.api.http.Transport = skewed{s.arvados, skew}
			s.arvados.Add(fake.Request{Age: -24 * time.Hour, State: fake.Complete})
			ids := s.crowd()
			time.Sleep(2 * time.Minute)
			s.ok(s.arvados.SetState(ids[0], fake.Complete))
			c.Check(s.changes(false)[ids[0]].State, check.Equals, dispatch.Complete)
			for range 10 {
				time.Sleep(interval)
				s.changes(false)
			}
			c.Check(s.progress.settled.After(time.Now().Add(-10*interval)), check.Equals, true)
		})
	}
}

// TestChangesKeepsAViewTrue has users, crunch-run and locks act at random while
// requests fail, and compares a view built only from our answers with the truth.
func (*Suite) TestChangesKeepsAViewTrue(c *check.C) {
	for seed := range uint64(30) {
		atSite(c, fake.Options{Seed: seed}, func(s site) {
			random := rand.New(rand.NewPCG(seed, 0))
			ids, view := s.arvados.AddMany(20, fake.Request{}), s.changes(true)
			s.arvados.SetFaults(func(fake.Call) fake.Fault {
				return fake.Fault{PageSize: 1 + random.IntN(5), LoseReply: random.IntN(3) == 0, Drop: random.IntN(5) == 0}
			})
			for range 200 {
				// Many of these do not apply, and are refused.
				switch id := ids[random.IntN(len(ids))]; random.IntN(6) {
				case 0, 1:
					if locked, err := s.Lock(s.ctx, dispatch.Container{ID: id, Priority: 1}); err == nil && holds(locked) {
						view[id] = locked
					}
				case 2:
					s.arvados.SetPriority(id, random.IntN(2))
				case 3:
					_ = s.arvados.SetState(id, []fake.State{fake.Queued, fake.Running, fake.Complete}[random.IntN(3)])
				default:
					changed, err := s.Changes(s.ctx, false)
					for _, container := range changed {
						view[container.ID] = container
					}
					for _, truth := range s.arvados.Containers() {
						if got := view[truth.UUID]; err == nil && (holds(got) || truth.LockedBy != "") {
							c.Assert([]any{got.State, got.Priority == 0}, check.DeepEquals,
								[]any{states[string(truth.State)], truth.Priority == 0}, check.Commentf("seed %d", seed))
						}
					}
				}
			}
		})
	}
}

func (*Suite) TestCostWith20000Running(c *check.C) {
	atSite(c, fake.Options{NoHistory: true}, func(s site) {
		// They are fresh, so that the cursor's overlap reads them all once more.
		s.arvados.AddMany(20_000, fake.Request{State: fake.Running})
		s.arvados.AddMany(200, fake.Request{})
		poll := func(all bool) map[string]dispatch.Container {
			_, err := s.Queue(s.ctx, dispatch.Container{}, 100)
			s.ok(err)
			return s.changes(all)
		}
		c.Check(poll(true), check.HasLen, 20_000)
		c.Check(s.arvados.Stats().Requests, check.Equals, 24)

		s.arvados.ResetStats()
		for range scanPolls {
			time.Sleep(interval)
			poll(false)
		}
		stats := s.arvados.Stats()
		c.Logf("%.2f requests and %d bytes a poll", float64(stats.Requests)/scanPolls, stats.ReplyBytes/scanPolls)
		c.Check(stats.Requests <= 5*scanPolls, check.Equals, true)
		c.Check(stats.ReplyBytes <= 200_000*scanPolls, check.Equals, true)
		c.Check(s.progress.scanAfter, check.Equals, "")

		// Being woken moves neither the scan nor the count.
		s.arvados.ResetStats()
		for range 20 {
			c.Check(poll(false), check.HasLen, 0)
		}
		c.Check(s.arvados.Stats().Requests, check.Equals, 3*20)
	})
}
