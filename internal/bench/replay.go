package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// replayerName is the name under which this program only runs bsubs.
const replayerName = "bare-bsubs"

// A bareBsub is a command for the replayer.
type bareBsub struct {
	Argv, Env []string
	Script    string
}

// replay runs bsubs again with no dispatcher, and returns the seconds to the last.
// They are started as a dispatcher's are: by a process and session of its own,
// and not by the one that answers them.
func (s *site) replay(ctx context.Context, calls []call) (float64, error) {
	var bsubs []bareBsub
	for _, c := range calls {
		sudo := []string{filepath.Join(s.commands.Bin(), "sudo"), "-E", "-u", c.User}
		bsubs = append(bsubs, bareBsub{slices.Concat(sudo, c.Args), c.Env, c.Stdin})
	}
	input, err := json.Marshal(bsubs)
	if err != nil {
		return 0, err
	}
	replayer := exec.CommandContext(ctx, "/proc/self/exe")
	replayer.Args, replayer.Stdin = []string{replayerName}, strings.NewReader(string(input))
	replayer.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var began time.Time
	if out, err := replayer.CombinedOutput(); err != nil || began.UnmarshalText(out) != nil {
		return 0, fmt.Errorf("cannot run the bsubs again: %v: %s", replayer.ProcessState, out)
	}
	all := s.calls.of("bsub")
	return all[len(all)-1].at.Sub(began).Seconds(), nil
}

// actAsReplayer does the replayer's work and exits, if this program was started
// under its name. It prints when it began, so that its own start does not count.
func actAsReplayer() {
	if os.Args[0] != replayerName {
		return
	}
	var bsubs []bareBsub
	err := json.NewDecoder(os.Stdin).Decode(&bsubs)
	if err == nil {
		fmt.Print(time.Now().Format(time.RFC3339Nano))
		err = runBare(bsubs)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "\n", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runBare(bsubs []bareBsub) error {
	var group errgroup.Group
	group.SetLimit(mostBsubs)
	for _, bsub := range bsubs {
		group.Go(func() error {
			cmd := exec.Command(bsub.Argv[0], bsub.Argv[1:]...)
			cmd.Env, cmd.Stdin = bsub.Env, strings.NewReader(bsub.Script)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
	}
	return group.Wait()
}
