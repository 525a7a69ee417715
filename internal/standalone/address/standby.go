package address

import (
	"os"
	"path/filepath"
	"time"
)

const (
	// standbyFile is renewed by a service that waits to take over, and has its host's name.
	standbyFile = "standby"
	// standbyLife is how long that record is believed.
	standbyLife = 30 * time.Second
)

// AnnounceStandby records that this process is ready to take dir over.
func AnnounceStandby(dir string) error {
	return os.WriteFile(filepath.Join(dir, standbyFile), []byte(Self().Host), 0o600)
}

// WithdrawStandby removes that record. Any other standby soon puts it back.
func WithdrawStandby(dir string) error { return remove(filepath.Join(dir, standbyFile)) }

// HasStandby reports whether a service is ready to take dir over.
func HasStandby(dir string) bool {
	f, err := os.Open(filepath.Join(dir, standbyFile)) // Unlike a stat, this gets past NFS's cache.
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	return err == nil && time.Since(info.ModTime()).Abs() < standbyLife
}
