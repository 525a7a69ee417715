package lsf

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// QueueLimits returns the most memory, in bytes, and the longest run time that
// a job may ask of a queue. Each is zero if LSF shows no such limit. Of a list of
// queues, as -q takes, it tells of the first, which LSF tries first.
func (b *Backend) QueueLimits(ctx context.Context, name string) (memory int64, runTime time.Duration, err error) {
	name, _, _ = strings.Cut(strings.TrimSpace(name), " ")
	if name == "" || strings.HasPrefix(name, "-") {
		return 0, 0, fmt.Errorf("%q is not the name of a queue", name)
	}
	r := b.run(ctx, command{argv: []string{"bqueues", "-l", name}})
	if !r.succeeded() {
		return 0, 0, r.failure()
	}
	memory, runTime = parseQueueLimits(r.stdout)
	return memory, runTime, nil
}

var (
	limitTitles = lazy.Regexp(`^( +[A-Z]+LIMIT)+ *$`)
	limitValue  = lazy.Regexp(`([\d.]+) *(min|[KMGTP])\b`)
)

// parseQueueLimits reads bqueues -l, where a line of titles stands over a line
// of values. A queue's defaults, if it has any, come before its maximums.
func parseQueueLimits(text string) (memory int64, runTime time.Duration) {
	if _, maximums, ok := strings.Cut(text, "MAXIMUM LIMITS:"); ok {
		text = maximums
	} else if strings.Contains(text, "DEFAULT LIMITS:") {
		return 0, 0
	}
	rows := strings.Split(text, "\n")
	for i, row := range rows[:len(rows)-1] {
		titles, values := strings.Fields(row), limitValue().FindAllStringSubmatch(rows[i+1], -1)
		if !limitTitles().MatchString(row) || len(titles) != len(values) {
			continue
		}
		for column, title := range titles {
			switch number, unit := values[column][1], values[column][2]; {
			case title == "MEMLIMIT":
				memory = max(parseSize(number+unit), 0)
			case title == "RUNLIMIT" && unit == "min":
				minutes, _ := strconv.ParseFloat(number, 64) // Nonsense reads as no limit.
				runTime = time.Duration(minutes) * time.Minute
			}
		}
	}
	return memory, runTime
}
