package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const badHost = "Bad host name, host group name or cluster name"

// overview is one of the commands that list hosts or queues.
type overview[R any] struct {
	count   string // The JSON key of the number of records.
	layout  string // One line of the default listing.
	titles  string // Its header. In lower case, these are also the -o fields.
	cells   func(R) []any
	name    func(R) string
	unknown string // What is said of a name that does not exist.
}

func (o overview[R]) print(c *Cluster, r *request, opts optionList, names []string, rows []R) Result {
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r R) bool { return o.name(r) == name }) {
			return failure("%s: %s", name, o.unknown)
		}
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(r R) bool { return !allows(names, o.name(r)) })
	titles := strings.Fields(o.titles)
	if opts.has("o") {
		t, unknown := newTable(opts.get("o"), func(name string) func(R) string {
			i := slices.Index(strings.Fields(strings.ToLower(o.titles)), name)
			if i < 0 {
				return nil
			}
			return func(r R) string { return fmt.Sprint(o.cells(r)[i]) }
		})
		switch {
		case unknown != "":
			return c.unknownField(unknown)
		case opts.has("json"):
			return Result{Stdout: t.json(jsonStyle{command: r.name(), count: o.count}, rows, func(R) []string { return nil })}
		}
		return Result{Stdout: t.text(rows, !opts.has("noheader"))}
	}
	var b strings.Builder
	if !opts.has("noheader") {
		header := make([]any, len(titles))
		for i, title := range titles {
			header[i] = title
		}
		fmt.Fprintf(&b, o.layout+"\n", header...)
	}
	for _, row := range rows {
		fmt.Fprintf(&b, o.layout+"\n", o.cells(row)...)
	}
	return Result{Stdout: b.String()}
}

// overviewOptions reads the options of such a command; more are IBM's alone.
func (c *Cluster) overviewOptions(r *request, both, more string) (optionList, []string, error) {
	return c.getopt(r, "w "+both+when(!c.volclava(), " o: json noheader "+more))
}

// getopt is parseOptions for commands that in volclava complain as GNU's do.
func (c *Cluster) getopt(r *request, spec string) (optionList, []string, error) {
	opts, rest, err := parseOptions(r.Args[1:], spec)
	if name, ok := strings.CutPrefix(fmt.Sprint(err), "illegal option -- "); ok && c.volclava() {
		err = fmt.Errorf("invalid option -- '%.1s'\nUsage: %s [-h] [-V] [-l]", name, r.name())
	}
	return opts, rest, err
}

func hostName(h *host) string { return h.Name }
func limitText(n int) string  { return cmp.Or(nonzero(n), "-") }

// slotCounts are slots by the status of the jobs that hold or want them.
type slotCounts map[Status]int

func (s slotCounts) suspended() int { return s[UserSuspended] + s[SystemSuspended] }

func (c *Cluster) bhosts(r *request) Result {
	opts, names, err := c.overviewOptions(r, "", "a X")
	if err != nil {
		return c.usage(r, err)
	}
	counts := map[*host]slotCounts{}
	for _, h := range c.hosts {
		counts[h] = slotCounts{}
	}
	for _, j := range c.jobs {
		for _, s := range j.shares {
			counts[s.host][j.Status] += s.slots
		}
	}
	return overview[*host]{
		count: "HOSTS", name: hostName, unknown: badHost,
		layout: "%-18v %-15v %4v %6v %6v %6v %6v %6v %6v",
		titles: "HOST_NAME STATUS JL/U MAX NJOBS RUN SSUSP USUSP RSV",
		cells: func(h *host) []any {
			status, n := h.status(), counts[h]
			if !opts.has("w") && !opts.has("o") {
				status, _, _ = strings.Cut(status, "_")
			}
			return []any{h.Name, status, "-", h.CPUs, h.slots, h.slots - n.suspended(), n[SystemSuspended], n[UserSuspended], 0}
		},
	}.print(c, r, opts, names, c.hosts)
}

func (h *host) status() string {
	switch {
	case h.state == HostDown:
		return "unavail"
	case h.state == HostUnreachable:
		return "unreach"
	case h.state == HostClosed:
		return "closed_Adm"
	case h.slots >= h.CPUs:
		return "closed_Full"
	}
	return "ok"
}

