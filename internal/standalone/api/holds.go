package api

import (
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file has the routes that hold tasks back: pauses and limits.

func (s server) pause(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.PauseTasks)
}

func (s server) resume(w http.ResponseWriter, r *http.Request) error {
	return steer(w, r, s.view.ResumeTasks)
}

func (s server) limits(w http.ResponseWriter, r *http.Request) error {
	if err := queryError(httpapi.ParseQuery(r.URL.RawQuery)); err != nil {
		return err
	}
	all, err := s.view.Limits(r.Context())
	return httpapi.Reply(w, all, err)
}

func (s server) changeLimits(w http.ResponseWriter, r *http.Request) error {
	var change task.LimitChange
	if err := decode(http.MaxBytesReader(w, r.Body, maxSelectionSize), &change); err != nil {
		return err
	}
	all, err := s.view.ChangeLimits(r.Context(), change)
	return httpapi.Reply(w, all, err)
}
