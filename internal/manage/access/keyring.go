// Package access is how the built-in queue is shared: named tokens, the links
// that sign a browser in, and the routes that make and end them. It keeps no
// secret, only hashes. What a role may do is for each route to say.
package access

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// keyringFile is apart from the queue's database, so that to restore a backup
// brings no revoked token back.
const keyringFile = "tokens.json"

// kind is what a secret is for.
type kind string

const (
	named   kind = "token"   // It is given to a person or a program, and lasts until it is revoked.
	link    kind = "link"    // It is good only for getting a session, once.
	session kind = "session" // A browser keeps it, and it expires.
)

// entry is what is kept of a secret. A link or a session bears the name of
// whoever asked for it, and is revoked with that name.
type entry struct {
	Token
	Kind    kind      `json:"kind"`
	SHA256  string    `json:"sha256"`
	Expires time.Time `json:"expires_at,omitzero"`
}

func (e entry) revoked() bool { return !e.RevokedAt.IsZero() }

func (e entry) expired() bool { return !e.Expires.IsZero() && time.Now().After(e.Expires) }

type storedKeyring struct {
	Entries []entry `json:"entries"`
}

// Keyring holds the tokens of one state directory. It is safe for concurrent use.
type Keyring struct {
	// CheckHold, if it is set before use, is asked before each write. It fails once
	// another service has the directory, whose revocations the write would undo.
	CheckHold func() error

	path string
	// changing is held for the whole of a change, which waits for the disk.
	changing sync.Mutex
	// mu guards the rest, and is never held for long.
	mu sync.Mutex
	// entries is replaced, and never changed in place.
	entries []entry
	// validity holds, by name, what ends when that name is revoked.
	validity map[string]validity
}

type validity struct {
	ctx context.Context
	end context.CancelFunc
}

// Open reads the tokens of a state directory, which the caller must hold.
func Open(stateDir string) (*Keyring, error) {
	k := &Keyring{path: filepath.Join(stateDir, keyringFile), validity: map[string]validity{}}
	data, err := os.ReadFile(k.path)
	if errors.Is(err, fs.ErrNotExist) {
		return k, nil
	}
	var stored storedKeyring
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		return nil, advice.Errorf("cannot read the tokens in %s: %w", k.path, err).Fix("remove the file, which revokes them all")
	}
	k.entries = stored.Entries
	return k, nil
}

// hash needs no salt and no slowness: every secret is 130 random bits.
func hash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Identify implements [httpapi.Keyring].
func (k *Keyring) Identify(secret string) (httpapi.Caller, context.Context, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e, err := find(k.entries, secret, named, session)
	if err != nil {
		return httpapi.Caller{}, nil, err
	}
	if _, known := k.validity[e.Name]; !known {
		var v validity
		v.ctx, v.end = context.WithCancel(context.Background())
		k.validity[e.Name] = v
	}
	return e.Caller, k.validity[e.Name].ctx, nil
}

// find returns the entry of a secret that is good now, and of one of the kinds.
func find(entries []entry, secret string, kinds ...kind) (entry, error) {
	sum := hash(secret)
	i := slices.IndexFunc(entries, func(e entry) bool { return e.SHA256 == sum && slices.Contains(kinds, e.Kind) })
	switch {
	case i < 0:
		return entry{}, httpapi.ErrWrongToken
	case entries[i].revoked():
		return entry{}, httpapi.ErrRevoked
	case entries[i].expired():
		return entry{}, httpapi.ErrExpired
	}
	return entries[i], nil
}

func (k *Keyring) current() []entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.entries
}

// change stores what edit makes of a copy of the entries, and then puts that in force.
func (k *Keyring) change(edit func([]entry) ([]entry, error)) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	entries, err := edit(slices.Clone(k.current()))
	if err == nil {
		err = k.save(entries)
	}
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entries = entries
	return nil
}

func (k *Keyring) save(entries []entry) error {
	if k.CheckHold != nil {
		if err := k.CheckHold(); err != nil {
			return err
		}
	}
	data, err := json.MarshalIndent(storedKeyring{entries}, "", "  ")
	if err == nil {
		err = private.WriteFile(k.path, bytes.NewReader(data), 0o600, true)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", k.path, err)
	}
	return nil
}
