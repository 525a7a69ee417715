package httpapi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
)

// Token is a secret that is fixed at the start, and who its bearer is taken to
// be. An empty secret gives nothing.
type Token struct {
	Secret string
	Name   string
	Role   Role
}

// A Keyring holds tokens that come and go while the service runs.
type Keyring interface {
	// Identify returns the bearer of a secret, and a context that ends when the
	// token is revoked. Its error is [ErrWrongToken], [ErrRevoked] or [ErrExpired].
	Identify(secret string) (Caller, context.Context, error)
}

// Why a [Guard] refuses a request.
var (
	ErrDisabled   = errors.New("no token is configured")
	ErrNoToken    = errors.New("no token was sent")
	ErrWrongToken = errors.New("the token is not known here")
	ErrRevoked    = errors.New("the token has been revoked")
	ErrExpired    = errors.New("the sign-in has expired")
)

// Guard keeps a handler for those who have a token. What each may do there is
// for the [Router] to say.
type Guard struct {
	Tokens []Token
	// Keyring may be nil.
	Keyring Keyring
	// Fallback finds the token of a request that has no bearer token. It may be nil.
	Fallback func(*http.Request) string
	// Refuse answers the others, given one of the errors above.
	Refuse func(http.ResponseWriter, *http.Request, error)
}

// Protect returns next behind the guard. A request that it lets through is
// freed from the short limits that [Serve] puts on strangers, and is cut short
// if its token is revoked.
func (g Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, valid, err := g.identify(g.tokenOf(r))
		if err != nil {
			g.Refuse(w, r, err)
			return
		}
		ctx, cancel := context.WithCancel(WithCaller(r.Context(), caller))
		defer cancel()
		defer context.AfterFunc(valid, cancel)()
		serveTrusted(next, w, r.WithContext(ctx))
	})
}

// Trust is Protect for requests that have shown in another way that they are the owner's.
func Trust(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveTrusted(next, w, r) })
}

// BearerToken returns the token in r's Authorization header, or "".
func BearerToken(r *http.Request) string {
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	return ""
}

func (g Guard) tokenOf(r *http.Request) string {
	token := BearerToken(r)
	if token == "" && g.Fallback != nil {
		return g.Fallback(r)
	}
	return token
}

func (g Guard) identify(given string) (Caller, context.Context, error) {
	got := sha256.Sum256([]byte(given)) // Comparing digests hides the token's length too.
	enabled := g.Keyring != nil
	for _, token := range g.Tokens {
		if token.Secret == "" {
			continue
		}
		enabled = true
		if want := sha256.Sum256([]byte(token.Secret)); subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return Caller{token.Name, token.Role}, context.Background(), nil
		}
	}
	switch {
	case !enabled:
		return Caller{}, nil, ErrDisabled
	case given == "":
		return Caller{}, nil, ErrNoToken
	case g.Keyring == nil:
		return Caller{}, nil, ErrWrongToken
	}
	return g.Keyring.Identify(given)
}
