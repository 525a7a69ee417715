package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// row is a job as bjobs shows it, or an id that it does not find.
type row struct {
	*job
	status  Status
	missing jobRef
}

func (r row) started() bool { return !r.status.waiting() && r.Starts > 0 }

// group orders a listing: started jobs, then waiting, then finished ones.
func (r row) group() int {
	switch {
	case r.status.Finished():
		return 2
	case r.status.waiting():
		return 1
	}
	return 0
}

// listing is one call of bjobs.
type listing struct {
	*request
	cluster *Cluster
	opts    optionList
	ids     []jobRef // Nil for all that the options select.
	asOf    time.Time
	seen    int
}

func (c *Cluster) bjobs(r *request) Result {
	opts, args, err := parseOptions(r.Args[1:], "a d p p0 p1 p2 p3 r s w l UF json noheader o:"+filterOptions)
	if err != nil {
		return c.usage(r, err)
	}
	l := &listing{request: r, cluster: c, opts: opts, asOf: c.now.Add(-c.opts.VisibilityLag)}
	if l.ids, err = c.parseRefs(args); err != nil {
		return failure("%v", err)
	}
	if len(l.ids) == 0 || slices.Contains(l.ids, jobRef{}) {
		l.ids = nil
	}
	format := cmp.Or(opts.get("o"), getenv(r.Env, "LSB_BJOBS_FORMAT"))
	switch {
	case opts.has("json") && format == "":
		return failure("bjobs: You cannot use the -json option when the -o option is not specified or the LSB_BJOBS_FORMAT parameter is not defined.")
	case opts.has("json") && opts.has("noheader"):
		return failure("bjobs: You cannot use the -json option with the -noheader option.")
	case r.trouble != "" && (!c.volclava() || !opts.has("json")):
		return failure("%s", r.trouble)
	case opts.has("q") && c.queue(opts.get("q")) == nil:
		return failure("%s: No such queue", opts.get("q"))
	case r.fault.Kind == OutageLooksEmpty:
		r.trouble = cmp.Or(r.fault.Text, timedOut)
	case r.fault.Kind == Stale:
		l.asOf = l.asOf.Add(-r.fault.Duration)
	}
	result := l.print(l.rows(), format)
	if r.trouble != "" {
		result.Stderr, result.Exit = strings.Repeat(r.trouble+"\n", max(1, len(l.ids))), failed
	}
	return result
}

// show returns the row for j, which may be nil, if the caller can see it.
func (l *listing) show(j *job) (row, bool) {
	c, f := l.cluster, &l.fault
	if j == nil || j.Forgotten || l.trouble != "" || f.Kind == Lie ||
		c.opts.Quirks.OwnJobsOnly && j.User != l.User && !c.isAdmin(l.User) {
		return row{}, false
	}
	if l.seen++; f.Kind == Omit && (f.Text == j.Name || f.Text == "" && l.seen%2 == 1) {
		return row{}, false
	}
	status := j.statusAt(l.asOf)
	return row{job: j, status: status}, status != ""
}

func (l *listing) rows() []row {
	var rows []row
	for _, id := range l.ids {
		r, ok := l.show(l.cluster.find(id))
		if !ok {
			r = row{missing: id}
		}
		rows = append(rows, r)
	}
	if l.ids == nil {
		rows = l.selected()
	}
	if l.fault.Kind == BrokenJSON {
		stranger := &job{submission: &submission{}, Job: Job{
			ID: l.cluster.opts.MaxJobID, Name: `echo "step 1" \d`, User: "stranger", Status: Running,
		}}
		rows = append(rows, row{job: stranger, status: Running})
	}
	return rows
}

func (l *listing) selected() []row {
	f, wanted := newFilter(l.request, l.opts), l.statuses()
	var groups [3][]row
	for _, j := range l.cluster.jobs {
		if f.selects(j) {
			if r, ok := l.show(j); ok && wanted(r.status) {
				groups[r.group()] = append(groups[r.group()], r)
			}
		}
	}
	slices.SortFunc(groups[1], func(a, b row) int { return a.compare(b.job) })
	return slices.Concat(groups[:]...)
}

