package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// OpenLSF returns the LSF back end that the settings describe.
func OpenLSF(opts BackendOptions) (*lsf.Backend, error) {
	cluster, err := lsf.New(LSFOptions(opts))
	return cluster, locate(opts.Config, err)
}

// LSFOptions returns what [OpenLSF] makes the back end from.
func LSFOptions(opts BackendOptions) lsf.Options {
	cfg := opts.Config
	return lsf.Options{Settings: lsfSettings(cfg), SudoUser: cfg.LSF.SudoUser, Env: lsfEnvironment(cfg), Logger: opts.Logger}
}

// NewLSF is [Program.NewBackend] for LSF.
func NewLSF(opts BackendOptions) (Backend, error) {
	cluster, err := OpenLSF(opts)
	if err != nil {
		return Backend{}, err
	}
	var inForce atomic.Pointer[config.Config]
	inForce.Store(opts.Config)
	reload := func(cfg *config.Config) error {
		err := cluster.Reload(lsfSettings(cfg))
		if err == nil {
			inForce.Store(cfg)
		}
		return locate(cfg, err)
	}
	render := func(ctx context.Context, s dispatch.Submission) ([]string, error) {
		return BsubRenderer(inForce.Load())(ctx, s)
	}
	return Backend{Jobs: cluster, Reload: reload, Render: render}, nil
}

// BsubRenderer tells the bsub commands that a service with these settings runs.
func BsubRenderer(cfg *config.Config) standalone.Renderer {
	opts := lsf.Options{Settings: lsfSettings(cfg), SudoUser: cfg.LSF.SudoUser, Env: lsfEnvironment(cfg)}
	return func(ctx context.Context, s dispatch.Submission) ([]string, error) {
		argv, _, err := lsf.Render(ctx, opts, s)
		return argv, locate(cfg, err)
	}
}

func lsfSettings(cfg *config.Config) lsf.Settings {
	settings := lsf.Settings{
		Template:       cfg.LSF.BsubArguments,
		GPUArguments:   cfg.LSF.BsubGPUArguments,
		ExtraArguments: cfg.LSF.ExtraBsubArguments,
		MemoryPerSlot:  lsf.MemoryPerSlot(cfg.LSF.MemoryPerSlot),
		SpotResource:   cfg.LSF.SpotResource,
	}
	for _, r := range cfg.LSF.Routes {
		settings.Routes = append(settings.Routes, lsf.Route{
			MinCPUs: r.MinCPUs, MaxCPUs: r.MaxCPUs,
			MinMemory: r.MinMemory, MaxMemory: r.MaxMemory,
			MinGPUs: r.MinGPUs, MaxGPUs: r.MaxGPUs,
			MinRunTime: r.MinRunTime, MaxRunTime: r.MaxRunTime,
			Preemptible: r.Preemptible, Supervisor: r.Supervisor,
			Partition: r.Partition, Arguments: r.BsubArguments,
		})
	}
	return settings
}

// lsfEnvironment is ours, which bsub copies into every job, without what
// systemd means for this process alone and what the Arvados file overrules.
func lsfEnvironment(cfg *config.Config) []string {
	drop := []string{"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"}
	if cfg.Cluster != nil {
		drop = append(drop, "ARVADOS_API_HOST", "ARVADOS_API_TOKEN", "ARVADOS_API_HOST_INSECURE")
	}
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(drop, name)
	})
}

// locate gives an error in a template the file, line and key of its argument.
func locate(cfg *config.Config, err error) error {
	bad, ok := errors.AsType[*lsf.TemplateError](err)
	if !ok {
		return err
	}
	key := map[string]string{
		"Template":       "LSF.BsubArguments",
		"GPUArguments":   "LSF.BsubGPUArguments",
		"ExtraArguments": "LSF.ExtraBsubArguments",
		"Routes":         fmt.Sprintf("LSF.Routes[%d].BsubArguments", bad.Route),
	}[bad.Field]
	if bad.Index >= 0 {
		key = fmt.Sprintf("%s[%d]", key, bad.Index)
	}
	return fmt.Errorf("%s: %w", cfg.Where(key), bad.Unwrap())
}
