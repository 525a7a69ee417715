package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
)

// Poll intervals until host sizes are asked for again, after an answer or none.
const hostsEvery, hostsRetry = 60, 2

// hostSizes is what is known of how big the cluster's hosts are.
type hostSizes struct {
	unsupported bool   // The site cannot tell, so nothing contradicts its scheduler.
	kinds       []Size // Each size once, smallest first. Empty until it has answered.
	count       int
	total       Size
}

func newHostSizes(hosts []Size) hostSizes {
	h := hostSizes{count: len(hosts)}
	for _, host := range hosts {
		h.total.CPUs += max(host.CPUs, 0)
		h.total.Memory += max(host.Memory, 0)
	}
	h.kinds = slices.Compact(slices.SortedFunc(slices.Values(hosts), func(a, b Size) int {
		return cmp.Or(cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.CPUs, b.CPUs),
			cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.Scratch, b.Scratch))
	}))
	return h
}

// fit says how need fits the best host. To know nothing yet is no ground for
// giving work up, so until then everything fits.
func (h hostSizes) fit(need Size) hostsize.Fit {
	if len(h.kinds) == 0 && !h.unsupported {
		return hostsize.Fits
	}
	best := hostsize.TooSmall
	for _, host := range h.kinds {
		best = max(best, hostsize.On(hostsize.Size(need), hostsize.Size(host)))
	}
	return best
}

// canHold reports whether some host is known to be big enough.
func (h hostSizes) canHold(need Size) bool { return len(h.kinds) > 0 && h.fit(need) == hostsize.Fits }

// largest returns the host with the most memory.
func (h hostSizes) largest() (Size, bool) {
	if len(h.kinds) == 0 {
		return Size{}, false
	}
	host := h.kinds[len(h.kinds)-1]
	return host, host.CPUs != Unknown
}

// watchHosts keeps l.hosts up to date. A failed call keeps the last answer.
func (l *loop) watchHosts(sizer Sizer) {
	absences := 0
	for {
		var hosts []Size
		err := l.command("hosts", func(ctx context.Context) (err error) {
			hosts, err = sizer.Hosts(ctx)
			return err
		})
		if absences++; !errors.Is(err, errors.ErrUnsupported) {
			absences = 0
		}
		polls := moment(hostsEvery)
		l.update(func() {
			if err == nil && len(hosts) > 0 {
				l.hosts = newHostSizes(hosts)
				return
			}
			// A command can go missing for a moment, with its file system, so
			// only several absences in a row show that the site has none.
			l.hosts.unsupported = len(l.hosts.kinds) == 0 && absences >= several
			polls = hostsRetry
		})
		if !l.sleep(polls*l.opts.PollInterval, nil) {
			return
		}
	}
}