func (l *listing) pendingOnly() bool {
	return slices.ContainsFunc([]string{"p", "p0", "p1", "p2", "p3"}, l.opts.has)
}

// statuses returns the test for the states that the options ask for.
func (l *listing) statuses() func(Status) bool {
	all, done, pending, running, suspended := l.opts.has("a"), l.opts.has("d"), l.pendingOnly(), l.opts.has("r"), l.opts.has("s")
	plain := !done && !pending && !running && !suspended
	return func(s Status) bool {
		return all || done && s.Finished() || pending && s.waiting() || running && s == Running ||
			suspended && (s == Held || s == UserSuspended || s == SystemSuspended) ||
			plain && !s.Finished() && (s != Zombie || !l.cluster.volclava())
	}
}

func notFound(ref jobRef) string { return "Job <" + ref.String() + "> is not found" }

func (l *listing) print(rows []row, format string) Result {
	c := l.cluster
	asJSON := l.opts.has("json") && (len(rows) > 0 || !c.opts.Quirks.TextWhenEmpty || l.trouble != "")
	var stderr strings.Builder
	found := 0
	for _, r := range rows {
		if r.job != nil {
			found++
		} else if !asJSON {
			stderr.WriteString(notFound(r.missing) + "\n")
		}
	}
	t, unknown := newTable(format, l.field)
	if unknown != "" && found > 0 {
		return c.unknownField(unknown)
	}
	if asJSON && found > 0 && len(t.columns) == 1 && c.volclava() {
		return Result{Exit: 128 + int(syscall.SIGSEGV)} // A lone field crashes it.
	}
	result := Result{Stderr: stderr.String(), Exit: l.exit(asJSON, found, len(rows)-found)}
	if !asJSON {
		rows = slices.DeleteFunc(rows, func(r row) bool { return r.job == nil })
	}
	switch {
	case asJSON:
		style := jsonStyle{command: "bjobs", count: "JOBS", tabs: c.volclava(), raw: c.opts.Quirks.UnescapedJSON || l.fault.Kind == BrokenJSON}
		result.Stdout = t.json(style, rows, func(r row) []string {
			if r.job != nil {
				return nil
			}
			return []string{"JOBID", strconv.Itoa(r.missing.id), "ERROR", notFound(r.missing)}
		})
	case found == 0 && l.ids == nil:
		result.Stderr = l.nothingFound() + "\n"
	case found == 0:
	case l.opts.has("l") || l.opts.has("UF"):
		result.Stdout = l.long(rows)
	case format != "" && !l.opts.has("w"):
		result.Stdout = t.text(rows, !l.opts.has("noheader"))
	default:
		result.Stdout = l.short(rows)
	}
	return result
}

func (c *Cluster) unknownField(name string) Result {
	r := failure("<%s> in the format string is not a valid field name.", name)
	if c.volclava() {
		r.Exit = 99
	}
	return r
}

func (l *listing) exit(asJSON bool, found, missing int) int {
	c := l.cluster
	strict := c.opts.Quirks.NotFoundFails || strings.EqualFold(getenv(l.Env, "LSB_BJOBS_CONSISTENT_EXIT_CODE"), "y")
	switch {
	case found == 0 && c.volclava() && !asJSON:
		return 254
	case found == 0 && (strict || c.volclava()), missing > 0 && (strict || !asJSON && found > 0):
		return failed
	}
	return 0
}

func (l *listing) nothingFound() string {
	switch {
	case l.opts.has("J"):
		return fmt.Sprintf("Job <%s> is not found", l.opts.get("J"))
	case l.opts.has("a"):
		return "No job found"
	case l.pendingOnly():
		return "No pending job found"
	}
	return "No unfinished job found"
}
