package lsf

// A bjobs may print a job's name without escaping it. The submit user's other
// jobs can have any name, so the list is then not JSON or, worse, is JSON that
// holds records which no job has.
//
// Two things are beyond a name's reach: the count that bjobs announces before the
// first record, and that each true record begins with JOBID and STAT. So if the
// text has just as many beginnings as were announced, all of them are true, and
// each record can be read by its keys. If it has more, the list is tangled, and
// the jobs are asked for by id in ever smaller groups.

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var errTangled = errors.New("a job's name cannot be told from the list around it")

var (
	recordStart = lazy.Regexp(`\{\s*"JOBID"\s*:\s*"`)
	// nextKey ends one value and begins another. It lists the keys of [record.set].
	nextKey = lazy.Regexp(`"\s*,\s*"(JOBID|STAT|JOB_NAME|USER|QUEUE|EXEC_HOST|PEND_REASON|EXIT_CODE|EXIT_REASON|MAX_MEM|ERROR)"\s*:\s*"`)
	// These two take what follows a record's start, and return its values.
	innerRecord = lazy.Regexp(`(?s)^(.*)"\s*\}\s*,\s*$`)
	lastRecord  = lazy.Regexp(`(?s)^(.*)"\s*\}\s*(\]\s*\}.*)$`)
)

// salvage reads the records in l.unread, where strict reading gave up.
func (l *listing) salvage() error {
	text := l.unread
	starts := recordStart().FindAllIndex(text, -1)
	switch found := l.count + len(starts); {
	case found < l.announced, !bytes.Contains(text, []byte("]")):
		return errShort
	case l.lone:
		starts = starts[:1] // Whatever else looks like a record is the job's name, or that of its array.
	case found > l.announced, len(starts) == 0, len(bytes.Trim(text[:starts[0][0]], ", \t\r\n")) > 0:
		return errTangled
	}
	for i, start := range starts {
		var parts [][]byte
		if i+1 < len(starts) {
			parts = innerRecord().FindSubmatch(text[start[1]:starts[i+1][0]])
		} else if parts = lastRecord().FindSubmatch(text[start[1]:]); parts != nil {
			l.closed, l.envelope = true, append(l.envelope, parts[2]...)
		}
		if parts == nil {
			return errShort
		}
		l.count++
		if err := l.each(recordByKeys(parts[1])); err != nil {
			return err
		}
	}
	if l.lone {
		l.count = l.announced
	}
	return nil
}

// recordByKeys reads the text from a record's first value to its last. If a key
// is out of place, it is part of the name, which then takes all that is left.
func recordByKeys(text []byte) *record {
	r, key, from := &record{}, []byte("JOBID"), 0
	var fromName []byte
	for _, at := range append(nextKey().FindAllSubmatchIndex(text, -1), []int{len(text), 0, 0, 0}) {
		if fromName == nil && string(key) == "JOB_NAME" {
			fromName = text[from:]
		}
		if !r.set(key, text[from:at[0]]) {
			return &record{id: r.id, stat: r.stat, name: fromName}
		}
		key, from = text[at[2]:at[3]], at[1]
	}
	return r
}

// untangle lists what a tangled listing was to, given the same arguments.
func (b *Backend) untangle(ctx context.Context, optional, args []string) ([]queue.Job, error) {
	b.logOnce("a job's name passes for part of bjobs's output, so jobs are asked for by id while it lasts")
	var known []queue.Job
	nameless := &listing{expect: func(int) {}, each: func(r *record) error {
		known = append(known, queue.Job{ID: string(bytes.TrimSpace(r.id))})
		return nil
	}}
	if err := judgeListing(b.runBjobs(ctx, []string{"jobid", "stat"}, args, nameless), nameless); err != nil {
		return nil, err
	}
	var jobs []queue.Job
	for groups := slices.Collect(slices.Chunk(validIDs(known), batchSize)); len(groups) > 0; groups = groups[1:] {
		ids := groups[0]
		found, err := b.listOnce(ctx, optional, ids, len(ids) == 1)
		if half := len(ids) / 2; errors.Is(err, errTangled) && half > 0 {
			groups = append(groups, ids[:half], ids[half:])
		} else if err != nil {
			return nil, err
		}
		jobs = append(jobs, found...)
	}
	return jobs, nil
}
