// Package api serves the built-in queue over HTTP, as openapi.yaml describes.
// It checks no token by itself: see [RequireToken].
package api

import (
	"context"
	_ "embed"
	"net/http"

	"github.com/julienschmidt/httprouter"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Prefix begins the path of every route.
const Prefix = "/queue/v1/"

// maxSelectionSize bounds the body of a cancel or a retry.
const maxSelectionSize = 32 << 20

//go:embed openapi.yaml
var openAPI []byte

type server struct{ view *standalone.View }

// route answers a request, unless it returns an error.
type route struct {
	method, path string
	serve        func(server, http.ResponseWriter, *http.Request) error
}

var routes = []route{
	{http.MethodPost, "tasks", server.submit},
	{http.MethodGet, "tasks", server.list},
	{http.MethodGet, "tasks/:id", server.get},
	{http.MethodGet, "tasks/:id/output", server.output},
	{http.MethodGet, "progress", server.progress},
	{http.MethodPost, "cancel", server.cancel},
	{http.MethodPost, "retry", server.retry},
	{http.MethodGet, "openapi.yaml", server.describe},
}

// Handler serves the routes under Prefix.
func Handler(view *standalone.View) http.Handler {
	router := &httprouter.Router{HandleMethodNotAllowed: true}
	for _, rt := range routes {
		router.HandlerFunc(rt.method, Prefix+rt.path, func(w http.ResponseWriter, r *http.Request) {
			err := rt.serve(server{view}, w, r)
			if err != nil && r.Context().Err() != nil {
				panic(http.ErrAbortHandler) // The service is stopping: a broken connection has the client try again.
			} else if err != nil {
				WriteError(w, err)
			}
		})
	}
	router.NotFound = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, task.Errorf(task.NotFound, "", "there is no route %q; see %sopenapi.yaml", r.URL.Path, Prefix))
	})
	router.MethodNotAllowed = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusMethodNotAllowed, errorReply{task.Errorf(task.Invalid, "", "this route does not take %s", r.Method)})
	})
	return router
}

func (s server) submit(w http.ResponseWriter, r *http.Request) error {
	batch, err := decodeBatch(http.MaxBytesReader(w, r.Body, task.MaxBatchSize))
	if err != nil {
		return err
	}
	receipt, err := s.view.Submit(r.Context(), batch)
	if err == nil && !receipt.Repeat {
		writeJSON(w, http.StatusCreated, receipt)
		return nil
	}
	return Reply(w, receipt, err)
}

func (s server) list(w http.ResponseWriter, r *http.Request) error {
	q := newParameters(r)
	f := task.Filter{Selection: q.selection(), Newest: q.flag("newest"), After: q.text("after"), Limit: int(q.number("limit"))}
	if err := q.check(); err != nil {
		return err
	}
	page, err := s.view.List(r.Context(), f)
	return Reply(w, page, err)
}

func (s server) get(w http.ResponseWriter, r *http.Request) error {
	t, err := s.view.Get(r.Context(), taskID(r))
	return Reply(w, t, err)
}

func (s server) progress(w http.ResponseWriter, r *http.Request) error {
	q := newParameters(r)
	selection, since := q.selection(), q.text("since")
	if err := q.check(); err != nil {
		return err
	}
	p, err := s.view.Progress(r.Context(), selection, since)
	return Reply(w, p, err)
}

func (s server) cancel(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.CancelTasks)
}

func (s server) retry(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.Retry)
}

func steer[Body any](w http.ResponseWriter, r *http.Request, act func(context.Context, Body) (task.Change, error)) error {
	var body Body
	if err := decode(http.MaxBytesReader(w, r.Body, maxSelectionSize), &body); err != nil {
		return err
	}
	change, err := act(r.Context(), body)
	return Reply(w, change, err)
}

func (s server) output(w http.ResponseWriter, r *http.Request) error {
	q := newParameters(r)
	o := task.Output{Stream: q.text("stream"), Attempt: int(q.number("attempt")), Offset: q.number("offset"), Follow: q.flag("follow")}
	if err := q.check(); err != nil {
		return err
	}
	source, err := s.view.Source(r.Context(), taskID(r), o)
	if err != nil {
		return err
	}
	setType(w, "application/octet-stream")
	out := &flusher{w: w}
	if err = source.Copy(r.Context(), out); err != nil && out.begun {
		panic(http.ErrAbortHandler) // What was sent must not pass for the whole.
	}
	return err
}

// flusher sends each write at once.
type flusher struct {
	w     http.ResponseWriter
	begun bool
}

func (f *flusher) Write(p []byte) (int, error) {
	f.begun = true
	n, err := f.w.Write(p)
	_ = http.NewResponseController(f.w).Flush() // A broken connection fails the next write.
	return n, err
}

func (server) describe(w http.ResponseWriter, _ *http.Request) error {
	setType(w, "application/yaml")
	_, _ = w.Write(openAPI)
	return nil
}

func taskID(r *http.Request) string { return httprouter.ParamsFromContext(r.Context()).ByName("id") }
