package standalone

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A task's id is eight characters that stand for its sequence number, a dash,
// and the six characters of the store's random id.
const (
	alphabet    = "0123456789abcdefghjkmnpqrstvwxyz"
	taskDigits  = 8
	storeDigits = 6
	idMask      = 1<<(5*taskDigits) - 1
	// spread is 2^40 over the golden ratio, made odd. Multiplying by it maps
	// sequence numbers one to one, and as far apart as can be, so that short
	// prefixes are unique. gather is its inverse.
	spread = 0x9e3779b97f
	gather = 0x4c19bc067f
)

// namer turns one store's sequence numbers into ids and back.
type namer struct {
	store  string
	offset uint64
	// gaps hold the numbers whose ids are not this queue's, so that it leaves alone
	// the jobs of tasks that it has lost.
	gaps []gap
}

func newNamer(store string) (namer, error) {
	n, ok := decode(store)
	if !ok || len(store) != storeDigits {
		return namer{}, fmt.Errorf("the store's id %q is not %d of the characters %s", store, storeDigits, alphabet)
	}
	return namer{store: store, offset: n << (5 * (taskDigits - storeDigits))}, nil
}

// loadNamer reads the store's id. A new store gets the given one, or a random one.
func loadNamer(db *database, given string) (namer, error) {
	id, err := queryOne[string](db, `SELECT id FROM store`)
	if err == nil {
		return newNamer(id)
	} else if !errors.Is(err, sql.ErrNoRows) {
		return namer{}, err
	}
	random := make([]byte, storeDigits)
	_, _ = rand.Read(random) // It never fails.
	for i, b := range random {
		random[i] = alphabet[int(b)%len(alphabet)]
	}
	n, err := newNamer(cmp.Or(given, string(random)))
	if err != nil {
		return n, err
	}
	return n, db.exec(`INSERT INTO store (id, next_seq) VALUES (?, 1)`, n.store)
}

func (n namer) id(seq int64) string {
	digits := make([]byte, taskDigits)
	for i, x := taskDigits-1, uint64(seq)*spread+n.offset; i >= 0; i, x = i-1, x>>5 {
		digits[i] = alphabet[x&31]
	}
	return string(digits) + "-" + n.store
}

// seq returns the sequence number that an id of this store stands for.
func (n namer) seq(id string) (int64, bool) {
	digits, store, _ := strings.Cut(id, "-")
	x, ok := decode(digits)
	if !ok || len(digits) != taskDigits || store != n.store {
		return 0, false
	}
	seq := int64((x - n.offset) * gather & idMask)
	return seq, !slices.ContainsFunc(n.gaps, func(g gap) bool { return g.first <= seq && seq <= g.last })
}

func decode(digits string) (x uint64, ok bool) {
	for _, c := range digits {
		i := strings.IndexRune(alphabet, c)
		if i < 0 {
			return 0, false
		}
		x = x<<5 | uint64(i)
	}
	return x, true
}
