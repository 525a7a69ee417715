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
			_ = l.request("get", func(ctx context.Context) error {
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
	if l.hear(c, began); !e.stale && began >= e.quietAt {
		e.read, e.Memo = true, c.Memo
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
		err := l.request("load", func(ctx context.Context) (err error) {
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
				case e.nextAttempt() == t.container.nextAttempt():
					e.spec, e.specFor, e.route = &spec, e.nextAttempt(), l.opts.Backend.QueueFor(spec)
					if e.hadJob && e.ours() {
						e.dropLaunch()
					}
				}
			}
		}
	})
}

// dropLaunch frees the bulky and secret part of a spec, once it has a job.
func (e *entry) dropLaunch() {
	if e.spec != nil {
		e.spec.Command, e.spec.Env, e.spec.Report, e.spec.Dir = nil, nil, "", ""
	}
}
