package service

import (
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// LogName is the log's file in the state directory, for a service in the background.
	LogName = "service.log"
	// maxLogSize is the size at which the log becomes the one older log that is kept.
	maxLogSize = 16 << 20
)

// inBackground reports whether w is a terminal that someone is using for other
// things, as after "serve &". It must be called before SIGINT is caught.
func inBackground(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	foreground, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	// A shell with no job control marks its background commands by ignoring SIGINT.
	return err == nil && (foreground != syscall.Getpgrp() || signal.Ignored(syscall.SIGINT))
}

// leaveTerminal sends the rest of the log to the state directory.
func (s *service) leaveTerminal() {
	path := filepath.Join(s.started.StateDir, LogName)
	s.log.Infof("running in the background; the log goes on in %s", path)
	setOutput(s.log.Logger, s.started, logFile{path, maxLogSize})
}

// logFile is a log of bounded size. It is opened for each line, so that the
// file may be removed at any time.
type logFile struct {
	path  string
	limit int64
}

// Write drops a line that it cannot store, or logrus would complain on the terminal.
func (l logFile) Write(line []byte) (int, error) {
	if info, err := os.Stat(l.path); err == nil && info.Size() >= l.limit {
		_ = os.Rename(l.path, l.path+".old")
	}
	if f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = f.Write(line)
		_ = f.Close()
	}
	return len(line), nil
}
