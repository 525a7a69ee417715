package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func backupCommand(f *flags) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the built-in queue to a file, even while it is served",
		Long: `Copy the built-in queue to a file, as it is at one moment. The service may be
running or not. The file holds the tasks and their environments, but not their
output, and only you can read it. It replaces an earlier backup, and no other
file. With - it goes to standard output.`,
		Example: "  " + f.program.Name + " backup ~/queue-$(date +%F).db",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := f.forQueue()
			if err != nil {
				return err
			}
			file := args[0]
			if file == "-" {
				return backUp(cmd.Context(), cfg.StateDir, cmd.OutOrStdout())
			}
			if info, err := os.Stat(file); err == nil && !standalone.IsBackup(file) && (info.Size() > 0 || !info.Mode().IsRegular()) {
				return advice.Errorf("%s is there already, and is no backup", file).Fix("name a new file")
			}
			from, to := io.Pipe()
			done := make(chan struct{})
			go func() {
				defer close(done)
				to.CloseWithError(backUp(cmd.Context(), cfg.StateDir, to))
			}()
			err = private.WriteFile(file, from, 0o600, true)
			_ = from.Close() // It ends the backup, if the file could not be written.
			<-done
			if err != nil {
				return fmt.Errorf("cannot back up to %s: %w", file, err)
			}
			return nil
		},
	}
}

// backUp reads the queue itself, or asks the service that holds it.
func backUp(ctx context.Context, stateDir string, w io.Writer) error {
	if err := standalone.BackupStopped(stateDir, w); !errors.Is(err, standalone.ErrHeld) {
		return err
	}
	queue := client.New(client.Options{StateDir: stateDir})
	defer queue.Close()
	return queue.Backup(ctx, w)
}

func restoreCommand(f *flags) *cobra.Command {
	name := f.program.Name
	return &cobra.Command{
		Use: "restore [FILE]", SuggestFor: []string{"recover", "repair"},
		Short: "Go on from a backup of the built-in queue",
		Long: `Put a backup in the place of the built-in queue's database, or with no FILE accept
the one that is there. Stop the service first, and give the -config that it has.

No id is given out twice. A task that has run since the backup does not run again
unless you retry it. Dispatching is left paused, so that you can look first.`,
		Example: "  " + name + " restore ~/queue-monday.db",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := f.forQueue()
			if err != nil {
				return err
			}
			file := ""
			if len(args) > 0 {
				if file = args[0]; file == "" {
					return errors.New("the name of the file is empty")
				}
			}
			done, err := service.Restore(cmd.Context(), cfg, file)
			if err == nil {
				reportRestore(cmd.OutOrStdout(), name, done)
			}
			return err
		},
	}
}

func reportRestore(w io.Writer, program string, done standalone.Restored) {
	fmt.Fprintln(w, "The queue is restored.")
	for _, line := range []struct {
		n    int
		what string
	}{
		{done.Counts.Sum(), "Tasks"},
		{done.Counts.Sum(task.Unfinished()...), "Unfinished"},
		{done.Adopted, "Begun since, and followed from here"},
		{done.Doubtful, "Run since, and now failed because their results are lost"},
		{done.Lost, "Submitted since, and lost but for their output; their jobs are left alone"},
	} {
		if line.n > 0 {
			fmt.Fprintf(w, "  %s: %d\n", line.what, line.n)
		}
	}
	if done.SetAside != "" {
		fmt.Fprintf(w, "The database that was there is in %s; remove that once all is well.\n", done.SetAside)
	}
	fmt.Fprintf(w, "Dispatching is paused. Start the service, cancel again what you had cancelled since, and run \"%s resume\".\n", program)
}
