package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (c *Cluster) lshosts(r *request) Result {
	opts, names, err := c.overviewOptions(r, "l R:", "gpu")
	var s submission
	if err == nil {
		err = c.require(&s, opts.get("R"))
	}
	if err != nil {
		return c.usage(r, err)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return c.hostByName[name] == nil }); i >= 0 {
		return failure("%s: %s", names[i], badHost)
	}
	hosts := slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool {
		return !allows(names, h.Name) || s.selects != nil && !s.selects(h).holds()
	})
	switch {
	case opts.has("gpu"):
		return listGPUs(hosts)
	case opts.has("l"):
		return c.describeHosts(hosts)
	}
	return overview[*host]{
		count: "HOSTS", name: hostName,
		layout: "%-14v %7v %9v %5v %5v %7v %6v %6v %v",
		titles: "HOST_NAME type model cpuf ncpus maxmem maxswp server RESOURCES" + when(opts.has("o"), " maxtmp"),
		cells: func(h *host) []any {
			name, size := h.Name, c.hostSize(h)
			if !opts.has("w") && !opts.has("o") {
				name = cutEnd(name, 11)
			}
			cells := []any{name, hostType, hostModel, 12.5, size.cpus, size.memory, size.swap, size.server, "(" + strings.Join(h.Resources, " ") + ")"}
			if opts.has("o") {
				cells = append(cells, size.scratch)
			}
			return cells
		},
	}.print(c, r, opts, nil, hosts)
}

// hostSize is what lshosts says of a host.
type hostSize struct{ cpus, memory, swap, scratch, server string }

func (c *Cluster) hostSize(h *host) hostSize {
	switch {
	case h.SizeUnknown:
		return hostSize{"-", "-", "-", "-", "Dyn"}
	case c.volclava():
		return hostSize{limitText(h.CPUs), fmt.Sprint(h.MemoryMiB, "M"), "-", fmt.Sprint(h.ScratchMiB, "M"), "Yes"}
	}
	return hostSize{limitText(h.CPUs), sizeText(h.MemoryMiB), sizeText(swapMiB), sizeText(h.ScratchMiB), "Yes"}
}

func (c *Cluster) describeHosts(hosts []*host) Result {
	const layout = "%-10v %11v %5v %5v %6v %6v %6v %6v %6v %6v\n"
	var b strings.Builder
	for _, h := range hosts {
		size := c.hostSize(h)
		fmt.Fprintf(&b, "\nHOST_NAME:  %s\n", h.Name)
		fmt.Fprintf(&b, layout, "type", "model", "cpuf", "ncpus", "ndisks", "maxmem", "maxswp", "maxtmp", "rexpri", "server")
		fmt.Fprintf(&b, layout, hostType, hostModel, 12.5, size.cpus, 1, size.memory, size.swap, size.scratch, 0, size.server)
		resources := when(len(h.Resources) > 0, "("+strings.Join(h.Resources, " ")+")")
		fmt.Fprintf(&b, "\nRESOURCES: %s\n", cmp.Or(resources, "Not defined"))
	}
	return Result{Stdout: b.String()}
}

// sizeText prints a size as lshosts does, cut to one decimal.
func sizeText(mib int64) string {
	switch {
	case mib < 1<<10:
		return fmt.Sprintf("%dM", mib)
	case mib < 1<<20:
		return fmt.Sprintf("%gG", float64(mib*10>>10)/10)
	}
	return fmt.Sprintf("%gT", float64(mib*10>>20)/10)
}

// listGPUs prints a line for each GPU, with the host's name on its first.
func listGPUs(hosts []*host) Result {
	const layout = "%-14v %6v %15v %12v %12v %9v\n"
	var b strings.Builder
	fmt.Fprintf(&b, layout, "HOST_NAME", "gpu_id", "gpu_model", "gpu_driver", "gpu_factor", "numa_id")
	for _, h := range hosts {
		for id := 0; id < h.GPUs && !h.SizeUnknown; id++ {
			fmt.Fprintf(&b, layout, when(id == 0, h.Name), id, "TeslaV100_SXM2_", "535.104.05", "7.0", 0)
		}
	}
	return Result{Stdout: b.String()}
}
