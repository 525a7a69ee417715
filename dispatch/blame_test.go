package dispatch

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"gopkg.in/check.v1"
	"pgregory.net/rapid"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A trial feeds events to blame, a second apart, on a cluster of ten hosts
// unless it is told otherwise.
type trial struct {
	*blame
	now      moment
	count    int
	hosts    int
	records  map[string]deathRecord
	refusals map[string]refusal
	excused  bool // The latest death was.
}

const trialHosts = 10

func newTrial() *trial {
	return &trial{blame: newBlame(usualRules(), newPhrasebook("LSF")), now: now, hosts: trialHosts, records: map[string]deathRecord{}, refusals: map[string]refusal{}}
}

func (t *trial) tick() moment {
	t.now = t.now.plus(time.Second)
	return t.now
}

func from(user, image string) origin { return originOf(&Spec{User: user, Image: image}) }

var nobody, annsImage = from("", ""), from("ann", "a")

// An incident is something that blame is told.
type incident func(*trial)

func dies(id, host string, o origin, cost deathCost, exit int32) incident {
	return func(t *trial) {
		t.count++
		d := earlyDeath{
			container: id, shape: shape{origin: o}, cost: cost, submittedAt: now, at: t.tick(),
			job: queue.Job{Host: host, ExitKnown: true, ExitCode: exit},
		}
		if id == "" {
			d.container = strconv.Itoa(t.count)
		}
		t.records[id], t.excused = t.died(d, t.records[id], "", t.hosts)
	}
}

// each has a different container die on each of some hosts.
func each(o origin, cost deathCost, exit int32, hosts ...string) incident {
	return func(t *trial) {
		for _, host := range hosts {
			dies("", host, o, cost, exit)(t)
		}
	}
}

func starts(host string, o origin) incident {
	return func(t *trial) {
		t.deaths.worked(host, t.tick())
		t.started(o, t.hosts, t.now)
	}
}

func clusterOf(hosts int) incident { return func(t *trial) { t.hosts = hosts } }

func play(incidents ...incident) *trial {
	t := newTrial()
	for _, happen := range incidents {
		happen(t)
	}
	return t
}

func (s *Suite) TestWhoIsBlamedForEarlyDeaths(c *check.C) {
	const free, lost = costNothing, costContainer
	bobs := from("bob", "b")
	for _, tc := range []struct {
		name      string
		incidents []incident
		want      string // Who is held back, and which hosts are avoided.
	}{
		{"two deaths", []incident{each(nobody, free, 1, "a", "b")}, "nobody []"},
		{"three unrelated deaths", []incident{each(nobody, free, 1, "a", "b", "c")}, "everybody []"},
		{"a start in between", []incident{each(nobody, free, 1, "a", "b"), starts("d", bobs), each(nobody, free, 1, "c")}, "nobody []"},
		{"one host, while others work", []incident{starts("b", bobs), each(nobody, free, 1, "a", "a", "a")}, "nobody [a]"},
		{"one host, and none known to work", []incident{each(nobody, free, 1, "a", "a", "a")}, "everybody []"},

		{"a revoked token", []incident{starts("b", annsImage), each(annsImage, free, 1, "a", "a", "a", "a")}, "ann []"},
		{"one user, whose other work goes on", []incident{each(annsImage, free, 1, "a", "a", "a"), starts("b", annsImage)}, "nobody [a]"},
		{"one user, and no program to run", []incident{each(annsImage, free, 127, "a", "b", "c")}, "everybody []"},

		{"a bad image", []incident{starts("b", bobs), each(annsImage, lost, 1, "a", "a", "a", "c")}, "ann []"},
		{"a bad image of three users", []incident{each(annsImage, lost, 1, "a"), each(from("bob", "a"), lost, 1, "b"), each(from("cy", "a"), lost, 1, "c")}, "nobody []"},
		{"a bad image and a revoked token", []incident{each(annsImage, lost, 1, "a", "b", "c"), each(bobs, free, 1, "a", "b", "c")}, "ann []"},
		{"one host loses a good image", []incident{starts("b", annsImage), each(annsImage, lost, 1, "a", "a", "a")}, "nobody [a]"},
		{"two hosts do", []incident{starts("c", annsImage), each(annsImage, lost, 1, "a", "a", "a", "b", "b", "b")}, "nobody [a b]"},
		{"the only host does", []incident{clusterOf(1), starts("a", annsImage), each(annsImage, lost, 1, "a", "a", "a")}, "everybody []"},
		{"the only host that is left does", []incident{starts("a", annsImage), starts("b", annsImage), clusterOf(1), each(annsImage, lost, 1, "a", "a", "a")}, "everybody []"},
		{"two hosts of three do", []incident{clusterOf(3), starts("a", annsImage), starts("b", annsImage), starts("c", annsImage), each(annsImage, lost, 1, "a", "a", "a", "b", "b", "b")}, "everybody [a]"},
		{"one of an unknown number does", []incident{clusterOf(0), starts("b", annsImage), each(annsImage, lost, 1, "a", "a", "a")}, "nobody [a]"},
		{"both hosts do", []incident{clusterOf(2), starts("a", annsImage), starts("b", annsImage), each(annsImage, lost, 1, "a", "a", "a", "b", "b", "b")}, "everybody [a]"},
		{"every host does", []incident{starts("b", annsImage), each(annsImage, lost, 1, "a", "b", "c")}, "everybody []"},
	} {
		t, held := play(tc.incidents...), "nobody"
		if len(t.problems()) > 0 {
			held = "everybody"
		} else if t.deaths.holdsBack(annsImage) {
			held = "ann"
		}
		c.Check(fmt.Sprint(held, " ", t.deaths.avoided()), check.Equals, tc.want, check.Commentf(tc.name))
	}
}

