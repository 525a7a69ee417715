package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// An ordeal is one kind of trouble, larger or longer than a storm's, with nothing
// else wrong. That allows tight bounds. The seed chooses its sizes and timing.
type ordeal struct {
	name        string
	arvadosOnly bool
	play        func(w *world, r *rand.Rand)
}

var ordeals = []ordeal{
	{"a crowd is refused", false, aCrowdIsRefused},
	{"a crowd never starts", false, aCrowdNeverStarts},
	{"a crowd waits for a closed queue", false, aCrowdWaitsForAClosedQueue},
	{"every host is broken", false, everyHostIsBroken},
	{"a lone container meets a broken host", false, aLoneContainerMeetsABrokenHost},
	{"the only usable host was broken", false, theOnlyUsableHostWasBroken},
	{"a lone container is refused", false, aLoneContainerIsRefused},
	{"bjobs fails now and then", false, bjobsFailsNowAndThen},
	{"only bjobs is down", false, onlyBjobsIsDown},
	{"one host cancels containers", true, oneHostCancelsContainers},
	{"every host cancels containers", true, everyHostCancelsContainers},
	{"a container is refused while every host cancels the others", true, aRefusalMeetsCostlyProbes},
	{"one user's containers cannot start", true, oneUsersContainersCannotStart},
	{"an earlier job hides from a new process", true, anEarlierJobHides},
	{"a rival dispatcher works", true, aRivalDispatcherWorks},
	{"the submit user changes", true, theSubmitUserChanges},
}

// TestOrdeals is part of `make soak` too, with one ordeal for every ten storms.
func (s *SeedSuite) TestOrdeals(c *check.C) {
	n := uint64(len(ordeals))
	runSeeds(c, 2*n, 10, func(t *testing.T, seed uint64) *world {
		o, r := ordeals[seed%n], rand.New(rand.NewPCG(seed, 3))
		site := setup{seed: seed, site: onArvados, cluster: slots(5, 4), quiet: true, replaces: strings.Contains(o.name, "cancels")}
		if !o.arvadosOnly && seed/n%2 == 1 {
			site.site = onBuiltInQueue
		}
		site.cluster.ScheduleDelay, site.keepsJobs = about(r, pick(r, 0, 3*time.Second)), !o.arvadosOnly && r.IntN(2) == 0
		return o.simulate(t, site, r)
	})
}

// simulate plays the ordeal in a fresh world.
func (o ordeal) simulate(t *testing.T, site setup, r *rand.Rand) *world {
	return simulate(t, site, func(w *world) {
		w.locked(func() { w.struck[o.name]++ })
		w.pass(about(r, poll))
		o.play(w, r)
	})
}

// expect is a check that an ordeal makes as it goes.
func (w *world) expect(holds bool, p promise, format string, args ...any) {
	if !holds {
		w.violate(p, "", time.Now(), format, args...)
	}
}

func everyHost(string) bool { return true }

// addCrowd adds n urgent containers, alike or each of its own size.
func (w *world) addCrowd(r *rand.Rand, n int, p plan) (ids []string) {
	step := pick(r, 0, 1)
	for i := range n {
		p.priority, p.memory = 1000, i*step
		ids = append(ids, w.add(p))
	}
	return ids
}

func (w *world) cancelAll(ids []string) {
	for _, id := range ids {
		w.site.setPriority(id, 0)
	}
}

func (w *world) awaitState(id string, state dispatch.State, polls int) bool {
	return w.until(time.Duration(polls)*poll, func() bool { return w.state(id) == state })
}

func aCrowdIsRefused(w *world, r *rand.Rand) {
	n := pick(r, 150, 150, 400, 620)
	w.calmFromNow(3 + n/75)
	w.addCrowd(r, n, plan{flaw: overLimit})
	// A refusal that overlaps a success proves nothing, so a few may need several.
	for round := 0; round < 3 || round < 8 && w.count(dispatch.Cancelled) < n; round++ {
		w.awaitState(w.add(plan{priority: 1}), dispatch.Complete, 20)
		w.pass(about(r, settle))
	}
	w.expect(w.count(dispatch.Cancelled) == n, noLeftovers, "only %d of %d refused containers were given up", w.count(dispatch.Cancelled), n)
	w.settleWithin(12)
}

