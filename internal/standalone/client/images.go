package client

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Images lists the container images that are kept.
func (c *Client) Images(ctx context.Context) (task.Images, error) {
	return call[task.Images](ctx, c, maxTries, "/images", nil)
}

// Pull queues a task that pulls an image, unless one is doing so already.
func (c *Client) Pull(ctx context.Context, p task.Pull) (task.Pulling, error) {
	return call[task.Pulling](ctx, c, maxTries, "/images/pull", p)
}
