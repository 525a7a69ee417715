package api

import (
	"errors"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var statuses = map[task.Code]int{
	task.Invalid:      http.StatusBadRequest,
	task.Unauthorized: http.StatusUnauthorized,
	task.Forbidden:    http.StatusForbidden,
	task.NotFound:     http.StatusNotFound,
	task.Conflict:     http.StatusConflict,
	task.TooLarge:     http.StatusRequestEntityTooLarge,
	task.Internal:     http.StatusInternalServerError,
}

type errorReply struct {
	Error *task.Error `json:"error"`
}

// RequireToken lets through only the requests that bear the queue's token or one
// of the keyring's, as a bearer token or as a basic-auth password. The token may be
// empty, and the keyring nil.
func RequireToken(token string, keyring httpapi.Keyring, next http.Handler) http.Handler {
	return httpapi.Guard{
		Tokens:  []httpapi.Token{{Secret: token, Name: "queue", Role: httpapi.Run}},
		Keyring: keyring,
		Fallback: func(r *http.Request) string {
			_, password, _ := r.BasicAuth()
			return password
		},
		Refuse: func(w http.ResponseWriter, r *http.Request, why error) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			message := `this needs a named token or the queue's token, which is not the management token, as "Authorization: Bearer TOKEN"`
			if errors.Is(why, httpapi.ErrRevoked) || errors.Is(why, httpapi.ErrExpired) {
				message = why.Error()
			}
			WriteError(w, r, task.Errorf(task.Unauthorized, "", "%s", message))
		},
	}.Protect(next)
}

// WriteError answers with a refusal, or takes err for the service's own trouble.
func WriteError(w http.ResponseWriter, _ *http.Request, err error) {
	if errors.Is(err, standalone.ErrHeld) {
		httpapi.Abort() // Another service has taken over: a broken connection has the client ask that one.
	}
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok {
		refusal = task.Errorf(task.Internal, "", "%v", err)
	}
	if short, ok := errors.AsType[*httpapi.RoleError](err); ok {
		refusal.Code = task.Forbidden
		if short.Needs == httpapi.Owner { // No other token would do either.
			refusal.Code = task.Unauthorized
		}
	}
	_ = httpapi.WriteJSON(w, statuses[refusal.Code], errorReply{refusal}) // A refusal always encodes.
}
