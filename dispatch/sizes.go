package dispatch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
)

// Poll intervals until host sizes are asked for again, after an answer or none.
// A verdict that awaits them has them asked for sooner, but hostsRetry apart.
const hostsEvery, hostsRetry = 60, 2

// absencesToBelieve is how many calls in a row must say that the site cannot tell
// sizes. A command can go missing for a moment, with its file system.
const absencesToBelieve = 3

// hostSizes is what is known of how big the cluster's hosts are.
type hostSizes struct {
	unsupported bool         // The site cannot tell, so nothing contradicts its scheduler.
	kinds       []Size       // Each size once, smallest first. Empty until it has answered.
	alike       map[Size]int // How many hosts there are of each.
	count       int
	total       Size
	askedAt     reading // When the call that last told them began.
}

func newHostSizes(hosts []Size) hostSizes {
	h := hostSizes{count: len(hosts), alike: map[Size]int{}}
	for _, host := range hosts {
		h.alike[host]++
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

// usableBy returns how many hosts a container's job may be steered among. Where
// that is not known, steering is risked only if it can be taken back.
func (h hostSizes) usableBy(s *Spec, withdrawable bool) (count int) {
	if len(h.kinds) == 0 && withdrawable {
		return math.MaxInt
	}
	for host, n := range h.alike {
		if hostsize.On(hostsize.Size(s.onOneHost()), hostsize.Size(host)) == hostsize.Fits {
			count += n
		}
	}
	return count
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
		var began reading
		l.update(func() { began = l.jobs.watch.now })
		err := l.calls.command("hosts", func(ctx context.Context) (err error) {
			hosts, err = sizer.Hosts(ctx)
			return err
		})
		absences++
		if !errors.Is(err, errors.ErrUnsupported) {
			absences = 0
		}
		answered := err == nil && len(hosts) > 0
		l.update(func() {
			switch {
			case answered:
				l.hosts = newHostSizes(hosts)
				l.hosts.askedAt = began
			case absences >= absencesToBelieve: // No better answer will come.
				l.hosts.unsupported, l.hosts.askedAt = len(l.hosts.kinds) == 0, began
			default:
				l.hosts.unsupported = false
			}
			unsignal(l.sizesWanted) // Whoever still wants them says so again.
			l.touchDue(l.now())
		})
		l.sleep(l.opts.PollInterval*hostsRetry, nil)
		if answered {
			l.sleep(l.opts.PollInterval*(hostsEvery-hostsRetry), l.sizesWanted)
		}
		if l.ctx.Err() != nil {
			return
		}
	}
}
