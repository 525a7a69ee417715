package dispatch

import (
	"maps"
	"slices"
)

// avoidPolls is for how many poll intervals a bad host is avoided, and a death
// is held against it.
const avoidPolls = 180

// avoidance keeps new jobs off hosts on which different containers die before
// they start, while other hosts work.
type avoidance struct {
	suspects  map[string]*suspectHost
	good      map[string]moment // When a container last started on each host.
	lastStart moment
}

type suspectHost struct {
	victims map[string]bool // By container id.
	avoided bool
	until   moment
}

func newAvoidance() avoidance {
	return avoidance{suspects: map[string]*suspectHost{}, good: map[string]moment{}}
}

func (a *avoidance) avoids(host string) bool {
	return a.suspects[host] != nil && a.suspects[host].avoided
}

// hosts returns the avoided hosts in order.
func (a *avoidance) hosts() (hosts []string) {
	for host, s := range a.suspects {
		if s.avoided {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// startedOn returns when a container last started on a host, or on any if the
// host is not known.
func (a *avoidance) startedOn(host string) moment {
	if host == "" {
		return a.lastStart
	}
	return a.good[host]
}

// worked clears the record of a host that has not yet been avoided.
func (a *avoidance) worked(host string, at moment) {
	a.good[host] = at
	if !a.avoids(host) {
		delete(a.suspects, host)
	}
}

func (l *loop) blameHost(host, container string) {
	if host == "" {
		return
	}
	s := l.avoid.suspects[host]
	if s == nil {
		s = &suspectHost{victims: map[string]bool{}}
		l.avoid.suspects[host] = s
	}
	if len(s.victims) < 10*mostSuspects {
		s.victims[container] = true
	}
	if !s.avoided {
		s.until = l.now() + avoidPolls*l.opts.PollInterval
		l.avoidSuspects()
	}
}

// avoidSuspects avoids the hosts with several victims, up to a tenth of all
// hosts, or one in a cluster of four to nine.
func (l *loop) avoidSuspects() {
	a := &l.avoid
	if len(a.suspects) == 0 {
		return
	}
	hosts := max(l.hosts.count, len(a.good)+1)
	room := max(hosts/10, min(hosts/4, 1)) - len(a.hosts())
	if othersWork := len(a.good) > 0 && len(a.suspects) <= hosts/2; !othersWork {
		return
	}
	for _, host := range slices.Sorted(maps.Keys(a.suspects)) {
		s := a.suspects[host]
		if room <= 0 || s.avoided || len(s.victims) < several {
			continue
		}
		room--
		s.avoided, s.until = true, l.now()+avoidPolls*l.opts.PollInterval
		l.metrics.avoidances.Inc()
		l.opts.Logger.WithField("host", host).WithField("deaths", len(s.victims)).WithField("until", l.time(s.until)).
			Warn("avoiding a host on which jobs die before they start")
		// Those deaths are explained, and no longer point at the whole site.
		maps.DeleteFunc(l.dying.failed, func(id string, _ bool) bool { return s.victims[id] })
		if len(l.dying.failed) < several {
			l.dying.open()
			l.relabel = true
		}
	}
}

func (l *loop) expireAvoidance() {
	for host, s := range l.avoid.suspects {
		if l.now() >= s.until {
			l.forgive(host)
		}
	}
	l.avoidSuspects()
}

// forgive clears a host's record, and reports whether it was avoided.
func (l *loop) forgive(host string) bool {
	avoided := l.avoid.avoids(host)
	delete(l.avoid.suspects, host)
	if avoided {
		l.opts.Logger.WithField("host", host).Info("trying an avoided host again")
	}
	return avoided
}

// AvoidedHosts returns the hosts that new jobs are kept off, in order of name.
func (d *Dispatcher) AvoidedHosts() []AvoidedHost {
	hosts := []AvoidedHost{}
	d.active(func(l *loop) {
		for _, host := range l.avoid.hosts() {
			s := l.avoid.suspects[host]
			hosts = append(hosts, AvoidedHost{Host: host, Deaths: len(s.victims), Until: l.time(s.until)})
		}
	})
	return hosts
}

// ReleaseHost lets new jobs onto a host again, and reports whether it was avoided.
func (d *Dispatcher) ReleaseHost(host string) (avoided bool) {
	d.active(func(l *loop) { avoided = l.forgive(host) })
	return avoided
}
