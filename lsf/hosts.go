package lsf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Hosts returns the fixed size of every host that runs jobs, also those out
// of service, with [dispatch.Unknown] for what LSF does not tell. If there is
// no lshosts it returns [errors.ErrUnsupported].
func (b *Backend) Hosts(ctx context.Context) ([]dispatch.Size, error) {
	r := b.run(ctx, command{argv: []string{"lshosts", "-w"}})
	if r.missing() {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, r.failure())
	}
	if !r.succeeded() || r.outage() {
		return nil, r.failure()
	}
	hosts, err := parseHosts(r.stdout)
	if err != nil {
		r.err = err
		return nil, r.failure()
	}
	for _, more := range []struct {
		wanted bool
		argv   []string
		read   func([]host, string)
	}{
		// Room in /tmp keeps no job from a host unless jobs ask LSF for it.
		{b.site.Load().asksForTmp(), []string{"lshosts", "-l"}, readScratch},
		{true, []string{"lshosts", "-w", "-gpu"}, readGPUs},
		{true, []string{"bhosts", "-w", "-X"}, readSlots},
	} {
		if !more.wanted {
			continue
		}
		if r := b.run(ctx, command{argv: more.argv}); r.outage() {
			return nil, r.failure()
		} else if r.succeeded() {
			more.read(hosts, r.stdout)
		}
	}
	return b.largestSeen(hosts), nil
}

// largestSeen returns the servers' sizes, each the most that it has shown. A
// host under maintenance may report no size, or no GPUs, and work that needs
// it must wait for it.
func (b *Backend) largestSeen(hosts []host) []dispatch.Size {
	var sizes []dispatch.Size
	before, now := b.sizes.Load(), make(map[string]dispatch.Size, len(hosts))
	for _, h := range hosts {
		if h.client {
			continue
		}
		if before != nil {
			if was, seen := (*before)[h.name]; seen {
				h.CPUs, h.Memory, h.GPUs = max(h.CPUs, was.CPUs), max(h.Memory, was.Memory), max(h.GPUs, was.GPUs)
			}
		}
		sizes, now[h.name] = append(sizes, h.Size), h.Size
	}
	b.sizes.Store(&now)
	return sizes
}

type host struct {
	dispatch.Size
	name   string
	client bool // It submits jobs and runs none.
}

// table finds the header with the named columns in lshosts's output. It
// returns their places, and the rows below.
func table(output string, columns ...string) (at []int, rows [][]string) {
	for _, line := range lines(output) {
		if at != nil {
			rows = append(rows, strings.Fields(line))
			continue
		}
		header := strings.Fields(strings.ToLower(line))
		for _, column := range columns {
			at = append(at, slices.Index(header, column))
		}
		if slices.Contains(at, -1) {
			at = nil
		}
	}
	return at, rows
}

// parseHosts reads "lshosts -w". A row that makes no sense is a host of
// unknown size: to leave it out could make the others look like the largest.
func parseHosts(output string) ([]host, error) {
	at, rows := table(output, "ncpus", "maxmem", "host_name")
	if len(rows) > 0 && !strings.HasSuffix(output, "\n") {
		return nil, errShort
	}
	var hosts []host
	servers := 0
	for _, row := range rows {
		h := host{name: row[0], Size: dispatch.Size{CPUs: dispatch.Unknown, Memory: dispatch.Unknown, Scratch: dispatch.Unknown, GPUs: dispatch.Unknown}}
		if last := slices.Max(at); len(row) > last {
			if cpus, err := strconv.Atoi(row[at[0]]); err == nil && cpus > 0 {
				h.CPUs = cpus
			}
			h.Memory = hostSize(row[at[1]])
			h.client = slices.Contains(row[last:], "No")
		}
		if hosts = append(hosts, h); !h.client {
			servers++
		}
	}
	if servers == 0 {
		return nil, errors.New("it listed no hosts")
	}
	return hosts, nil
}

var (
	fraction = lazy.Regexp(`\.\d+`)
	wholeTiB = lazy.Regexp(`^(\d+)T$`)
)

// hostSize reads a host's size, which is 0 until the host has reported. lshosts
// drops digits, so a size with a fraction, or in terabytes, is taken as the most
// that it could be: too small a figure would get a job cancelled that fits.
func hostSize(text string) int64 {
	text = wholeTiB().ReplaceAllString(text, "${1}.0T")
	if size := parseSize(fraction().ReplaceAllString(text, "${0}999")); size > 0 {
		return size
	}
	return dispatch.Unknown
}

// readScratch reads "lshosts -l": for each host, its name and a table of one row.
func readScratch(hosts []host, output string) {
	sizes := map[string]string{}
	for block := range strings.SplitSeq(output, "HOST_NAME:") {
		name, _, _ := strings.Cut(block, "\n")
		if at, rows := table(block, "maxtmp", "maxmem"); len(rows) > 0 && len(rows[0]) > at[0] {
			sizes[strings.TrimSpace(name)] = rows[0][at[0]]
		}
	}
	for i := range hosts {
		hosts[i].Scratch = hostSize(sizes[hosts[i].name])
	}
}

// readGPUs reads "lshosts -gpu": a row for each GPU, of which only a host's
// first need have its name. A host that is up and not listed has none.
func readGPUs(hosts []host, output string) {
	at, rows := table(output, "gpu_id")
	if at == nil || !strings.HasSuffix(output, "\n") {
		return
	}
	counts := make(map[string]int, len(hosts))
	for _, h := range hosts {
		counts[h.name] = 0
	}
	isNumber := func(text string) bool { return strings.Trim(text, "0123456789") == "" }
	name := ""
	for _, row := range rows {
		if _, known := counts[row[0]]; known && len(row) > 1 {
			name, row = row[0], row[1:]
		}
		switch {
		case name != "" && isNumber(row[0]):
			counts[name]++
		case row[0] != "-":
			return // Not the layout that we know.
		}
	}
	for i, h := range hosts {
		if counts[h.name] > 0 || h.CPUs != dispatch.Unknown {
			hosts[i].GPUs = counts[h.name]
		}
	}
}

// readSlots reads "bhosts -w". A host may have more slots than lshosts counts
// CPUs, one for each thread for instance, and sites can schedule by slots.
func readSlots(hosts []host, output string) {
	slots := map[string]int{}
	at, rows := table(output, "max", "host_name")
	for _, row := range rows {
		if len(row) > at[0] {
			slots[row[0]], _ = strconv.Atoi(row[at[0]]) // No limit is a dash.
		}
	}
	for i, h := range hosts {
		if h.CPUs != dispatch.Unknown {
			hosts[i].CPUs = max(h.CPUs, slots[h.name])
		}
	}
}
