// Package tes serves the built-in queue as a GA4GH Task Execution Service 1.1.
// It keeps nothing itself: a TES task is a task of the queue that carries a
// document, which package executor runs, or else a shell in its image.
// It checks no token.
package tes

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// Prefix begins the routes of the specification. OldPrefix begins the same for
// older clients, which get only the fields and states that they know.
const (
	Prefix    = "/ga4gh/tes/v1/"
	OldPrefix = "/v1/"
)

// Options configures the service.
type Options struct {
	Queue *standalone.View
	// AllowedDirectories hold all that a task may name on the shared file system.
	AllowedDirectories []string
	// AllowedBuckets hold all that it may name in object storage.
	AllowedBuckets []string
	// AllowedOptions names the LSF options that a task may give as parameters.
	AllowedOptions []string
	// Rules hold for each task that asks for no others.
	Rules document.Rules
	// Pulls is nil if the back end pulls images itself.
	Pulls *Pulls
	// Name and Version are the program's. Scheduler is what it calls its back end.
	Name, Version, Scheduler string
}

// server answers under one prefix.
type server struct {
	Options
	staging staging
	old     bool
}

// Handler serves the routes under Prefix and OldPrefix.
func Handler(o Options) *httpapi.Router {
	router := httpapi.NewRouter(httpapi.Refusals{
		Write:   api.WriteError,
		NoRoute: func(_ http.ResponseWriter, r *http.Request) error { return noRoute(r) },
	})
	route := func(method, path string, needs httpapi.Role, answer func(*http.Request) (any, error)) {
		router.Handle(method, path, needs, func(w http.ResponseWriter, r *http.Request) error {
			v, err := answer(r)
			return httpapi.Reply(w, v, err)
		})
	}
	for prefix, s := range map[string]server{Prefix: {o, stagingFor(o), false}, OldPrefix: {o, stagingFor(o), true}} {
		route(http.MethodGet, prefix+"service-info", httpapi.View, s.serviceInfo)
		route(http.MethodPost, prefix+"tasks", httpapi.Run, s.create)
		route(http.MethodGet, prefix+"tasks", httpapi.View, s.list)
		route(http.MethodGet, prefix+"tasks/:id", httpapi.View, s.get)
		route(http.MethodPost, prefix+"tasks/:id", httpapi.Manage, s.cancel)
	}
	return router
}

func noRoute(r *http.Request) error {
	return task.Errorf(task.NotFound, "", "TES has no route %s %.200q", r.Method, r.URL.Path)
}

func idOf(r *http.Request) string { return httpapi.Param(r, "id") }

func (s server) create(r *http.Request) (any, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, document.MaxSize+1))
	if err != nil {
		return nil, task.Errorf(task.Invalid, "body", "cannot read it: %v", err)
	}
	t, err := document.Parse(body)
	if err != nil {
		return nil, err
	}
	request, err := requestFor(t, s.Rules, s.AllowedOptions...)
	if err == nil {
		err = s.staging.fit(&request, t)
	}
	if err != nil {
		return nil, err
	}
	if request.After, err = s.Pulls.before(r.Context(), t, request.Queue); err != nil {
		return nil, renamed(err, fieldFor)
	}
	receipt, err := s.Queue.Submit(r.Context(), task.Batch{Tasks: []task.Request{request}})
	if err != nil {
		return nil, renamed(err, fieldFor)
	}
	return struct {
		ID string `json:"id"`
	}{receipt.IDs[0]}, nil
}

func (s server) get(r *http.Request) (any, error) {
	if s.old && idOf(r) == "service-info" {
		return s.oldServiceInfo(), nil
	}
	v, err := viewOf(r.URL.Query())
	if err != nil {
		return nil, err
	}
	t, err := s.find(r, idOf(r))
	if err != nil {
		return nil, err
	}
	return s.show(r.Context(), t, v)
}

// cancel leaves a finished task as it is, and calls that success.
func (s server) cancel(r *http.Request) (any, error) {
	id, ok := strings.CutSuffix(idOf(r), ":cancel")
	if !ok {
		return nil, noRoute(r)
	}
	t, err := s.find(r, id)
	if err == nil {
		_, err = s.Queue.CancelTasks(r.Context(), task.Selection{IDs: []string{t.ID}})
	}
	return struct{}{}, err
}

// find returns the TES task with exactly that id. A prefix will not do.
func (s server) find(r *http.Request, id string) (task.Task, error) {
	page, err := s.Queue.List(r.Context(), task.Filter{Selection: task.Selection{IDs: []string{id}, Documents: true}})
	if _, refused := errors.AsType[*task.Error](err); err != nil && !refused {
		return task.Task{}, err
	} else if len(page.Tasks) == 0 || page.Tasks[0].ID != id {
		return task.Task{}, task.Errorf(task.NotFound, "id", "there is no TES task %.100q", id)
	}
	return page.Tasks[0], nil
}
