package manage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const (
	apiRoot         = "/manage/v1"
	pingPath        = "/_health/ping"
	metricsPath     = "/metrics"
	metricsJSONPath = "/metrics.json"
)

// Limits on requests. Only a scaler's report has a body.
const (
	maxURLBytes  = 4 << 10
	maxBodyBytes = 4 << 10
	maxRequests  = 64
	replyTimeout = 5 * time.Minute
)

type route struct {
	method, path string
	// needs is the least role that may call it.
	needs  httpapi.Role
	handle httpapi.Handler
}

func (s *Server) routes() []route {
	return append([]route{
		{http.MethodGet, pingPath, httpapi.View, s.ping},
		{http.MethodGet, metricsPath, httpapi.View, s.metrics},
		{http.MethodGet, metricsJSONPath, httpapi.View, s.metricsJSON},
		{http.MethodGet, "/arvados/v1/dispatch/container", httpapi.View, s.schedulingStatus},
		{http.MethodGet, apiRoot + "/openapi.yaml", httpapi.View, serveOpenAPI},
		{http.MethodGet, apiRoot + "/status", httpapi.View, s.status},
		{http.MethodGet, apiRoot + "/history", httpapi.View, s.recentHistory},
		{http.MethodPost, apiRoot + "/pause", httpapi.Manage, s.action("pause", s.pause)},
		{http.MethodPost, apiRoot + "/resume", httpapi.Manage, s.action("resume", s.resume)},
		{http.MethodGet, apiRoot + "/containers", httpapi.View, s.list},
		{http.MethodGet, apiRoot + "/containers/:container", httpapi.View, s.explain},
		{http.MethodGet, apiRoot + "/containers/:container/output", httpapi.View, s.output},
		{http.MethodPost, apiRoot + "/containers/:container/cancel", httpapi.Manage, s.action("cancel", s.cancel)},
		{http.MethodGet, apiRoot + "/avoided-hosts", httpapi.View, s.avoidedHosts},
		{http.MethodPost, apiRoot + "/avoided-hosts/:host/release", httpapi.Manage, s.action("release", s.release)},
		{http.MethodGet, apiRoot + "/demand", httpapi.View, s.demand},
		{http.MethodPut, supplyPath, httpapi.Manage, s.supply},
	}, s.pageRoutes...)
}

// Handler answers only those who show the token. It answers every path, so on
// a shared listener it goes last.
func (s *Server) Handler() http.Handler { return s.HandlerWith(nil) }

