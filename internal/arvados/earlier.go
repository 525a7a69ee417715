package arvados

import (
	"context"
	"fmt"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// maxDeaths bounds what is kept of containers that may never be locked again.
const maxDeaths = 10_000

// deaths carries why a job died from the unlock to the next lock. Arvados has no
// place for it that Workbench shows: an unlock erases runtime_status, and a Queued
// container's cannot be written.
type deaths struct {
	mu   sync.Mutex
	text map[string]string // By container.
}

func (d *deaths) keep(c dispatch.Container, why dispatch.Outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.text == nil || len(d.text) >= maxDeaths {
		d.text = map[string]string{}
	}
	d.text[c.ID] = fmt.Sprintf("%s%d: %s", earlierPrefix, c.Attempt, oneLine(why.String()))
}

func (d *deaths) take(id string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer delete(d.text, id)
	return d.text[id]
}

// tellEarlierDeath warns the user of a container that has just been locked, and
// so has an empty runtime_status, if its last job died. The lock holds even if
// that fails.
func (u *Upstream) tellEarlierDeath(ctx context.Context, id string) {
	text := u.deaths.take(id)
	if text == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, u.interval)
	defer cancel()
	fields := update{LockedBy: u.me(), RuntimeStatus: status{}}
	fields.RuntimeStatus.set("warning", text)
	if _, err := u.api.do(ctx, updating(id, fields), &record{}); err != nil {
		u.logger.WithError(err).WithField("container", id).Warn("cannot tell the user why the earlier job failed")
	}
}

// isLastAttempt reports whether Arvados would cancel c in place of unlocking it.
func (u *Upstream) isLastAttempt(c dispatch.Container) bool {
	most := u.cluster.Containers.MaxDispatchAttempts
	return most > 0 && c.Attempt >= most
}
