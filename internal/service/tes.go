package service

import (
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

func isTES(path string) bool {
	return strings.HasPrefix(path, tes.Prefix) || strings.HasPrefix(path, tes.OldPrefix)
}

// withTES adds the Task Execution Service to the queue's own API.
func (s *service) withTES(view *standalone.View, queueAPI http.Handler) http.Handler {
	program, settings := s.opts.Program, s.started.Standalone.TES
	allowed := slices.Concat(settings.AllowedDirectories, settings.WritableDirectories)
	for _, dir := range allowed {
		if _, err := os.Stat(dir + "/."); err != nil && program.Launch.UsesRunner() {
			s.log.WithError(err).Warn("TES tasks cannot use one of Standalone.TES.AllowedDirectories")
		}
	}
	release, _ := version.Get()
	service := tes.Handler(tes.Options{
		Queue: view, AllowedDirectories: allowed, AllowedBuckets: settings.S3.AllowedBuckets,
		Rules: document.Rules{Lenient: settings.Lenient, OutputsAfterFailure: settings.OutputsAfterFailure},
		Name:  program.Name, Version: release, Scheduler: program.Scheduler,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isTES(r.URL.Path) {
			service.ServeHTTP(w, r)
		} else {
			queueAPI.ServeHTTP(w, r)
		}
	})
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
	add("apptainer", cfg.Apptainer.Program)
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