func aCrowdNeverStarts(w *world, r *rand.Rand) {
	n := pick(r, 30, 130)
	w.dispatcher.SetLimits(dispatch.Limits{PendingJobs: pick(r, 0, 20)})
	w.calmFromNow(6 + n/5)
	crowd := w.addCrowd(r, n, plan{flaw: neverStarts, user: pick(r, 0, 1)})
	w.pass(about(r, 3*poll))
	w.awaitState(w.add(plan{priority: 1}), dispatch.Complete, 60)
	w.cancelAll(crowd)
	w.settleWithin(48)
}

func aCrowdWaitsForAClosedQueue(w *world, r *rand.Rand) {
	_ = w.cluster.SetQueue("other", fakelsf.QueueClosed)
	crowd := w.addCrowd(r, 560, plan{queue: "other"})
	id := w.add(plan{priority: 1})
	w.expect(w.awaitState(id, dispatch.Complete, 8), noOneWaits, "work for an open queue is %s", w.state(id))
	w.expect(w.count(dispatch.Locked) < 16, outagesAreFree, "%d are locked for a closed queue", w.count(dispatch.Locked))
	w.cancelAll(crowd[120:])
	_ = w.cluster.SetQueue("other", fakelsf.QueueOpen)
	w.until(settle, func() bool { return len(w.liveJobs("")) > 0 })
	w.crash()
	w.restart()
	w.calmFromNow(42)
	w.settleWithin(60)
}

func everyHostIsBroken(w *world, r *rand.Rand) {
	w.breakHosts(pick(r, noProgram, noRuntime), everyHost)
	for user := range 10 {
		w.add(plan{user: user})
	}
	for range 3 {
		w.pass(about(r, 15*time.Minute))
		w.expect(slices.Contains(w.problems(), dispatch.ReasonJobsDying), alwaysAReason, "health is %v while every job dies", w.problems())
		if r.IntN(2) == 0 {
			w.crash()
			w.restart()
		}
	}
	jobs := len(w.cluster.Jobs())
	w.expect(jobs < 200, outagesAreFree, "%d jobs were sent to broken hosts", jobs)
	w.setBroken(nil)
	w.calmFromNow(42)
	w.settleWithin(60)
	w.expect(w.count(dispatch.Complete) == 10, outagesAreFree, "%d of 10 ran", w.count(dispatch.Complete))
}

func aLoneContainerMeetsABrokenHost(w *world, r *rand.Rand) {
	last := pick(r, "node1", "node2")
	w.breakHosts(pick(r, noProgram, noRuntime), func(host string) bool { return host <= last })
	id := w.add(plan{})
	w.expect(w.awaitState(id, dispatch.Complete, 20), noOneWaits, "it is still %s beside idle hosts", w.state(id))
	w.settleWithin(12)
}

// A job that is steered off the one host that it can use must not wait for ever.
func theOnlyUsableHostWasBroken(w *world, _ *rand.Rand) {
	for _, host := range w.setup.cluster.Hosts[1:] {
		_ = w.cluster.SetHost(host.Name, fakelsf.HostClosed)
	}
	w.setBroken(everyHost)
	w.add(plan{})
	w.pass(settle)
	w.setBroken(nil)
	w.settleWithin(30)
}

func aLoneContainerIsRefused(w *world, r *rand.Rand) {
	const words = "Easy Mode is on"
	w.refuse("bsub", pick(r,
		fakelsf.Fault{Kind: fakelsf.Refuse, Text: words}, fakelsf.Fault{Kind: fakelsf.Refuse, Text: words + ". Job not submitted."},
		fakelsf.Fault{Kind: fakelsf.Esub, Text: words}))
	id := w.add(plan{})
	for range 40 {
		w.pass(poll)
		why := w.explain(id).Explanation
		w.expect(strings.Contains(why.Quote, words) && why.NeedsPerson, alwaysAReason, "it is refused, and the dispatcher says %+v", why)
	}
	w.expect(len(w.problems()) > 0, alwaysAReason, "nothing has been accepted for 40 polls, and health is green")
	w.setLSFFault(nil)
	w.calmFromNow(18)
	w.settleWithin(24)
}