// HandlerWith is Handler for the tokens of a keyring as well.
func (s *Server) HandlerWith(keyring httpapi.Keyring) http.Handler {
	guard := httpapi.Guard{
		Tokens:   []httpapi.Token{{Secret: s.opts.Token, Name: httpapi.ManagementName, Role: httpapi.Manage}},
		Keyring:  keyring,
		Fallback: metricsToken,
		Refuse:   Refuse,
	}
	api, page := guard.Protect(s.router(s.portSlots)), pageHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (s.opts.Token != "" || keyring != nil) && isForPage(r) {
			page.ServeHTTP(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

// SocketHandler answers everyone. It is for a Unix socket that only the
// service's user can reach, and has no page.
func (s *Server) SocketHandler() *httpapi.Router { return s.router(s.socketSlots) }

func (s *Server) router(busy slots) *httpapi.Router {
	limited := func(handle httpapi.Handler) httpapi.Handler {
		return func(w http.ResponseWriter, r *http.Request) error { return busy.withinLimits(handle, w, r) }
	}
	router := httpapi.NewRouter(httpapi.Refusals{
		Write:     WriteError,
		NoRoute:   limited(noRoute),
		BadMethod: limited(badMethod),
	})
	for _, rt := range s.routes() {
		router.Handle(rt.method, rt.path, rt.needs, limited(rt.handle))
	}
	return router
}

func noRoute(http.ResponseWriter, *http.Request) error {
	return errorf(CauseNoRoute, "no such route; %s/openapi.yaml lists them", apiRoot)
}

func badMethod(w http.ResponseWriter, _ *http.Request) error {
	allowed := strings.NewReplacer(", OPTIONS", "", "OPTIONS, ", "").Replace(w.Header().Get("Allow"))
	w.Header().Set("Allow", allowed)
	return errorf(CauseBadMethod, "this route takes only %s", allowed)
}

// tokenErrors words the guard's refusals.
var tokenErrors = map[error]*Error{
	httpapi.ErrDisabled: errorf(CauseDisabled, "the management API is off because no management token is configured; "+
		"set ManagementToken and restart the service"),
	httpapi.ErrNoToken:    errorf(CauseNoToken, `send the management token as "Authorization: Bearer TOKEN"`),
	httpapi.ErrWrongToken: errorf(CauseWrongToken, "that is not the management token"),
	httpapi.ErrRevoked:    errorf(CauseWrongToken, "%v", httpapi.ErrRevoked),
	httpapi.ErrExpired:    errorf(CauseWrongToken, "%v", httpapi.ErrExpired),
}

// slots holds one value for each request being answered.
type slots chan struct{}

func (busy slots) withinLimits(handle httpapi.Handler, w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	if len(r.RequestURI) > maxURLBytes {
		return errorf(CauseTooLarge, "the URL is longer than %d bytes", maxURLBytes)
	}
	if r.ContentLength > maxBodyBytes && r.URL.Path != supplyPath {
		return errorf(CauseTooLarge, "the body is longer than %d bytes, and this route needs none", maxBodyBytes)
	}
	// Slow readers and slow cancels must not make the service look dead.
	if r.URL.Path == pingPath {
		return handle(w, r)
	}
	select {
	case busy <- struct{}{}:
		defer func() { <-busy }()
	default:
		w.Header().Set("Retry-After", "1")
		return errorf(CauseBusy, "%d requests are being answered already; try again in a moment", maxRequests)
	}
	// A writer with no connection under it has no deadline, and needs none.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replyTimeout))
	ctx, cancel := context.WithTimeout(r.Context(), replyTimeout)
	defer cancel()
	return handle(w, r.WithContext(ctx))
}

// action makes a handler that changes something, and logs who asked for it.
func (s *Server) action(name string, do func(*http.Request) error) httpapi.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		from := r.RemoteAddr
		if from == "" || from == "@" {
			from = "local socket"
		}
		log := s.opts.Logger.WithField("action", name).WithField("from", from)
		if name := httpapi.CallerOf(r.Context()).Name; name != "" {
			log = log.WithField("by", name)
		}
		for _, p := range httpapi.Params(r) {
			log = log.WithField(p.Key, p.Value)
		}
		if err := do(r); err != nil {
			log.WithError(err).Warn("an operator's action failed")
			return err
		}
		log.Info("an operator acted")
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func errorf(cause Cause, format string, args ...any) *Error {
	return &Error{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func asError(err error) *Error {
	cause := CauseFailed
	_, forbidden := errors.AsType[*httpapi.RoleError](err)
	switch known, ok := errors.AsType[*Error](err); {
	case ok:
		return known
	case forbidden:
		cause = CauseForbidden
	case errors.Is(err, dispatch.ErrNotFound):
		cause = CauseNotFound
	case errors.Is(err, dispatch.ErrStandby):
		cause = CauseStandby
	case errors.Is(err, fs.ErrInvalid):
		cause = CauseBadRequest
	}
	return &Error{Cause: cause, Message: err.Error()}
}

// queryError returns what is wrong with a query, once all of it has been read.
func queryError(q *httpapi.Query) error {
	if name, found := q.Unknown(); found {
		return errorf(CauseBadRequest, "unknown parameter %q; this route takes %s", name, strings.Join(q.Known(), ", "))
	}
	if name, found := q.Repeated(); found {
		return errorf(CauseBadRequest, "%s is given more than once", name)
	}
	if fault := q.Fault(); fault != nil {
		return errorf(CauseBadRequest, "%s", fault.Message)
	}
	return nil
}

// WriteError answers with a refusal, or takes err for the service's own trouble.
func WriteError(w http.ResponseWriter, _ *http.Request, err error) { writeError(w, asError(err)) }

func writeError(w http.ResponseWriter, e *Error) {
	_ = httpapi.WriteJSON(w, httpStatus[e.Cause], e) // Two strings always encode.
}

func writeJSON(w http.ResponseWriter, v any) error { return httpapi.WriteJSON(w, http.StatusOK, v) }
