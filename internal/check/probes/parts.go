package probes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const sharedDirFix = "Set Standalone.SharedDir to a directory that the service can write to, and that every node mounts."

func (c *checkup) checkArvados(ctx context.Context) lockState {
	cfg := c.Config
	upstream, err := service.OpenArvados(cfg, nil)
	if err != nil {
		c.Add("Arvados", Refusal(err))
	} else {
		for _, warning := range service.ArvadosWarnings(cfg) {
			c.Add("Arvados", check.WarnOf(warning, ""))
		}
	}
	lock, err := service.OpenClusterLock(cfg, nil)
	if err != nil {
		c.Add("Database", Refusal(err))
	}
	if c.Offline {
		return lockUnknown
	}
	c.Section("Arvados")
	if upstream != nil && c.Probe(ctx, "API and token", func(ctx context.Context) check.Finding { return tryAPI(ctx, cfg, upstream) }) {
		c.arvados = upstream
	}
	usable := c.Probe(ctx, "State directory", func(context.Context) check.Finding {
		return tryDirectory(cfg.StateDir, "Set StateDir, or --state-dir, to a directory that the service can write to.")
	})
	file, isFile := lock.(service.FileLock)
	if lock == nil || isFile && !usable {
		return lockUnknown
	}
	return c.probeLock(ctx, "Cluster lock", func(ctx context.Context) (lockState, check.Finding) {
		where, fix := "in PostgreSQL", "Correct PostgreSQL.Connection, and see that the database takes connections from this host (pg_hba.conf)."
		if isFile {
			where, fix = file.Path, "Run check as the service's user, or give that user the file."
			// To try would create the file, perhaps as the wrong user.
			if _, err := os.Stat(file.Path); errors.Is(err, os.ErrNotExist) {
				return lockFree, check.Pass("free (%s)", where)
			}
		}
		switch free, err := lock.Try(ctx); {
		case err != nil:
			return lockUnknown, check.FailOf(err, fix)
		case free:
			return lockFree, check.Pass("free (%s)", where)
		}
		return lockHeld, check.Note("held by a running dispatcher (%s), so another would stand by", where)
	})
}

// probeLock is Probe, for a probe that also tells the lock's state.
func (c *checkup) probeLock(ctx context.Context, topic string, try func(context.Context) (lockState, check.Finding)) lockState {
	var found atomic.Int32 // The probe may outlive this call.
	c.Probe(ctx, topic, func(ctx context.Context) check.Finding {
		state, f := try(ctx)
		found.Store(int32(state))
		return f
	})
	return lockState(found.Load())
}

func tryAPI(ctx context.Context, cfg *config.Config, upstream *arvados.Upstream) check.Finding {
	address := cfg.Cluster.Services.Controller.ExternalURL
	err := upstream.Probe(ctx)
	if err == nil {
		return check.Pass("%s takes SystemRootToken as its root token", address)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return check.Fail(err.Error(), "Have this host trust the authority of the controller's certificate or, on a test cluster, set TLS.Insecure.")
	}
	return check.FailOf(err, "See that the controller is up and that this host can reach it, or correct Services.Controller.ExternalURL.")
}

// nearestExisting returns path or, if there is no such thing, its nearest parent that is.
func nearestExisting(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// tryDirectory finds out whether the service could make dir and write to it.
func tryDirectory(dir, fix string) check.Finding {
	const littleRoom = 100 * units.MiB
	at := nearestExisting(dir)
	if err := unix.Access(at+"/.", unix.W_OK|unix.X_OK); err != nil {
		return check.Fail(fmt.Sprintf("cannot write in %s: %v", at, err), fix)
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(at, &disk); err == nil && disk.Blocks > 0 {
		if room := int64(disk.Bavail) * int64(disk.Bsize); room < littleRoom { //nolint:unconvert // The types differ between systems.
			return check.Warn(fmt.Sprintf("only %s is free in %s", units.FormatSize(room), at), "Make room, or choose another file system.")
		}
	}
	if at != dir {
		return check.Pass("%s will be created", dir)
	}
	return check.Pass("%s", dir)
}

func (c *checkup) checkQueue(ctx context.Context) lockState {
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

// LSF is [service.Program.Check] for LSF.
func LSF(ctx context.Context, run *check.Run, opts service.BackendOptions) dispatch.Backend {
	cluster, err := service.OpenLSF(opts)
	if err != nil {
		run.Add("Templates", Refusal(err))
		return nil
	}
	cfg := opts.Config
	sample := dispatch.Submission{Container: "TASK", Spec: dispatch.Spec{
		Size: dispatch.Size{CPUs: 4, Memory: 8 * units.GiB, Scratch: 20 * units.GiB}, RunTime: 2 * time.Hour, Report: "REPORT",
	}}
	declared, key := len(cfg.Hosts), "Hosts"
	if cfg.Cluster != nil {
		sample.Container, sample.Spec.Report = cfg.Cluster.ID+"-dz642-0123456789abcde", ""
		declared, key = len(cfg.Cluster.InstanceTypes), "InstanceTypes"
	}
	switch answered := check.LSF(ctx, cluster, run, sample); {
	case declared > 0:
		run.Add("Host sizes", check.Pass("%s declares %s of host", key, english.Plural(declared, "kind", "")))
	case answered:
		run.Probe(ctx, "Host sizes", func(ctx context.Context) check.Finding { return tryHosts(ctx, cluster, key) })
	}
	return cluster
}

func tryHosts(ctx context.Context, cluster dispatch.Sizer, key string) check.Finding {
	fix := "Declare the hosts' sizes under " + key + "."
	hosts, err := cluster.Hosts(ctx)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return check.Warn(`there is no lshosts, so LSF's "no suitable hosts" gets a container cancelled even when the cluster is merely busy`, fix)
	case err != nil:
		return check.Warn("not known, so a job that fits no host pends for ever: "+err.Error(), fix)
	}
	var most dispatch.Size
	unknown := 0
	for _, host := range hosts {
		most.CPUs, most.Memory = max(most.CPUs, host.CPUs), max(most.Memory, host.Memory)
		if host.CPUs == dispatch.Unknown || host.Memory == dispatch.Unknown {
			unknown++
		}
	}
	count := english.Plural(len(hosts), "host", "")
	if unknown > 0 {
		return check.Warn(fmt.Sprintf("lshosts gives no size for %d of %s, so a job that fits only those is cancelled if they stay down for UnknownHostGrace", unknown, count), fix)
	}
	return check.Pass("%s, with up to %d CPUs and %s; if the cluster can add larger ones, declare %s", count, most.CPUs, units.FormatSize(most.Memory), key)
}
