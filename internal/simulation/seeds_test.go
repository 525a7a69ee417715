package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

var (
	firstSeed = flag.Uint64("seed", 0, "run only this seed, or with -seeds begin at it")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to run")
	stopEarly = flag.String("until-broken", "", "stop at the first seed that breaks this promise")
	tellAll   = flag.Bool("story", false, "print each container's history and the log")
)

const (
	quickSeeds = 60
	// calmPolls is the bound of No leftovers, which includes finishing all the
	// work that the faults held up. No dispatcher can hurry a full cluster, so as
	// many again are allowed in which every CPU is taken.
	calmPolls = 240
)

type SeedSuite struct{}

var _ = check.Suite(&SeedSuite{})

// randomSetup is the site that a seed describes.
func randomSetup(seed uint64) setup {
	r := rand.New(rand.NewPCG(seed, 1))
	sometimes := func() bool { return r.IntN(4) == 0 }
	s := setup{seed: seed, site: sites[seed%uint64(len(sites))], cluster: fakelsf.Options{
		Hosts:         hosts(pick(r, 2, 4, 6), pick(r, 2, 4)),
		Queues:        []fakelsf.Queue{{Name: "normal"}, {Name: "other"}},
		ScheduleDelay: about(r, pick(r, 0, 5*time.Second)),
		VisibilityLag: about(r, pick(r, 0, 6*time.Second)),
		CleanPeriod:   pick(r, 3*time.Minute, time.Hour),
		MaxPending:    pick(r, 0, 0, 3),
		Quirks: fakelsf.Quirks{
			BusyLooksUnsuitable: sometimes(), TextWhenEmpty: sometimes(), NotFoundFails: sometimes(), WaitLinesOnStdout: sometimes(),
		},
	}}
	if s.cluster.CleanPeriod < time.Hour {
		s.cluster.MaxJobID = 40 // Ids come round again.
	}
	s.quiet = seed%4 != 0 && !*tellAll // A debug log is slow, and needed only to search it for secrets.
	s.keepsJobs = s.cluster.MaxJobID == 0 && r.IntN(3) == 0
	if sometimes() {
		s.limits = dispatch.Limits{
			PendingJobs: pick(r, 0, 2), Jobs: pick(r, 0, 6), SubmitsPerSecond: pick(r, 0, .5),
			Supervisors: pick(r, 0, 1), PendingTime: pick(r, 0, 4*settle), ConcurrentSubmits: pick(r, 0, 1),
		}
		s.retry = pick(r, 0, settle)
	}
	return s
}

func randomPlan(r *rand.Rand) plan {
	return plan{
		priority: pick(r, 1, 500, 500, 1000), cpus: pick(r, 1, 1, 2), queue: pick(r, "", "", "", "other"), supervisor: r.IntN(8) == 0,
		setup: pick(r, 0, 20*time.Second), work: pick(r, 0, 30*time.Second, 3*time.Minute), cleanup: pick(r, 0, 0, 20*time.Second, 3*time.Minute),
		ignoredSignals: pick(r, 0, 0, 1, 9),
		flaw:           pick(r, append(make([]flaw, 20), tooBig, overLimit, diesEarly, givesUp, diesRunning, badImage)...),
		user:           pick(r, 0, 0, 1, 2, 3), image: pick(r, 0, 0, 1, 2),
	}
}

// storm has users submit, hold and cancel for ten minutes while faults strike.
// Then all is mended, and must settle.
func storm(w *world) {
	r := rand.New(rand.NewPCG(w.seed, 2))
	w.locked(func() { w.spoilCommands(pick(r, 0, .05, .3)) })
	trouble := newTroubles(w, chooseMishaps(r))
	for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); w.pass(about(r, poll)) {
		trouble.mend(time.Now())
		switch n := r.IntN(20); {
		case n < 5:
			for range pick(r, 1, 1, 1, 5) {
				w.add(randomPlan(r))
				w.pass(about(r, time.Millisecond))
			}
		case n < 8 && len(w.ids) > 0:
			w.site.setPriority(pick(r, w.ids[max(len(w.ids)-8, 0):]...), pick(r, 0, 0, 1, 1000))
		case n < 15:
			trouble.strike(r)
		case n == 19:
			w.lookAround()
		}
	}
	trouble.mend(time.Now().Add(forever))
	w.locked(func() { w.lsfFault = nil })
	w.restart()
	w.lookAround()
	if unlimited := w.limits.Jobs+w.limits.PendingJobs+w.limits.Supervisors+w.setup.cluster.MaxPending == 0; unlimited {
		w.calmFromNow(w.pollsToRecover())
	}

	// A refused container is cancelled only once LSF takes another job.
	for polls, fullPolls := 0, 0; polls < calmPolls+min(fullPolls, calmPolls)-30; polls += 6 {
		id, what := w.unsettled()
		if what == "" {
			break
		}
		if w.explain(id).Reason == dispatch.ReasonRefused || w.plan(id).flaw == overLimit {
			w.add(plan{queue: w.plan(id).queue})
		}
		if w.everyCPUIsTaken() {
			fullPolls += 6
		}
		w.pass(6 * poll)
	}
	w.settleWithin(30)

	// What the dispatcher adds up must come back to nothing too.
	idle := func() bool {
		s := w.dispatcher.Status()
		return len(s.Counts) == 0 && len(s.Jobs) == 0 && s.OldestWait.IsZero()
	}
	if !w.until(7*settle, idle) {
		w.violate(noLeftovers, "", time.Now(), "the dispatcher still reports %+v", w.dispatcher.Status())
	}
}

