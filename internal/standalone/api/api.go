// Package api serves the built-in queue over HTTP, as openapi.yaml describes.
// It checks no token by itself: see [RequireToken].
package api

import (
	"context"
	_ "embed"
	"io"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/spill"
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
	// needs is the least role that may call it.
	needs httpapi.Role
	serve func(server, http.ResponseWriter, *http.Request) error
}

var routes = []route{
	{http.MethodPost, "tasks", httpapi.Run, server.submit},
	{http.MethodPost, "dry-run", httpapi.Run, server.dryRun},
	{http.MethodGet, "tasks", httpapi.View, server.list},
	{http.MethodGet, "tasks/:id", httpapi.View, server.get},
	{http.MethodGet, "tasks/:id/output", httpapi.View, server.output},
	{http.MethodGet, "progress", httpapi.View, server.progress},
	{http.MethodGet, "runs", httpapi.View, server.runs},
	{http.MethodPost, "cancel", httpapi.Manage, server.cancel},
	{http.MethodPost, "retry", httpapi.Manage, server.retry},
	{http.MethodPost, "pause", httpapi.Manage, server.pause},
	{http.MethodPost, "resume", httpapi.Manage, server.resume},
	{http.MethodGet, "report", httpapi.View, server.report},
	{http.MethodGet, "on-done", httpapi.View, server.onDone},
	{http.MethodGet, "limits", httpapi.View, server.limits},
	{http.MethodPost, "limits", httpapi.Manage, server.changeLimits},
	{http.MethodGet, "workers", httpapi.View, server.workers},
	{http.MethodPost, "modify", httpapi.Manage, server.modify},
	{http.MethodPost, "forget", httpapi.Run, server.forget},
	{http.MethodGet, "defaults", httpapi.View, server.defaults},
	{http.MethodGet, "backup", httpapi.Owner, server.backup},
	{http.MethodGet, "openapi.yaml", httpapi.View, server.describe},
}

// Handler serves the routes under Prefix.
func Handler(view *standalone.View) *httpapi.Router {
	router := httpapi.NewRouter(httpapi.Refusals{Write: WriteError, NoRoute: noRoute, BadMethod: badMethod})
	for _, rt := range routes {
		router.Handle(rt.method, Prefix+rt.path, rt.needs, func(w http.ResponseWriter, r *http.Request) error {
			err := rt.serve(server{view}, w, r)
			if err != nil && r.Context().Err() != nil {
				httpapi.Abort() // The service is stopping: a broken connection has the client try again.
			}
			return err
		})
	}
	return router
}

func noRoute(_ http.ResponseWriter, r *http.Request) error {
	return task.Errorf(task.NotFound, "", "there is no route %q; see %sopenapi.yaml", r.URL.Path, Prefix)
}

func badMethod(w http.ResponseWriter, r *http.Request) error {
	return httpapi.WriteJSON(w, http.StatusMethodNotAllowed, errorReply{task.Errorf(task.Invalid, "", "this route does not take %s", r.Method)})
}

func (s server) submit(w http.ResponseWriter, r *http.Request) error {
	return s.withBatch(w, r, func(batch task.Batch, tasks task.Requests) error {
		receipt, err := s.view.SubmitAll(r.Context(), batch, tasks)
		if err != nil {
			return err
		}
		return writeReceipt(w, receipt)
	})
}

func (s server) dryRun(w http.ResponseWriter, r *http.Request) error {
	return s.withBatch(w, r, func(batch task.Batch, tasks task.Requests) error {
		preview, err := s.view.DryRun(r.Context(), batch, tasks)
		return httpapi.Reply(w, preview, err)
	})
}

// withBatch calls use with the batch that is the request's body.
func (s server) withBatch(w http.ResponseWriter, r *http.Request, use func(task.Batch, task.Requests) error) error {
	// The body waits on disk, so that a batch of any size takes little memory.
	buffer := spill.Buffer{Dir: s.view.StateDir()}
	defer buffer.Close()
	if _, err := io.Copy(&buffer, bodyReader{http.MaxBytesReader(w, r.Body, task.MaxBatchSize)}); err != nil {
		return err
	}
	body, err := buffer.Contents()
	if err != nil {
		return err
	}
	batch, tasks, err := decodeBatch(body)
	if err != nil {
		return err
	}
	return use(batch, tasks)
}

func (s server) list(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := task.Filter{Selection: selectionOf(q), Newest: q.Flag("newest"), After: q.Text("after"), Limit: int(q.Number("limit"))}
	f.Search = task.Search{Reason: q.Text("reason"), Queue: q.Text("queue"), Host: q.Text("host"), Text: q.Text("search")}
	if err := queryError(q); err != nil {
		return err
	}
	page, err := s.view.List(r.Context(), f)
	return httpapi.Reply(w, page, err)
}

func (s server) get(w http.ResponseWriter, r *http.Request) error {
	t, err := s.view.Get(r.Context(), httpapi.Param(r, "id"))
	return httpapi.Reply(w, t, err)
}

func (s server) progress(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	selection, since := selectionOf(q), q.Text("since")
	if err := queryError(q); err != nil {
		return err
	}
	p, err := s.view.Progress(r.Context(), selection, since)
	return httpapi.Reply(w, p, err)
}

func (s server) cancel(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.CancelTasks)
}

func steer[Body any](w http.ResponseWriter, r *http.Request, act func(context.Context, Body) (task.Change, error)) error {
	var body Body
	if err := decode(http.MaxBytesReader(w, r.Body, maxSelectionSize), &body); err != nil {
		return err
	}
	change, err := act(r.Context(), body)
	return httpapi.Reply(w, change, err)
}

func (s server) output(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	o := task.Output{Stream: q.Text("stream"), Attempt: int(q.Number("attempt")), Offset: q.Number("offset"), Follow: q.Flag("follow")}
	if err := queryError(q); err != nil {
		return err
	}
	source, err := s.view.Source(r.Context(), httpapi.Param(r, "id"), o)
	if err != nil {
		return err
	}
	out := httpapi.NewStream(w, "application/octet-stream")
	return out.End(source.Copy(r.Context(), out))
}

// backup is for the owner alone, since it gives away every task's environment.
func (s server) backup(w http.ResponseWriter, r *http.Request) error {
	out := httpapi.NewStream(w, "application/vnd.sqlite3")
	return out.End(s.view.Backup(r.Context(), out))
}

func (server) describe(w http.ResponseWriter, _ *http.Request) error {
	httpapi.Write(w, http.StatusOK, "application/yaml", openAPI)
	return nil
}