func (s *Suite) TestWhenADeathIsTheContainersOwn(c *check.C) {
	die, work := dies("x", "a", nobody, costNothing, 1), starts("a", nobody)
	elsewhere := starts("b", nobody)
	for name, tc := range map[string]struct {
		incidents []incident
		own       bool
	}{
		"the first":                        {[]incident{work, die}, false},
		"again, with no start between":     {[]incident{work, die, die}, false},
		"again, after a start elsewhere":   {[]incident{die, elsewhere, die}, false},
		"again, after a start on its host": {[]incident{die, work, die}, true},
		"after two strikes, and any start": {[]incident{die, work, die, work, die, elsewhere, die}, true},
		"after two strikes, in an outage":  {[]incident{die, work, die, work, die, die}, false},
	} {
		c.Check(!play(tc.incidents...).excused, check.Equals, tc.own, check.Commentf(name))
	}
}

func (s *Suite) TestWhereAJobIsSteered(c *check.C) {
	die := dies("x", "a", nobody, costNothing, 1)
	keepOff := func(t *trial, o origin, usable int) []string {
		return t.deaths.keepOff("x", o, t.records["x"], usable, true)
	}
	c.Check(keepOff(play(die), nobody, 4), check.HasLen, 0)
	c.Check(keepOff(play(die, die), nobody, 4), check.DeepEquals, []string{"a"})
	c.Check(keepOff(play(die, die), nobody, 1), check.HasLen, 0)
	c.Check(keepOff(play(die, die, starts("a", nobody)), nobody, 4), check.HasLen, 0)
	avoided := play(starts("b", nobody), each(nobody, costNothing, 1, "a", "a", "a"))
	c.Check(keepOff(avoided, nobody, 1), check.DeepEquals, []string{"a"})
	c.Check(avoided.deaths.keepOff("x", nobody, deathRecord{}, 1, false), check.HasLen, 0)
	loss := each(annsImage, costContainer, 1, "a")
	c.Check(keepOff(play(loss), annsImage, 4), check.DeepEquals, []string{"a"})
	c.Check(keepOff(play(loss), from("bob", "b"), 4), check.HasLen, 0)
}

func (s *Suite) TestAHostThatIsStillBadIsAvoidedAtOnceAndForLonger(c *check.C) {
	t := play(starts("b", nobody), each(nobody, costNothing, 1, "a", "a", "a"))
	t.now = t.now.plus(30 * time.Minute)
	t.deaths.expireHosts(t.now, t.rules)
	c.Check(t.deaths.avoided(), check.HasLen, 0)
	each(nobody, costNothing, 1, "a")(t)
	c.Assert(t.deaths.avoided(), check.DeepEquals, []string{"a"})
	c.Check(t.deaths.hosts["a"].until.since(t.now), check.Equals, time.Hour)
}

