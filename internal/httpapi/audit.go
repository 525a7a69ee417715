package httpapi

import (
	"net/http"
	"strings"

	"github.com/sirupsen/logrus"
)

// loggedReplyBytes is enough for the counts of a cancel, or the batch and first ids of a submit.
const loggedReplyBytes = 200

// LogActions logs each request that may change something: who made it, and how
// the reply began. It never logs a request's body, which may hold an environment.
func LogActions(log logrus.FieldLogger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			next.ServeHTTP(w, r)
			return
		}
		reply := &notedReply{ResponseWriter: w}
		defer func() { // A handler that is cut short panics, and may have acted all the same.
			entry := log.WithFields(logrus.Fields{
				"action": r.Method + " " + r.URL.Path, "by": CallerOf(r.Context()).Name, "from": r.RemoteAddr,
				"status": reply.status, "reply": strings.TrimSpace(string(reply.start)),
			})
			if reply.status >= http.StatusBadRequest {
				entry.Warn("an action with a token failed")
			} else {
				entry.Info("the bearer of a token acted")
			}
		}()
		next.ServeHTTP(reply, r)
	})
}

// notedReply remembers a reply's status and its start.
type notedReply struct {
	http.ResponseWriter
	status int
	start  []byte
}

func (w *notedReply) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *notedReply) Write(p []byte) (int, error) {
	w.start = append(w.start, p[:min(len(p), loggedReplyBytes-len(w.start))]...)
	return w.ResponseWriter.Write(p)
}

// Unwrap serves [http.ResponseController].
func (w *notedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
