package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// startKills kills jobs in batches. Only a snapshot says that one is gone.
func (l *loop) startKills() {
	l.drain(&l.pools.kills, killWorkers, killBatch, func(tasks []task) {
		for _, t := range tasks {
			l.markKilled(t)
		}
		l.work(&l.pools.kills.busy, tasks, func() func() {
			denials := map[*entry]error{}
			l.kill(tasks, false, denials)
			l.kill(tasks, true, denials)
			return func() {
				for _, t := range tasks {
					k := t.entry.kills
					if k == nil { // A new attempt has begun meanwhile.
						continue
					}
					k.denied = ""
					if denials[t.entry] != nil {
						k.denied = denials[t.entry].Error()
					} else if t.reason != ReasonDuplicate {
						k.rounds++
					}
				}
			}
		})
	})
}

// markKilled comes before the call, since the job may end before it returns.
func (l *loop) markKilled(t task) {
	e := t.entry
	if e.kills == nil {
		e.kills = &kills{}
	}
	e.kills.at = l.now()
	why := l.words.usual[t.reason]
	if e.cancelledByUs() {
		why = e.verdict.Value()
	}
	for _, job := range t.jobs {
		l.metrics.acted(kill)
		line := l.log(e, why).WithField("job", job.ID)
		switch {
		case !e.kills.has(job):
			e.kills.ids = append(e.kills.ids, job.ID)
			line.Info("killing job")
		case t.force && e.kills.rounds == ordinaryKillRounds && e.kills.denied == "":
			line.Warn("killing job by force; its processes may live on")
		default:
			line.Debug("killing job again")
		}
	}
}

// kill makes one call for those of tasks that do, or do not, use force.
func (l *loop) kill(tasks []task, force bool, denials map[*entry]error) {
	var jobs []queue.Job
	var owners []*entry
	for _, t := range tasks {
		if t.force == force {
			jobs = append(jobs, t.jobs...)
			owners = append(owners, slices.Repeat([]*entry{t.entry}, len(t.jobs))...)
		}
	}
	if len(jobs) == 0 {
		return
	}
	results := slices.Repeat([]error{errors.New("no answer")}, len(jobs))
	_ = l.calls.command("kill", func(ctx context.Context) error {
		copy(results, l.opts.Backend.Kill(ctx, jobs, force))
		return cmp.Or(results...)
	})
	for i, err := range results {
		denials[owners[i]] = cmp.Or(denials[owners[i]], err)
	}
}
