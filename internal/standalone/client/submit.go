package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"

	"github.com/lsf-dispatch/lsf-dispatch/internal/spill"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// ErrNotSent is matched by the error of a submit that ended before anything was sent.
var ErrNotSent = errors.New("nothing was sent")

// notSent adds [ErrNotSent] to an error, and nothing to its words.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, ErrNotSent} }

// Submit queues a batch that is in memory, as SubmitAll does.
func (c *Client) Submit(ctx context.Context, b task.Batch) (task.Receipt, error) {
	return c.SubmitAll(ctx, b, b.Requests())
}

// SubmitAll queues tasks, which stand in for the batch's own. It goes through
// them once, and sends nothing until it has seen them all. It gives a key to a
// batch that has none, so that a lost reply cannot queue it twice.
func (c *Client) SubmitAll(ctx context.Context, b task.Batch, tasks task.Requests) (task.Receipt, error) {
	b.Key = cmp.Or(b.Key, rand.Text())
	return sendBatch[task.Receipt](ctx, c, "/tasks", b, tasks)
}

// DryRun has the service refuse all that it would of SubmitAll, and queue nothing.
func (c *Client) DryRun(ctx context.Context, b task.Batch, tasks task.Requests) (task.Preview, error) {
	return sendBatch[task.Preview](ctx, c, "/dry-run", b, tasks)
}

// Check refuses what SubmitAll would before it sent anything.
func Check(b task.Batch, tasks task.Requests) error {
	var buffer spill.Buffer
	defer buffer.Close()
	if _, err := encodeBatch(&buffer, b, tasks); err != nil {
		return notSent{err}
	}
	return nil
}

func sendBatch[Reply any](ctx context.Context, c *Client, path string, b task.Batch, tasks task.Requests) (reply Reply, err error) {
	var buffer spill.Buffer
	defer buffer.Close()
	body, err := encodeBatch(&buffer, b, tasks)
	if err != nil {
		return reply, notSent{err}
	}
	return send[Reply](ctx, c, maxTries, path, body)
}

// encodeBatch checks a batch, and returns it as JSON that buffer holds.
func encodeBatch(buffer *spill.Buffer, b task.Batch, tasks task.Requests) (*io.SectionReader, error) {
	// The outer field hides the batch's, and so is last. Its end is cut off, to be
	// written after the tasks.
	const end = "]}"
	head, err := json.Marshal(struct {
		task.Batch
		Tasks [0]task.Request `json:"tasks"`
	}{Batch: b})
	if err != nil {
		return nil, err
	}
	before := bytes.TrimSuffix(head, []byte(end))
	err = b.Check(tasks, func(i int, r task.Request) error {
		data, err := json.Marshal(r)
		switch {
		case err != nil:
			return err
		case len(data) > task.MaxRequestSize:
			return task.ErrRequestTooLarge.At(i)
		case buffer.Size()+int64(len(before)+len(data)+len(end)) > task.MaxBatchSize:
			return task.Errorf(task.TooLarge, "", "a batch must be at most %d bytes as JSON; submit it in parts", task.MaxBatchSize)
		}
		_, err = buffer.Write(append(before, data...))
		before = []byte(",")
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := buffer.Write([]byte(end)); err != nil {
		return nil, err
	}
	return buffer.Contents()
}
