package client

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Pause keeps the unfinished tasks of a selection from starting.
func (c *Client) Pause(ctx context.Context, s task.Selection) (task.Change, error) {
	return call[task.Change](ctx, c, maxTries, "/pause", s)
}

// Resume ends the pause of a selection's tasks.
func (c *Client) Resume(ctx context.Context, s task.Selection) (task.Change, error) {
	return call[task.Change](ctx, c, maxTries, "/resume", s)
}

// Limits lists the limits.
func (c *Client) Limits(ctx context.Context) (task.Limits, error) {
	return call[task.Limits](ctx, c, maxTries, "/limits", nil)
}

// ChangeLimits makes, changes or lifts limits, and returns them all.
func (c *Client) ChangeLimits(ctx context.Context, change task.LimitChange) (task.Limits, error) {
	return call[task.Limits](ctx, c, maxTries, "/limits", change)
}
