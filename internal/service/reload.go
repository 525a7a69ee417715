package service

import (
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

func (s *service) reloadOn(ctx context.Context, hangups <-chan os.Signal) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-hangups:
		}
		if err := s.reload(); err != nil {
			s.metrics.reloadFailed.Set(1)
			s.log.WithError(err).Error("cannot reload; the old settings stay")
		} else {
			s.metrics.reloadFailed.Set(0)
		}
	}
}

// reload applies all that can change while serving, or nothing.
func (s *service) reload() error {
	// A pipe that has been read is an empty file, which would lift every limit.
	if info, err := os.Stat(s.opts.File); s.opts.File == "-" || err == nil && !info.Mode().IsRegular() {
		return errors.New("the settings came from standard input or a pipe, which cannot be read again")
	}
	cfg, err := s.opts.Load()
	if err != nil {
		return err
	}
	if s.backend.Reload != nil {
		if err := s.backend.Reload(cfg); err != nil {
			return err
		}
	}
	s.oneQueue.Store(oneQueue(cfg.LSF))
	s.supply.follow(cfg, s.backend)
	s.dispatcher.SetLimits(dispatch.Limits(cfg.Limits))
	setLevel(s.log.Logger, cfg)
	for _, warning := range cfg.Warnings {
		s.log.Warn(warning)
	}
	if keys := needRestart(s.started, cfg); len(keys) > 0 {
		s.log.Warnf("changes under %s need a restart, which touches no job", strings.Join(keys, ", "))
	} else {
		s.metrics.loaded(cfg)
	}
	s.log.Info("reloaded the settings")
	return nil
}

// needRestart names the sections that differ in what a reload cannot apply.
func needRestart(old, fresh *config.Config) []string {
	return differences(reflect.ValueOf(fixedAtStart(old)), reflect.ValueOf(fixedAtStart(fresh)))
}

func differences(a, b reflect.Value) (keys []string) {
	for field, x := range a.Fields() {
		if !field.IsExported() {
			continue
		}
		switch y := b.FieldByIndex(field.Index); {
		case x.Kind() == reflect.Pointer && !x.IsNil() && !y.IsNil():
			keys = append(keys, differences(x.Elem(), y.Elem())...)
		case !reflect.DeepEqual(x.Interface(), y.Interface()):
			keys = append(keys, field.Name)
		}
	}
	return keys
}

// fixedAtStart returns the settings without those that a reload applies.
func fixedAtStart(cfg *config.Config) config.Config {
	c := *cfg
	c.Limits, c.LSF, c.Log.Level, c.Warnings = config.Limits{}, config.LSF{SudoUser: c.LSF.SudoUser}, "", nil
	if c.Cluster != nil {
		cluster := *c.Cluster
		cluster.SHA256, cluster.ModTime, cluster.SystemLogs.LogLevel = "", time.Time{}, ""
		cluster.Containers.LSF.BsubArgumentsList, cluster.Containers.LSF.BsubGPUArguments = nil, nil
		cluster.Services.DispatchCloud.InternalURLs = nil // Only check reads it.
		c.Cluster = &cluster
	}
	return c
}
