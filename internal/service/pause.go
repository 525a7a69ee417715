package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// pause keeps an operator's pause across restarts, as a file that exists.
type pause struct {
	file  string
	apply func(paused bool)
	mu    sync.Mutex
}

// restore applies what the file says.
func (p *pause) restore() (paused bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err = os.Stat(p.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot tell whether dispatching is paused: %w; %s", err, stateDirFix)
	}
	p.apply(err == nil)
	return err == nil, nil
}

// set records a pause or its end, and applies it only if that worked.
func (p *pause) set(paused bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.record(paused); err != nil {
		return fmt.Errorf("cannot record the change: %w; %s", err, stateDirFix)
	}
	p.apply(paused)
	return nil
}

func (p *pause) record(paused bool) error {
	dir := filepath.Dir(p.file)
	if !paused {
		if err := os.Remove(p.file); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	} else if err := os.WriteFile(p.file, nil, 0o600); err != nil {
		return err
	}
	// Not every file system can sync a directory, and the change is made anyway.
	if d, err := os.Open(dir); err == nil {
		_, _ = d.Sync(), d.Close()
	}
	return nil
}
