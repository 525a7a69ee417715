package dispatch

import (
	"cmp"
	"iter"
	"maps"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// An earlyDeath is a job that ended before its container started.
type earlyDeath struct {
	container   string
	shape       shape
	job         queue.Job
	submittedAt moment // Zero if an earlier process submitted it.
	at          moment
	cost        deathCost
}

// deathCost is what an early death took with it.
type deathCost int

const (
	costNothing   deathCost = iota // The container is still Locked.
	costAttempt                    // The job put it back in the queue.
	costContainer                  // The job cancelled it.
)

func (d earlyDeath) from() userAndImage { return d.shape.origin.Value() }

// neverLaunched reports whether the shell could not run the job's program. Nothing
// about a user or an image can cause that.
func (d earlyDeath) neverLaunched() bool {
	return d.job.ExitKnown && (d.job.ExitCode == 126 || d.job.ExitCode == 127)
}

// A deathRecord is the story of one container's early deaths.
type deathRecord struct {
	at      moment // Of the latest.
	excused int    // Those that may well be the site's fault.
	strikes int    // Those on a host that has started others since its death before.
	// steeredInVain is set once keeping off the hosts where it died left it none.
	steeredInVain bool
}

// pause is how long a container rests after an excused death. With no other to
// compare it with, one that keeps dying may be the only victim of a broken site.
func (record deathRecord) pause(cost deathCost, r *rules) time.Duration {
	switch {
	case record.excused < deathsToKeepLock:
		return 0
	case cost == costNothing:
		return r.backoff(record.excused, longestBackoff)
	}
	return r.backoff(record.excused, longestCostlyBackoff)
}

const (
	// witnessesNeeded is how many unrelated deaths point at a host or at the site.
	witnessesNeeded = 3
	// deathsToKeepLock is the early death at which a lone container stops
	// spending attempts. The first two show its user that something is wrong.
	deathsToKeepLock = 3
	// strikesToConvict is after how many strikes any start counts against a
	// container, and not only one on the host where it died.
	strikesToConvict = 2
	// mostVictims bounds the deaths remembered of one origin, and of one host.
	mostVictims = 200
	// mostOrigins bounds the users and images that are remembered to work.
	mostOrigins = 10000
)

// deathLedger holds the early deaths that no start has explained yet.
type deathLedger struct {
	site    gate               // Closed while jobs die whoever's they are.
	streaks map[origin]*streak // The deaths since the last start anywhere.
	hosts   map[string]*suspectHost

	// When a container last started.
	lastStart    moment
	hostStarted  map[string]moment
	userStarted  map[string]moment
	imageStarted map[string]moment
}

// A streak is one origin's deaths. Its gate holds back that origin alone.
type streak struct {
	gate
	victims         map[string]earlyDeath // By container id.
	losesContainers bool                  // Some of those deaths cost the container.
}

func newDeathLedger() deathLedger {
	return deathLedger{
		streaks: map[origin]*streak{}, hosts: map[string]*suspectHost{},
		hostStarted: map[string]moment{}, userStarted: map[string]moment{}, imageStarted: map[string]moment{},
	}
}

// witnesses counts the deaths that need separate explanations. A revoked token
// kills all of a user's jobs and a bad image all that use it, so those count
// once, unless cleared says that neither can be the cause.
func witnesses(deaths iter.Seq[earlyDeath], cleared func(earlyDeath) bool) int {
	sure, users, images := 0, map[string]bool{}, map[string]bool{}
	for d := range deaths {
		if d.neverLaunched() || cleared(d) {
			sure++
			continue
		}
		user := cmp.Or(d.from().user, d.container)
		users[user] = true
		// Only a job that got as far as cancelling its container has touched the image.
		if d.cost == costContainer {
			images[cmp.Or(d.from().image, d.container)] = true
		} else {
			images[user] = true
		}
	}
	return sure + min(len(users), len(images))
}

// ownFault reports whether a death is the container's own doing, and counts
// its strikes. A start elsewhere proves little: a bad host always has room, and
// so gets every retry. Each death needs a start since the one before, so that
// no outage can use up a container's attempts.
func (l *deathLedger) ownFault(d earlyDeath, record deathRecord) (own bool, strikes int) {
	startedHere := l.lastStart
	if d.job.Host != "" {
		startedHere = l.hostStarted[d.job.Host]
	}
	switch {
	case record.at == 0 || l.avoids(d.job.Host):
		return false, record.strikes
	case startedHere > record.at:
		return true, record.strikes + 1
	}
	return record.strikes >= strikesToConvict && l.lastStart > record.at, record.strikes
}

// died records an early death. It returns the container's record with that
// added, and whether the death is excused as perhaps not its own fault.
func (b *blame) died(d earlyDeath, record deathRecord, quote string, hostCount int) (_ deathRecord, excused bool) {
	l := &b.deaths
	own, strikes := l.ownFault(d, record)
	record.at, record.strikes = d.at, strikes
	if own {
		return record, false
	}
	l.holdAgainstHost(d, b.rules)
	l.avoidSuspects(hostCount, d.at, b.rules)
	if l.avoids(d.job.Host) {
		// A job that went there even so may have no other host, and must back off.
		if d.submittedAt > l.hosts[d.job.Host].avoidedAt {
			record.excused++
		}
		return record, true
	}
	record.excused++
	b.holdAgainstSite(d, quote)
	return record, true
}

// holdAgainstSite counts a death that no bad host explains.
func (b *blame) holdAgainstSite(d earlyDeath, quote string) {
	l := &b.deaths
	s := l.streaks[d.shape.origin]
	if s == nil {
		s = &streak{victims: map[string]earlyDeath{}}
		l.streaks[d.shape.origin] = s
	}
	if len(s.victims) < mostVictims {
		s.victims[d.container] = d
	}
	s.losesContainers = s.losesContainers || d.cost == costContainer
	t := freeDeaths
	if d.cost != costNothing {
		t = costlyDeaths
	}
	for _, g := range []*gate{&l.site, &s.gate} {
		g.remember(d.container, d.shape, d.at)
		g.trouble = max(g.trouble, t) // One free death does not make the next probe free.
	}
	switch {
	case l.site.closed() || l.siteWitnesses() >= witnessesNeeded:
		l.site.close(b.words.dying(quote, l.site.trouble, false), l.site.trouble, d.at, b.rules)
		s.why = Explanation{} // One gate is enough.
	case len(s.victims) >= witnessesNeeded:
		s.close(b.words.dying(quote, s.trouble, true), s.trouble, d.at, b.rules)
	}
}

// siteWitnesses counts the unrelated deaths since the last start. An image that
// has ever started is no bad image, but a token can be revoked at any time.
func (l *deathLedger) siteWitnesses() int {
	all := func(yield func(earlyDeath) bool) {
		for _, s := range l.streaks {
			for _, d := range s.victims {
				if !yield(d) {
					return
				}
			}
		}
	}
	return witnesses(all, func(d earlyDeath) bool { return d.cost == costContainer && l.imageStarted[d.from().image] != 0 })
}

// explainByHost takes the deaths on a host that is now avoided out of the streaks.
func (l *deathLedger) explainByHost(host string) {
	for _, s := range l.streaks {
		maps.DeleteFunc(s.victims, func(_ string, d earlyDeath) bool { return d.job.Host == host })
		if len(s.victims) < witnessesNeeded {
			s.open()
		}
	}
	if l.siteWitnesses() < witnessesNeeded {
		l.site.open()
	}
}

// started records the proof that jobs can work, and reports whether a gate opened.
func (b *blame) started(from origin, hostCount int, now moment) (opened bool) {
	l := &b.deaths
	opened = l.site.closed() || len(l.streaks) > 0
	l.lastStart = now
	l.site.open()
	clear(l.streaks)
	if from != unknownOrigin {
		noteStart(l.userStarted, from.Value().user, now)
		noteStart(l.imageStarted, from.Value().image, now)
	}
	l.avoidSuspects(hostCount, now, b.rules)
	return opened
}

func noteStart(starts map[string]moment, name string, now moment) {
	if len(starts) >= mostOrigins {
		clear(starts)
	}
	if name != "" {
		starts[name] = now
	}
}

func (l *deathLedger) openIdleGates(now moment, r *rules) {
	maps.DeleteFunc(l.streaks, func(_ origin, s *streak) bool { return s.idle(now, r) })
	if l.site.idle(now, r) {
		l.site.open()
	}
}

// keepsLock reports whether a container whose death is excused gets its next
// job under the same lock. Attempts count beside deaths, which a restart forgets.
func (b *blame) keepsLock(from origin, host string, deaths, attempt int) bool {
	l := &b.deaths
	return l.holdsBack(from) || l.avoids(host) || max(deaths, attempt) >= deathsToKeepLock
}

// holdsBack reports whether early deaths have closed a gate before an origin.
func (l *deathLedger) holdsBack(from origin) bool {
	s := l.streaks[from]
	return l.site.closed() || s != nil && s.closed()
}

// latestDanger is the latest dangerSince of any origin.
func (l *deathLedger) latestDanger() moment {
	at := l.dangerSince(unknownOrigin)
	for from, s := range l.streaks {
		if s.losesContainers {
			at = max(at, l.dangerSince(from))
		}
	}
	return at
}

// dangerSince returns the latest moment at which it became clear that an origin's
// pending jobs may start where containers are destroyed, or zero. A job that was
// submitted later keeps off those hosts, or is a probe.
func (l *deathLedger) dangerSince(from origin) (at moment) {
	for _, h := range l.hosts {
		if h.destroys {
			at = max(at, h.avoidedAt)
		}
	}
	losers := 0
	for _, s := range l.streaks {
		if s.losesContainers {
			losers++
		}
	}
	own := l.streaks[from]
	loses := own != nil && own.losesContainers
	// One origin's losses may be its own fault, so they cost no other its place.
	if l.site.closed() && (loses || losers > 1) {
		at = max(at, l.site.closedAt)
	}
	if loses && own.closed() {
		at = max(at, own.closedAt)
	}
	return at
}
