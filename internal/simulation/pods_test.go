package simulation

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// podOrdeals are the troubles of a Kubernetes cluster. The keeper tells of them.
var podOrdeals = []ordeal{
	{"a running job gets stuck", false, aRunningJobGetsStuck},
	{"the site keeps jobs from starting", false, theSiteKeepsJobsFromStarting},
	{"a big host joins", false, aBigHostJoins},
}

// TestPods is part of `make soak` too, with one ordeal for every fifty storms.
func (s *SeedSuite) TestPods(c *check.C) {
	n := uint64(len(podOrdeals))
	runSeeds(c, 4*n, 50, func(t *testing.T, seed uint64) *world {
		o, r := podOrdeals[seed%n], rand.New(rand.NewPCG(seed, 5))
		site := setup{seed: seed, site: onBuiltInQueue, cluster: slots(5, 4), quiet: !*tellAll, keepsJobs: true}
		return o.simulate(t, site, r)
	})
}

// A podTrouble is what Kubernetes can say of a job, and LSF cannot.
type podTrouble struct {
	blocked bool        // While it pends, the site's set-up is why.
	stuck   bool        // It will get no further unless it is killed.
	cause   queue.Cause // What it is said to have died of, once it is.
}

const missingSecret = `secret "absent" not found`

// shownIn returns a job as it is listed with this trouble.
func (t podTrouble) shownIn(job queue.Job) queue.Job {
	if t.blocked && job.Phase == queue.Pending {
		job.Wait, job.Text = queue.WaitSite, missingSecret
	}
	if t.stuck && job.Phase == queue.Ended {
		job.Cause = t.cause
	}
	job.Stuck = t.stuck && job.Alive()
	return job
}

func (w *world) troubleOf(jobID string) podTrouble {
	stored, _ := w.podTroubles.Load(jobID)
	t, _ := stored.(podTrouble)
	return t
}

func (w *world) setTrouble(job fakelsf.Job, t podTrouble) {
	if t.stuck {
		w.blame(job, anAccident)
	}
	w.podTroubles.Store(strconv.Itoa(job.ID), t)
}

// counted returns the value of a counter of the present process, by its one label.
func (w *world) counted(name, label string) int {
	families, _ := w.registry.Gather()
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if strings.HasSuffix(family.GetName(), name) && m.GetLabel()[0].GetValue() == label {
				return int(m.GetCounter().GetValue())
			}
		}
	}
	return 0
}

func (w *world) perhapsCrash(r *rand.Rand) {
	if r.IntN(2) == 0 {
		w.crash()
		w.restart()
	}
}

// A pod that idles at its memory limit is killed, counted, and said to have met that limit.
func aRunningJobGetsStuck(w *world, r *rand.Rand) {
	id := w.add(plan{work: forever})
	w.addMany(3, plan{work: 20 * time.Minute})
	w.pass(3 * poll)
	w.perhapsCrash(r)
	job := w.liveJobs(id)[0]
	w.setTrouble(job, podTrouble{stuck: true, cause: queue.CauseMemoryLimit})
	w.pass(2 * settle)

	after, _ := w.cluster.Job(job.ID)
	w.expect(after.Status.Finished(), noLeftovers, "the stuck job is still %s", after.Status)
	kills, deaths := w.counted("actions_total", "kill"), w.counted("deaths_total", string(queue.CauseMemoryLimit))
	w.expect(kills == 1, alwaysAReason, "the metrics count %d kills of one stuck job", kills)
	w.expect(deaths == 1, alwaysAReason, "the metrics count %d deaths at the memory limit", deaths)
	w.cancelAll([]string{id})
	w.settleWithin(200)
	w.expect(w.count(dispatch.Complete) >= 3, noFalseDeaths, "only %d ran to their end", w.count(dispatch.Complete))
}

// Jobs wait out a fault of the site's, however long. Either it is mended in the
// cluster, or the template is, which leaves the old jobs stuck.
func theSiteKeepsJobsFromStarting(w *world, r *rand.Rand) {
	const limit = 4 * settle
	w.limits = dispatch.Limits{PendingTime: limit}
	w.dispatcher.SetLimits(w.limits)
	_ = w.cluster.SetQueue("normal", fakelsf.QueueInactive)
	ids := w.addMany(pick(r, 1, 12), plan{})
	w.pass(2 * poll)
	jobs := w.liveJobs("")
	for _, job := range jobs {
		w.setTrouble(job, podTrouble{blocked: true})
	}
	for range 3 {
		w.pass(limit + about(r, limit))
		why := w.explain(ids[0]).Explanation
		w.expect(w.count(dispatch.Locked) == len(ids), outagesAreFree, "only %d of %d still wait", w.count(dispatch.Locked), len(ids))
		w.expect(why.Reason == dispatch.ReasonSiteFault && why.Quote == missingSecret, alwaysAReason, "the site is at fault, and the dispatcher says %+v", why)
		w.expect(slices.Contains(w.problems(), dispatch.ReasonSiteFault), alwaysAReason, "health is %v while no job can start", w.problems())
		w.perhapsCrash(r)
	}

	if newTemplate := r.IntN(2) == 0; newTemplate {
		for _, job := range jobs {
			w.setTrouble(job, podTrouble{blocked: true, stuck: true, cause: queue.CauseOther})
		}
		w.pass(settle)
		kills := w.counted("actions_total", "kill")
		w.expect(kills == len(jobs), noLeftovers, "the metrics count %d kills of %d stuck jobs", kills, len(jobs))
	}
	_ = w.cluster.SetQueue("normal", fakelsf.QueueOpen)
	w.settleWithin(24)
	for _, id := range ids {
		runs := slices.DeleteFunc(w.cluster.Jobs(), func(job fakelsf.Job) bool { return job.Name != id || job.Starts == 0 })
		w.expect(len(runs) == 1 && w.state(id) == dispatch.Complete, outagesAreFree, "one ran %d times, and is %s", len(runs), w.state(id))
	}
}

// A job that fits only a host that has just joined waits for it, though the
// scheduler says for a while that no host suits.
func aBigHostJoins(w *world, r *rand.Rand) {
	w.pass(about(r, 4*settle))
	_ = w.cluster.SetQueue("normal", fakelsf.QueueInactive)
	id := w.add(plan{memory: 64 << 10})
	w.until(settle, func() bool { return len(w.liveJobs(id)) > 0 })
	job := w.liveJobs(id)[0]
	_ = w.cluster.SetPendReason(job.ID, "There are no suitable hosts for the job")
	_ = w.cluster.SetQueue("normal", fakelsf.QueueOpen)
	w.pass(pick(r, 0, settle-poll))
	_ = w.cluster.AddHost(fakelsf.Host{Name: "big", CPUs: 32})
	w.pass(5 * settle)
	w.expect(w.state(id) == dispatch.Locked, noFalseDeaths, "it fits the new host, and is %s", w.state(id))
	_ = w.cluster.SetPendReason(job.ID, "")
	w.settleWithin(12)
}
