package arvadostest

import (
	"net/http"
	"time"
)

// databaseRestart holds when the two stages of a restart end.
type databaseRestart struct{ down, confused time.Time }

// RestartDatabase does to the API what a restart of PostgreSQL does. It answers
// 500 while the database is down. Then, for the time confused, it answers 401 to
// good tokens, in just the words that a bad one gets.
func (s *Server) RestartDatabase(down, confused time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	back := time.Now().Add(down)
	s.restart = databaseRestart{down: back, confused: back.Add(confused)}
}

func (r databaseRestart) refusal() error {
	switch now := time.Now(); {
	case now.Before(r.down):
		return &refusal{http.StatusInternalServerError, "the connection to the database was lost"}
	case now.Before(r.confused):
		return &refusal{http.StatusUnauthorized, "Not logged in"}
	}
	return nil
}