func bjobsFailsNowAndThen(w *world, r *rand.Rand) {
	id := w.add(plan{work: forever})
	w.pass(3 * poll)
	every, listings := pick(r, 2, 4, 6), 0
	w.setLSFFault(func(cmd fakelsf.Command) fakelsf.Fault {
		if cmd.Args[0] == "bjobs" && cmd.Args[len(cmd.Args)-1] == "-json" {
			listings++
			if listings%every == 0 {
				return fakelsf.Fault{Kind: fakelsf.Refuse}
			}
		}
		return fakelsf.Fault{}
	})
	job := w.liveJobs(id)[0]
	w.blame(job, anAccident)
	_ = w.cluster.Forget(job.ID)
	w.add(plan{flaw: tooBig})
	w.settleWithin(60)
}

func onlyBjobsIsDown(w *world, r *rand.Rand) {
	id := w.add(plan{work: forever, ignoredSignals: 9})
	w.pass(3 * poll)
	w.refuse("bjobs", fakelsf.Fault{Kind: fakelsf.Refuse})
	w.pass(5*settle + about(r, settle))
	w.site.setPriority(id, 0)
	w.pass(settle)
	w.setLSFFault(nil)
	w.settleWithin(30)
}

// losses returns how many containers their own jobs have cancelled, before and
// from some time after the first.
func (w *world) losses(grace time.Duration) (early, late int) {
	var first time.Time
	w.locked(func() {
		for _, st := range w.steps {
			if st.by != byJob || st.from != dispatch.Locked || st.to != dispatch.Cancelled {
				continue
			}
			if first.IsZero() {
				first = st.at
			}
			if st.at.Sub(first) < grace {
				early++
			} else {
				late++
			}
		}
	})
	return early, late
}

func oneHostCancelsContainers(w *world, r *rand.Rand) {
	bad, n := pick(r, "node1", "node3"), pick(r, 16, 120)
	w.breakHosts(noMounts, func(host string) bool { return host == bad })
	w.addMany(n, plan{setup: 6 * time.Second, work: time.Minute})
	w.pass(6 * poll)
	avoided := w.dispatcher.AvoidedHosts()
	w.expect(len(avoided) == 1 && avoided[0].Host == bad, outagesAreFree, "%s cancels containers, and %v are avoided", bad, avoided)
	w.settleWithin(120)
	_, late := w.losses(3 * poll)
	w.expect(late == 0, outagesAreFree, "%d containers were lost after there was time to see why", late)
	w.expect(w.count(dispatch.Complete) == n, outagesAreFree, "%d of %d requests ran", w.count(dispatch.Complete), n)
}

func everyHostCancelsContainers(w *world, r *rand.Rand) {
	w.awaitState(w.add(plan{}), dispatch.Complete, 3)
	w.breakHosts(noMounts, everyHost)
	n := pick(r, 16, 120)
	w.addMany(n, plan{setup: 6 * time.Second})
	w.pass(time.Hour)
	w.expect(slices.Contains(w.problems(), dispatch.ReasonJobsDying), alwaysAReason, "health is %v while every container is lost", w.problems())
	_, late := w.losses(3 * poll)
	w.expect(late <= 10, outagesAreFree, "probes cost %d containers in an hour", late)
	w.setBroken(nil)
	w.dispatcher.SetPaused(false)
	w.calmFromNow(6)
	w.settleWithin(60)
	w.expect(w.count(dispatch.Complete) == n+1, outagesAreFree, "%d of %d requests ran", w.count(dispatch.Complete)-1, n)
}

// The refused container is unlike those that died, so it seems the best probe. But
// it gets no job, and so can never show that the hosts are mended.
func aRefusalMeetsCostlyProbes(w *world, r *rand.Rand) {
	const n = 16
	w.breakHosts(noMounts, everyHost)
	w.addMany(n, plan{setup: 6 * time.Second})
	w.pass(20*time.Minute + about(r, 5*time.Minute))
	w.add(plan{flaw: overLimit, cpus: 2})
	w.pass(3 * poll)
	w.setBroken(nil)
	w.until(100*poll, func() bool { return w.count(dispatch.Complete) == n })
	w.expect(w.count(dispatch.Complete) == n, noOneWaits, "%d of %d requests ran beside a refused one", w.count(dispatch.Complete), n)
	w.cancelAll(w.ids)
	w.settleWithin(12)
}

