package manage

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/julienschmidt/httprouter"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

const (
	apiRoot         = "/manage/v1"
	pingPath        = "/_health/ping"
	metricsPath     = "/metrics"
	metricsJSONPath = "/metrics.json"
)

// Limits on requests. No route reads a body.
const (
	maxURLBytes  = 4 << 10
	maxBodyBytes = 4 << 10
	maxRequests  = 64
	replyTimeout = 5 * time.Minute
)

// A handler either writes the reply or returns why it cannot.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method, path string
	handle       handler
}

func (s *Server) routes() []route {
	return []route{
		{http.MethodGet, pingPath, s.ping},
		{http.MethodGet, metricsPath, s.metrics},
		{http.MethodGet, metricsJSONPath, s.metricsJSON},
		{http.MethodGet, "/arvados/v1/dispatch/container", s.schedulingStatus},
		{http.MethodGet, apiRoot + "/openapi.yaml", serveOpenAPI},
		{http.MethodGet, apiRoot + "/status", s.status},
		{http.MethodGet, apiRoot + "/history", s.recentHistory},
		{http.MethodPost, apiRoot + "/pause", s.action("pause", s.pause)},
		{http.MethodPost, apiRoot + "/resume", s.action("resume", s.resume)},
		{http.MethodGet, apiRoot + "/containers", s.list},
		{http.MethodGet, apiRoot + "/containers/:container", s.explain},
		{http.MethodGet, apiRoot + "/containers/:container/output", s.output},
		{http.MethodPost, apiRoot + "/containers/:container/cancel", s.action("cancel", s.cancel)},
		{http.MethodGet, apiRoot + "/avoided-hosts", s.avoidedHosts},
		{http.MethodPost, apiRoot + "/avoided-hosts/:host/release", s.action("release", s.release)},
	}
}

// Handler answers only those who show the token. It answers every path, so on
// a shared listener it goes last.
func (s *Server) Handler() http.Handler {
	api, page := s.SocketHandler(), pageHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := s.authorize(r); {
		case s.opts.Token != "" && isForPage(r):
			page.ServeHTTP(w, r)
		case err != nil:
			refuse(w, r, err)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// SocketHandler answers everyone. It is for a Unix socket that only the
// service's user can reach, and has no page.
func (s *Server) SocketHandler() http.Handler {
	router := httprouter.New()
	router.RedirectTrailingSlash, router.RedirectFixedPath, router.HandleOPTIONS = false, false, false
	for _, rt := range s.routes() {
		router.Handler(rt.method, rt.path, s.serve(rt.handle))
	}
	router.NotFound = s.serve(func(http.ResponseWriter, *http.Request) error {
		return errorf(CauseNoRoute, "no such route; %s/openapi.yaml lists them", apiRoot)
	})
	router.MethodNotAllowed = s.serve(func(w http.ResponseWriter, _ *http.Request) error {
		allowed := strings.NewReplacer(", OPTIONS", "", "OPTIONS, ", "").Replace(w.Header().Get("Allow"))
		w.Header().Set("Allow", allowed)
		return errorf(CauseBadMethod, "this route takes only %s", allowed)
	})
	return router
}

func (s *Server) authorize(r *http.Request) *Error {
	if s.opts.Token == "" {
		return errorf(CauseDisabled, "the management API is off because no management token is configured; "+
			"set ManagementToken and restart the service")
	}
	var token string
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(rest)
	} else if isForMetrics(r) {
		token = r.URL.Query().Get("api_token")
	}
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.opts.Token))
	switch {
	case token == "":
		return errorf(CauseNoToken, `send the management token as "Authorization: Bearer TOKEN"`)
	case subtle.ConstantTimeCompare(got[:], want[:]) != 1:
		return errorf(CauseWrongToken, "that is not the management token")
	}
	return nil
}

// serve applies the limits to a handler, and sends its error.
func (s *Server) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
		if err := s.withinLimits(handle, w, r); err != nil {
			writeError(w, asError(err))
		}
	})
}

func (s *Server) withinLimits(handle handler, w http.ResponseWriter, r *http.Request) error {
	if len(r.RequestURI) > maxURLBytes {
		return errorf(CauseTooLarge, "the URL is longer than %d bytes", maxURLBytes)
	}
	if r.ContentLength > maxBodyBytes {
		return errorf(CauseTooLarge, "the body is longer than %d bytes, and no route needs one", maxBodyBytes)
	}
	// Slow readers and slow cancels must not make the service look dead.
	if r.URL.Path == pingPath {
		return handle(w, r)
	}
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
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
func (s *Server) action(name string, do func(*http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		from := r.RemoteAddr
		if from == "" || from == "@" {
			from = "local socket"
		}
		log := s.opts.Logger.WithField("action", name).WithField("from", from)
		for _, p := range httprouter.ParamsFromContext(r.Context()) {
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

func param(r *http.Request, name string) string {
	return httprouter.ParamsFromContext(r.Context()).ByName(name)
}

func errorf(cause Cause, format string, args ...any) *Error {
	return &Error{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func asError(err error) *Error {
	cause := CauseFailed
	switch known, ok := errors.AsType[*Error](err); {
	case ok:
		return known
	case errors.Is(err, dispatch.ErrNotFound):
		cause = CauseNotFound
	case errors.Is(err, dispatch.ErrStandby):
		cause = CauseStandby
	case errors.Is(err, fs.ErrInvalid):
		cause = CauseBadRequest
	}
	return &Error{Cause: cause, Message: err.Error()}
}

func writeError(w http.ResponseWriter, e *Error) {
	_ = writeJSONStatus(w, httpStatus[e.Cause], e) // Two strings always encode.
}

func writeJSON(w http.ResponseWriter, v any) error { return writeJSONStatus(w, http.StatusOK, v) }

func writeJSONStatus(w http.ResponseWriter, status int, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return fmt.Errorf("cannot encode the reply: %w", err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // Only a client that has left can miss it.
	return nil
}
