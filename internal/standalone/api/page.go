package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// The web page's routes belong to the management API, whose token opens the page.
// They are shaped for that page alone: programs have the routes under Prefix.
const pageRoot = "/manage/v1/page"

const (
	// searchPatience is how long one request searches before it answers with what it has.
	searchPatience = 250 * time.Millisecond
	sampleSize     = 400
	tailBytes      = 64 << 10
)

var pageRoutes = []route{
	{http.MethodGet, pageRoot + "/overview", httpapi.View, server.overview},
	{http.MethodGet, pageRoot + "/runs", httpapi.View, server.outcomes},
	{http.MethodGet, pageRoot + "/sample", httpapi.View, server.sample},
	{http.MethodGet, pageRoot + "/tasks", httpapi.View, server.browse},
	{http.MethodGet, pageRoot + "/tasks/:id", httpapi.View, server.story},
	{http.MethodGet, pageRoot + "/tasks/:id/output", httpapi.View, server.tail},
	{http.MethodGet, pageRoot + "/cancel", httpapi.View, server.effectOfCancel},
	{http.MethodPost, pageRoot + "/cancel", httpapi.Manage, server.cancelMatches},
	{http.MethodGet, pageRoot + "/retry", httpapi.View, server.effectOfRetry},
	{http.MethodPost, pageRoot + "/retry", httpapi.Manage, server.retryMatches},
}

// PageRoutes returns what the web page needs to speak of tasks, for the management API to serve.
func PageRoutes(view *standalone.View) map[httpapi.Route]httpapi.Handler {
	handlers := map[httpapi.Route]httpapi.Handler{}
	for _, rt := range pageRoutes {
		handlers[httpapi.Route{Method: rt.method, Path: rt.path, Needs: rt.needs}] = func(w http.ResponseWriter, r *http.Request) error {
			if caller := httpapi.CallerOf(r.Context()); caller.IsManagement() {
				if what := beyondManagement(rt, httpapi.ParseQuery(r.URL.RawQuery)); what != "" {
					return managementRefusal{caller, what}
				}
			}
			return rt.serve(server{view: view}, w, r)
		}
	}
	return handlers
}

// beyondManagement says what a request asks that the management token may not,
// though its role would do. It returns "" if there is nothing.
func beyondManagement(rt route, q *httpapi.Query) string {
	switch {
	case rt.method == http.MethodPost && rt.path == pageRoot+"/retry":
		return "retry tasks"
	case len(q.List("tag")) > 0:
		return "choose tasks by tag"
	case q.Text("stream") == task.Report: // It quotes the job's command and directory.
		return "read the scheduler's report"
	case q.Number("attempt") != 0:
		return "read any output but the latest attempt's"
	}
	return ""
}

type managementRefusal struct {
	caller httpapi.Caller
	what   string
}

func (e managementRefusal) Error() string {
	return "the management token cannot " + e.what + `; sign in with the link that the command "ui" prints`
}

func (e managementRefusal) Unwrap() error {
	return &httpapi.RoleError{Caller: e.caller, Needs: httpapi.Manage}
}

// answer replies with the result of a call, which it makes only if the query,
// all of which has been read, is sound.
func answer[T any](w http.ResponseWriter, q *httpapi.Query, call func() (T, error)) error {
	if err := queryError(q); err != nil {
		return err
	}
	result, err := call()
	return httpapi.Reply(w, result, err)
}

func (s server) overview(w http.ResponseWriter, r *http.Request) error {
	overview, err := s.view.Overview(r.Context())
	return httpapi.Reply(w, overview, err)
}

func (s server) outcomes(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f, batch := task.RunFilter{Run: q.Text("run"), After: q.Text("after"), Limit: q.Count("limit", task.MaxPage)}, q.Number("batch")
	return answer(w, q, func() (standalone.Outcomes, error) { return s.view.Outcomes(r.Context(), f, batch) })
}

func (s server) sample(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	run, batch := q.Text("run"), q.Number("batch")
	return answer(w, q, func() (standalone.Sample, error) { return s.view.Sample(r.Context(), run, batch, sampleSize) })
}

func (s server) browse(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := filterOf(q)
	f.Newest, f.After, f.Limit = q.Flag("newest"), q.Text("after"), q.Count("limit", task.MaxPage)
	return answer(w, q, func() (standalone.Rows, error) { return s.view.Browse(r.Context(), f, searchPatience) })
}

func (s server) story(w http.ResponseWriter, r *http.Request) error {
	story, err := s.view.Story(r.Context(), httpapi.Param(r, "id"))
	return httpapi.Reply(w, story, err)
}

func (s server) tail(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	o := task.Output{Stream: q.Text("stream"), Attempt: int(q.Number("attempt"))}
	return answer(w, q, func() (standalone.Tail, error) {
		source, err := s.view.Source(r.Context(), httpapi.Param(r, "id"), o)
		if err != nil {
			return standalone.Tail{}, err
		}
		return source.Tail(r.Context(), tailBytes)
	})
}

func (s server) effectOfCancel(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := filterOf(q)
	return answer(w, q, func() (standalone.Effect, error) { return s.view.EffectOfCancel(r.Context(), f) })
}

func (s server) effectOfRetry(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := filterOf(q)
	return answer(w, q, func() (standalone.Effect, error) { return s.view.EffectOfRetry(r.Context(), f) })
}

// cancelMatches cancels nothing without the parameter "most", so that a bare
// request cannot mean every task.
func (s server) cancelMatches(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f, most := filterOf(q), int(q.Number("most"))
	return answer(w, q, func() (task.Change, error) { return s.view.CancelMatches(r.Context(), f, most) })
}

func (s server) retryMatches(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	f := filterOf(q)
	memory, memoryErr := amount(q, "memory", units.ParseSize)
	timeLimit, timeErr := amount(q, "time", units.ParseDuration)
	if err := cmp.Or(memoryErr, timeErr); err != nil {
		return err
	}
	retry := task.Retry{Settings: task.Settings{Memory: memory, TimeLimit: task.SecondsOf(timeLimit)}}
	return answer(w, q, func() (task.Change, error) { return s.view.RetryMatches(r.Context(), f, retry) })
}

// amount reads a parameter as a person wrote it, such as 8G. It is zero if absent.
func amount[T any](q *httpapi.Query, name string, parse func(string) (T, error)) (value T, err error) {
	if text := q.Text(name); text != "" {
		if value, err = parse(text); err != nil {
			return value, task.Errorf(task.Invalid, name, "%v", err)
		}
	}
	return value, nil
}

// filterOf reads the filter of the command "list".
func filterOf(q *httpapi.Query) task.Filter {
	search := task.Search{Reason: q.Text("reason"), Queue: q.Text("queue"), Host: q.Text("host"), Text: q.Text("search")}
	return task.Filter{Selection: selectionOf(q), Search: search}
}