func (c *Cluster) bqueues(r *request) Result {
	if args := r.Args[1:]; len(args) == 2 && args[0] == "-l" {
		return c.describeQueue(args[1])
	}
	opts, names, err := c.overviewOptions(r, "", "")
	if err != nil {
		return c.usage(r, err)
	}
	counts := map[*batchQueue]slotCounts{}
	for _, q := range c.queues {
		counts[q] = slotCounts{}
	}
	for _, j := range c.jobs {
		counts[j.queue][j.Status] += j.CPUs
	}
	return overview[*batchQueue]{
		count: "QUEUES", name: func(q *batchQueue) string { return q.Name }, unknown: "No such queue",
		layout: "%-15v %4v %-14v %4v %4v %4v %4v %5v %5v %5v %5v",
		titles: "QUEUE_NAME PRIO STATUS MAX JL/U JL/P JL/H NJOBS PEND RUN SUSP",
		cells: func(q *batchQueue) []any {
			status := cmp.Or(when(q.Closed, "Closed"), "Open") + ":" + cmp.Or(when(q.Inactive, "Inact"), "Active")
			n := counts[q]
			pending := n[Pending] + n[Held]
			return []any{
				q.Name, q.Priority, status, limitText(q.Slots), limitText(q.UserSlots), "-", "-",
				pending + q.slots, pending, q.slots - n.suspended(), n.suspended(),
			}
		},
	}.print(c, r, opts, names, c.queues)
}

// describeQueue is bqueues -l, as far as the queue's limits.
func (c *Cluster) describeQueue(name string) Result {
	q := c.queue(name)
	if q == nil {
		return failure("%s: No such queue", name)
	}
	return Result{Stdout: "\nQUEUE: " + name + "\n  -- No description provided.\n" +
		when(q.MaxRunTime > 0, fmt.Sprintf("\n RUNLIMIT\n %.1f min\n", q.MaxRunTime.Minutes())) +
		when(q.MaxMemoryMiB > 0, fmt.Sprintf("\n MEMLIMIT\n %d K\n", q.MaxMemoryMiB<<10))}
}

func (c *Cluster) version() string {
	if c.volclava() {
		return "volclava 2.2\n"
	}
	return "IBM Spectrum LSF Standard 10.1.0.13, Jan 04 2023\n" +
		"Copyright International Business Machines Corp. 1992, 2016.\n" +
		"US Government Users Restricted Rights - Use, duplication or disclosure restricted by GSA ADP Schedule Contract with IBM Corp.\n"
}

func (c *Cluster) lsid(*request) Result {
	return Result{Stdout: c.version() + "\nMy cluster name is cluster1\nMy master name is mgmt01\n"}
}

func (c *Cluster) bparams(r *request) Result {
	if _, _, err := c.getopt(r, "l"+when(!c.volclava(), " a")); err != nil {
		return c.usage(r, err)
	}
	o := c.opts
	var b strings.Builder
	for _, param := range [][2]string{
		{"DEFAULT_QUEUE", c.queues[0].Name},
		{"CLEAN_PERIOD", seconds(o.CleanPeriod)},
		{"JOB_TERMINATE_INTERVAL", seconds(o.KillInterval)},
		{"MAX_JOBID", strconv.Itoa(o.MaxJobID)},
		{"MAX_PEND_JOBS", nonzero(o.MaxPending)},
		{"MAX_USER_PRIORITY", nonzero(o.MaxUserPriority)},
		{"NEWJOB_REFRESH", cmp.Or(when(o.VisibilityLag > 0, "N"), "Y")},
		{"RESOURCE_RESERVE_PER_TASK", cmp.Or(when(o.PerSlotMemory, "Y"), "N")},
	} {
		if param[1] != "" {
			fmt.Fprintf(&b, "%s%s = %s\n", cmp.Or(when(c.volclava(), "    "), "\t"), param[0], param[1])
		}
	}
	return Result{Stdout: b.String()}
}

// adminActions are badmin's commands, and what it says of each.
var adminActions = map[string]string{
	"qclose": "Queue <%s> is closed\n", "qopen": "Queue <%s> is opened\n",
	"qinact": "Queue <%s> is inactivated\n", "qact": "Queue <%s> is activated\n",
	"hclose": "Close <%s> ...... done\n", "hopen": "Open <%s> ...... done\n",
}

func (c *Cluster) badmin(r *request) Result {
	if len(r.Args) < 3 || adminActions[r.Args[1]] == "" {
		return failure("Usage: badmin qclose|qopen|qinact|qact QUEUE ...\n       badmin hclose|hopen HOST ...")
	}
	action := r.Args[1]
	_, names, err := parseOptions(r.Args[2:], "C:")
	if err != nil {
		return c.usage(r, err)
	}
	if why := cmp.Or(r.trouble, when(!c.isAdmin(r.User), permissionDenied)); why != "" {
		return failure("%s", why)
	}
	var result Result
	for _, name := range names {
		q, h := c.queue(name), c.hostByName[name]
		switch {
		case action[0] == 'q' && q == nil:
			result.add(failure("%s: No such queue", name))
			continue
		case action[0] == 'h' && h == nil:
			result.add(failure("%s: %s", name, badHost))
			continue
		case r.fault.Kind == Lie:
		case action == "qclose" || action == "qopen":
			q.Closed = action == "qclose"
		case action == "qinact" || action == "qact":
			q.Inactive = action == "qinact"
		case action == "hclose" && h.reachable():
			h.state = HostClosed
		case h.reachable():
			h.state = HostOK
		}
		c.reschedule = true
		result.Stdout += fmt.Sprintf(adminActions[action], name)
	}
	return result
}
