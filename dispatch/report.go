package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Status returns the state of the whole dispatcher.
func (d *Dispatcher) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := Status{Standby: d.loop == nil, Paused: d.paused, Problems: []Explanation{}, Counts: []Count{}, Jobs: map[queue.Phase]int{}}
	l := d.loop
	if l == nil {
		return s
	}
	s.Problems, s.Counts, s.Line = l.findProblems(), l.counts(), l.behindLine()
	s.SnapshotAt, s.UpstreamAt, s.OldestWait = l.time(l.jobs.began), l.time(l.upstream.began), l.time(l.oldestWait())
	maps.Copy(s.Jobs, l.jobs.phases)
	for _, e := range l.jobs.seekers {
		for _, search := range e.searches {
			if search.job.ID != "" && !e.State.finished() {
				s.Jobs[search.job.Phase]++
			}
		}
	}
	return s
}

func (l *loop) counts() []Count {
	totals := map[stateReason]int{}
	for key, n := range l.totals.counts {
		totals[key] = *n
	}
	totals[stateReason{Queued, l.behindLine().Reason}] += max(l.upstream.total-len(l.upstream.line), 0)
	counts := []Count{}
	for key, n := range totals {
		if n > 0 {
			counts = append(counts, Count{key.state, key.reason, n})
		}
	}
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Reason, b.Reason)) })
	return counts
}

// behindLine is the one explanation of all that are queued beyond the line.
func (l *loop) behindLine() Explanation {
	a := admitter{room: l.room()}
	return cmp.Or(a.stopper(), l.words.usual[ReasonInLine])
}

// oldestWait scans the entries at most once a poll interval, if any has changed.
func (l *loop) oldestWait() moment {
	t := &l.totals
	if t.oldest == nil || t.changed && (t.oldestAt < l.tickedAt || !t.oldest.waits() && t.oldestAt < l.now().plus(-l.rules.poll/10)) {
		t.oldest, t.oldestAt, t.changed = &entry{}, l.now(), false
		for _, e := range l.entries {
			if e.waits() && (!t.oldest.waits() || e.waitingSince < t.oldest.waitingSince) {
				t.oldest = e
			}
		}
	}
	if !t.oldest.waits() {
		return 0
	}
	return t.oldest.waitingSince
}

func (e *entry) waits() bool {
	return e.waitingSince != 0 && e.retiredAt == 0 && e.Priority > 0 && !e.Foreign
}

// Containers returns those that match f, of the ones that the dispatcher holds,
// sees at the head of the queue, or saw end of late. A Limit of zero means 100.
func (d *Dispatcher) Containers(_ context.Context, f Filter) ([]Summary, error) {
	page, limit := []Summary{}, cmp.Or(max(f.Limit, 0), 100)
	d.active(func(l *loop) {
		var found []*entry
		trim := func() {
			slices.SortFunc(found, func(a, b *entry) int { return cmp.Compare(a.ID, b.ID) })
			found = found[:min(len(found), limit)]
		}
		last := "" // Once the page is full, nothing after this can be on it.
		for id, e := range l.entries {
			if id > f.After && (last == "" || id < last) && len(e.timeline) > 0 && (f.State == "" || f.State == e.State) && f.matches(l.summary(e)) {
				if found = append(found, e); len(found)/2 >= limit {
					trim()
					last = found[limit-1].ID
				}
			}
		}
		trim()
		for _, e := range found {
			page = append(page, l.placed(e))
		}
	})
	return page, nil
}

func (f Filter) matches(s Summary) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(f.Search)) }
	return (f.Reason == "" || f.Reason == s.Reason) && (f.Queue == "" || f.Queue == s.Queue) &&
		(f.Host == "" || f.Host == s.Host) && (has(s.ID) || has(s.Name) || has(s.JobID))
}

// Explain returns one of the containers that Containers can list, or ErrNotFound.
func (d *Dispatcher) Explain(_ context.Context, id string) (Detail, error) {
	detail := Detail{Jobs: []queue.Job{}}
	d.active(func(l *loop) {
		e := l.entries[id]
		if e == nil || len(e.timeline) == 0 {
			return
		}
		detail.Summary = l.placed(e)
		if e.spec != nil {
			detail.Size = e.spec.Size
		}
		detail.Jobs = append(detail.Jobs, l.jobsOf(e).alive...)
		for _, s := range e.searches {
			if s.job.ID != "" {
				detail.Jobs = append(detail.Jobs, s.job)
			}
		}
		if e.ended != nil {
			detail.Jobs = append(detail.Jobs, *e.ended)
		}
		for _, step := range e.timeline {
			detail.Timeline = append(detail.Timeline, Event{l.time(step.at), step.says.Value().state, step.says.Value().why})
		}
	})
	if detail.ID == "" {
		return Detail{}, fmt.Errorf("cannot explain %s: %w", id, ErrNotFound)
	}
	return detail, nil
}

func (l *loop) summary(e *entry) Summary {
	why, since := e.timeline.latest()
	jobs := jobSet{presence: e.presence, alive: l.jobs.snapshot.Of(e.ID)}
	job := jobs.job()
	s := Summary{
		ID: e.ID, State: e.State, Priority: e.Priority, Attempt: e.Attempt, Explanation: why,
		Since: l.time(since), Queue: cmp.Or(job.Queue, e.route), Host: job.Host, JobID: job.ID,
	}
	if e.spec != nil {
		s.Name = e.spec.Name
	}
	return s
}

// placed is a summary that also tells a container's place in line.
func (l *loop) placed(e *entry) Summary {
	s, u := l.summary(e), &l.upstream
	if s.Reason != ReasonInLine || !e.inLine {
		return s
	}
	place := 0
	for _, other := range u.line[:u.headLen] {
		if other.State == Queued {
			place++
		}
		if other == e && e.State == Queued {
			s.Sentence = fmt.Sprintf("It is number %d in line to be submitted to %s.", place, l.opts.Scheduler)
			break
		}
	}
	return s
}
