package arvados

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// tokenPatience is how long a token that has worked is thought to be good while
// Arvados refuses it.
const tokenPatience = 2 * time.Minute

// tokenRecord tells what a 401 means. Just after its database restarts, Arvados
// gives a good token the very answer that it gives a bad one, so only the token's
// past and the passing of time can tell the two apart.
type tokenRecord struct {
	mu     sync.Mutex
	worked bool
	// refusedSince is when the present run of 401s began, if there is one.
	refusedSince time.Time
}

// observe takes the status of each reply.
func (t *tokenRecord) observe(status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.worked = t.worked || status == http.StatusOK
	if status != http.StatusUnauthorized {
		t.refusedSince = time.Time{}
	} else if t.refusedSince.IsZero() {
		t.refusedSince = time.Now()
	}
}

// explain adds its likely cause to a 401.
func (t *tokenRecord) explain(refusal error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.worked:
		return &advice.Error{Cause: refusal, Fix: "check that SystemRootToken is the one that the controller has, unless the cluster's database has only just restarted"}
	case t.refusedSince.IsZero() || time.Since(t.refusedSince) < tokenPatience:
		return fmt.Errorf("%w; it has taken this token before, and answers so for a while after its database restarts", refusal)
	}
	return advice.Errorf("%w, as it has for minutes, though it took this token before", refusal).
		Fix("if SystemRootToken was changed, restart this service with the new one, and if not, restart the API server")
}

// TokenRefused reports whether err is Arvados's 401, which may pass by itself.
func TokenRefused(err error) bool { return statusOf(err) == http.StatusUnauthorized }

// JobEnv returns the variables with which a job of that name can use the API.
func (u *Upstream) JobEnv(name string) []string { return u.environment(name) }
