package service

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// PullImage is the hidden command that pulls an image on a compute node.
const PullImage = "pull-image"

func isTES(path string) bool {
	return strings.HasPrefix(path, tes.Prefix) || strings.HasPrefix(path, tes.OldPrefix)
}

// tesRouters returns the Task Execution Service, and the routes for images if there are any.
func (s *service) tesRouters(view *standalone.View) (executions, images *httpapi.Router) {
	program, settings := s.opts.Program, s.started.Standalone.TES
	allowed := slices.Concat(settings.AllowedDirectories, settings.WritableDirectories)
	for _, dir := range allowed {
		if _, err := os.Stat(dir + "/."); err != nil && program.Launch.UsesRunner() {
			s.log.WithError(err).Warn("TES tasks cannot use one of Standalone.TES.AllowedDirectories")
		}
	}
	release, _ := version.Get()
	pulls := pullsFor(view, s.started.Standalone.Apptainer)
	if pulls != nil {
		images = pulls.Handler()
	}
	executions = tes.Handler(tes.Options{
		Queue: view, AllowedDirectories: allowed, AllowedBuckets: settings.S3.AllowedBuckets,
		AllowedOptions: settings.AllowedOptions,
		Rules:          document.Rules{Lenient: settings.Lenient, OutputsAfterFailure: settings.OutputsAfterFailure},
		Pulls:          pulls,
		Name:           program.Name, Version: release, Scheduler: program.Scheduler,
	})
	return executions, images
}

// pullsFor returns nil for a back end that pulls images itself.
func pullsFor(view *standalone.View, cfg config.Apptainer) *tes.Pulls {
	launcher, ok := view.Launcher().(standalone.ThroughRunner)
	if !ok {
		return nil
	}
	program, dir := launcher.Command[0], view.ImagesDir()
	return &tes.Pulls{
		Queue: view, Cache: apptainer.Cache{Dir: dir, Limit: cfg.CacheSize}, Memory: cfg.PullMemory,
		Command: slices.Concat([]string{program, PullImage}, imageFlags(cfg), []string{dir}),
	}
}

func imageFlags(cfg config.Apptainer) (flags []string) {
	if cfg.Program != "" {
		flags = append(flags, "--apptainer="+cfg.Program)
	}
	return append(flags, "--cache-size="+strconv.FormatInt(cfg.CacheSize, 10))
}

// executorFlags carry the settings to compute nodes, which cannot read the file.
func executorFlags(cfg config.Standalone) (flags []string) {
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				flags = append(flags, "--"+name+"="+value)
			}
		}
	}
	flags = imageFlags(cfg.Apptainer)
	add("apptainer-arg", cfg.Apptainer.Arguments...)
	add("allow", cfg.TES.AllowedDirectories...)
	add("allow-writing", cfg.TES.WritableDirectories...)
	add("work-dir", cfg.TES.WorkDir)
	add("allow-bucket", cfg.TES.S3.AllowedBuckets...)
	add("s3-endpoint", cfg.TES.S3.Endpoint)
	add("s3-region", cfg.TES.S3.Region)
	if cfg.TES.S3.InstanceRole {
		add("s3-instance-role", "true")
	}
	return flags
}
