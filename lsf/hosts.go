package lsf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Hosts returns the fixed size of every host that runs jobs, also those out
// of service, with [dispatch.Unknown] for what lshosts does not tell. If there
// is no lshosts it returns [errors.ErrUnsupported].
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
		argv []string
		read func([]host, string)
	}{
		{[]string{"lshosts", "-o", "HOST_NAME maxtmp"}, readScratch},
		{[]string{"lshosts", "-w", "-gpu"}, readGPUs},
	} {
		r := b.run(ctx, command{argv: more.argv})
		if r.outage() {
			return nil, r.failure()
		}
		if r.succeeded() {
			more.read(hosts, r.stdout)
		}
	}
	var sizes []dispatch.Size
	for _, h := range hosts {
		if !h.client {
			sizes = append(sizes, h.Size)
		}
	}
	return sizes, nil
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
		if header[0] != "host_name" || slices.Contains(at, -1) {
			at = nil
		}
	}
	return at, rows
}

// parseHosts reads "lshosts -w". A row that makes no sense is a host of
// unknown size: to leave it out could make the others look like the largest.
func parseHosts(output string) ([]host, error) {
	at, rows := table(output, "ncpus", "maxmem")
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
			h.Memory = knownSize(row[at[1]])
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

// knownSize is parseSize for hosts, which show 0 until they have reported.
func knownSize(text string) int64 {
	if size := parseSize(text); size > 0 {
		return size
	}
	return dispatch.Unknown
}

func readScratch(hosts []host, output string) {
	at, rows := table(output, "maxtmp")
	sizes := map[string]string{}
	for _, row := range rows {
		if len(row) > at[0] {
			sizes[row[0]] = row[at[0]]
		}
	}
	for i := range hosts {
		hosts[i].Scratch = knownSize(sizes[hosts[i].name])
	}
}

// readGPUs reads "lshosts -gpu": a row for each GPU, of which only a host's
// first need have its name. A host that is up and not listed has none.
func readGPUs(hosts []host, output string) {
	at, rows := table(output, "gpu_id")
	if at == nil {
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
