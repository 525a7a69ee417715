package address

import (
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	gatePrefix = "starting."
	// gateLife is how long a host that died at the gate keeps others out.
	gateLife = 30 * time.Second
	// gateTries bounds the tries at a gate that another host is at, about gatePause apart.
	gateTries, gatePause = 10, 100 * time.Millisecond
)

// Exclusively runs take while no other host does so for dir, even where locks hold
// on one host only. If another host is in the way, it returns that one's name.
//
// Each host says that it is there before it looks for others, so that of two who
// come together at least one sees the other.
func Exclusively(dir string, take func() error) (other string, err error) {
	ours := gatePrefix + url.PathEscape(Self().Host)
	path := filepath.Join(dir, ours)
	defer func() { _ = os.Remove(path) }()
	for range gateTries {
		_ = os.Remove(path)
		_ = os.Mkdir(path, 0o700) // A full disk must not keep users from their results.
		if other = atGate(dir, ours); other == "" {
			return "", take()
		}
		_ = os.Remove(path)
		time.Sleep(rand.N(2 * gatePause))
	}
	return other, nil
}

// atGate returns another host that is taking dir, if there is one.
func atGate(dir, ours string) string {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		host, ok := strings.CutPrefix(entry.Name(), gatePrefix)
		if !ok || entry.Name() == ours {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()).Abs() < gateLife {
			return host
		}
		_ = os.Remove(filepath.Join(dir, entry.Name()))
	}
	return ""
}
