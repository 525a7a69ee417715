package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const maxReply = 64 << 20

// Client calls a JSON API whose errors have a message: the dispatcher's, or ours.
type Client struct{ *httpapi.Client }

// Call sends in, unless it is nil, and reads the reply into out, unless that is.
func (c Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(data)
	}
	reply, err := c.Send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	var failure ErrorReply
	switch {
	case err != nil:
		return err
	case reply.StatusCode/100 == 2 && out != nil:
		return json.Unmarshal(data, out)
	case reply.StatusCode/100 == 2:
		return nil
	case json.Unmarshal(data, &failure) == nil && failure.Message != "":
		return &failure
	}
	return fmt.Errorf("%s answered %s", c.URL(), reply.Status)
}

// ErrorReply is the body of a refused request.
type ErrorReply struct {
	Message string `json:"error"`
}

func (e *ErrorReply) Error() string { return e.Message }

// RemoteDispatcher is a [Dispatcher] reached through its management API.
type RemoteDispatcher struct{ client Client }

// NewRemoteDispatcher connects when it is first used.
func NewRemoteDispatcher(at DispatcherAddress) RemoteDispatcher {
	return RemoteDispatcher{Client{httpapi.NewClient(httpapi.ClientOptions{URL: at.URL, Token: string(at.Token)})}}
}

// Demand implements Dispatcher.
func (d RemoteDispatcher) Demand(ctx context.Context) (demand capacity.Demand, err error) {
	err = d.client.Call(ctx, http.MethodGet, "/manage/v1/demand", nil, &demand)
	return demand, err
}

// Report implements Dispatcher.
func (d RemoteDispatcher) Report(ctx context.Context, supply capacity.Supply) error {
	return d.client.Call(ctx, http.MethodPut, "/manage/v1/supply", supply, nil)
}
