// Package logformat says what the values of the setting Log.Format mean, for
// every program that has it.
package logformat

import "github.com/sirupsen/logrus"

// Set gives a logger a new formatter for json, text or plain. jsonTime is the
// layout of the times in the first. Any other format changes nothing.
func Set(logger *logrus.Logger, format, jsonTime string) {
	switch format {
	case "json":
		logger.SetFormatter(&logrus.JSONFormatter{TimestampFormat: jsonTime, DisableHTMLEscape: true})
	case "text":
		logger.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	case "plain":
		logger.SetFormatter(&logrus.TextFormatter{DisableColors: true, DisableTimestamp: true})
	}
}
