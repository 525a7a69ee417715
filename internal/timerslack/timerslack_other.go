//go:build !linux

package timerslack

import (
	"os/exec"
	"time"
)

// Relax does nothing, since only Linux has timer slack.
func Relax() {}

// Start starts a command.
func Start(cmd *exec.Cmd) error { return cmd.Start() }

// After is [time.After].
func After(d time.Duration) <-chan time.Time { return time.After(d) }