func (s *Suite) TestAFreeDeathDoesNotLoosenACostlyGate(c *check.C) {
	t := play(starts("b", annsImage), each(annsImage, costContainer, 1, "a", "b", "c"), each(annsImage, costNothing, 127, "d"))
	c.Check(t.deaths.site.trouble, check.Equals, costlyDeaths)
}

func (s *Suite) TestACostlyProbeThatGetsNoJobIsGivenBack(c *check.C) {
	for _, tc := range []struct {
		refused string
		class   Refusal
		next    passage
	}{
		{"probe", JobSuspect, asProbe},
		{"probe", TryLater, asProbe},
		{"probe", OutcomeUnknown, barred}, // It may have a job.
		{"another", JobSuspect, barred},
	} {
		t := play(starts("b", annsImage), each(annsImage, costContainer, 1, "a", "b", "c"))
		t.now = t.now.plus(settle)
		probe := &candidate{id: "probe", spec: &Spec{}, origin: annsImage, hasFailed: true}
		t.letThrough(probe, t.now)
		t.refused(submittal{container: tc.refused, shape: probe.shape(), began: t.now}, &SubmitError{Class: tc.class}, refusal{}, t.tick())
		c.Check(t.deaths.site.passageFor(probe, t.now, t.rules), check.Equals, tc.next, check.Commentf("%+v", tc))
	}
}

func TestOneOriginNeverBlamesAHostOrTheSite(t *testing.T) {
	holds(t, 500, func(t *rapid.T) {
		events, cost := newTrial(), oneOf(t, "cost", costNothing, costAttempt, costContainer)
		for range rapid.IntRange(1, 40).Draw(t, "events") {
			host := oneOf(t, "host", "a", "b", "c")
			oneOf(t, "event", each(annsImage, cost, 1, host), each(annsImage, cost, 1, host), starts(host, from("bob", "b")))(events)
			if len(events.problems()) > 0 || len(events.deaths.avoided()) > 0 || events.deaths.holdsBack(from("bob", "b")) {
				t.Fatalf("problems %v, avoided %v", events.problems(), events.deaths.avoided())
			}
		}
	})
}

func refuses(id string, class Refusal) incident {
	return func(t *trial) {
		s := submittal{container: id, began: t.tick()}
		t.refusals[id] = t.refused(s, &SubmitError{Class: class}, t.refusals[id], t.tick())
	}
}

func accepts(t *trial) { t.accepted(submittal{began: t.tick()}) }

func waits(d time.Duration) incident { return func(t *trial) { t.now = t.now.plus(d) } }

func (s *Suite) TestWhoIsBlamedForRefusals(c *check.C) {
	suspect, site := refuses("x", JobSuspect), refuses("x", SiteFault)
	var crowd []incident
	for i := range refusedToClose {
		crowd = append(crowd, refuses(strconv.Itoa(i), JobSuspect))
	}
	for _, tc := range []struct {
		name                string
		incidents           []incident
		final, closed, sick bool
	}{
		{"plainly its own request", []incident{refuses("x", JobFault)}, true, false, false},
		{"refused twice, and nothing else tried", []incident{suspect, suspect}, false, false, false},
		{"that, for two settle times", []incident{suspect, waits(2 * settle), suspect}, false, false, true},
		{"refused around another's success", []incident{suspect, accepts, suspect}, true, false, false},
		{"words that point at the site", []incident{site}, false, true, true},
		{"those, around one success", []incident{site, accepts, site}, false, false, false},
		{"those, around two", []incident{site, accepts, site, accepts, site}, true, false, false},
		{"a closed queue", []incident{refuses("x", TryLater), accepts, refuses("x", TryLater)}, false, true, false},
		{"three in a row", crowd[:3], false, false, true},
		{"a hundred in a row", crowd, false, true, true},
		{"a hundred, then a success", append(slices.Clone(crowd), accepts), false, false, false},
	} {
		t := play(tc.incidents...)
		got := []bool{t.refusals["x"].final, t.queue("").closed(), len(t.problems()) > 0}
		c.Check(got, check.DeepEquals, []bool{tc.final, tc.closed, tc.sick}, check.Commentf(tc.name))
	}
}
