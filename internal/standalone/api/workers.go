package api

import (
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (s server) workers(w http.ResponseWriter, r *http.Request) error {
	if err := queryError(httpapi.ParseQuery(r.URL.RawQuery)); err != nil {
		return err
	}
	all, err := s.view.Workers(r.Context())
	return httpapi.Reply(w, task.Workers{Workers: all}, err)
}
