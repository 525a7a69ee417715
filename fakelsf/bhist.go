package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// noteRequest keeps for bhist that a person asked for a signal.
func (c *Cluster) noteRequest(j *job, signal, by string) {
	if !c.opts.NoHistory {
		j.requests += fmt.Sprintf("%s: Signal <%s> requested by user or administrator <%s>;\n", c.now.Format(time.ANSIC), signal, by)
	}
}

// bhist reads the event log, so it also finds jobs that bjobs has forgotten,
// and earlier jobs of the same id.
func (c *Cluster) bhist(r *request) Result {
	opts, args, err := parseOptions(r.Args[1:], "a l w UF n:"+filterOptions)
	if err != nil {
		return c.usage(r, err)
	}
	ids, err := parseIDs(args)
	if err != nil {
		return failure("%v", err)
	}
	var rows []row
	f := newFilter(r, opts)
	for _, j := range c.jobs {
		if slices.Contains(ids, j.ID) || len(ids) == 0 && f.selects(j) && (opts.has("a") || !j.Status.Finished()) {
			rows = append(rows, row{job: j, status: j.Status})
		}
	}
	switch {
	case rows == nil:
		return Result{Stdout: noMatch + "\n", Exit: failed}
	case opts.has("l") || opts.has("UF"):
		var text strings.Builder
		for i, r := range rows {
			text.WriteString((&listing{cluster: c, opts: opts}).long(rows[i:i+1]) + r.requests)
		}
		return Result{Stdout: text.String()}
	}
	const layout = "%-7v %-7v %-9v %-7v %-7v %-7v %-7v %-7v %-7v %v\n"
	var b strings.Builder
	b.WriteString("Summary of time in seconds spent in various states:\n")
	fmt.Fprintf(&b, layout, "JOBID", "USER", "JOB_NAME", "PEND", "PSUSP", "RUN", "USUSP", "SSUSP", "UNKWN", "TOTAL")
	for _, r := range rows {
		spent, since := map[Status]time.Duration{}, r.Submitted
		for _, ch := range slices.Concat(r.changes, []change{{c.now, r.Status}}) {
			spent[ch.was] += ch.until.Sub(since)
			since = ch.until
		}
		cells := []any{r.ID, r.User, r.Name}
		for _, s := range []Status{Pending, Held, Running, UserSuspended, SystemSuspended, Unknown} {
			cells = append(cells, seconds(spent[s]))
		}
		fmt.Fprintf(&b, layout, append(cells, seconds(cmp.Or(r.Ended, c.now).Sub(r.Submitted)))...)
	}
	return Result{Stdout: b.String()}
}
