package manage

// This file holds the routes whose form Arvados fixes: its health checks,
// scrapers and controller call them whatever dispatcher a site runs.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

func isForMetrics(r *http.Request) bool {
	return r.URL.Path == metricsPath || r.URL.Path == metricsJSONPath
}

// metricsToken finds the token where Arvados's scrapers may put it.
func metricsToken(r *http.Request) string {
	if !isForMetrics(r) {
		return ""
	}
	return r.URL.Query().Get("api_token")
}

// Refuse turns a request away, in Arvados's words on Arvados's routes.
func Refuse(w http.ResponseWriter, r *http.Request, why error) {
	e := tokenErrors[why]
	status := httpStatus[e.Cause]
	if e.Cause == CauseNoToken {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	switch {
	case r.URL.Path == pingPath && e.Cause == CauseNoToken:
		http.Error(w, "authorization required", status)
	case r.URL.Path == pingPath && e.Cause == CauseWrongToken:
		http.Error(w, "authorization error", status)
	case isForMetrics(r) && e.Cause != CauseDisabled:
		http.Error(w, http.StatusText(status), status)
	default:
		writeError(w, e)
	}
}

// ping answers 200 even when unhealthy: Arvados reads the body.
func (s *Server) ping(w http.ResponseWriter, _ *http.Request) error {
	reply := struct {
		Health string `json:"health"`
		Error  string `json:"error,omitempty"`
	}{Health: "OK"}
	for _, p := range s.opts.Dispatcher.Status().Problems {
		reply.Health, reply.Error = "ERROR", strings.TrimSpace(reply.Error+" "+p.String())
	}
	return writeJSON(w, reply)
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request) error {
	promhttp.HandlerFor(s.opts.Metrics, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func (s *Server) metricsJSON(w http.ResponseWriter, _ *http.Request) error {
	families, err := s.opts.Metrics.Gather()
	if err != nil {
		return fmt.Errorf("cannot gather metrics: %w", err)
	}
	reply := make([]json.RawMessage, len(families))
	for i, family := range families {
		if reply[i], err = protojson.Marshal(family); err != nil {
			return fmt.Errorf("cannot encode %s: %w", family.GetName(), err)
		}
	}
	return writeJSON(w, reply)
}

var arvadosStates = map[dispatch.State]string{
	dispatch.Queued:    "Queued",
	dispatch.Locked:    "Locked",
	dispatch.Running:   "Running",
	dispatch.Complete:  "Complete",
	dispatch.Cancelled: "Cancelled",
}

// schedulingStatus tells Workbench why a container waits. After a 404 the
// controller asks the next dispatcher, so that is a standby's answer too.
func (s *Server) schedulingStatus(w http.ResponseWriter, r *http.Request) error {
	id := r.URL.Query().Get("container_uuid")
	if id == "" {
		return errorf(CauseBadRequest, "container_uuid is required")
	}
	if s.opts.Dispatcher.Status().Standby {
		return errorf(CauseNotFound, "%v, and knows no containers", dispatch.ErrStandby)
	}
	detail, err := s.opts.Containers.Explain(r.Context(), id)
	if err != nil {
		return err
	}
	if arvadosStates[detail.State] == "" {
		return dispatch.ErrNotFound
	}
	type container struct {
		UUID  string `json:"uuid"`
		State string `json:"state"`
	}
	return writeJSON(w, struct {
		Container container `json:"container"`
		Status    string    `json:"scheduling_status"`
	}{container{detail.ID, arvadosStates[detail.State]}, detail.String()})
}
