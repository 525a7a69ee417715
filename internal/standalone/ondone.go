package standalone

import (
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/detached"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file stores on-done commands and lists them. ondone_run.go runs them.

// maxListedOnDone bounds a list of on-done commands.
const maxListedOnDone = 100

// onDone is a row of the table on_done.
type onDone struct {
	id             int64
	command        onDoneCommand
	armed, running bool
	latest         onDoneTry
}

// onDoneCommand is what a submit gave. Either Run or Batch is set.
type onDoneCommand struct {
	Run   string       `json:"run,omitempty"`
	Batch int64        `json:"batch,omitempty"`
	Text  task.Text    `json:"text"`
	Dir   task.Text    `json:"dir,omitempty"`
	Env   task.Strings `json:"env,omitempty"`
	Umask *int         `json:"umask,omitempty"`
}

func (c onDoneCommand) selection() task.Selection { return task.Selection{Run: c.Run, Batch: c.Batch} }

func (c onDoneCommand) scope() string {
	if c.Run != "" {
		return runScope(c.Run)
	}
	return batchScope(c.Batch)
}

// onDoneTry is one start of a command.
type onDoneTry struct {
	// Number counts the starts for one end of the tasks.
	Number int `json:"number,omitempty"`
	// Home is the directory of its files, within onDoneDir.
	Home      string    `json:"home,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	ExitCode  *int      `json:"exit_code,omitempty"`
	Sentence  string    `json:"sentence,omitempty"`
	Output    string    `json:"output,omitempty"`
}

func (try onDoneTry) succeeded() bool { return try.ExitCode != nil && *try.ExitCode == 0 }

// onDones returns the rows that the rest of a query picks.
func (t *tx) onDones(rest string, args ...any) ([]onDone, error) {
	return queryRows(t.database, func(o *onDone) []any {
		return []any{&o.id, fromJSON{&o.command}, &o.armed, &o.running, fromJSON{&o.latest}}
	}, `SELECT id, command, armed, running, latest FROM on_done `+rest, args...)
}

// checkOnDone refuses a command that could never run.
func (sub *submission) checkOnDone() error {
	if sub.OnDone == "" {
		return nil
	}
	if _, err := detached.Shell(); err != nil {
		return task.Errorf(task.Invalid, "on_done", "needs a shell where the service runs, and there is none; add a last task with --after-any instead")
	}
	return nil
}

// storeOnDone has the submit's command, if it has one, run when its tasks have
// ended. For a run it replaces that of an earlier submit.
func (sub *submission) storeOnDone(t *tx, batch int64) error {
	if sub.OnDone == "" {
		return nil
	}
	c := onDoneCommand{Run: sub.Run, Text: sub.OnDone, Dir: sub.Dir, Env: slices.Concat(sub.Env, sub.CommonEnv), Umask: sub.Umask}
	if c.Run == "" {
		c.Batch = batch
	}
	t.noteChange() // A run may have nothing left to do.
	return t.exec(`INSERT INTO on_done (scope, command) VALUES (?, ?) ON CONFLICT DO UPDATE SET command = excluded.command, armed = 1`, c.scope(), toJSON{c})
}

// OnDone lists the command of one run or batch, if it has one. Given neither, it
// lists the commands that last ended in failure, the latest first.
func (s *Store) OnDone(ctx context.Context, run string, batch int64) (task.OnDones, error) {
	if run != "" && batch != 0 {
		return task.OnDones{}, task.Errorf(task.Invalid, "batch", "name a run or a batch, not both")
	}
	rows, err := read(ctx, s, func(t *tx) ([]onDone, error) {
		if run != "" || batch != 0 {
			// A batch of a run has the run's command.
			return t.onDones(`WHERE scope IN (?, (SELECT 'run:' || run FROM batches WHERE id = ?))`, onDoneCommand{Run: run, Batch: batch}.scope(), batch)
		}
		return t.onDones(`WHERE NOT (armed OR running) AND latest ->> '$.exit_code' IS NOT 0 ORDER BY latest ->> '$.ended_at' DESC LIMIT ?`, maxListedOnDone)
	})
	list := task.OnDones{Commands: []task.OnDone{}}
	for _, o := range rows {
		list.Commands = append(list.Commands, o.shown())
	}
	return list, err
}

// shown leaves out the environment, which may hold secrets.
func (o onDone) shown() task.OnDone {
	shown := task.OnDone{
		Run: o.command.Run, Batch: o.command.Batch, Command: o.command.Text, State: task.Failed,
		StartedAt: o.latest.StartedAt, EndedAt: o.latest.EndedAt, ExitCode: o.latest.ExitCode, Sentence: o.latest.Sentence, Output: o.latest.Output,
	}
	switch {
	case o.armed:
		shown.State = task.Waiting
	case o.running:
		shown.State = task.Running
	case o.latest.succeeded():
		shown.State = task.Succeeded
	}
	return shown
}
