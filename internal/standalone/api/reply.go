package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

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
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			given = strings.TrimSpace(rest)
		}
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) == 0 || token == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			WriteError(w, task.Errorf(task.Unauthorized, "", "this needs the queue's token, which is not the management token, as \"Authorization: Bearer TOKEN\""))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Reply answers with v, unless there is an error to pass on.
func Reply(w http.ResponseWriter, v any, err error) error {
	if err == nil {
		writeJSON(w, http.StatusOK, v)
	}
	return err
}

// WriteError answers with a refusal, or takes err for the service's own trouble.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok {
		refusal = task.Errorf(task.Internal, "", "%v", err)
	}
	writeJSON(w, statuses[refusal.Code], errorReply{refusal})
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	setType(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // It fails only if the client has gone.
}

func setType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}
