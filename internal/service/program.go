// Package service is the serving process. It joins the settings, an upstream, a
// back end and the APIs, and owns reloads, locks, the pause and systemd's part.
// The back end is a parameter, so that each binary links only its own.
package service

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Program is what differs between the binaries.
type Program struct {
	// Name is the binary's. It also names the default state directory.
	Name string
	// Scheduler is what sentences call the back end.
	Scheduler string
	// Launch is how the tasks of the built-in queue are started.
	Launch Launch
	// QueueOnly is set if the program cannot serve Arvados.
	QueueOnly bool
	// PendingJobs, if not zero, is the program's own default for Limits.PendingJobs.
	PendingJobs int
	// NewBackend checks the settings and makes the back end. An error stops the start.
	NewBackend func(BackendOptions) (Backend, error)
	// Flags are the back end's own flags for serving.
	Flags []Flag
	// Check tries the back end for the check command. It returns it, for a
	// trial job, or nil if the settings do not allow to make it.
	Check func(context.Context, *check.Run, BackendOptions) dispatch.Backend
}

// Flag is a flag that changes the settings, each time that it is given.
type Flag struct {
	Name, Usage string
	Set         func(cfg *config.Config, value string) error
}

// BackendOptions is what a back end is made from.
type BackendOptions struct {
	Config *config.Config
	Logger logrus.FieldLogger
	// Owns reports whether a container id is the upstream's. It may be called
	// only after NewBackend has returned.
	Owns func(id string) bool
}

// Backend is a back end with its hooks, each of which may be nil.
type Backend struct {
	Jobs dispatch.Backend
	// Run does the back end's own work until ctx ends, also on a standby.
	Run func(ctx context.Context) error
	// Reload applies new settings, or returns an error and changes nothing.
	Reload func(*config.Config) error
	// Admit refuses a task at submit, or fills in its defaults.
	Admit func(*task.Request) error
	// Render, if a command submits jobs, returns that command.
	Render standalone.Renderer
	// Mounts holds where [InPod] jobs see the site's volumes.
	Mounts []string
	// Output copies what [InPod] jobs print.
	Output standalone.PodLogs
}
