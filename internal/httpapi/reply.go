package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// SetType labels a reply, and forbids clients to keep it or to guess its type.
func SetType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// Write sends a whole reply.
func Write(w http.ResponseWriter, status int, contentType string, body []byte) {
	SetType(w, contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // Only a client that has left can miss it.
}

// WriteJSON sends v as the whole reply. After an error nothing has been sent.
func WriteJSON(w http.ResponseWriter, status int, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return fmt.Errorf("cannot encode the reply: %w", err)
	}
	Write(w, status, "application/json", append(body, '\n'))
	return nil
}

// Reply answers 200 with v, unless there is an error to pass on.
func Reply(w http.ResponseWriter, v any, err error) error {
	if err != nil {
		return err
	}
	return WriteJSON(w, http.StatusOK, v)
}

// Abort ends the handler and drops the connection, so that the part of a reply
// that was sent cannot pass for the whole.
func Abort() { panic(http.ErrAbortHandler) }

// Stream is a reply that is sent as it is written.
type Stream struct {
	w     http.ResponseWriter
	begun bool
}

// NewStream returns a Stream. Nothing is sent before its first Write.
func NewStream(w http.ResponseWriter, contentType string) *Stream {
	SetType(w, contentType)
	return &Stream{w: w}
}

func (s *Stream) Write(p []byte) (int, error) {
	s.begun = true
	n, err := s.w.Write(p)
	_ = http.NewResponseController(s.w).Flush() // A broken connection fails the next write.
	return n, err
}

// End returns err for the handler to return. If it comes too late to be the
// reply, End calls [Abort].
func (s *Stream) End(err error) error {
	if err != nil && s.begun {
		Abort()
	}
	return err
}
