package client

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Workers lists the live workers.
func (c *Client) Workers(ctx context.Context) ([]task.Worker, error) {
	list, err := call[task.Workers](ctx, c, maxTries, "/workers", nil)
	return list.Workers, err
}
