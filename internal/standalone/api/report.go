package api

import (
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

// This file has the routes that tell how work went.

func (s server) report(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	selection, by := selectionOf(q), q.Text("by")
	if err := queryError(q); err != nil {
		return err
	}
	report, err := s.view.Report(r.Context(), selection, by)
	return httpapi.Reply(w, report, err)
}

func (s server) onDone(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	run, batch := q.Text("run"), q.Number("batch")
	if err := queryError(q); err != nil {
		return err
	}
	list, err := s.view.OnDone(r.Context(), run, batch)
	return httpapi.Reply(w, list, err)
}
