package api

import (
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// defaults tells a client what it would read in the state directory, if it could.
func (s server) defaults(w http.ResponseWriter, _ *http.Request) error {
	return httpapi.Reply(w, task.Defaults{Pipefail: address.Pipefail(s.view.StateDir())}, nil)
}
