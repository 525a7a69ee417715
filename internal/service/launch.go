package service

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// Launch is how a program starts the tasks of its built-in queue:
// [ThroughRunner] or [InPod].
type Launch interface {
	// UsesRunner reports whether jobs run this very program, as its user, and
	// so must see the files that it sees. If not, each task runs in an image.
	UsesRunner() bool
	// launcher returns the queue's side of it.
	launcher(context.Context, *service) (standalone.Launcher, error)
}

// ThroughRunner is the Launch of a back end that runs programs on hosts.
type ThroughRunner struct{}

// UsesRunner implements [Launch].
func (ThroughRunner) UsesRunner() bool { return true }

func (ThroughRunner) launcher(ctx context.Context, s *service) (standalone.Launcher, error) {
	command, err := s.runnerCommand(ctx, SharedDir(s.started))
	scheduler, _ := s.backend.Jobs.(standalone.Scheduler)
	return standalone.ThroughRunner{Command: command, Scheduler: scheduler, Env: s.taskVariables()}, err
}

var _ standalone.Scheduler = (*lsf.Backend)(nil)

// InPod is the Launch of a back end that runs a task's command itself.
type InPod struct{}

// UsesRunner implements [Launch].
func (InPod) UsesRunner() bool { return false }

func (InPod) launcher(_ context.Context, s *service) (standalone.Launcher, error) {
	return standalone.InPod{Output: s.backend.Output, Mounts: s.backend.Mounts}, nil
}
