package client

import (
	"context"
	"errors"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Defaults returns what the service's settings ask of those who submit.
func (c *Client) Defaults(ctx context.Context) (task.Defaults, error) {
	defaults, err := call[task.Defaults](ctx, c, maxTries, "/defaults", nil)
	if errors.Is(err, dispatch.ErrNotFound) { // An older service has no such settings.
		return defaults, nil
	}
	return defaults, err
}
