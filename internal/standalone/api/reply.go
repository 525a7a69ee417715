package api

import (
	"errors"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var statuses = map[task.Code]int{
	task.Invalid:      http.StatusBadRequest,
	task.Unauthorized: http.StatusUnauthorized,
	task.NotFound:     http.StatusNotFound,
	task.Conflict:     http.StatusConflict,
	task.TooLarge:     http.StatusRequestEntityTooLarge,
	task.Internal:     http.StatusInternalServerError,
}

type errorReply struct {
	Error *task.Error `json:"error"`
}

// RequireToken lets through only the requests that bear the token, as a bearer
// token or as a basic-auth password. The empty token lets none through.
func RequireToken(token string, next http.Handler) http.Handler {
	return httpapi.Guard{
		Tokens: []httpapi.Token{{Secret: token, Role: httpapi.Submitter}},
		Needs:  httpapi.Submitter,
		Fallback: func(r *http.Request) string {
			_, password, _ := r.BasicAuth()
			return password
		},
		Refuse: func(w http.ResponseWriter, r *http.Request, _ error) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			WriteError(w, r, task.Errorf(task.Unauthorized, "", "this needs the queue's token, which is not the management token, as \"Authorization: Bearer TOKEN\""))
		},
	}.Protect(next)
}

// WriteError answers with a refusal, or takes err for the service's own trouble.
func WriteError(w http.ResponseWriter, _ *http.Request, err error) {
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok {
		refusal = task.Errorf(task.Internal, "", "%v", err)
	}
	_ = httpapi.WriteJSON(w, statuses[refusal.Code], errorReply{refusal}) // A refusal always encodes.
}
