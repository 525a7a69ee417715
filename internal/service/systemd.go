package service

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// notifySystemd reports readiness, then keeps the status line fresh and feeds
// the watchdog for as long as the dispatcher's loop turns. An outage of the
// scheduler does not stop that loop, so it causes no restart.
func (s *service) notifySystemd(ctx context.Context) error {
	sent, err := daemon.SdNotify(false, daemon.SdNotifyReady)
	if err != nil {
		s.log.WithError(err).Warn("cannot notify systemd")
	}
	if !sent {
		return nil
	}
	// A lost message is made good by the next.
	notify := func(state string) { _, _ = daemon.SdNotify(false, state) }
	period := s.started.PollInterval
	watchdog, _ := daemon.SdWatchdogEnabled(false)
	if watchdog > 0 {
		period = min(period, watchdog/4)
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for shown := ""; ; {
		select {
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			return nil
		case <-ticker.C:
		}
		if watchdog > 0 && s.dispatcher.Responsive() {
			notify(daemon.SdNotifyWatchdog)
		}
		if line := statusLine(s.operated().Status()); line != shown {
			notify("STATUS=" + line)
			shown = line
		}
	}
}

func statusLine(status dispatch.Status) string {
	counts := map[dispatch.State]int{}
	for _, c := range status.Counts {
		counts[c.State] += c.Count
	}
	line := fmt.Sprintf("%d running, %d locked, %d queued.", counts[dispatch.Running], counts[dispatch.Locked], counts[dispatch.Queued])
	if status.Standby {
		line = "Standby: waiting for the cluster lock."
	}
	if status.Paused {
		line = "Paused. " + line
	}
	if len(status.Problems) > 0 {
		line += " " + status.Problems[0].String()
	}
	// A new line would begin another instruction to systemd.
	return fmt.Sprintf("%.500s", strings.ToValidUTF8(strings.Join(strings.Fields(line), " "), "?"))
}
