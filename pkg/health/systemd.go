package health

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// NotifySystemd reports readiness and status, and feeds the watchdog while the
// loop turns, until ctx ends. Outside systemd it sends nothing.
func (s *State) NotifySystemd(ctx context.Context, log *slog.Logger) {
	notify := func(message string) {
		if _, err := daemon.SdNotify(false, message); err != nil {
			log.Warn("cannot notify systemd", "error", err)
		}
	}
	var feed <-chan time.Time
	if limit, err := daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot read systemd's watchdog setting", "error", err)
	} else if limit > 0 {
		feed = time.Tick(limit / 3)
	}
	for {
		select {
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			return
		case <-s.changed:
			_, status := s.readiness()
			// A newline would start another assignment.
			notify(daemon.SdNotifyReady + "\nSTATUS=" + strings.ReplaceAll(status, "\n", " "))
		case <-feed:
			if alive, _ := s.liveness(); alive {
				notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}
