package service

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// Variable returns the name of one of a program's own environment variables,
// such as LSF_DISPATCH_STATE_DIR for the suffix "_STATE_DIR".
func Variable(program, suffix string) string {
	return strings.ToUpper(strings.ReplaceAll(program, "-", "_")) + suffix
}

// StateDir returns the state directory of a program such as "lsf-dispatch":
// StateDir if it is set, else $LSF_DISPATCH_STATE_DIR. With Arvados, systemd's
// $STATE_DIRECTORY comes next, then /var/lib/lsf-dispatch for root. Otherwise it
// is lsf-dispatch in $XDG_STATE_HOME or ~/.local/state.
func StateDir(cfg *config.Config, program string) (string, error) {
	variable := Variable(program, "_STATE_DIR")
	if dir := cmp.Or(cfg.StateDir, os.Getenv(variable)); dir != "" {
		return filepath.Abs(dir)
	}
	if dir, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":"); cfg.Cluster != nil && dir != "" {
		return dir, nil
	}
	if cfg.Cluster != nil && os.Geteuid() == 0 {
		return filepath.Join("/var/lib", program), nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, program), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", advice.Errorf("cannot choose a state directory: %w", err).Fix("set %s", variable)
	}
	return filepath.Join(home, ".local", "state", program), nil
}
