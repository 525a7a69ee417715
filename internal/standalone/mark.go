package standalone

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

const (
	markFile = "queue.mark"
	// markSize is that of the state directory's mark. It is padded, so that it can
	// be written over in place, even on a full disk.
	markSize = 512
)

// mark says how far a queue has come. One lies beside the database and one in the
// shared directory, so that an old copy of either can be told. A mark is written
// after what it tells of, and so is never ahead of the true database.
type mark struct {
	Store string `json:"store"`
	// Session counts the starts of a service, and Revision its commits.
	Session  int32 `json:"session"`
	Revision int64 `json:"revision"`
	// NextSeq and LastBatch say which ids and batch numbers have been given out.
	NextSeq   int64 `json:"next_seq"`
	LastBatch int64 `json:"last_batch"`
	// Inode is the database's, which a copy does not keep.
	Inode uint64 `json:"inode"`

	// Only the shared directory's mark says who wrote it. Alive is when that
	// service last did so, and zero once it has stopped.
	Host     string    `json:"host,omitempty"`
	StateDir string    `json:"state_dir,omitempty"`
	Alive    time.Time `json:"alive,omitzero"`
}

// parseMark takes a mark that is missing or garbled for the zero mark.
func parseMark(data []byte, err error) (m mark, _ error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	if json.Unmarshal(data, &m) != nil {
		return mark{}, nil
	}
	return m, nil
}

func readStateMark(stateDir string) (mark, error) {
	return parseMark(os.ReadFile(filepath.Join(stateDir, markFile)))
}

func (s *Store) readSharedMark() (mark, error) {
	return parseMark(s.shared.FS.ReadFile(filepath.Join(s.shared.Path, markFile)))
}

// position reads into m how far the database has come.
func (t *tx) position(m *mark) error {
	return t.scanRow(`SELECT id, revision, next_seq, (SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'batches') FROM store`,
		nil, &m.Store, &m.Revision, &m.NextSeq, &m.LastBatch)
}

// setMark records how far the queue has come. It is for the caller whose turn it is.
func (s *Store) setMark(m mark) {
	s.mark.Store(&m)
	data, err := json.Marshal(m)
	if err == nil && s.markFile == nil {
		s.markFile, err = os.OpenFile(filepath.Join(s.opts.StateDir, markFile), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, err = s.markFile.WriteAt(append(data, bytes.Repeat([]byte(" "), markSize-len(data))...), 0)
	}
	if err != nil { // A mark that lags only tells of fewer accidents.
		s.log.WithError(err).Debug("cannot mark the state directory")
	}
}

// writeSharedMark is for Open, Close and Run, which do not overlap.
func (s *Store) writeSharedMark(alive time.Time) error {
	m := *s.mark.Load()
	m.Host, m.StateDir, m.Alive = address.Self().Host, s.opts.StateDir, alive
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.shared.FS.WriteFile(filepath.Join(s.shared.Path, markFile), data, false)
}

// renewSharedMark keeps the shared directory's mark fresh, and stops this service
// if a copy of its queue has taken that directory.
func (s *Store) renewSharedMark() error {
	found, err := s.readSharedMark()
	if err != nil {
		return err
	}
	ours := s.mark.Load()
	isOurs := found.Session == ours.Session && found.Host == address.Self().Host && found.StateDir == s.opts.StateDir
	switch {
	case !isOurs && found.Session >= ours.Session && found != s.formerShared && found.Store == ours.Store:
		return s.oust(fmt.Errorf("%w: the one of %s on %s has taken its shared directory", ErrHeld, found.StateDir, found.Host))
	case isOurs && found.Revision == ours.Revision && time.Since(found.Alive) < heartbeat:
		return nil
	case found == mark{}:
		s.log.Warnf("%s has lost its mark, as by a purge; making it again", s.shared.Path)
		if err := s.shared.Create(); err != nil {
			return err
		}
	}
	return s.writeSharedMark(now())
}
