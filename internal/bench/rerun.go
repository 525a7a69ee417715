package main

import (
	"context"
	"fmt"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// cohortLine is task i of n in a pipeline: two steps for each sample, and a merge after them all.
func cohortLine(i, n int) string {
	switch sample := i / 2; {
	case i == n-1:
		return `{"name":"merge","command":["true"],"after":"align.*"}` + "\n"
	case i%2 == 0:
		return fmt.Sprintf(`{"name":"align.%06d","command":["echo","%[1]d"],"memory":"1G"}`+"\n", sample)
	default:
		return fmt.Sprintf(`{"name":"call.%06d","command":["echo","%[1]d"],"after":"align.%06[1]d"}`+"\n", sample)
	}
}

// rerun submits a run twice, with dispatching paused so that both find the same tasks.
func (b *bench) rerun(ctx context.Context) ([]figure, error) {
	n := b.count(100_000)
	s, err := b.newQueueSite(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer s.close()
	file, err := s.writeLines("tasks", n, func(i int) string { return cohortLine(i, n) })
	if err == nil {
		_, err = s.timed("pause")
	}
	if err != nil {
		return nil, err
	}
	var took [2]float64
	for i := range took {
		if took[i], err = s.timed("submit", "--run", "cohort", "--file", file); err != nil {
			return nil, err
		}
	}
	p, err := s.queue.Progress(ctx, task.Selection{Run: "cohort"}, "")
	if err != nil {
		return nil, err
	} else if p.Counts.Sum() != n || p.Counts[task.Retired] > 0 {
		return nil, fmt.Errorf("the second submit has changed the run, to %v", p.Counts)
	}
	return []figure{timesAtMost("submitting it again, unchanged", seconds, took[1], 1, took[0], "the first time")}, nil
}
