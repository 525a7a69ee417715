package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const apiRoot = "/cloud/v1"

type api struct {
	scaler *cloud.Scaler
	log    *logrus.Entry
}

// health has the form of the dispatcher's.
type health struct {
	Health string `json:"health"`
	Error  string `json:"error,omitempty"`
}

// refusal is an error with its status.
type refusal struct {
	error
	status int
}

func refuse(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusConflict
	switch known, ok := errors.AsType[refusal](err); {
	case ok:
		status = known.status
	case errors.Is(err, cloud.ErrNoSuchNode):
		status = http.StatusNotFound
	case errors.Is(err, httpapi.ErrNoToken):
		status = http.StatusUnauthorized
	case errors.Is(err, httpapi.ErrWrongToken), errors.Is(err, httpapi.ErrDisabled):
		status = http.StatusForbidden
	}
	_ = httpapi.WriteJSON(w, status, cloud.ErrorReply{Message: err.Error()}) // A string always encodes.
}

func newAPI(scaler *cloud.Scaler, settings *cloud.Settings, log *logrus.Entry) http.Handler {
	a, metrics := api{scaler, log}, promhttp.HandlerFor(metricsOf(scaler.Status, settings), promhttp.HandlerOpts{})
	router := httpapi.NewRouter(httpapi.Refusals{Write: refuse, NoRoute: func(http.ResponseWriter, *http.Request) error {
		return refusal{errors.New("no such route"), http.StatusNotFound}
	}})
	router.Handle(http.MethodGet, "/_health/ping", httpapi.View, a.ping)
	router.Handle(http.MethodGet, "/metrics", httpapi.View, func(w http.ResponseWriter, r *http.Request) error {
		metrics.ServeHTTP(w, r)
		return nil
	})
	router.Handle(http.MethodGet, apiRoot+"/status", httpapi.View, a.status)
	router.Handle(http.MethodPost, apiRoot+"/pools/:pool/add", httpapi.Manage, a.add)
	router.Handle(http.MethodPost, apiRoot+"/nodes/:node/drain", httpapi.Manage, a.drain)
	return router
}

func guarded(api http.Handler, token string) http.Handler {
	return httpapi.Guard{Tokens: []httpapi.Token{{Secret: token, Role: httpapi.Manage}}, Refuse: refuse}.Protect(api)
}

func (a api) ping(w http.ResponseWriter, _ *http.Request) error {
	if problems := a.scaler.Status().Problems; len(problems) > 0 {
		return httpapi.Reply(w, health{"ERROR", strings.Join(problems, "; ")}, nil)
	}
	return httpapi.Reply(w, health{Health: "OK"}, nil)
}

func (a api) status(w http.ResponseWriter, _ *http.Request) error {
	return httpapi.Reply(w, a.scaler.Status(), nil)
}

func (a api) add(w http.ResponseWriter, r *http.Request) error {
	const maxBody = 4 << 10
	var asked cloud.Addition
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&asked); err != nil {
		return refusal{fmt.Errorf(`send a body such as {"count": 1}: %w`, err), http.StatusBadRequest}
	}
	pool := httpapi.Param(r, "pool")
	started, err := a.scaler.Add(r.Context(), pool, asked)
	a.log.WithFields(logrus.Fields{"Pool": pool, "Asked": asked.Count, "Started": started}).Info("an operator asked for nodes")
	if err != nil {
		return fmt.Errorf("started %d of %d: %w", started, asked.Count, err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a api) drain(w http.ResponseWriter, r *http.Request) error {
	node := httpapi.Param(r, "node")
	if err := a.scaler.Drain(r.Context(), node); err != nil {
		return fmt.Errorf("cannot drain %.80q: %w", node, err)
	}
	a.log.WithField("Node", node).Info("an operator drained a node")
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// Client reaches the service on this host. Its errors wrap
// [httpapi.ErrNoService] if none runs.
type Client struct{ client cloud.Client }

// NewClient connects when it is first used.
func NewClient(s *cloud.Settings) Client {
	dial := func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socketPath(s))
	}
	return Client{cloud.Client{Client: httpapi.NewClient(httpapi.ClientOptions{Dial: dial})}}
}

// Status returns how things stood after the service's last pass.
func (c Client) Status(ctx context.Context) (*cloud.Status, error) {
	var status cloud.Status
	return &status, c.client.Call(ctx, http.MethodGet, apiRoot+"/status", nil, &status)
}

// Add is [cloud.Scaler.Add].
func (c Client) Add(ctx context.Context, pool string, asked cloud.Addition) error {
	return c.client.Call(ctx, http.MethodPost, apiRoot+"/pools/"+url.PathEscape(pool)+"/add", asked, nil)
}

// Drain is [cloud.Scaler.Drain].
func (c Client) Drain(ctx context.Context, node string) error {
	return c.client.Call(ctx, http.MethodPost, apiRoot+"/nodes/"+url.PathEscape(node)+"/drain", nil, nil)
}
