package tes

import (
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

type state string

const (
	queued        state = "QUEUED"
	initializing  state = "INITIALIZING"
	running       state = "RUNNING"
	paused        state = "PAUSED"
	canceling     state = "CANCELING"
	complete      state = "COMPLETE"
	executorError state = "EXECUTOR_ERROR"
	systemError   state = "SYSTEM_ERROR"
	canceled      state = "CANCELED"
)

// sources holds, for each state of TES, those of the queue that can show as it.
// A preempted task is a SYSTEM_ERROR, since engines wait on PREEMPTED for ever.
var sources = map[state][]task.State{
	queued:        {task.Waiting, task.Queued, task.Submitted},
	initializing:  {task.Submitted},
	running:       {task.Running},
	paused:        {task.Running},
	canceling:     {task.Submitted, task.Running},
	complete:      {task.Succeeded},
	executorError: {task.Failed},
	systemError:   {task.Failed, task.Skipped},
	canceled:      {task.Cancelled},
	"PREEMPTED":   {},
	"UNKNOWN":     {},
}

func (s server) stateOf(t task.Task) state {
	switch {
	case t.Cancelling && !s.old:
		return canceling
	case t.State == task.Running && t.Reason == dispatch.ReasonSuspended && !s.old:
		return paused
	case t.State == task.Running:
		return running
	case t.State == task.Submitted && t.Reason == dispatch.ReasonStarting:
		return initializing
	case !t.State.Finished():
		return queued
	case t.State == task.Succeeded:
		return complete
	case t.State == task.Cancelled:
		return canceled
	case t.State == task.Skipped, s.staging.failed(t): // It is skipped if its image cannot be pulled.
		return systemError
	case t.Reason == dispatch.ReasonComplete && t.Last().Cause == queue.CauseExitCode:
		return executorError
	}
	return systemError
}
