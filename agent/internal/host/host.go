// Package host reads the machine that the agent runs on.
package host

import (
	"context"
	"fmt"
	"os"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/textfile"
)

// BootID returns the text that differs from one boot to the next.
func BootID(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	text = textfile.Trim(text)
	if text == "" || len(text) > 128 {
		return "", fmt.Errorf("%s holds no boot ID: want 1 to 128 characters", path)
	}
	return text, nil
}

// RebootRequired reports whether the file that asks for a reboot exists. With no path, it does not.
func RebootRequired(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Observer reads what a decision needs, and follows it for as long as it is
// needed. So an agent with nothing to wait for holds no socket to the host.
type Observer struct {
	links    linkFollower
	units    unitFollower
	shutdown shutdownFollower
}

// NewObserver returns an Observer that calls wake, from any goroutine, when what
// it last read may have changed.
func NewObserver(wake func()) *Observer {
	return &Observer{linkFollower{wake: wake}, unitFollower{wake: wake}, shutdownFollower{wake: wake}}
}

// Observe reads the parts of the host that are needed, and lets go of the rest.
func (o *Observer) Observe(ctx context.Context, needs plan.Needs) plan.Host {
	var host plan.Host
	var linksErr, unitsErr error
	if needs.Links {
		host.Links, linksErr = o.links.read()
	} else {
		o.links.stop()
	}
	if len(needs.Units) > 0 {
		host.Units, unitsErr = o.units.read(ctx, needs.Units)
	} else {
		o.units.stop()
	}
	if needs.Shutdown {
		host.ShuttingDown, host.ShutdownUnasked = o.shutdown.read()
	} else {
		o.shutdown.stop()
	}
	if linksErr != nil {
		host.LinksFault = linksErr.Error()
	}
	if unitsErr != nil {
		host.UnitsFault = unitsErr.Error()
	}
	return host
}

// AskAboutShutdown asks systemd now, and later calls of Observe have its answer. It is
// for a shutdown that logind does not announce, of which the agent's own stop is the first sign.
func (o *Observer) AskAboutShutdown(ctx context.Context) error { return o.shutdown.askOnce(ctx) }

// Close lets go of everything.
func (o *Observer) Close() {
	o.links.stop()
	o.units.stop()
	o.shutdown.stop()
}
