package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	_ "modernc.org/sqlite" // The driver of the queue's file.

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// report times the report on a run that has finished. To be short, it runs one
// task, and gives a copy of that one's history to the others.
func (b *bench) report(ctx context.Context) ([]figure, error) {
	s, err := b.newQueueSite(ctx, 1)
	if err != nil {
		return nil, err
	}
	defer s.close()
	n, kinds := b.count(100_000), []string{"trim", "align", "sort", "call"}
	file, err := s.writeLines("tasks", n-1, func(i int) string {
		return fmt.Sprintf(`{"name":"%s.S%06d","command":"./%[1]s.sh reads/S%06[2]d.fq.gz >results/S%06[2]d.%[1]s","cpus":4,"memory":"8G","time":"2h"}`+"\n",
			kinds[i%len(kinds)], i/len(kinds))
	})
	if err != nil {
		return nil, err
	}
	first, err := s.writeLines("first", 1, func(int) string { return `{"name":"first","command":"true","memory":"1G","time":"1h"}` })
	if err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"submit", "--run", "cohort", "--file", first, "--wait"},
		{"pause"},
		{"submit", "--run", "cohort", "--file", file},
	} {
		if _, err := s.timed(args...); err != nil {
			return nil, err
		}
	}
	s.stop()
	if err := s.finishLikeTheFirst(ctx); err != nil {
		return nil, err
	}
	if err := s.serve(ctx); err != nil {
		return nil, err
	}

	var times [5]float64
	for i := range times {
		if times[i], err = s.timeReport(n); err != nil {
			return nil, err
		}
	}
	slices.Sort(times[:])
	return []figure{
		atMost("`report`", seconds, median(times[:]), 2),
		bestAndWorst(seconds, times[0], times[4]),
	}, nil
}

// timeReport runs report, which must find n tasks that succeeded.
func (s *queueSite) timeReport(n int) (float64, error) {
	took, err := s.timed("report", "--run", "cohort", "--json")
	if err != nil {
		return 0, err
	}
	var report task.UsageReport
	printed, _ := os.ReadFile(s.path("report.log"))
	if err := json.Unmarshal(printed, &report); err != nil || report.Total.Attempts != n || report.Total.Counts[task.Succeeded] != n {
		return 0, fmt.Errorf("the report is not of %d tasks that succeeded: %.300s", n, printed)
	}
	return took, nil
}

// finishLikeTheFirst edits the file of a stopped queue whose first task has
// succeeded, and whose others are queued. They have no files, so it leaves the
// service none to zip.
func (s *queueSite) finishLikeTheFirst(ctx context.Context) error {
	db, err := sql.Open("sqlite", s.path("state/queue.db"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `
		UPDATE tasks SET (state, ended, progress) = (SELECT state, ended, progress FROM tasks ORDER BY seq LIMIT 1);
		INSERT INTO counts SELECT scope, 'succeeded', n FROM counts WHERE state = 'queued' ON CONFLICT DO UPDATE SET n = n + excluded.n;
		DELETE FROM counts WHERE state = 'queued';
		UPDATE store SET (zipped_end, zipped_seq) = (SELECT max(ended), max(seq) FROM tasks)`)
	return errors.Join(err, db.Close())
}
