package dispatch

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"gopkg.in/check.v1"
	"pgregory.net/rapid"
)

func emptyRoom(t *trial) room {
	return room{
		rules: t.rules, words: t.words, now: t.now, blame: t.blame, freeSlots: 1000, suspectSlots: 1,
		pendingIn: func(string) int { return 0 }, earlierJobsShown: true,
	}
}

// lineOf makes a candidate of each letter, which says what is special about it.
func lineOf(letters string) (line []*candidate) {
	for i, letter := range letters {
		c := &candidate{id: string(letter) + strconv.Itoa(i), spec: &Spec{}, origin: nobody, restedAt: now}
		switch letter {
		case 's':
			c.spec.Supervisor = true
		case 'q':
			c.route = "other"
		case 'u': // Unlike the others.
			c.spec.CPUs = 2
		case 'r':
			c.locked, c.hasFailed, c.refusal = true, true, &refusal{err: &SubmitError{Class: JobSuspect}}
		case 'a': // It has had an attempt.
			c.attempt = 1
		case 'o': // It has waited longest.
			c.restedAt = 1
		case 'n':
			c.spec = nil
		}
		line = append(line, c)
	}
	return line
}

func (s *Suite) TestAdmit(c *check.C) {
	closed := func(t trouble, polls int) func(*room) {
		return func(r *room) {
			g := &r.blame.queue("").gate
			g.remember("x", shape{origin: nobody}, now)
			g.close(r.words.usual[ReasonSiteFault], t, now, r.rules)
			g.probes, g.nextProbe = 2, now.plus(settle)
			r.now = now.plus(r.rules.polls(polls))
		}
	}
	for _, tc := range []struct {
		name, line string
		room       func(*room)
		granted    string
		last       Reason // Why the last that waits does.
	}{
		{"free slots", "...", func(r *room) { r.freeSlots = 2 }, ".0 .1", ReasonInLine},
		{"paused", ".", func(r *room) { r.halt = r.words.usual[ReasonPaused] }, "", ReasonPaused},
		{"the job limit", "...", func(r *room) { r.rules.Jobs, r.jobs = 3, 1 }, ".0 .1", ReasonJobLimit},
		{"the rate limit", "..", func(r *room) { r.rules.SubmitsPerSecond = 1 }, ".0", ReasonRateLimit},
		{"a full queue", "..q", func(r *room) { r.rules.PendingJobs = 1 }, ".0 q2", ReasonPendingLimit},
		{"supervisors", "ss.", func(r *room) { r.rules.Supervisors = 1 }, "s0 .2", ReasonSupervisorLimit},
		{"just after a restart", "a.", func(r *room) { r.earlierJobsShown = false }, ".1", ReasonEarlierJob},
		{"a missing spec keeps the order", ".n.", func(*room) {}, ".0", ReasonInLine},
		{"refused work leaves slots to the rest", "rr.", func(*room) {}, "r0 .2", ReasonRefused},
		{"a loss that is not judged yet", ".", func(r *room) { r.unjudged = map[origin]moment{nobody: now + 1} }, "", ReasonBackingOff},

		{"a closed queue", "r.uq", closed(passingTrouble, 1), "q3", ReasonSiteFault},
		{"its probe", "r.u", closed(passingTrouble, 6), "r0", ReasonSiteFault},
		{"wrong settings let unlike work scout", "r.uu", closed(wrongSettings, 1), "u2 u3", ReasonSiteFault},
		{"many refusals let all new work scout", "r.u", closed(manyRefusals, 1), ".1 u2", ReasonSiteFault},
		{"but not in the first poll", "r.u", closed(manyRefusals, 0), "", ReasonSiteFault},
		{"costly deaths let one scout", ".uu", closed(costlyDeaths, 1), "u1", ReasonSiteFault},
		{"a costly probe has waited longest", "..o", closed(costlyDeaths, 6), "o2", ReasonSiteFault},
		{"and has not been refused", "r.", closed(costlyDeaths, 6), ".1", ReasonSiteFault},
	} {
		r := emptyRoom(newTrial())
		tc.room(&r)
		out := admit(r, slices.Values(lineOf(tc.line)), true)
		c.Assert(out.waits, check.Not(check.HasLen), 0, check.Commentf(tc.name))
		got := []any{strings.Join(out.granted, " "), out.waits[len(out.waits)-1].why.Reason}
		c.Check(got, check.DeepEquals, []any{tc.granted, tc.last}, check.Commentf(tc.name))
	}
}

func TestAdmitKeepsEveryLimitAndExplainsEveryWait(t *testing.T) {
	holds(t, 2000, func(t *rapid.T) {
		some := func(label string) int { return rapid.IntRange(0, 4).Draw(t, label) }
		r := emptyRoom(newTrial())
		r.rules.Limits = Limits{Jobs: some("jobs"), PendingJobs: some("pending"), Supervisors: some("supervisors")}
		r.freeSlots = some("slots")
		if perhaps(t, "outage") {
			r.blame.outage.close(r.words.usual[ReasonTryLater], passingTrouble, now.plus(-someTime(t, "closed")), r.rules)
		}
		gateBefore := r.blame.outage.nextProbe
		line := lineOf(rapid.StringOfN(rapid.RuneFrom([]rune("..sqrn")), 0, 12, -1).Draw(t, "line"))
		out := admit(r, slices.Values(line), true)

		count := func(letters string) (n int) {
			for _, id := range out.granted {
				n += strings.Count(letters, id[:1])
			}
			return n
		}
		over := func(n, limit int) bool { return limit > 0 && n > limit }
		for mistake, made := range map[string]bool{
			"too many slots":          len(out.granted) > r.freeSlots,
			"too many jobs":           over(len(out.granted), r.rules.Jobs),
			"too many pending":        over(count(".sr"), r.rules.PendingJobs) || over(count("q"), r.rules.PendingJobs),
			"too many supervisors":    over(count("s"), r.rules.Supervisors),
			"more than one probe":     r.blame.outage.closed() && len(out.granted) > 1,
			"a grant with no spec":    count("n") > 0,
			"a wait with no reason":   len(out.granted)+len(out.waits) != len(line),
			"a change to the gates":   r.blame.outage.nextProbe != gateBefore,
			"other grants when brief": !slices.Equal(out.granted, admit(r, slices.Values(line), false).granted),
		} {
			if made {
				t.Fatalf("%s: %v", mistake, out.granted)
			}
		}
	})
}
