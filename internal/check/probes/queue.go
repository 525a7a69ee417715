package probes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

const sharedDirFix = "Set Standalone.SharedDir to a directory that the service can write to, and that every node mounts."

func (c *checkup) tryQueue(ctx context.Context) lockState {
	cfg, state := c.Config, lockUnknown
	c.Section("Built-in queue")
	const fix = "Set StateDir, or --state-dir, to a directory of your own."
	usable := c.Probe(ctx, "State directory", func(context.Context) check.Finding {
		f := tryDirectory(cfg.StateDir, fix)
		if info, err := os.Stat(cfg.StateDir); f.Level == check.OK && err == nil && info.Mode().Perm()&0o077 != 0 {
			return check.Warn(cfg.StateDir+" is open to other users until the service next starts, and it holds tasks' environments",
				"Run: chmod 700 "+cfg.StateDir)
		}
		return f
	})
	if usable {
		state = c.probeLock(ctx, "Store", func(context.Context) (lockState, check.Finding) {
			switch found, err := standalone.Probe(cfg.StateDir); {
			case errors.Is(err, standalone.ErrHeld):
				return lockHeld, heldBy(cfg.StateDir)
			case err != nil && !errors.Is(err, os.ErrNotExist):
				return lockUnknown, check.FailOf(err, fix)
			case found:
				return lockFree, check.Pass("this version reads it, and no service holds it")
			}
			return lockFree, check.Pass("none yet; the service will create it")
		})
	}
	c.Probe(ctx, "Shared directory", func(context.Context) check.Finding { return c.tryShared(service.SharedDir(cfg)) })
	for _, dir := range cfg.Standalone.TES.AllowedDirectories {
		c.Probe(ctx, "TES directory", func(context.Context) check.Finding {
			if _, err := os.Stat(dir + "/."); err != nil {
				return check.Warn(fmt.Sprintf("cannot use %s: %v", dir, errors.Unwrap(err)), "Create it, or take it out of Standalone.TES.AllowedDirectories.")
			}
			return check.Pass("%s", dir)
		})
	}
	if me, err := user.Current(); err == nil && c.Program.Launch.UsesRunner() && cfg.LSF.SudoUser != "" && cfg.LSF.SudoUser != me.Username {
		c.Add("Tasks' user", check.Fail(fmt.Sprintf("jobs would run as %s, who cannot enter the private directories of %s", cfg.LSF.SudoUser, me.Username),
			"Remove LSF.SudoUser, and run the service as the user whose tasks they are."))
	}
	return state
}

func heldBy(stateDir string) check.Finding {
	if holder, known := address.Lookup(stateDir); known {
		return check.Note("held by a running service: process %d on %s", holder.PID, holder.Host)
	}
	return check.Note("held by a running service")
}

func (c *checkup) tryShared(dir string) check.Finding {
	f := tryDirectory(dir, sharedDirFix)
	if f.Level != check.OK {
		return f
	}
	if info, err := os.Stat(dir); err == nil && info.Mode()&0o022 != 0 && info.Mode()&os.ModeSticky == 0 {
		return check.Warn("other users can write to "+dir+", and so replace what jobs run", "Run: chmod go-w "+dir)
	}
	for _, local := range []string{"/tmp/", "/var/tmp/", "/dev/shm/", "/run/"} {
		if c.Program.Launch.UsesRunner() && strings.HasPrefix(dir+"/", local) {
			return check.Warn(dir+" is in "+local+", which nodes seldom share with this host", sharedDirFix)
		}
	}
	return f
}
