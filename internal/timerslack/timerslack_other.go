//go:build !linux

package timerslack

import "os/exec"

// Relax does nothing, since only Linux has timer slack.
func Relax() {}

// Start starts a command.
func Start(cmd *exec.Cmd) error { return cmd.Start() }
