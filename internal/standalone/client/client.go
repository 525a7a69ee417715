// Package client calls the built-in queue's HTTP API. It finds a local service
// by its state directory, and rides out a restart wherever a repeat is safe.
// A refusal comes back as a [*task.Error].
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	prefix = "/queue/v1"
	// maxTries bounds the sendings of a request whose connection breaks.
	maxTries = 5
)

// Client talks to one service. It is safe for concurrent use.
type Client struct{ service *httpapi.Client }

// Get returns the task with that id or unique prefix.
func (c *Client) Get(ctx context.Context, id string) (task.Task, error) {
	return call[task.Task](ctx, c, maxTries, "/tasks/"+url.PathEscape(id), nil)
}

// List returns one page.
func (c *Client) List(ctx context.Context, f task.Filter) (task.Page, error) {
	v := f.Values()
	v.Set("after", f.After)
	v.Set("limit", strconv.Itoa(f.Limit))
	v.Set("newest", strconv.FormatBool(f.Newest))
	for name, value := range map[string]string{"reason": f.Search.Reason, "queue": f.Search.Queue, "host": f.Search.Host, "search": f.Search.Text} {
		if value != "" {
			v.Set(name, value)
		}
	}
	return call[task.Page](ctx, c, maxTries, "/tasks?"+v.Encode(), nil)
}

// All yields every task of the filter, fetching a page at a time.
func (c *Client) All(ctx context.Context, f task.Filter) iter.Seq2[task.Task, error] {
	return func(yield func(task.Task, error) bool) {
		for f.Limit = cmp.Or(f.Limit, task.MaxPage); ; {
			page, err := c.List(ctx, f)
			if err != nil {
				yield(task.Task{}, err)
				return
			}
			for _, t := range page.Tasks {
				if !yield(t, nil) {
					return
				}
			}
			if f.After = page.Next; f.After == "" {
				return
			}
		}
	}
}

// Progress counts a selection. Given the Version of an earlier answer, it
// first waits for a change, for half a minute at most.
func (c *Client) Progress(ctx context.Context, s task.Selection, since string) (task.Progress, error) {
	v := s.Values()
	v.Set("since", since)
	return call[task.Progress](ctx, c, maxTries, "/progress?"+v.Encode(), nil)
}

// Wait returns once every task of the selection is finished. It calls report,
// unless that is nil, at first and after each change.
func (c *Client) Wait(ctx context.Context, s task.Selection, report func(task.Progress)) (task.Progress, error) {
	for since := ""; ; {
		p, err := c.Progress(ctx, s, since)
		if err != nil {
			return p, err
		}
		if report != nil && p.Version != since {
			report(p)
		}
		if p.Done() {
			return p, nil
		}
		since = p.Version
	}
}

// Cancel cancels the unfinished tasks of a selection. One that has a job is
// Cancelling until the job is gone.
func (c *Client) Cancel(ctx context.Context, s task.Selection) (task.Change, error) {
	return call[task.Change](ctx, c, maxTries, "/cancel", s)
}

// Retry queues the failed, cancelled and skipped tasks of a selection again.
func (c *Client) Retry(ctx context.Context, r task.Retry) (task.Change, error) {
	// A repeat could run a task that fails quickly once more than was asked.
	return call[task.Change](ctx, c, 1, "/retry", r)
}

// Backup copies the queue's database to w. It works through the socket only.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	_, err := c.exchange(ctx, "/backup", nil, w)
	return err
}

// call POSTs body, or GETs if it is nil, and decodes the reply.
func call[Reply any](ctx context.Context, c *Client, tries int, path string, body any) (reply Reply, err error) {
	if body == nil {
		return send[Reply](ctx, c, tries, path, nil)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	return send[Reply](ctx, c, tries, path, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

// send is call for a body that is JSON already.
func send[Reply any](ctx context.Context, c *Client, tries int, path string, body *io.SectionReader) (reply Reply, err error) {
	var received bytes.Buffer
	for range tries {
		received.Reset()
		if _, err = c.exchange(ctx, path, body, &received); !errors.Is(err, httpapi.ErrBroken) {
			break
		}
	}
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(received.Bytes(), &reply); err != nil {
		return reply, fmt.Errorf("cannot read the service's reply: %w", err)
	}
	return reply, nil
}

// exchange sends one request and copies the body of a good reply to w.
func (c *Client) exchange(ctx context.Context, path string, body *io.SectionReader, w io.Writer) (int64, error) {
	method, content := http.MethodGet, io.Reader(nil)
	if body != nil {
		method, content = http.MethodPost, io.NewSectionReader(body, 0, body.Size())
	}
	resp, err := c.service.Send(ctx, method, prefix+path, content)
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return 0, refusal(resp)
	}
	return io.Copy(w, resp.Body)
}

func refusal(resp *http.Response) error {
	var reply struct{ Error *task.Error }
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // What came is quoted below.
	if json.Unmarshal(data, &reply) == nil && reply.Error != nil && reply.Error.Code != "" {
		return reply.Error
	}
	return fmt.Errorf("the service answered %s: %q", resp.Status, bytes.TrimSpace(data))
}
