package tes

import (
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// staging is who brings a task's files and runs its executors. That follows
// from how the queue launches tasks.
type staging interface {
	// fit adapts the request for a task, or refuses the task.
	fit(*task.Request, document.Task) error
	// failed reports whether a task's exit code is the staging's own.
	failed(task.Task) bool
	// onlyExecutor returns the log of an attempt that left no report, if the
	// attempt was just one executor's.
	onlyExecutor(task.Attempt) (log document.ExecutorLog, ok bool)
}

func stagingFor(o Options) staging {
	if pod, ok := o.Queue.Launcher().(standalone.InPod); ok {
		return byShell{o, pod.Mounts}
	}
	return byRunner{o}
}

// byRunner leaves it all to package executor, which writes a report.
type byRunner struct{ Options }

func (b byRunner) fit(_ *task.Request, t document.Task) error {
	return checkLocations(t, b.AllowedDirectories, storage.S3{AllowedBuckets: b.AllowedBuckets})
}

func (byRunner) failed(task.Task) bool { return false }

func (byRunner) onlyExecutor(task.Attempt) (document.ExecutorLog, bool) {
	return document.ExecutorLog{}, false
}

// byShell has the shell of the task's image stage its files.
type byShell struct {
	Options
	Mounts []string
}

func (byShell) failed(t task.Task) bool { return t.ExitCode != nil && *t.ExitCode == runner.ExitSetup }

func (byShell) onlyExecutor(a task.Attempt) (document.ExecutorLog, bool) {
	if a.ExitCode == nil {
		return document.ExecutorLog{}, false
	}
	return document.ExecutorLog{StartTime: a.StartedAt, EndTime: a.EndedAt, ExitCode: *a.ExitCode}, true
}
