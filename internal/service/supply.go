package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// supply keeps the kinds of node that a scaler can add across restarts. Else work
// that only they can hold would be cancelled if the scaler were down just then.
type supply struct {
	file  string
	apply func(capacity.Supply) error

	mu    sync.Mutex
	saved []byte
}

func (s *supply) restore() error {
	data, err := os.ReadFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var report capacity.Supply
	if err == nil {
		err = json.Unmarshal(data, &report.Kinds)
	}
	if err != nil {
		return advice.Errorf("cannot read %s: %w", s.file, err).Fix("remove it; cloud-nodes reports again by itself")
	}
	s.saved = data
	return s.apply(report)
}

// set applies a report even if it cannot be kept.
func (s *supply) set(report capacity.Supply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.apply(report), s.save(report.Kinds))
}

func (s *supply) save(kinds []capacity.Kind) error {
	data, err := json.Marshal(kinds)
	if err != nil || bytes.Equal(data, s.saved) {
		return err
	}
	if err = os.MkdirAll(filepath.Dir(s.file), 0o700); err == nil {
		err = private.WriteFile(s.file, bytes.NewReader(data), 0o600, true)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the report: %w; %s", err, stateDirFix)
	}
	s.saved = data
	return nil
}

// SetSupply stands before the dispatcher's own.
func (o operated) SetSupply(report capacity.Supply) error { return o.supply.set(report) }
