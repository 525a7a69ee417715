package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// Role is what a token lets its bearer do.
type Role int

// The roles. Neither includes the other.
const (
	// Operator may see and steer the dispatcher.
	Operator Role = iota + 1
	// Submitter may use the built-in queue, and so run commands.
	Submitter
)

// Token is a secret and the role that it gives. An empty secret gives nothing.
type Token struct {
	Secret string
	Role   Role
}

// Why a [Guard] refuses a request.
var (
	ErrDisabled   = errors.New("no token gives the role that this needs")
	ErrNoToken    = errors.New("no token was sent")
	ErrWrongToken = errors.New("the token does not give the role that this needs")
)

// Guard keeps a handler for those whose token gives a role.
type Guard struct {
	Tokens []Token
	Needs  Role
	// Fallback finds the token of a request that has no bearer token. It may be nil.
	Fallback func(*http.Request) string
	// Refuse answers the others, given one of the errors above.
	Refuse func(http.ResponseWriter, *http.Request, error)
}

// Protect returns next behind the guard. A request that it lets through is
// freed from the short limits that [Serve] puts on strangers.
func (g Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.check(g.tokenOf(r)); err != nil {
			g.Refuse(w, r, err)
			return
		}
		serveTrusted(next, w, r)
	})
}

func (g Guard) tokenOf(r *http.Request) string {
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	if g.Fallback != nil {
		return g.Fallback(r)
	}
	return ""
}

func (g Guard) check(given string) error {
	got := sha256.Sum256([]byte(given)) // Comparing digests hides the token's length too.
	refusal := ErrDisabled
	for _, token := range g.Tokens {
		if token.Role != g.Needs || token.Secret == "" {
			continue
		}
		if given == "" {
			return ErrNoToken
		}
		if want := sha256.Sum256([]byte(token.Secret)); subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return nil
		}
		refusal = ErrWrongToken
	}
	return refusal
}