func oneUsersContainersCannotStart(w *world, r *rand.Rand) {
	w.awaitState(w.add(plan{user: 1}), dispatch.Complete, 3)
	w.pass(settle)
	w.calmFromNow(2)
	faulty, busy := w.addMany(12, plan{user: 1, flaw: pick(r, badImage, neverStarts)}), r.IntN(2) == 0
	for i := range 60 {
		if i == 30 || busy && i%4 == 0 {
			w.add(plan{work: time.Minute})
		}
		w.pass(poll)
		w.expect(len(w.problems())+len(w.dispatcher.AvoidedHosts()) == 0, noOneWaits,
			"one user's fault makes health %v, and has %v avoided", w.problems(), w.dispatcher.AvoidedHosts())
	}
	w.cancelAll(faulty)
	w.settleWithin(24)
}

func anEarlierJobHides(w *world, r *rand.Rand) {
	id := w.add(plan{flaw: givesUp, setup: 2 * poll, cleanup: 10 * time.Minute})
	w.awaitState(id, dispatch.Locked, 2)
	w.awaitState(id, dispatch.Queued, 6)
	w.crash()
	w.cluster.Inject("bjobs", pick(r, 1, 3), fakelsf.Fault{Kind: fakelsf.Lie})
	w.restart()
	w.settleWithin(60)
}

// aRivalDispatcherWorks plays arvados-dispatch-lsf. Each poll it locks what is
// queued, and submits a job for whatever is Locked and shows none.
func aRivalDispatcherWorks(w *world, r *rand.Rand) {
	arvados, submitted := w.site.(*arvadosSite), map[string]bool{}
	rivalPolls := func() {
		for _, id := range w.ids {
			if w.state(id) == dispatch.Queued {
				_ = arvados.LockAsRival(id)
			}
			if w.state(id) == dispatch.Locked && !submitted[id] && len(w.liveJobs(id)) == 0 {
				submitted[id] = true
				_, _ = w.cluster.Add(fakelsf.Job{Name: id, User: submitUser, Status: fakelsf.Running, Host: "node5"})
				_ = arvados.SetState(id, "Running")
			}
		}
	}
	w.pass(2 * poll)
	if rivalLocksFirst := r.IntN(2) == 0; rivalLocksFirst {
		w.add(plan{})
	} else {
		w.cluster.Inject("bsub", 1, fakelsf.Fault{Kind: fakelsf.Slow, Duration: 2 * poll})
		w.add(plan{})
		w.pass(time.Second)
	}
	rivalPolls()
	w.pass(3 * poll)
	ours := len(w.commands("bsub"))
	for range 3 {
		w.expect(slices.Contains(w.problems(), dispatch.ReasonRival), alwaysAReason, "health is %v beside a rival", w.problems())
		w.add(plan{})
		w.pass(poll)
		rivalPolls()
		w.pass(about(r, 4*settle))
	}
	w.expect(len(w.commands("bsub")) == ours, oneJob, "it went on submitting beside a rival")

	for _, job := range w.liveJobs("") { // The rival's work ends, and it is stopped.
		_ = arvados.SetState(job.Name, "Complete")
		_ = w.cluster.End(job.ID, 0, "")
	}
	w.calmFromNow(22)
	w.add(plan{})
	w.settleWithin(30)
}

func theSubmitUserChanges(w *world, r *rand.Rand) {
	n := pick(r, 1, 24) // More than there are slots, so that some pend.
	w.addMany(n, plan{work: 30 * time.Minute})
	w.pass(3 * poll)
	w.stop()
	w.sudoUser = laterUser
	w.restart()
	w.pass(12 * time.Minute)
	w.expect(slices.Contains(w.problems(), dispatch.ReasonOtherUser), alwaysAReason, "health is %v while its jobs are another user's", w.problems())
	w.add(plan{})
	w.settleWithin(700)
	w.expect(w.count(dispatch.Complete) == n+1, noFalseDeaths, "%d of %d ran", w.count(dispatch.Complete), n+1)
}
