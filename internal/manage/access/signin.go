package access

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
)

const (
	// LinkLife is how long a sign-in link may wait to be used.
	LinkLife = 10 * time.Minute
	// sessionLife is how long a browser then stays signed in.
	sessionLife = 7 * 24 * time.Hour
	// maxSignIns bounds the links and sessions of one name. A new one ends the oldest.
	maxSignIns = 32
)

var errBadLink = refusal(manage.CauseWrongToken, "this sign-in link has been used, or is too old; the command ui prints a new one")

// newLink returns the code of a link that signs a browser in as who. Unless the
// owner asks for it, secret is the token that does.
func (k *Keyring) newLink(who httpapi.Caller, byOwner bool, secret string) (string, error) {
	code := rand.Text()
	return code, k.change(func(entries []entry) ([]entry, error) {
		// A session must not prolong itself, nor a link outlive a revocation that it raced with.
		if _, err := find(entries, secret, named); err != nil && !byOwner {
			return nil, refusal(manage.CauseForbidden, "only a named token can ask for a sign-in link")
		}
		return withSignIn(entries, newEntry(link, who, code), LinkLife), nil
	})
}

// signIn uses a link's code up, and returns a session's secret.
func (k *Keyring) signIn(code string) (Grant, error) {
	grant := Grant{Secret: rand.Text()}
	err := k.change(func(entries []entry) ([]entry, error) {
		used, err := find(entries, code, link)
		if err != nil {
			return nil, errBadLink
		}
		grant.Caller = used.Caller
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.SHA256 == used.SHA256 })
		return withSignIn(entries, newEntry(session, used.Caller, grant.Secret), sessionLife), nil
	})
	return grant, err
}

// withSignIn adds a link or a session, and drops those that have expired or are too many.
func withSignIn(entries []entry, added entry, life time.Duration) []entry {
	added.Expires = added.CreatedAt.Add(life)
	kept, ofName := []entry{added}, 1
	for _, e := range slices.Backward(entries) {
		rival := e.Kind != named && e.Name == added.Name
		if e.expired() || rival && ofName == maxSignIns {
			continue
		}
		if rival {
			ofName++
		}
		kept = append(kept, e)
	}
	slices.Reverse(kept)
	return kept
}

// OwnerIsSignedIn reports whether a browser of the service's user may come back.
func (k *Keyring) OwnerIsSignedIn() bool {
	return slices.ContainsFunc(k.current(), func(e entry) bool { return e.Name == ownerName && !e.revoked() && !e.expired() })
}
