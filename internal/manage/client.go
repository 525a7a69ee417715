package manage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const (
	maxReplyBytes = 64 << 20
	readTimeout   = 30 * time.Second
)

// Client calls the management API. A refusal comes back as an [*Error].
type Client struct{ service *httpapi.Client }

// NewClient returns a Client of a service.
func NewClient(service *httpapi.Client) *Client { return &Client{service} }

// Status returns the state of the service.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return get[Status](ctx, c, "/status")
}

// Containers returns one page of matches. A zero Limit means a hundred.
func (c *Client) Containers(ctx context.Context, f dispatch.Filter) (Page, error) {
	return get[Page](ctx, c, "/containers?"+encodeFilter(f))
}

// Explain returns one container, with its jobs and timeline.
func (c *Client) Explain(ctx context.Context, id string) (dispatch.Detail, error) {
	return get[dispatch.Detail](ctx, c, "/containers/"+segment(id))
}

// Cancel cancels a container. Its job is killed afterwards.
func (c *Client) Cancel(ctx context.Context, id string) error {
	return c.post(ctx, "/containers/"+segment(id)+"/cancel")
}

// Pause stops the service from starting more work, until Resume.
func (c *Client) Pause(ctx context.Context) error { return c.post(ctx, "/pause") }

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context) error { return c.post(ctx, "/resume") }

// AvoidedHosts returns the hosts that new jobs are kept off.
func (c *Client) AvoidedHosts(ctx context.Context) ([]dispatch.AvoidedHost, error) {
	reply, err := get[avoidedHosts](ctx, c, "/avoided-hosts")
	return reply.Hosts, err
}

// ReleaseHost lets new jobs onto an avoided host again.
func (c *Client) ReleaseHost(ctx context.Context, host string) error {
	return c.post(ctx, "/avoided-hosts/"+segment(host)+"/release")
}

// segment makes a name one step of a path. The router splits even at an escaped
// slash, so that is escaped twice; no container or host has one, or no name.
func segment(name string) string {
	return url.PathEscape(cmp.Or(strings.ReplaceAll(name, "/", "%2F"), " "))
}

func get[T any](ctx context.Context, c *Client, path string) (reply T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err = c.Call(ctx, http.MethodGet, apiRoot+path, nil, &reply)
	return reply, err
}

func (c *Client) post(ctx context.Context, path string) error {
	return c.Call(ctx, http.MethodPost, apiRoot+path, nil, nil)
}

// Call sends body as JSON to a whole path, and decodes the reply into reply. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	var content io.Reader
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return err
		}
		content = bytes.NewReader(data)
	}
	data, err := c.call(ctx, method, path, content)
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(data, reply); err != nil {
		return fmt.Errorf("cannot read the service's reply: %w", err)
	}
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, content io.Reader) ([]byte, error) {
	resp, err := c.service.Send(ctx, method, path, content)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: %w", httpapi.ErrNoService, err)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("cannot read the service's reply: %w", err)
	}
	expectsBody := method == http.MethodGet || content != nil
	if resp.StatusCode == http.StatusOK && expectsBody || resp.StatusCode == http.StatusNoContent {
		return body, nil
	}
	var refusal Error
	if json.Unmarshal(body, &refusal) != nil || refusal.Cause == "" {
		return nil, fmt.Errorf("%s answered %q, and not as this service does; is another program listening there?", c.service.URL(), resp.Status)
	}
	return nil, &refusal
}

func encodeFilter(f dispatch.Filter) string {
	q := url.Values{}
	for name, value := range map[string]string{
		"state": string(f.State), "reason": string(f.Reason), "queue": f.Queue, "host": f.Host,
		"search": f.Search, "after": f.After,
	} {
		if value != "" {
			q.Set(name, value)
		}
	}
	if f.Limit != 0 {
		q.Set("limit", strconv.Itoa(f.Limit))
	}
	return q.Encode()
}
