package cloud

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// A Store keeps the ledger from one process to the next.
type Store interface {
	// Load returns what was last saved, or nil.
	Load() ([]byte, error)
	// Save replaces it, durably and all at once.
	Save(data []byte) error
}

// FileStore is a Store in the named file.
type FileStore string

// Load implements Store.
func (f FileStore) Load() ([]byte, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save implements Store.
func (f FileStore) Save(data []byte) error {
	return private.WriteFile(string(f), bytes.NewReader(data), 0o600, true)
}

// ledger holds the two things that neither tags nor a cloud's list can tell a new
// process: launches that do not show yet, and instances that show no longer.
// Without the first a restart could pass a cap, unless it launched nothing for
// ListingLag. Without the second it would leave jobs on a dead host. All else is
// read afresh, so a lost ledger leaks nothing and terminates nothing.
type ledger struct {
	Cluster   string     `json:"cluster"`
	Launches  []launch   `json:"launches"`
	Instances []Instance `json:"instances"`
}

// launch is a call to the cloud whose instances have not all been listed. It is
// saved before the call is made.
type launch struct {
	Marks  Marks  `json:"marks"`
	Market Market `json:"market"`
	// Count is what was asked for until the cloud says what it started.
	Count   int           `json:"count"`
	Listed  []string      `json:"listed"` // Instance ids.
	Outcome launchOutcome `json:"outcome"`
	// Tried is when the last call began, or ended if we lived to see that.
	Tried time.Time `json:"tried"`
	Tries int       `json:"tries"`
}

type launchOutcome string

const (
	outcomeUnknown launchOutcome = "unknown"
	outcomeStarted launchOutcome = "started"
	// outcomeDoubtful is an unknown outcome whose repeat was refused. The first
	// call most likely did nothing, but its instances still count against caps.
	outcomeDoubtful launchOutcome = "doubtful"
)

// maxTries bounds the calls for one launch whose outcome stays unknown.
const maxTries = 5

func (l *launch) unlisted() int { return max(l.Count-len(l.Listed), 0) }

// expected returns how many nodes waiting work may count on.
func (l *launch) expected() int {
	if l.Outcome == outcomeDoubtful {
		return 0
	}
	return l.unlisted()
}

// settled reports whether a list begun at the given time leaves nothing to show.
func (l *launch) settled(listBegan time.Time, s *Settings) bool {
	return l.unlisted() == 0 || listBegan.Sub(l.Tried) > s.CallTimeout+ListingLag
}

// mayRepeat reports whether it is time to make the call again, with the same token.
func (l *launch) mayRepeat(now time.Time, s *Settings) bool {
	return l.Outcome == outcomeUnknown && len(l.Listed) == 0 && l.Tries < maxTries &&
		now.Sub(l.Tried) >= s.polls(l.Tries)
}

func readLedger(store Store, s *Settings) (saved ledger, err error) {
	data, err := store.Load()
	if err != nil || data == nil {
		return saved, err
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return saved, advice.Errorf("cannot read the ledger in %s: %w", s.StateDir, err).
			Fix("wait five minutes, so that the cloud lists all that was launched, then remove ledger.json")
	}
	if saved.Cluster != s.Name {
		return saved, s.Errorf("StateDir", "holds the ledger of cluster %q", saved.Cluster).Fix("give each cluster a directory of its own")
	}
	return saved, nil
}

func (s *Scaler) loadLedger() error {
	saved, err := readLedger(s.store, s.settings)
	for _, l := range saved.Launches {
		s.launches = append(s.launches, &l)
	}
	for _, instance := range saved.Instances {
		s.nodes = append(s.nodes, &node{Instance: instance})
	}
	return err
}

// saveLedger writes the ledger if it has changed.
func (s *Scaler) saveLedger() error {
	current := ledger{Cluster: s.settings.Name}
	for _, l := range s.launches {
		current.Launches = append(current.Launches, *l)
	}
	for _, n := range s.nodes {
		current.Instances = append(current.Instances, n.Instance)
	}
	if s.saved.Cluster != "" && slices.Equal(current.Instances, s.saved.Instances) && reflect.DeepEqual(current.Launches, s.saved.Launches) {
		return nil
	}
	data, err := json.Marshal(current)
	if err == nil {
		err = s.store.Save(data)
	}
	// A save that failed may yet have replaced the file, so the next is not skipped.
	s.saved = ledger{}
	if err == nil {
		s.saved = current
	}
	s.noteResult("save", err)
	return err
}

// StillUnlisted returns how many instances a scaler that has stopped may have
// launched, which have not shown among the listed ones and may yet do so.
func StillUnlisted(store Store, s *Settings, listed []Instance) (count int, err error) {
	saved, err := readLedger(store, s)
	for _, l := range saved.Launches {
		for _, instance := range listed {
			if instance.Marks.Token == l.Marks.Token && !slices.Contains(l.Listed, instance.ID) {
				l.Listed = append(l.Listed, instance.ID)
			}
		}
		if !l.settled(time.Now(), s) {
			count += l.unlisted()
		}
	}
	return count, err
}
