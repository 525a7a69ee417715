package client

import (
	"context"
	"net/url"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Runs returns one page of runs and batches.
func (c *Client) Runs(ctx context.Context, f task.RunFilter) (task.RunPage, error) {
	v := url.Values{"run": {f.Run}, "after": {f.After}, "limit": {strconv.Itoa(f.Limit)}}
	return call[task.RunPage](ctx, c, maxTries, "/runs?"+v.Encode(), nil)
}

// Modify gives new settings to those tasks of a selection that have not started.
func (c *Client) Modify(ctx context.Context, m task.Modify) (task.Change, error) {
	return call[task.Change](ctx, c, maxTries, "/modify", m)
}

// Forget removes the finished tasks of a selection, and their output.
func (c *Client) Forget(ctx context.Context, s task.Selection) (task.Change, error) {
	// A repeat would find nothing by those ids, or remove what has finished since.
	return call[task.Change](ctx, c, 1, "/forget", s)
}
