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
	"sync/atomic"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// supply keeps the kinds of node that a scaler can add across restarts. Else work
// that only they can hold would be cancelled if the scaler were down just then.
type supply struct {
	file       string
	dispatcher capacity.Dispatcher
	noSpot     atomic.Bool

	mu    sync.Mutex
	saved []byte
}

// follow takes in the settings in force. Kubernetes knows spot nodes by their labels.
func (s *supply) follow(cfg *config.Config, backend Backend) {
	_, onLSF := backend.Jobs.(*lsf.Backend)
	s.noSpot.Store(onLSF && cfg.LSF.SpotResource == "")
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
	return s.dispatcher.SetSupply(report)
}

// set applies a report even if it cannot be kept.
func (s *supply) set(report capacity.Supply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.dispatcher.SetSupply(report), s.save(report.Kinds))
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

// Demand implements [capacity.Dispatcher].
func (o operated) Demand() (capacity.Demand, error) {
	demand, err := o.supply.dispatcher.Demand()
	demand.NoSpot = o.supply.noSpot.Load()
	return demand, err
}

// SetSupply implements [capacity.Dispatcher].
func (o operated) SetSupply(report capacity.Supply) error { return o.supply.set(report) }
