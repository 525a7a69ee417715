package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// This file is how the built-in queue is served to other hosts, and by them.

// servesOtherHosts is true of a standby too, or the first host's commands would lose the queue.
func (s *service) servesOtherHosts() bool {
	return s.started.Standalone.Remote || s.started.Standalone.RemoteListen != "" || s.opts.Standby
}

// listenForOtherHosts opens the TLS port, and returns its URL.
func (s *service) listenForOtherHosts(handler http.Handler) (string, error) {
	dir := s.started.StateDir
	host, port, _ := net.SplitHostPort(cmp.Or(s.started.Standalone.RemoteListen, ":0")) // The settings are valid.
	former := address.LastRemote(dir).Port
	plain, err := listenAgain(host, port, former)
	if err != nil {
		return "", err
	}
	l, remote, err := address.ListenRemote(dir, plain)
	if err != nil {
		return "", errors.Join(err, plain.Close())
	}
	if former != 0 && former != remote.Port {
		s.log.Warnf("the port for other hosts is now %d, not %d, which those who use --server must be told", remote.Port, former)
	}
	s.loops = append(s.loops, s.httpLoop(l, handler))
	return "https://" + remote.Addresses()[0], nil
}

// listenAgain listens at host and port. For port 0 it takes the former port if
// that is free, so that what users were told stays true, and else any.
func listenAgain(host, port string, former int) (net.Listener, error) {
	choices := []endpoint.Endpoint{{Address: net.JoinHostPort(host, port)}}
	if port == "0" && former != 0 {
		choices = append([]endpoint.Endpoint{{Address: net.JoinHostPort(host, strconv.Itoa(former))}}, choices...)
	}
	l, _, err := endpoint.Listen(choices)
	return l, err
}

// taskVariables lead the commands inside a task to the task's own queue.
func (s *service) taskVariables() []string {
	if !s.servesOtherHosts() {
		return nil
	}
	return []string{Variable(s.opts.Program.Name, "_STATE_DIR") + "=" + s.started.StateDir}
}

// standBy opens the store once no other service holds it.
func (s *service) standBy(ctx context.Context, opts standalone.Options) (*standalone.Store, error) {
	told := ""
	store, err := standalone.StandBy(ctx, opts, func(holder address.Holder) {
		line := "standing by: another service holds the queue"
		if holder.Host != "" {
			line = fmt.Sprintf("standing by: process %d on %s holds the queue", holder.PID, holder.Host)
		}
		if line != told {
			s.log.WithField("StateDir", opts.StateDir).Info(line)
			told = line
		}
		// To wait is a standby's work, so systemd must not take it for a slow start.
		_, _ = daemon.SdNotify(false, strings.Join([]string{daemon.SdNotifyReady, daemon.SdNotifyWatchdog, "STATUS=" + line}, "\n"))
	})
	if err == nil && told != "" {
		s.log.Info("took the queue over")
	}
	return store, err
}
