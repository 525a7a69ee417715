package service

import (
	"io"
	"os"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/logformat"
)

// preciseTime has a fixed width, so that lines sort by time.
const preciseTime = "2006-01-02T15:04:05.000000000Z07:00"

// newLogger gives a cluster's lines the fields that its other services' have.
func newLogger(cfg *config.Config, out io.Writer) *logrus.Entry {
	logger := logrus.New()
	setLevel(logger, cfg)
	setOutput(logger, cfg, out)
	if cfg.Cluster == nil {
		return logrus.NewEntry(logger)
	}
	return logger.WithFields(logrus.Fields{"PID": os.Getpid(), "ClusterID": cfg.Cluster.ID})
}

// setOutput makes a new formatter, since each looks only once for a terminal.
func setOutput(logger *logrus.Logger, cfg *config.Config, out io.Writer) {
	logger.SetOutput(out)
	logformat.Set(logger, cfg.Log.Format, preciseTime)
}

func setLevel(logger *logrus.Logger, cfg *config.Config) {
	if level, err := logrus.ParseLevel(cfg.Log.Level); err == nil {
		logger.SetLevel(level)
	}
}
