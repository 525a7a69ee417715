package client

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Report sums up what a selection asked for and used. by is task.ByKind or one of its like.
func (c *Client) Report(ctx context.Context, s task.Selection, by string) (task.UsageReport, error) {
	v := s.Values()
	v.Set("by", by)
	return call[task.UsageReport](ctx, c, maxTries, "/report?"+v.Encode(), nil)
}

// OnDone lists the on-done command of a run or a batch or, given neither, those that have failed.
func (c *Client) OnDone(ctx context.Context, run string, batch int64) ([]task.OnDone, error) {
	list, err := call[task.OnDones](ctx, c, maxTries, "/on-done?"+task.Selection{Run: run, Batch: batch}.Values().Encode(), nil)
	return list.Commands, err
}