func (w *world) everyCPUIsTaken() bool {
	free := 0
	for _, host := range w.setup.cluster.Hosts {
		free += host.CPUs
	}
	for _, job := range w.liveJobs("") {
		if job.Status == fakelsf.Running {
			free -= job.CPUs
		}
	}
	return free <= 0
}

// pollsToRecover bounds a sound container's wait once faults have stopped. A job
// that may exist is looked for for up to 36 polls, and a probe is due within 12.
// Where probes cost a container its tries, one is due only within 90.
func (w *world) pollsToRecover() int {
	const usual = 36 + 12 + 6
	costly := 0
	w.locked(func() {
		for _, st := range w.steps {
			if st.by == byJob && st.from == dispatch.Locked && !st.held() {
				costly++
			}
		}
	})
	if costly >= 3 {
		return usual + 90
	}
	return usual
}

// TestSeeds is `make soak` too.
func (s *SeedSuite) TestSeeds(c *check.C) {
	runSeeds(c, quickSeeds, 1, func(t *testing.T, seed uint64) *world { return simulate(t, randomSetup(seed), storm) })
}

// runSeeds plays worlds side by side, and holds each to the promises. It plays
// the usual number, or one for every so many that -seeds asks for.
func runSeeds(c *check.C, usual, every uint64, play func(*testing.T, uint64) *world) {
	first, count := max(*firstSeed, 1), *seedCount/every
	switch {
	case *seedCount > 0:
	case *firstSeed != 0:
		count = 1
	case testing.Short():
		count = usual / 5
	default:
		count = usual
	}
	var mu sync.Mutex
	var next atomic.Uint64
	var wg sync.WaitGroup
	containers, jobs, failures, struck := 0, 0, 0, map[string]int{}
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			rootT.Run("seeds", func(t *testing.T) {
				for n := next.Add(1); n <= count; n = next.Add(1) {
					w := play(t, first+n-1)
					verdict := w.verdict()
					mu.Lock()
					containers, jobs = containers+len(w.ids), jobs+w.jobCount
					for kind, n := range w.struck {
						struck[kind] += n
					}
					if verdict != "" {
						failures++
						fmt.Print(verdict)
					}
					if *stopEarly != "" && strings.Contains(verdict, strconv.Quote(*stopEarly)) {
						next.Store(count)
					}
					if *tellAll {
						fmt.Print(w.tellAll(), w.log.String())
					}
					mu.Unlock()
				}
			})
		})
	}
	wg.Wait()
	if *seedCount > 0 && *stopEarly == "" {
		total := 0
		for _, kind := range slices.Sorted(maps.Keys(struck)) {
			total += struck[kind]
			fmt.Printf("%9d %s\n", struck[kind], kind)
		}
		fmt.Printf("%s: %d seeds, %d containers, %d jobs, %d faults of %d kinds; %d seeds broke a promise\n",
			c.TestName(), count, containers, jobs, total, len(struck), failures)
	}
	c.Check(failures, check.Equals, 0, check.Commentf("replay one with: go test ./internal/simulation -check.f %s -seed N -story", c.TestName()))
}

func (w *world) tellAll() (all string) {
	for _, s := range w.stories() {
		all += w.tell(s)
	}
	return all
}

func (s *SeedSuite) TestASeedReplays(c *check.C) {
	for seed := range uint64(6) {
		first := strings.Split(simulate(rootT, randomSetup(seed), storm).tellAll(), "\n")
		again := strings.Split(simulate(rootT, randomSetup(seed), storm).tellAll(), "\n")
		c.Check(slices.Equal(first, again), check.Equals, true, check.Commentf("seed %d", seed))
	}
}

var sites = []func(*world) site{onArvados, onArvados, onBuiltInQueue}
