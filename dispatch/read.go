package dispatch

import "context"

// startReads reads containers directly, in batches.
func (l *loop) startReads() {
	l.drain(&l.pools.reads, readWorkers, readBatch, func(tasks []task) {
		ids, began := make([]string, len(tasks)), l.now()
		for i, t := range tasks {
			ids[i] = t.container.ID
		}
		l.work(&l.pools.reads.busy, tasks, func() func() {
			found := map[string]Container{}
			_ = l.calls.request("get", func(ctx context.Context) error {
				containers, err := l.opts.Upstream.Get(ctx, ids)
				if err == nil {
					for _, c := range containers {
						found[c.ID] = c
					}
				}
				return err
			})
			return func() {
				for _, t := range tasks {
					if c, ok := found[t.container.ID]; ok {
						l.wasRead(t.entry, c, began)
					} else {
						l.retryLater(t.entry)
					}
				}
			}
		})
	})
}

func (l *loop) wasRead(e *entry, c Container, began moment) {
	e.stale = false
	l.hear(c, began)
	if !e.stale && began >= e.quietAt {
		e.justRead, e.Memo = true, c.Memo
	}
}

// startLoads loads the specs of containers that we hold.
func (l *loop) startLoads() { l.drain(&l.pools.loads, loadWorkers, loadBatch, l.load) }

func (l *loop) load(tasks []task) {
	containers := make([]Container, len(tasks))
	for i, t := range tasks {
		containers[i] = t.container
	}
	l.work(&l.pools.loads.busy, tasks, func() func() {
		var specs map[string]Spec
		err := l.calls.request("load", func(ctx context.Context) (err error) {
			specs, err = l.opts.Upstream.Load(ctx, containers)
			return err
		})
		return func() {
			for _, t := range tasks {
				e := t.entry
				switch spec, ok := specs[e.ID]; {
				case err != nil || !ok:
					e.stale = e.stale || err == nil
					l.retryLater(e)
				case e.nextAttempt() == t.container.nextAttempt() && e.Revision == t.container.Revision:
					e.spec, e.specFor, e.route = &spec, int32(e.nextAttempt()), l.opts.Backend.QueueFor(spec)
					e.origin = originOf(&spec)
					if e.hadJob && e.State != Queued {
						e.dropLaunch()
					}
				}
			}
		}
	})
}
