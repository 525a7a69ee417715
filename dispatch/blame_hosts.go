package dispatch

import (
	"maps"
	"slices"
)

const (
	// avoidPolls is for how many poll intervals a death is held against a host,
	// and a bad host is avoided at first.
	avoidPolls = 180
	// mostRelapses bounds how often that time doubles for a host that is still bad.
	mostRelapses = 3
	// deathsToSteer is the death from which a container keeps off the hosts
	// where it died. One death can be chance.
	deathsToSteer = 2
	// mostSteering bounds the hosts that one job keeps off for its own sake.
	mostSteering = 20
)

// A suspectHost is one on which jobs have died, and nothing has started since.
type suspectHost struct {
	victims   map[string]earlyDeath // By container id.
	until     moment                // When its record, or its avoidance, ends.
	avoidedAt moment                // Zero unless new jobs are kept off it.
	destroys  bool                  // It is avoided for cancelling containers.
	relapses  int                   // How often it has been avoided before.
}

func (l *deathLedger) avoids(host string) bool {
	return l.hosts[host] != nil && l.hosts[host].avoidedAt != 0
}

// avoided returns the hosts that all new jobs keep off, in order.
func (l *deathLedger) avoided() (hosts []string) {
	for host, h := range l.hosts {
		if h.avoidedAt != 0 {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// worked records that a container has started on a host.
func (l *deathLedger) worked(host string, now moment) {
	l.hostStarted[host] = now
	if !l.avoids(host) {
		delete(l.hosts, host)
	}
}

func (l *deathLedger) holdAgainstHost(d earlyDeath, r *rules) {
	if d.job.Host == "" {
		return
	}
	h := l.hosts[d.job.Host]
	if h == nil {
		h = &suspectHost{victims: map[string]earlyDeath{}}
		l.hosts[d.job.Host] = h
	}
	if len(h.victims) < mostVictims {
		h.victims[d.container] = d
	}
	if h.avoidedAt == 0 {
		h.until = d.at.plus(r.polls(avoidPolls))
	}
}

// startsElsewhere reports whether work like a victim's has been seen to start
// while that one died, which clears its user and its image.
func (l *deathLedger) startsElsewhere(d earlyDeath) bool {
	if d.cost == costContainer {
		return l.imageStarted[d.from().image] > d.submittedAt
	}
	return l.userStarted[d.from().user] > d.at // Before that, the token may still have been good.
}

// roomToAvoid is how many of a cluster's hosts may be avoided at once: a tenth,
// or one in a cluster of four to nine. Those that destroy containers are worth
// more, up to half.
func roomToAvoid(hostCount int, destroys bool) int {
	if destroys {
		return hostCount / 2
	}
	return max(hostCount/10, min(hostCount/4, 1))
}

// avoidSuspects avoids the hosts that have enough witnesses against them,
// provided that most hosts work. hostCount is zero if it is not known.
func (l *deathLedger) avoidSuspects(hostCount int, now moment, r *rules) {
	if len(l.hosts) == 0 {
		return
	}
	if hostCount == 0 {
		hostCount = len(l.hostStarted) + 1 // Those that have worked, and a suspect.
	}
	if othersWork := len(l.hostStarted) > 0 && len(l.hosts) <= hostCount/2; !othersWork {
		return
	}
	taken := len(l.avoided())
	for _, host := range slices.Sorted(maps.Keys(l.hosts)) {
		h := l.hosts[host]
		if h.avoidedAt != 0 {
			continue
		}
		destroys := false
		for _, d := range h.victims {
			destroys = destroys || d.cost == costContainer && l.startsElsewhere(d)
		}
		needed := witnessesNeeded
		if h.relapses > 0 {
			needed = 1
		}
		if taken < roomToAvoid(hostCount, destroys) && witnesses(maps.Values(h.victims), l.startsElsewhere) >= needed {
			taken++
			h.avoidedAt, h.destroys = now, destroys
			h.until = now.plus(r.polls(avoidPolls << min(h.relapses, mostRelapses)))
			l.explainByHost(host)
		}
	}
}

// expireHosts forgets old deaths, and gives avoided hosts another chance. One
// that fails it is avoided again at its first death, for twice as long.
func (l *deathLedger) expireHosts(now moment, r *rules) {
	for host, h := range l.hosts {
		switch {
		case now < h.until:
		case h.avoidedAt == 0:
			delete(l.hosts, host)
		default:
			*h = suspectHost{victims: map[string]earlyDeath{}, until: now.plus(r.polls(avoidPolls)), relapses: h.relapses + 1}
		}
	}
}

// keepOff returns the hosts that a container's next job should keep off, in
// order. Beside those that all avoid, these are the hosts where it has died
// itself, or where its origin has lost a container, if that leaves it one of the
// usable hosts. Where it goes then tells whether the host or the container is at fault.
//
// A job that cannot be withdrawn must not be left with no host at all.
func (l *deathLedger) keepOff(container string, from origin, record deathRecord, usable int, withdrawable bool) []string {
	avoided := l.avoided()
	if !withdrawable && usable > 0 && len(avoided) >= usable {
		return nil
	}
	if record.steeredInVain {
		return avoided
	}
	var own []string
	for host, h := range l.hosts {
		_, diedHere := h.victims[container]
		if h.avoidedAt == 0 && (diedHere && record.excused >= deathsToSteer || h.hasLost(from)) {
			own = append(own, host)
		}
	}
	slices.Sort(own)
	own = own[:min(len(own), mostSteering)]
	if len(own) == 0 || len(avoided)+len(own) >= usable {
		return avoided
	}
	return slices.Sorted(slices.Values(append(avoided, own...)))
}

// hasLost reports whether a job on the host has cancelled a container of an origin.
func (h *suspectHost) hasLost(from origin) bool {
	for _, d := range h.victims {
		if d.cost == costContainer && d.shape.origin == from {
			return true
		}
	}
	return false
}
