package client

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Output copies a task's output to w. With Follow and no Attempt it begins with
// the present attempt, and goes on through retries until the task is finished.
func (c *Client) Output(ctx context.Context, id string, o task.Output, w io.Writer) error {
	if o.Attempt != 0 {
		return c.attemptOutput(ctx, id, o, w)
	}
	t, err := c.Get(ctx, id)
	if err != nil {
		return err
	}
	o.Attempt = max(t.Last().Number, 1)
	if o.Follow && (t.State == task.Waiting || t.State == task.Queued) {
		o.Attempt = t.Last().Number + 1
	}
	for ; ; o.Attempt, o.Offset = o.Attempt+1, 0 {
		if err := c.attemptOutput(ctx, t.ID, o, w); err != nil || !o.Follow {
			return err
		}
		if t, err = c.Get(ctx, t.ID); err != nil || t.State.Finished() && t.Last().Number <= o.Attempt {
			return err
		}
	}
}

// attemptOutput goes on from where it was if the connection breaks.
func (c *Client) attemptOutput(ctx context.Context, id string, o task.Output, w io.Writer) error {
	for failures := 1; ; failures++ {
		query := url.Values{
			"stream":  {o.Stream},
			"attempt": {strconv.Itoa(o.Attempt)},
			"offset":  {strconv.FormatInt(o.Offset, 10)},
			"follow":  {strconv.FormatBool(o.Follow)},
		}
		n, err := c.exchange(ctx, "/tasks/"+url.PathEscape(id)+"/output?"+query.Encode(), nil, w)
		if n > 0 {
			o.Offset, failures = o.Offset+n, 0
		}
		if !errors.Is(err, httpapi.ErrBroken) || failures == maxTries {
			return err
		}
	}
}
