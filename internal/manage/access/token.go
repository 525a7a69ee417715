package access

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
)

const (
	// secretPrefix lets a scanner for leaked secrets know one of ours.
	secretPrefix = "lsfd"
	// ownerName is borne by the sign-ins of the service's own user.
	ownerName = "owner"
	// maxTokens bounds those that are not revoked.
	maxTokens = 1000
)

// A name goes into logs and timelines, so it cannot pass for other words or for another name.
var (
	goodName      = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)
	reservedNames = []string{ownerName, httpapi.ManagementName, "queue"}
)

// Token is all that is known of a named token but its secret.
type Token struct {
	httpapi.Caller
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Grant is a new secret, which is shown this once.
type Grant struct {
	httpapi.Caller
	Secret string `json:"token"`
}

// FingerprintIn returns the fingerprint of the queue's certificate that a named
// token carries, by which its bearer knows the service. For any other it is "".
func FingerprintIn(secret string) string {
	if parts := strings.Split(secret, "_"); len(parts) == 3 && parts[0] == secretPrefix {
		return parts[1]
	}
	return ""
}

func refusal(cause manage.Cause, format string, args ...any) error {
	return &manage.Error{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func errNoSuchToken(name string) error {
	return refusal(manage.CauseNotFound, "no token is named %.80q", name)
}

// checkRole refuses a role that no token can have.
func checkRole(role httpapi.Role) error {
	if !httpapi.Run.Includes(role) {
		return refusal(manage.CauseBadRequest, "the role must be view, manage or run, not %.40q", role)
	}
	return nil
}

// Create makes a named token that carries the fingerprint.
func (k *Keyring) Create(who httpapi.Caller, fingerprint string) (Grant, error) {
	if !goodName().MatchString(who.Name) {
		return Grant{}, refusal(manage.CauseBadRequest,
			"a token's name is up to 64 ASCII letters, digits and . _ @ -, and begins with a letter or a digit; %.80q is not", who.Name)
	}
	if slices.Contains(reservedNames, strings.ToLower(who.Name)) {
		return Grant{}, refusal(manage.CauseBadRequest, "the name %q is the service's own; choose another", who.Name)
	}
	if err := checkRole(who.Role); err != nil {
		return Grant{}, err
	}
	secret := strings.Join([]string{secretPrefix, fingerprint, rand.Text()}, "_")
	err := k.change(func(entries []entry) ([]entry, error) {
		live := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Kind != named || e.revoked() })
		if slices.ContainsFunc(live, func(e entry) bool { return strings.EqualFold(e.Name, who.Name) }) {
			return nil, refusal(manage.CauseBadRequest, "there is a token named %q already; revoke it first, or choose another name", who.Name)
		}
		if len(live) >= maxTokens {
			return nil, refusal(manage.CauseBadRequest, "there are %d tokens already; revoke some", maxTokens)
		}
		return append(entries, newEntry(named, who, secret)), nil
	})
	if err != nil {
		return Grant{}, err
	}
	return Grant{who, secret}, nil
}

func newEntry(of kind, who httpapi.Caller, secret string) entry {
	return entry{Token: Token{Caller: who, CreatedAt: time.Now().UTC()}, Kind: of, SHA256: hash(secret)}
}

// Tokens returns the named tokens, revoked ones too, oldest first.
func (k *Keyring) Tokens() []Token {
	tokens := []Token{}
	for _, e := range k.current() {
		if e.Kind == named {
			tokens = append(tokens, e.Token)
		}
	}
	return tokens
}

// Revoke ends the token with that name, the sign-ins that came of it, and its
// requests under way. It does so even if it cannot record that, and then fails.
// To revoke a token again is no fault.
func (k *Keyring) Revoke(name string) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	entries := slices.Clone(k.current())
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.Name == name }) {
		return errNoSuchToken(name)
	}
	for i, e := range entries {
		if e.Name == name && !e.revoked() {
			entries[i].RevokedAt = time.Now().UTC()
		}
	}
	k.mu.Lock()
	k.entries = entries
	if v, inUse := k.validity[name]; inUse {
		v.end()
		delete(k.validity, name)
	}
	k.mu.Unlock()
	if err := k.save(entries); err != nil {
		return fmt.Errorf("it is revoked only until the service stops, so revoke it again once this is mended: %w", err)
	}
	return nil
}
